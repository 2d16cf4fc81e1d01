// Each link is written in ordinary ops, so it is differentiable to any order. Each log-Jacobian is computed from the
// unconstrained numbers, and stays exact where the value itself has rounded onto a bound.

#include "ebb/prob/support.hpp"

#include "ebb/core/create.hpp"
#include "ebb/core/indexing.hpp"
#include "ebb/core/linalg.hpp"
#include "ebb/core/math.hpp"
#include "models/geometry.hpp"

namespace ebb {
namespace {

using detail::constant, detail::in, detail::out, detail::widened, std::numbers::ln2;
using Kind = Support::Kind;

bool is_on_vectors(Kind kind) { return kind == Kind::ordered || kind == Kind::simplex; }
bool is_on_matrices(Kind kind) { return kind >= Kind::cholesky_factor; }

/// Shifts which diagonal a triangle's free numbers reach: a correlation's own is fixed.
Index last_free_diagonal(Kind kind) { return kind == Kind::cholesky_correlation || kind == Kind::correlation ? -1 : 0; }

void require_shape(const Support& support, const Shape& shape) {
    if (is_on_matrices(support.kind)) detail::require_square("Support", "the value", shape);
    if (is_on_vectors(support.kind) && (shape.empty() || shape[-1] < 1)) {
        detail::fail("Support: expected vectors, as [..., n] with n > 0, got {}", shape);
    }
    if (support.lower.is_tensor()) detail::require_broadcasts("Support", support.lower.shape(), shape);
    if (support.upper.is_tensor()) detail::require_broadcasts("Support", support.upper.shape(), shape);
}

const Real& total(const Real& x) { return x; }
Real total(const Tensor& x) { return sum(x); }

template <class Value>
Constrained<Value> onto_interval(const Support& support, const Value& u, const Value& lower, const Value& upper) {
    if (!support.has_upper()) return {lower + exp(u), total(u)};
    if (!support.has_lower()) return {upper - exp(u), total(u)};
    // Measured from the nearer bound, so that rounding never carries the value past it.
    const auto high = u > 0;
    const Value width = upper - lower, inward = where(high, -u, u), margin = width * sigmoid(inward);
    return {where(high, upper - margin, lower + margin), total(log(width) + inward - 2 * softplus(inward))};
}

Tensor off_interval(const Support& support, const Tensor& x) {
    if (support.is_real_line()) return x;
    const Tensor rise = log(x - constant(support.lower)), fall = log(constant(support.upper) - x);
    return !support.has_upper() ? rise : !support.has_lower() ? fall : rise - fall;
}

Tensor head(const Tensor& x, Index count) { return slice(x, -1, 0, count); }
Tensor tail(const Tensor& x, Index count) { return slice(x, -1, x.shape(-1) - count, x.shape(-1)); }

/// The link of an interval with an upper bound falls if it has no lower one. This turns it round.
Tensor facing_up(const Support& support, const Tensor& u) { return support.has_lower() ? u : -u; }

/// The gaps between neighbours are the exponentials. Under an upper bound, such a vector is mapped onto the interval.
Constrained<Tensor> onto_ordered(const Support& support, const Tensor& u) {
    if (support.has_upper()) {
        const Constrained<Tensor> line = onto_ordered(Support::ordered(), u);
        const Constrained<Tensor> x =
            onto_interval(support, facing_up(support, line.value), widened(support.lower), widened(support.upper));
        return {x.value, line.log_jacobian + x.log_jacobian};
    }
    if (support.has_lower()) return {widened(support.lower) + cumsum(exp(u), -1), sum(u)};
    const Tensor log_gaps = tail(u, u.shape(-1) - 1);
    return {cumsum(concat({head(u, 1), exp(log_gaps)}, -1), -1), sum(log_gaps)};
}

Tensor off_ordered(const Support& support, const Tensor& x) {
    if (support.has_upper()) return off_ordered(Support::ordered(), facing_up(support, off_interval(support, x)));
    const Index gaps = x.shape(-1) - 1;
    const Tensor first = support.has_lower() ? log(head(x, 1) - constant(support.lower)) : head(x, 1);
    return concat({first, log(tail(x, gaps) - head(x, gaps))}, -1);
}

/// What centres stick-breaking, so that zeros give equal shares.
Tensor stick_offsets(Index n) { return log(static_cast<double>(n - 1) - arange(n - 1, f64)); }

/// Each element takes the share sigmoid(u) of what is left of the stick, which makes a Dirichlet's `u` independent.
Constrained<Tensor> onto_simplex(const Tensor& free, Shape shape) {
    const Index n = shape[-1];
    shape[-1] = 1;
    const Tensor nothing = zeros(shape, f64);
    shape[-1] = n - 1;
    const Tensor u = reshape(free, shape) - stick_offsets(n);
    const Tensor log_x = -concat({softplus(-u), nothing}, -1) - concat({nothing, cumsum(softplus(u), -1)}, -1);
    return {exp(log_x), sum(log_x)};
}

Tensor off_simplex(const Tensor& x) {
    const Index n = x.shape(-1);
    Tensor rests = x;  // summed from the far end, where subtracting from one would lose small elements
    const std::span<double> rest = rests.mutable_data<double>();
    for (Index i = x.size() - 1; i > 0; --i) {
        if (i % n != 0) rest[i - 1] += rest[i];
    }
    return log(head(x, n - 1)) - log(tail(rests, n - 1)) + stick_offsets(n);
}

/// The row-major positions of an [n, n] matrix's lower triangle, up to the diagonal on which column - row = `last`.
Tensor triangle(Index n, Index last) {
    Tensor positions = detail::uninitialised({(n + last) * (n + last + 1) / 2}, i64);
    std::int64_t* next = out<std::int64_t>(positions);
    for (Index i = 0; i < n; ++i) {
        for (Index j = 0; j <= i + last; ++j) *next++ = i * n + j;
    }
    return positions;
}

Constrained<Tensor> onto_factor(const Tensor& u) {
    const Tensor log_diagonal = diag(u);
    return {tril(u, -1) + diag(exp(log_diagonal)), sum(log_diagonal)};
}

/// Along a row, each element takes the signed share tanh(u) of the length that is left.
Constrained<Tensor> onto_unit_rows(const Tensor& u) {
    const Tensor log_kept = ln2 - u - softplus(-2 * u), log_left = cumsum(log_kept, 1) - log_kept;
    return {(tanh(u) + eye(u.shape(0), f64)) * exp(log_left), sum(tril(2 * log_kept + log_left, -1))};
}

Constrained<Tensor> onto_matrices(Kind kind, const Tensor& free, Index n) {
    const Index last = last_free_diagonal(kind);
    const Tensor u = reshape(scatter(zeros({n * n}, f64), triangle(n, last), free), {n, n});
    Constrained<Tensor> factor = last == 0 ? onto_factor(u) : onto_unit_rows(u);
    if (kind == Kind::cholesky_factor || kind == Kind::cholesky_correlation) return factor;
    // In L L^T, L[j, j] scales each free element of column j, and the diagonal gains a factor of two.
    const Tensor powers = static_cast<double>(n + last) - arange(n, f64);
    const Tensor log_diagonal = last == 0 ? diag(u) : log(diag(factor.value));
    const double doubling = last == 0 ? static_cast<double>(n) * ln2 : 0;
    return {detail::gram(factor.value), factor.log_jacobian + sum(strong_product(powers, log_diagonal)) + doubling};
}

Tensor off_matrices(Kind kind, const Tensor& x) {
    const Index n = x.shape(0), last = last_free_diagonal(kind);
    Tensor factor = kind == Kind::covariance || kind == Kind::correlation ? cholesky(x) : x;
    const std::span<double> elements = factor.mutable_data<double>();
    for (Index i = 0; i < n; ++i) {
        double* row = &elements[i * n];
        if (last == 0) row[i] = std::log(row[i]);
        double length = row[i];
        for (Index j = i - 1; j >= 0 && last != 0; --j) {
            const double element = std::exchange(row[j], std::asinh(row[j] / length));
            length = std::hypot(length, element);
        }
    }
    return gather(reshape(factor, {n * n}), triangle(n, last));
}

bool is_factor(const Tensor& x) { return all_true(diag(x) > 0) && !any_true(triu(x, 1)); }

bool are_ones(const Tensor& x) {
    const std::span<const double> elements = x.data<double>();
    return std::all_of(elements.begin(), elements.end(), detail::is_one);
}

}  // namespace

bool Support::contains(const Tensor& x) const {
    require_shape(*this, x.shape());
    const Tensor y = constant(x);
    if (!all_true(isfinite(y))) return false;
    if (has_lower() && any_true(y < constant(lower))) return false;
    if (has_upper() && any_true(y > constant(upper))) return false;
    switch (kind) {
        case Kind::interval: return true;
        case Kind::whole_numbers: return all_true(y == floor(y));
        case Kind::ordered: return all_true(head(y, y.shape(-1) - 1) <= tail(y, y.shape(-1) - 1));
        case Kind::simplex: return all_true(y >= 0) && are_ones(sum(y, -1));
        case Kind::cholesky_factor: return is_factor(y);
        case Kind::cholesky_correlation: return is_factor(y) && are_ones(norm(y, 1));
        case Kind::covariance: return detail::factor_of(y).has_value();
        default: return detail::has_unit_diagonal(y) && detail::factor_of(y).has_value();
    }
}

Index Support::free_size(const Shape& shape) const {
    if (kind == Kind::whole_numbers) detail::fail("Support: expected a continuous support, got whole numbers");
    require_shape(*this, shape);
    const Index size = detail::element_count(shape);
    if (is_on_matrices(kind)) return (size + shape[0]) / 2 + last_free_diagonal(kind) * shape[0];
    return kind == Kind::simplex ? size - size / shape[-1] : size;
}

Constrained<Real> constrain(const Support& support, const Real& free) {
    if (support.kind != Kind::interval || support.lower.is_tensor() || support.upper.is_tensor()) {
        const Constrained<Tensor> one = constrain(support, full({1}, free, f64), {});
        return {one.value(), one.log_jacobian};
    }
    if (support.is_real_line()) return {free, 0};
    return onto_interval(support, free, support.lower.number(), support.upper.number());
}

Constrained<Tensor> constrain(const Support& support, const Tensor& free, const Shape& shape) {
    const Index count = support.free_size(shape);
    if (free.size() != count) {
        detail::fail("constrain: expected {} numbers for a value of shape {}, got {}", count, shape, free.shape());
    }
    const Tensor u = cast(free, f64);
    if (is_on_matrices(support.kind)) return onto_matrices(support.kind, reshape(u, {count}), shape[0]);
    if (support.kind == Kind::simplex) return onto_simplex(u, shape);
    const Tensor shaped = u.shape() == shape ? u : reshape(u, shape);
    if (support.kind == Kind::ordered) return onto_ordered(support, shaped);
    if (support.is_real_line()) return {shaped, 0};
    return onto_interval(support, shaped, widened(support.lower), widened(support.upper));
}

Tensor unconstrain(const Support& support, const Tensor& x) {
    const Index count = support.free_size(x.shape());
    const Tensor y = constant(x);
    if (support.contains(y)) {
        const Tensor free = is_on_matrices(support.kind)    ? off_matrices(support.kind, y)
                            : support.kind == Kind::simplex ? off_simplex(y)
                            : support.kind == Kind::ordered ? off_ordered(support, y)
                                                            : off_interval(support, y);
        if (all_true(isfinite(free))) return reshape(free, {count});
    }
    throw InvalidParameter(fmt::format("unconstrain: expected a value inside the support, got {}", y));
}

Shape Flat::shape() const { return detail::broadcast_shapes("Flat", support_.lower.shape(), support_.upper.shape()); }

Real Flat::logpdf(const Real& x) const {
    if (support_.kind != Kind::interval || support_.lower.is_tensor() || support_.upper.is_tensor()) {
        return logpdf(full({}, value(x), f64));
    }
    return isfinite(x) && x >= support_.lower.number() && x <= support_.upper.number() ? 0 : -detail::infinity;
}

}  // namespace ebb
