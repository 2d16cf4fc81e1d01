// Reductions made of other ops.

#include <limits>

#include "ebb/core/create.hpp"
#include "ebb/core/detail/base/require.hpp"
#include "ebb/core/detail/ops/apply.hpp"
#include "ebb/core/detail/ops/axes.hpp"
#include "ebb/core/indexing.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/reduce.hpp"

namespace ebb {

using namespace detail;

namespace {

constexpr ReduceOptions keep{.keep_dims = true};

/// Makes `reduce`, which takes [outer, length, inner] and gives outer times inner elements, a reduction of any range.
template <class Reduce>
auto along_middle(const char* op, Reduce reduce) {
    return [=](const Tensor& x, AxisRange range) {
        require_floating(op, x);
        return reshaped(reduce(as_lines(x, range.split(x))), range.reduced(x));
    };
}

/// Multiplies halves together. Nothing is divided, so zeros need no special case.
Tensor product_by_halves(Tensor x) {
    if (x.shape(1) == 0) return ones({x.shape(0), x.shape(2)}, x.dtype());
    // The halves of many short rows are tiny pieces. With the rows side by side they are two long ones.
    if (const Index rows = x.shape(0), length = x.shape(1); x.shape(2) == 1 && rows > length) {
        const Tensor columns = transpose(reshaped(std::move(x), {1, rows, length}));
        return reshaped(product_by_halves(columns), {rows, 1, 1});
    }
    while (x.shape(1) > 1) {
        const Index length = x.shape(1), half = length / 2;
        Tensor pairs = slice(x, 1, 0, half) * slice(x, 1, half, 2 * half);
        x = length % 2 == 0 ? std::move(pairs) : concat({pairs, slice(x, 1, length - 1, length)}, 1);
    }
    return x;
}

Tensor product_of(const Tensor& x) {
    return as_one_op(
        "prod", no_attributes, [&] { return product_by_halves(x); }, x);
}

/// The norm of each line, as [outer, 1, inner], in ops.
Tensor norm_in_ops(const Tensor& x) {
    // Squares may overflow or lose their low bits; only then is the scaling worth its passes.
    if (!nan_check_on.load(std::memory_order_relaxed)) {
        // A sum of everything takes the squares as they are made.
        const bool alone = x.shape(1) == x.size() && x.size() != 0;
        const Tensor squares = alone ? full({1, 1, 1}, sum(square(x)), x.dtype()) : sum(square(x), 1, keep);
        if (all_true((squares > (x.dtype() == f32 ? 1e-25 : 1e-280)) & isfinite(squares))) return sqrt(squares);
    }
    if (x.shape(1) == 0) return sum(x, 1, keep);
    const Tensor largest = max(abs(x), 1, keep), scale = where(isfinite(largest) & (largest != 0), largest, 1);
    return sqrt(sum(square(x / scale), 1, keep)) * scale;
}

/// Zeros whose derivative in `x` is NaN where `mask` holds, and else zero.
struct Kink {
    static constexpr const char* name = "norm";
    Tensor mask;

    Tensor result(const Tensor& x) const { return zeros_like(x); }
    void backward(Backward& back, const Tensor& dy) const {
        const Tensor not_a_number = full({}, std::numeric_limits<double>::quiet_NaN(), dy.dtype());
        back.add(0, strong_product(dy, where(mask, not_a_number, 0)));
    }
};

struct Norm {
    static constexpr const char* name = "norm";
    Tensor x = {}, y = {};

    Tensor result(const Tensor& lines) const { return norm_in_ops(stop_gradient(lines)); }
    void save(Needs, const Tensor& norms, const Tensor& lines) {
        x = lines;
        y = norms;
    }

    /// At the origin the derivative is taken to be zero.
    Tensor partials(const Tensor& dy) const { return strong_product(dy, x / where(y == 0, 1, y)); }
    void backward(Backward& back, const Tensor& dy) const { back.add(0, partials(dy)); }

    /// That zero would pass for a second derivative of zero, even of `square(norm(x))`. Only a line that is masked out
    /// by a constant has one.
    void backward_in_ops(Backward& back, const Tensor& dy) const {
        const Tensor at_origin = is_tracked(dy) ? y == 0 : (y == 0) & (dy != 0);
        back.add(0, is_tracked(x) && any_true(at_origin) ? partials(dy) + apply(Kink{at_origin}, x) : partials(dy));
    }
};

Tensor norm_of(const Tensor& x) {
    return as_one_op(
        "norm", no_attributes, [&] { return apply(Norm{}, x); }, x);
}

auto variance_with(double correction) {
    return along_middle("variance", [=](const Tensor& x) {
        const double freedom = std::max(0.0, static_cast<double>(x.shape(1)) - correction);
        return sum(square(x - mean(x, 1, keep)), 1) / freedom;
    });
}

Tensor unit_lines(const char* op, const Tensor& x, Index axis, double eps) {
    require_floating(op, x);
    require_not_negative(op, "eps", eps);
    const Tensor lines = as_lines(x, one_axis(op, x, axis).split(x));
    Tensor lengths = norm_of(lines);
    // Below `eps` the result is smooth, so the norm's kink at the origin must stay out of its derivatives.
    if (const Tensor tiny = lengths < eps; is_tracked(x) && any_true(tiny)) {
        lengths = where(tiny, 0, norm_of(where(tiny, 1, lines)));
    }
    return reshaped(lines / maximum(lengths, eps), x.shape());
}

}  // namespace

Real prod(const Tensor& x) { return along_middle("prod", product_of)(x, all_axes(x))(); }
Tensor prod(const Tensor& x, const Axes& axes, ReduceOptions options) {
    return reduce_over("prod", x, axes, options.keep_dims, along_middle("prod", product_of));
}

Real norm(const Tensor& x) { return along_middle("norm", norm_of)(x, all_axes(x))(); }
Tensor norm(const Tensor& x, const Axes& axes, ReduceOptions options) {
    return reduce_over("norm", x, axes, options.keep_dims, along_middle("norm", norm_of));
}

Tensor normalize(const Tensor& x, NormalizeOptions options) {
    return unit_lines("normalize", x, options.axis, options.eps);
}

Tensor cosine_similarity(const Tensor& a, const Tensor& b, CosineSimilarityOptions options) {
    constexpr const char* op = "cosine_similarity";
    require_same_dtype(op, a, b);
    const Shape both = broadcast_shapes(op, a.shape(), b.shape());
    const int axis = resolve_axis(op, options.axis, both);
    // Only broadcasting along the axis itself changes a norm.
    Shape line;
    for (int other = 0; other < both.rank(); ++other) line.push_back(other == axis ? both[axis] : 1);
    const auto unit = [&](const Tensor& x) {
        return unit_lines(op, broadcast_to(x, broadcast_shapes(op, x.shape(), line)), axis, options.eps);
    };
    const Tensor first = unit(a);
    return sum(first * unit(b), axis);
}

Real variance(const Tensor& x) { return variance(x, VarianceOptions{}); }
Real variance(const Tensor& x, VarianceOptions options) { return variance_with(options.correction)(x, all_axes(x))(); }
Tensor detail::variance_over(const Tensor& x, const Axes& axes, VarianceOptions options) {
    return reduce_over("variance", x, axes, options.keep_dims, variance_with(options.correction));
}

}  // namespace ebb
