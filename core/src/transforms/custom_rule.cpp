#include "ebb/core/custom_rule.hpp"

#include <mutex>
#include <set>
#include <string>

namespace ebb::detail {

const char* intern(std::string_view name) {
    static std::mutex mutex;
    static auto& names = *new std::set<std::string, std::less<>>;  // never freed: a tape may outlive the statics
    const std::lock_guard lock(mutex);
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
