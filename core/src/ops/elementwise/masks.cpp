#include "ebb/core/detail/kernels/masks.hpp"

#include <limits>

#include "ebb/core/create.hpp"
#include "ebb/core/detail/ops/apply.hpp"
#include "ebb/core/detail/ops/axes.hpp"
#include "ebb/core/math.hpp"
#include "ops/elementwise/operands.hpp"

namespace ebb {

using namespace detail;

namespace {

struct Compare {
    const char* name;
    Comparison comparison;
    bool swapped;

    void list(Attributes& attributes) const {
        attributes.add("comparison", static_cast<int>(comparison)).add("swapped", swapped);
    }
    Tensor result(const Tensor& a, const Tensor& b) const {
        return map_elements(
            {.kind = ElementOp::Kind::compare, .from = a.dtype(), .to = boolean, .comparison = comparison},
            broadcast_shapes(name, a.shape(), b.shape()), {swapped ? &b : &a, swapped ? &a : &b});
    }
};

/// Its inputs are the two sides, and then the mask.
struct Where {
    static constexpr const char* name = "where";
    Tensor condition = {};
    std::array<AxisSet, 2> repeated{};

    Tensor result(const Tensor& a, const Tensor& b, const Tensor& mask) const {
        return map_elements({ElementOp::Kind::where, a.dtype(), a.dtype()},
                            broadcast_shapes(name, mask.shape(), broadcast_shapes(name, a.shape(), b.shape())),
                            {&a, &b, &mask});
    }
    void save(Needs, const Tensor& y, const Tensor& a, const Tensor& b, const Tensor& mask) {
        note_recorded(y);
        condition = mask;
        repeated = {repeated_axes(a.shape(), y.shape()), repeated_axes(b.shape(), y.shape())};
    }
    void backward(Backward& back, const Tensor& dy) const {
        if (back.needs(0)) back.add(0, sum_repeats(where(condition, dy, 0), repeated[0]));
        if (back.needs(1)) back.add(1, sum_repeats(where(condition, 0, dy), repeated[1]));
    }
};

/// Between constant bounds, in f32 or f64.
struct Clamp {
    static constexpr const char* name = "clamp";
    Tensor low, high;
    Tensor x = {}, y = {};

    Tensor result(const Tensor& given) const {
        return map_elements({ElementOp::Kind::clamp, given.dtype(), given.dtype()}, given.shape(),
                            {&given, &low, &high});
    }
    void save(Needs, const Tensor& held, const Tensor& given) {
        note_recorded(held);
        x = given;
        y = held;
    }
    void backward(Backward& back, const Tensor& dy) const {
        const Tensor adjoint = with_shape(stop_gradient(dy), x.shape()), given = stop_gradient(x),
                     held = stop_gradient(y);
        back.add(0, map_elements({ElementOp::Kind::clamp_adjoint, x.dtype(), x.dtype()}, x.shape(),
                                 {&adjoint, &given, &held}));
    }
    void backward_in_ops(Backward& back, const Tensor& dy) const { back.add(0, where((x < y) | (x > y), 0, dy)); }
};

Tensor compared(const char* op, Comparison comparison, const Tensor& a, const Tensor& b, bool swapped) {
    const DType dtype = common_dtype(op, a, b);
    return apply(Compare{op, comparison, swapped}, cast(stop_gradient(a), dtype), cast(stop_gradient(b), dtype));
}

/// Integers are compared with a number in f64, since it need not be whole. From 2^53 on it is whole, and f64 would
/// round its neighbours onto it. Below, a whole number only spares an i64 tensor the conversion.
Tensor threshold_for(const Tensor& x, const Real& number) {
    const double given = primal(number);
    if (!is_integral(x.dtype())) return full({}, given, computed_as(x.dtype()));
    const bool whole = std::abs(given) >= 0x1p53 || (x.dtype() == i64 && given == std::trunc(given) && !is_tracing());
    return full({}, given, whole && given >= -0x1p63 && given < 0x1p63 ? i64 : f64);
}

const Tensor& as_mask(const char* op, const Tensor& x) {
    if (x.dtype() != boolean) fail("{}: expected a boolean tensor, got {}; compare it with something", op, x.dtype());
    return x;
}

}  // namespace

#define EBB_COMPARISON(op, comparison, swapped)                                             \
    Tensor operator op(const Tensor& a, const Tensor& b) {                                  \
        return compared(#op, Comparison::comparison, a, b, swapped);                        \
    }                                                                                       \
    Tensor operator op(const Tensor& a, const Real& b) { return a op threshold_for(a, b); } \
    Tensor operator op(const Real& a, const Tensor& b) { return threshold_for(b, a) op b; }
EBB_COMPARISON(==, equal, false)
EBB_COMPARISON(!=, unequal, false)
EBB_COMPARISON(<, less, false)
EBB_COMPARISON(<=, less_or_equal, false)
EBB_COMPARISON(>, less, true)
EBB_COMPARISON(>=, less_or_equal, true)

Tensor operator!(const Tensor& mask) { return as_mask("!", mask) == zeros({}, boolean); }
Tensor operator&(const Tensor& a, const Tensor& b) {
    return compared("&", Comparison::less, !as_mask("&", a), as_mask("&", b), false);
}
Tensor operator|(const Tensor& a, const Tensor& b) {
    return compared("|", Comparison::less_or_equal, !as_mask("|", a), as_mask("|", b), false);
}

constexpr double infinity = std::numeric_limits<double>::infinity();

Tensor isnan(const Tensor& x) { return compared("isnan", Comparison::unequal, x, x, false); }
Tensor isinf(const Tensor& x) { return (x == infinity) | (x == -infinity); }
Tensor isfinite(const Tensor& x) { return (x < infinity) & (x > -infinity); }

Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b) {
    const DType dtype = common_dtype("where", a, b);
    if (a.dtype() != dtype || b.dtype() != dtype) return where(condition, cast(a, dtype), cast(b, dtype));
    return apply(Where{}, a, b, as_mask("where", condition));
}

Tensor where(const Tensor& condition, const Tensor& a, const Real& b) {
    return where(condition, a, number_beside("where", b, computed_as(a.dtype())));
}
Tensor where(const Tensor& condition, const Real& a, const Tensor& b) {
    return where(condition, number_beside("where", a, computed_as(b.dtype())), b);
}
Tensor where(const Tensor& condition, const Real& a, const Real& b) { return where(condition, full({}, a), b); }

Tensor clamp(const Tensor& x, const Real& low, const Real& high) {
    if (!(low <= high)) fail("clamp: expected low <= high, got {} and {}", value(low), value(high));
    const auto list = [&](Attributes& bounds) { bounds.add_number("low", value(low)).add_number("high", value(high)); };
    const auto held = [&] {
        if (!is_floating(x.dtype()) || id_of(low) != 0 || id_of(high) != 0)
            return where(x < low, low, where(x > high, high, x));
        return apply(Clamp{full({}, low, x.dtype()), full({}, high, x.dtype())}, x);
    };
    return as_one_op("clamp", list, held, x);
}

}  // namespace ebb
