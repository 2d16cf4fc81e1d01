#include "ops/elementwise.hpp"

#include "compile/defer.hpp"
#include "ebb/core/create.hpp"
#include "ebb/core/detail/track.hpp"
#include "ebb/core/math.hpp"
#include "kernels/elementwise.hpp"
#include "kernels/masks.hpp"
#include "ops/derivatives.hpp"
#include "ops/tiles.hpp"

namespace ebb {

using namespace detail;

namespace {

/// What the needed derivatives of a row read.
struct Saved {
    Saved(const FunctionInfo& info, const NewNode<Tensor>& node, const Tensor& left, const Tensor& right,
          const Tensor& result) {
        for (int k = 0; k < info.arity; ++k) {
            if (!node.needs(k)) continue;
            if (info.reads[k].a) a = left;
            if (info.reads[k].b) b = right;
            if (info.reads[k].y) y = result;
        }
    }
    Tensor a, b, y;
};

Tensor map_values(Function f, const Shape& shape, const Tensor& a, const Tensor* b) {
    Tensor y = uninitialised(shape, a.dtype());
    const ValueKernel kernel = kernels_of(f, y.dtype()).value;
    if (y.size() <= tile_length && a.size() == y.size() && (b == nullptr || b->size() == y.size())) {
        kernel(y.size(), out<void>(y), in<void>(a), in<void>(b != nullptr ? *b : a));
        return y;
    }
    for_each_tile(y, {&a, b}, describe(f).nanoseconds,
                  [=](Index count, void* to, const Tiles& tiles) { kernel(count, to, tiles[0], tiles[1]); });
    return y;
}

Tensor map_integers(Function f, const Shape& shape, const Tensor& a, const Tensor& b) {
    using enum Function;
    if (a.dtype() != i64 || (f != add_2 && f != subtract_2 && f != multiply_2 && f != maximum_2 && f != minimum_2)) {
        require_floating(describe(f).name, a);
    }
    Tensor y = uninitialised(shape, i64);
    for_each_tile(y, {&a, &b}, 0.1, [=](Index count, void* to, const Tiles& tiles) {
        tuned<MaskKernels>().map_integers(f, count, to, tiles[0], tiles[1]);
    });
    return y;
}

}  // namespace

Tensor detail::map_adjoints(Function f, int k, Tensor dy, const Tensor& a, const Tensor& b, const Tensor& y) {
    const Reads reads = describe(f).reads[k];
    const AdjointKernel kernel = kernels_of(f, dy.dtype()).adjoints[k];
    const TileOperands operands{&dy, reads.a ? &a : nullptr, reads.b ? &b : nullptr, reads.y ? &y : nullptr};
    const bool reuses = is_unique(dy);
    Tensor fresh = reuses ? Tensor{} : uninitialised(dy.shape(), dy.dtype());
    Tensor& dx = reuses ? dy : fresh;
    const auto is_whole = [&](const Tensor* x) { return x == nullptr || x->size() == dx.size(); };
    if (dx.size() <= tile_length && std::all_of(operands.begin(), operands.end(), is_whole)) {
        kernel(dx.size(), {out<void>(dx), nullptr, in<void>(dy), in<void>(a), in<void>(b), in<void>(y)});
    } else {
        for_each_tile(dx, operands, describe(f).nanoseconds, [=](Index count, void* to, const Tiles& tiles) {
            kernel(count, {to, nullptr, tiles[0], tiles[1], tiles[2], tiles[3]});
        });
    }
    set_id(dx, 0);
    return std::move(dx);
}

Tensor detail::map(Function f, const Tensor& x) {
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

Tensor detail::map(Function f, const Tensor& a, const Tensor& b) {
    const FunctionInfo& info = describe(f);
    if (a.dtype() != b.dtype()) {
        const DType dtype = common_dtype(info.name, a, b);
        return map(f, cast(a, dtype), cast(b, dtype));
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

Tensor detail::map(Function f, const Tensor& a, const Real& b) {
    if (f == Function::pow_2 && b == 2 && !is_tracked(b)) return square(a);
    return map(f, a, number_beside(describe(f).name, b, a));
}

Tensor detail::map(Function f, const Real& a, const Tensor& b) {
    return map(f, number_beside(describe(f).name, a, b), b);
}

Tensor& detail::assign_result(const char* op, Tensor& target, Tensor result) {
    if (result.shape() != target.shape() || result.dtype() != target.dtype()) {
        fail("{}: expected a result of {}{}, got {}{}", op, target.dtype(), target.shape(), result.dtype(),
             result.shape());
    }
    return target = std::move(result);
}

Tensor detail::chain_through(Function f, int k, Tensor dy, const Tensor& a, const Tensor& b, const Tensor& y) {
    const std::optional<int> constant = describe(f).constant[k];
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

}  // namespace ebb
