#include "ebb/core/custom_rule.hpp"

#include <pthread.h>

#include <mutex>
#include <set>
#include <string>

namespace ebb::detail {

namespace {

constinit std::mutex names_mutex;
[[maybe_unused]] const int names_fork_guard =
    pthread_atfork([] { names_mutex.lock(); }, [] { names_mutex.unlock(); }, [] { names_mutex.unlock(); });

}  // namespace

const char* intern(std::string_view name) {
    const std::lock_guard lock(names_mutex);
    static auto& names = *new std::set<std::string, std::less<>>;  // never freed: a tape may outlive the statics
    const auto known = names.find(name);
    return (known != names.end() ? known : names.emplace(name).first)->c_str();
}

void captured_by_custom_function(const char* name) {
    fail(
        "{}: the result depends on a tracked value or Param that the custom rule knows nothing of; pass it as an "
        "argument",
        name);
}

void require_adjoint_like(const char* name, std::size_t k, const Tensor& adjoint, const Tensor& argument) {
    if (adjoint.shape() != argument.shape() || adjoint.dtype() != argument.dtype()) {
        fail("{}: expected the rule to give {}{} for argument {}, got {}{}", name, argument.dtype(), argument.shape(),
             k, adjoint.dtype(), adjoint.shape());
    }
}

}  // namespace ebb::detail
