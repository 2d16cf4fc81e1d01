#pragma once

#include <iosfwd>
#include <memory>
#include <string>
#include <vector>

#include "ebb/core/detail/base/context.hpp"
#include "ebb/core/error.hpp"

namespace ebb {

/// What a compiled function has planned so far. It prints through fmt and streams.
struct Plan {
    std::vector<std::string> groups;  ///< Each cached group of fused ops, as text.
    std::size_t bytes = 0;            ///< The working space that the largest of them takes on each thread.
    std::size_t hits = 0;             ///< Calls that found all their groups in the cache.
    std::size_t rebuilds = 0;         ///< Calls that had to plan one.
};

std::string to_string(const Plan& plan);
std::ostream& operator<<(std::ostream& stream, const Plan& plan);

namespace detail {

class PlanCache;
std::shared_ptr<PlanCache> make_plan_cache();
Plan report(PlanCache& cache);

/// One call of a compiled function. While it lives, this thread fuses smaller tensors too, with the plans in `cache`.
class Compilation {
public:
    explicit Compilation(PlanCache& plans) : cache(plans) {}
    ~Compilation();

    PlanCache& cache;
    bool has_planned = false;

private:
    Scoped<Compilation*> scope_{thread_context.compilation, this};
};

}  // namespace detail
}  // namespace ebb

template <>
struct fmt::formatter<ebb::Plan> : ebb::detail::StringFormatter<ebb::Plan> {};
