// The sum and the mean of everything, which is where most groups of fused ops end.

#include <cmath>

#include "ebb/core/create.hpp"
#include "ebb/core/detail/ops/axes.hpp"
#include "ebb/core/reduce.hpp"
#include "kernels/reductions/integers.hpp"
#include "kernels/reductions/reduce.hpp"
#include "ops/elementwise/operands.hpp"
#include "ops/reductions/bytes.hpp"

namespace ebb {

using namespace detail;

namespace {

struct SumAll {
    const char* name;
    double divisor;
    Index size;
    DType dtype;

    void list(Attributes& attributes) const { attributes.add_number("divisor", divisor); }
    Real result(const Tensor& x) const {
        return with_float_type(dtype, [&]<class T>(T) { return tuned<ReduceKernels<T>>().sum_all(in<T>(x), size); }) /
               divisor;
    }
    void backward(Backward& back, const Real& dy) const {
        if (!back.needs(0)) return;
        Tensor dx = back.blank(0);
        with_float_type(dtype, [&]<class T>(T) { fill(out<T>(dx), size, static_cast<T>(primal(dy) / divisor)); });
        back.add(0, std::move(dx));
    }
    void backward_in_ops(Backward& back, const Real& dy) const {
        if (back.needs(0)) back.add(0, full({size}, dy / divisor, dtype));
    }
};

/// The sum of a group, with its gradients for an adjoint of 1. Its inputs are the root and then the leaves.
/// The sweep scales those gradients and passes over the group's own nodes. Where that might not give the right
/// result, it sends the adjoint to the root as a plain sum would.
struct FusedSum : SumAll {
    Shape root_shape;
    mutable GroupSum found;  ///< Only the last sweep changes it.
    PoolVector<AxisSet> repeated = {};

    Real result(Many<Tensor>) const { return found.total / divisor; }
    void save(Needs, const Real&, Many<Tensor> inputs) {
        for (const Tensor& leaf : inputs.all.subspan(1)) repeated.push_back(repeated_axes(leaf.shape(), root_shape));
    }

    /// A step that left the range of its dtype might not have with the true adjoint.
    bool can_scale_by(double scale) const {
        const double size_of_scale = std::abs(scale);
        if (scale != 0 && !std::isnormal(static_cast<float>(scale))) return false;
        return !(found.overflowed && size_of_scale < 1) && !(found.underflowed && size_of_scale > 1);
    }

    void backward(Backward& back, const Real& dy) const {
        if (!can_scale_by(primal(dy))) return SumAll::backward(back, dy);
        for (std::size_t i = 0; i < repeated.size(); ++i) {
            if (!back.needs(1 + i)) continue;
            Tensor dx = back.is_last() ? std::move(found.gradients[i]) : found.gradients[i];
            if (dy != 1) {
                const Tensor scale = full({}, dy, dx.dtype());
                dx = chain_through(Function::multiply_2, 0, std::move(dx), {}, scale, {});
            }
            back.add(1 + i, sum_repeats(std::move(dx), repeated[i]));
        }
    }
};

[[gnu::noinline]] Real sum_pending(SumAll plain, const Tensor& x) {
    std::optional<GroupSum> found = sum_group(x, plain.divisor);
    if (!found) return apply(plain, x);
    PoolVector<Tensor> inputs = std::move(found->leaves);
    inputs.insert(inputs.begin(), x);
    return apply(FusedSum{plain, x.shape(), std::move(*found)}, Many<Tensor>{inputs});
}

Real sum_all(const char* op, const Tensor& x, double divisor) {
    if (!is_floating(x.dtype())) {
        if (x.dtype() == i64 && !is_tracing())
            return tuned<IntegerKernels>().sum(in<std::int64_t>(x), x.size()) / divisor;
        // A mask that is still pending is summed as it is made.
        const bool stored = has_byte_kernels(x) && !is_pending(storage_of(x));
        return sum_all(op, cast(stored ? sum(with_shape(x, {x.size()}), 0) : x, f64), divisor);
    }
    const SumAll plain{op, divisor, x.size(), x.dtype()};
    return storage_of(x).form == Form::fused ? sum_pending(plain, x) : apply(plain, x);
}

}  // namespace

Real sum(const Tensor& x) { return sum_all("sum", x, 1); }
Real mean(const Tensor& x) { return sum_all("mean", x, static_cast<double>(x.size())); }

}  // namespace ebb
