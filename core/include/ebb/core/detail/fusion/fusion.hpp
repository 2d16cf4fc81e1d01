#pragma once

#include <memory>

#include "ebb/core/detail/base/thresholds.hpp"
#include "ebb/core/detail/ops/fuser.hpp"
#include "ebb/core/detail/tape/track.hpp"

namespace ebb::detail {

class PlanCache;
struct Planner;

/// Set by `compile`, for the gradient call that it is about to make.
extern constinit thread_local const std::shared_ptr<PlanCache>* compiled_plans;

/// Fuses the large elementwise ops of the call that has just begun, which must be swept only once. It does nothing
/// under a nested gradient.
class Fusion final : public Fuser {
public:
    Fusion() : plans_(std::exchange(compiled_plans, nullptr)) {
        if (is_nested()) return;
        recorder.fuser = this;
        recorder.least_deferred = plans_ != nullptr ? thresholds.compiled_elements : thresholds.fused_elements;
    }
    Fusion(const Fusion&) = delete;
    Fusion& operator=(const Fusion&) = delete;
    ~Fusion() {
        if (plans_ != nullptr) count_call();
    }

    Tensor defer(Function f, const Shape& shape, std::array<const Tensor*, 2> operands) override;
    Real sum(const char* name, const Tensor& x, double divisor) override;

private:
    void count_call() const;

    /// Whether `x` is a pending op of this call, as it was made. If it is pending otherwise, this computes it.
    bool owns(const Tensor& x) const;

    const std::shared_ptr<PlanCache>* plans_;
    std::shared_ptr<Planner> planner_;  ///< Made for the first op that is deferred.
};

}  // namespace ebb::detail
