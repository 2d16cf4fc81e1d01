#pragma once

#include <memory>

#include "ebb/core/detail/fusion/plan.hpp"
#include "ebb/core/gradient.hpp"

namespace ebb {

/// What `compile` returns. Copies share their plans, and threads may call one at once if they may call `F`.
template <class F>
class Compiled {
public:
    explicit Compiled(F f) : f_(std::move(f)) {}

    /// What `value_and_gradient(f, arguments...)` gives, to rounding.
    template <class... Arguments>
    auto operator()(const Arguments&... arguments) const {
        const detail::Compilation compilation(*cache_);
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
