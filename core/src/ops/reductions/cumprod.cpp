// The adjoint of a running product is a linear recurrence. Nothing is divided, so zeros need no special case.

#include "ebb/core/detail/ops/axes.hpp"
#include "ebb/core/indexing.hpp"
#include "ebb/core/layout.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/rearrange.hpp"
#include "ebb/core/reduce.hpp"
#include "kernels/reductions/integers.hpp"
#include "kernels/reductions/scan.hpp"

namespace ebb {

using namespace detail;

namespace {

/// At each position of the lines, the element before it; at the first, `start`.
Tensor preceding(const Tensor& x, AxisSplit lines, double start) {
    return slice(pad(as_lines(x, lines), {{1, 0}, {0, 0}}, {.value = start}), 1, 0, lines.length);
}

/// h[i] = b[i] + a[i] h[i - 1]; or reversed, its transpose, h[i] = b[i] + a[i + 1] h[i + 1].
struct LinearScan {
    static constexpr const char* name = "cumprod";
    AxisSplit lines;
    bool reversed;
    Tensor a = {}, h = {};

    void list(Attributes& attributes) const {
        attributes.add("lines", Shape{lines.outer, lines.length, lines.inner}).add("reversed", reversed);
    }
    Shape shape(const Tensor&, const Tensor&) const { return {lines.outer, lines.length, lines.inner}; }
    void compute(Tensor& y, const Tensor& factors, const Tensor& terms) const {
        linear_scan(y.dtype(), in<void>(factors), in<void>(terms), lines, reversed, out<void>(y));
    }
    void save(Needs, const Tensor& y, const Tensor& factors, const Tensor&) {
        a = factors;
        h = y;
    }
    void backward(Backward& back, const Tensor& dy) const {
        const Tensor db = apply(LinearScan{lines, !reversed}, a, dy);
        if (back.needs(0)) back.add(0, strong_product(reversed ? h : db, preceding(reversed ? db : h, lines, 0)));
        back.add(1, db);
    }
};

struct RunningProduct {
    static constexpr const char* name = "cumprod";
    int axis;
    Tensor x = {}, y = {};

    void list(Attributes& attributes) const { attributes.add("axis", axis); }
    void compute(Tensor& result, const Tensor& input) const {
        const AxisSplit lines = split_at(input.shape(), axis, axis + 1);
        if (input.dtype() == i64) {
            return tuned<IntegerKernels>().fold(Function::multiply_2, in<std::int64_t>(input), lines, true,
                                                out<std::int64_t>(result));
        }
        running_product(input.dtype(), in<void>(input), lines, out<void>(result));
    }
    void save(Needs, const Tensor& result, const Tensor& input) {
        x = input;
        y = result;
    }
    void backward(Backward& back, const Tensor& dy) const {
        const AxisSplit lines = split_at(x.shape(), axis, axis + 1);
        back.add(0, strong_product(apply(LinearScan{lines, true}, x, dy), preceding(y, lines, 1)));
    }
};

}  // namespace

Tensor cumprod(const Tensor& x, Index axis) {
    const RunningProduct op{resolve_axis("cumprod", axis, x.shape())};
    return apply(op, is_integral(x.dtype()) ? cast(x, i64) : computable(x));
}

}  // namespace ebb
