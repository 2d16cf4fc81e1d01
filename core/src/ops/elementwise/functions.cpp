#include "ops/elementwise/operands.hpp"

#include "ebb/core/create.hpp"
#include "ebb/core/detail/kernels/masks.hpp"
#include "ebb/core/detail/ops/apply.hpp"
#include "ebb/core/detail/ops/axes.hpp"
#include "ebb/core/detail/ops/tiles.hpp"
#include "ebb/core/math.hpp"
#include "tape/partials.hpp"

namespace ebb {

/// The `one` of the functions, for a tensor: its dtype, and no axes.
static Tensor one(const Tensor& x) { return ones({}, x.dtype()); }

namespace detail {
namespace {

/// A function of the table of functions, on one tensor or on two of one shape.
struct Map {
    const char* name;
    Function function;
    Tensor a = {}, b = {}, y = {};

    [[gnu::always_inline]] void compute(Tensor& result, const Tensor& left, const Tensor& right) const {
        map_arrays(function, result.dtype(), result.size(), out<void>(result), in<void>(left), in<void>(right));
    }
    [[gnu::always_inline]] void compute(Tensor& result, const Tensor& x) const { compute(result, x, x); }

    [[gnu::always_inline]] void save(Needs needs, const Tensor& result, const Tensor& left, const Tensor& right) {
        const FunctionInfo& info = describe(function);
        const Reads first = needs(0) ? info.reads[0] : Reads{},
                    second = needs.operands.size() == 2 && needs(1) ? info.reads[1] : Reads{};
        if (first.a || second.a) a = left;
        if (first.b || second.b) b = right;
        if (first.y || second.y) y = result;
    }
    [[gnu::always_inline]] void save(Needs needs, const Tensor& result, const Tensor& x) { save(needs, result, x, x); }

    void backward(Backward& back, Tensor& dy) const {
        const bool second = describe(function).arity == 2 && back.needs(1);
        if (second && back.needs(0)) send(back, 0, std::as_const(dy));
        if (second || back.needs(0)) send(back, second ? 1 : 0, std::move(dy));
    }

    template <class Adjoint>
    [[gnu::always_inline]] void send(Backward& back, int k, Adjoint&& dy) const {
        if (describe(function).constant[k] == 1) return back.add(k, std::forward<Adjoint>(dy));
        back.add(k, chain_through(function, k, std::forward<Adjoint>(dy), a, b, y));
    }
};

/// The commonest of them, whose rule keeps nothing and computes nothing.
struct Add : ToBoth {
    static constexpr const char* name = "add";

    [[gnu::always_inline]] void compute(Tensor& y, const Tensor& a, const Tensor& b) const {
        map_arrays(Function::add_2, y.dtype(), y.size(), out<void>(y), in<void>(a), in<void>(b));
    }
};

/// The same on tensors that may be large enough to fuse.
struct LargeMap : Map {
    Tensor result(const Tensor& x) const { return map_elements(ElementOp::of(function, x.dtype()), x.shape(), {&x}); }
    Tensor result(const Tensor& left, const Tensor& right) const {
        return map_elements(ElementOp::of(function, left.dtype()), broadcast_shapes(name, left.shape(), right.shape()),
                            {&left, &right});
    }
    void save(Needs needs, const Tensor& made, const auto&... inputs) {
        note_recorded(made);
        Map::save(needs, made, inputs...);
    }
};

/// A function of two tensors that broadcast.
struct BroadcastMap : LargeMap {
    std::array<AxisSet, 2> repeated{};

    void save(Needs needs, const Tensor& made, const Tensor& left, const Tensor& right) {
        LargeMap::save(needs, made, left, right);
        repeated = {repeated_axes(left.shape(), made.shape()), repeated_axes(right.shape(), made.shape())};
    }
    void backward(Backward& back, Tensor& dy) const {
        const auto send = [&](int k, Tensor adjoint) {
            back.add(k, sum_repeats(chain_through(function, k, std::move(adjoint), a, b, y), repeated[k]));
        };
        if (back.needs(0)) send(0, back.needs(1) ? dy : std::move(dy));
        if (back.needs(1)) send(1, std::move(dy));  // NOLINT(bugprone-use-after-move): only one of them moves
    }
};

/// +, -, *, `maximum` or `minimum` of i64 tensors.
struct IntegerMap {
    const char* name;
    Function f;

