#include "ops/elementwise.hpp"

#include "compile/defer.hpp"
#include "ebb/core/create.hpp"
#include "ebb/core/detail/track.hpp"
#include "ebb/core/math.hpp"
#include "kernels/elementwise.hpp"
#include "kernels/masks.hpp"
#include "ops/derivatives.hpp"

namespace ebb {

using namespace detail;

namespace {

/// What the needed derivatives of a row read.
struct Saved {
    Saved(const FunctionInfo& info, const NewNode<Tensor>& node, const Tensor& left, const Tensor& right,
          const Tensor& result) {
        for (int k = 0; k < info.arity; ++k) {
            if (!node.needs(k)) continue;
            if (info.derivatives[k].reads_a) a = left;
            if (info.derivatives[k].reads_b) b = right;
            if (info.derivatives[k].reads_y) y = result;
        }
    }
    Tensor a, b, y;
};

Tensor apply(Function f, const Tensor& x) {
    const FunctionInfo& info = describe(f);
    require_floating(info.name, x);
    if (should_defer(x.size())) return defer(f, x.shape(), x, nullptr);
    Tensor y = map_values(f, x.shape(), x, nullptr);
    if (auto node = track(info.name, y, x)) {
        node.rule([f, saved = Saved(info, node, x, x, y)](Backward& back, Tensor& dy) {
            if (back.needs(0)) back.add(0, chain_through(f, 0, std::move(dy), saved.a, saved.b, saved.y));
        });
    }
    return y;
}

Tensor apply(Function f, const Tensor& a, const Tensor& b) {
    const FunctionInfo& info = describe(f);
    if (a.dtype() != b.dtype()) {
        const DType dtype = common_dtype(info.name, a, b);
        return apply(f, cast(a, dtype), cast(b, dtype));
    }
    const Shape shape = a.shape() == b.shape() ? a.shape() : broadcast_shapes(info.name, a.shape(), b.shape());
    if (!is_floating(a.dtype())) return map_integers(f, shape, a, b);
    // polygamma checks its order as it runs, and errors are never put off.
    if (should_defer(element_count(shape)) && f != Function::polygamma_2) {
        return defer(f, shape, a, &b);
    }
    Tensor y = map_values(f, shape, a, &b);
    if (auto node = track(info.name, y, a, b)) {
        node.rule([f, saved = Saved(info, node, a, b, y), shapes = std::array{a.shape(), b.shape()}](Backward& back,
                                                                                                     Tensor& dy) {
            const auto send = [&](int k, Tensor adjoint) {
                back.add(k, sum_to(chain_through(f, k, std::move(adjoint), saved.a, saved.b, saved.y), shapes[k]));
            };
            if (back.needs(0)) send(0, back.needs(1) ? dy : std::move(dy));
            if (back.needs(1)) send(1, std::move(dy));  // NOLINT(bugprone-use-after-move): only one of them moves
        });
    }
    return y;
}

Tensor apply(Function f, const Tensor& a, const Real& b) {
    if (f == Function::pow_2 && b == 2 && !is_tracked(b)) return square(a);
    return apply(f, a, number_beside(describe(f).name, b, a));
}

Tensor apply(Function f, const Real& a, const Tensor& b) { return apply(f, number_beside(describe(f).name, a, b), b); }

Tensor& assign_result(const char* op, Tensor& target, Tensor result) {
    if (result.shape() != target.shape() || result.dtype() != target.dtype()) {
        fail("{}: expected a result of {}{}, got {}{}", op, target.dtype(), target.shape(), result.dtype(),
             result.shape());
    }
    return target = std::move(result);
}

}  // namespace

Tensor detail::chain_through(Function f, int k, Tensor dy, const Tensor& a, const Tensor& b, const Tensor& y) {
    const std::optional<int> constant = describe(f).derivatives[k].constant;
    if (constant == 1) return dy;
    if (!Backward::recording()) return map_adjoints(f, k, std::move(dy), a, b, y);
    return constant ? strong_product(dy, *constant) : strong_product(dy, derivative_of(f, k, a, b, y));
}

Tensor detail::number_beside(const char* op, const Real& x, const Tensor& other) {
    if (!is_floating(other.dtype()) && x != trunc(x)) {
        fail("{}: expected a whole number beside a tensor of {}, got {}; cast the tensor", op, other.dtype(), value(x));
    }
    return full({}, x, other.dtype());
}

DType detail::common_dtype(const char* op, const Tensor& a, const Tensor& b) {
    if (is_floating(a.dtype()) && is_floating(b.dtype())) require_same_dtype(op, a, b);
    return std::min(a.dtype(), b.dtype());  // DType lists them from the widest kind to the narrowest
}

#define EBB_ROW(name, ...) \
    Tensor name(const Tensor& x) { return apply(Function::name, x); }
EBB_UNARY_FUNCTIONS(EBB_ROW)
#undef EBB_ROW

#define EBB_BINARY(name, f)                                                  \
    Tensor name(const Tensor& a, const Tensor& b) { return apply(f, a, b); } \
    Tensor name(const Tensor& a, const Real& b) { return apply(f, a, b); }   \
    Tensor name(const Real& a, const Tensor& b) { return apply(f, a, b); }

#define EBB_ROW(name, ...) EBB_BINARY(name, Function::name##_2)
EBB_NAMED_BINARY_FUNCTIONS(EBB_ROW)
#undef EBB_ROW

#define EBB_ROW(name, da, db, op)                                                                    \
    EBB_BINARY(operator op, Function::name##_2)                                                      \
    Tensor& operator op##=(Tensor& a, const Tensor& b) { return assign_result(#op "=", a, a op b); } \
    Tensor& operator op##=(Tensor& a, const Real& b) { return assign_result(#op "=", a, a op b); }
EBB_OPERATORS(EBB_ROW)
#undef EBB_ROW

}  // namespace ebb
