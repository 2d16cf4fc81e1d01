#pragma once

#include <iosfwd>
#include <memory>
#include <string>
#include <vector>

#include "ebb/core/gradient.hpp"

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

/// While it lives, the next gradient call on this thread fuses more, and keeps its plans in `cache`.
class UsePlans {
public:
    explicit UsePlans(PlanCache& cache) : before_(std::exchange(recorder.plans, &cache)) {}
    UsePlans(const UsePlans&) = delete;
    UsePlans& operator=(const UsePlans&) = delete;
    ~UsePlans() { recorder.plans = before_; }

private:
    PlanCache* before_;
};

}  // namespace detail

/// What `compile` returns. Copies share their plans, and threads may call one at once if they may call `F`.
template <class F>
class Compiled {
public:
    explicit Compiled(F f) : f_(std::move(f)) {}

    /// What `value_and_gradient(f, arguments...)` gives, to rounding.
    template <class... Arguments>
    auto operator()(const Arguments&... arguments) const {
        const detail::UsePlans plans(*cache_);
        return value_and_gradient(f_, arguments...);
    }

    Plan plan() const { return detail::report(*cache_); }

private:
    mutable F f_;
    std::shared_ptr<detail::PlanCache> cache_ = detail::make_plan_cache();
};

/// A faster `value_and_gradient` of `f`: it fuses chains of elementwise ops, and the sums that end them, on tensors of
/// 2^14 elements and more, where a plain call starts at 2^16.
/// `f` still runs on every call, so a changed branch, number, shape or random draw is never stale.
template <class F>
Compiled<F> compile(F f) {
    return Compiled<F>(std::move(f));
}

}  // namespace ebb

template <>
struct fmt::formatter<ebb::Plan> : ebb::detail::StringFormatter<ebb::Plan> {};