    Shape shape(const Tensor& a, const Tensor& b) const { return broadcast_shapes(name, a.shape(), b.shape()); }
    void compute(Tensor& y, const Tensor& a, const Tensor& b) const {
        for_each_tile(y, {&a, &b}, 0.1, [this](Index count, void* to, const Tiles& tiles) {
            tuned<MaskKernels>().map_integers(f, count, to, tiles[0], tiles[1]);
        });
    }
};

constexpr bool keeps_whole(Function f) {
    using enum Function;
    return f == add_2 || f == subtract_2 || f == multiply_2 || f == maximum_2 || f == minimum_2;
}

/// What is whole for whole numbers is computed in i64, also for masks and bytes, and bf16 in f32.
[[gnu::cold, gnu::noinline]] Tensor map_other_dtypes(Function f, const Tensor& x) {
    if (x.dtype() == bf16) return map(f, cast(x, f32));
    if (f == Function::negative) return 0 - x;
    if (f == Function::abs) return maximum(x, 0 - x);
    if (f == Function::square) return x * x;
    not_floating(describe(f).name, x.dtype());
}

[[gnu::cold, gnu::noinline]] Tensor map_other_dtypes(Function f, const Tensor& a, const Tensor& b) {
    const DType dtype = common_dtype(describe(f).name, a, b);
    if (is_floating(dtype)) return map(f, cast(a, dtype), cast(b, dtype));
    if (!keeps_whole(f)) not_floating(describe(f).name, dtype);
    return apply(IntegerMap{describe(f).name, f}, cast(a, i64), cast(b, i64));
}

[[gnu::noinline]] Tensor map_broadcast(Function f, const Tensor& a, const Tensor& b) {
    return apply(BroadcastMap{{{describe(f).name, f}}}, a, b);
}

[[gnu::noinline]] Tensor map_large(Function f, const Tensor& x) { return apply(LargeMap{{describe(f).name, f}}, x); }

/// A number as an operand of arithmetic with `x`.
Tensor operand_beside(Function f, const Real& number, const Tensor& x) {
    if (is_integral(x.dtype()) && !keeps_whole(f)) not_floating(describe(f).name, x.dtype());
    return number_beside(describe(f).name, number, is_integral(x.dtype()) ? i64 : computed_as(x.dtype()));
}

[[gnu::noinline]] Tensor adjoints_by_tiles(Function f, int k, const Tensor& dy, const TileOperands& operands) {
    const AdjointKernel kernel = kernels_of(f, dy.dtype()).adjoints[k];
    Tensor dx = is_unique(dy) ? stop_gradient(dy) : uninitialised_like(dy, dy.dtype());
    for_each_tile(dx, operands, describe(f).nanoseconds, [=](Index count, void* to, const Tiles& tiles) {
        kernel(count, {to, nullptr, tiles[0], tiles[1], tiles[2], tiles[3]});
    });
    return dx;
}

/// dy times the derivative of f in operand `k`, as a constant. It reuses `dy` if nobody else holds it.
[[gnu::always_inline]] inline Tensor map_adjoints(Function f, int k, Tensor& dy, const Tensor& a, const Tensor& b,
                                                  const Tensor& y) {
    const Reads reads = describe(f).reads[k];
    const AdjointKernel kernel = kernels_of(f, dy.dtype()).adjoints[k];
    const Index size = dy.size();
    if (size <= tile_length && (!reads.a || a.size() == size) && (!reads.b || b.size() == size) && is_unique(dy)) {
        void* elements = out<void>(dy);
        kernel(size, {elements, nullptr, elements, in<void>(a), in<void>(b), in<void>(y)});
        set_id(dy, 0);
        return std::move(dy);
    }
    return adjoints_by_tiles(f, k, dy, {&dy, reads.a ? &a : nullptr, reads.b ? &b : nullptr, reads.y ? &y : nullptr});
}

}  // namespace

[[gnu::flatten, gnu::noinline]] Tensor map(Function f, const Tensor& x) {
    if (!is_floating(x.dtype())) return map_other_dtypes(f, x);
    return may_fuse(x.size()) ? map_large(f, x) : apply(Map{describe(f).name, f}, x);
}

[[gnu::flatten, gnu::noinline]] Tensor map(Function f, const Tensor& a, const Tensor& b) {
    if (a.dtype() != b.dtype() || !is_floating(a.dtype())) return map_other_dtypes(f, a, b);
    if (a.shape() != b.shape() || may_fuse(a.size())) return map_broadcast(f, a, b);
    return f == Function::add_2 ? apply(Add{}, a, b) : apply(Map{describe(f).name, f}, a, b);
}

Tensor map(Function f, const Tensor& a, const Real& b) {
    if (f == Function::pow_2 && b == 2 && !is_tracked(b)) return square(a);
    return map(f, a, operand_beside(f, b, a));
}

Tensor map(Function f, const Real& a, const Tensor& b) { return map(f, operand_beside(f, a, b), b); }

Tensor& assign_result(const char* op, Tensor& target, Tensor result) {
    if (result.shape() != target.shape() || result.dtype() != target.dtype()) {
        fail("{}: expected a result of {}{}, got {}{}", op, target.dtype(), target.shape(), result.dtype(),
             result.shape());
    }
    return target = std::move(result);
}

Tensor map_elements(ElementOp op, const Shape& shape, const ElementOperands& operands) {
    const Index size = element_count(shape);
    if (may_fuse(size)) {
        if (std::optional<Tensor> pending = defer(op, shape, operands)) return std::move(*pending);
    }
    Tensor y = adopt(new_storage(shape, size, op.to));
    for_each_tile(y, {operands[0], operands[1], operands[2]}, op.nanoseconds(),
                  [=](Index count, void* to, const Tiles& tiles) { op.run(count, to, tiles[0], tiles[1], tiles[2]); });
    return y;
}

Tensor chain_through(Function f, int k, Tensor dy, const Tensor& a, const Tensor& b, const Tensor& y) {
    const std::optional<int> constant = describe(f).constant[k];
    if (constant == 1) return dy;
    if (!Backward::recording()) return map_adjoints(f, k, dy, a, b, y);
    return constant ? strong_product(dy, *constant) : strong_product(dy, derivative_of(f, k, a, b, y));
}

Tensor number_beside(const char* op, const Real& x, DType dtype) {
    if (is_integral(dtype) && x != trunc(x)) {
        fail("{}: expected a whole number beside a tensor of {}, got {}; cast the tensor", op, dtype, value(x));
    }
    return full({}, x, dtype);
}

DType common_dtype(const char* op, const Tensor& a, const Tensor& b) {
    const DType left = computed_as(a.dtype()), right = computed_as(b.dtype());
    if (is_floating(left) && is_floating(right) && left != right) mixed_dtypes(op, a.dtype(), b.dtype());
    return std::min(left, right);  // DType lists them from the widest kind to the narrowest
}

}  // namespace detail
}  // namespace ebb
