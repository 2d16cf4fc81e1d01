// The thin singular value decomposition. A wide matrix is handled as its transpose.

#include "ebb/core/detail/ops/apply.hpp"
#include "ebb/core/matmul.hpp"
#include "kernels/linalg/factorise.hpp"
#include "ops/linalg/decomposition.hpp"

namespace ebb {

using namespace detail;

namespace {

/// u diag(s) v^T, with a square v.
struct TallSvd {
    Tensor u, s, v;
};

/// Of an f64 matrix, or a batch, as constants. Errors name the matrix as it was `given`.
TallSvd constant_svd(const Tensor& a, const Tensor& given) {
    const Index m = a.shape(-2), n = a.shape(-1);
    TallSvd parts{uninitialised(a.shape(), f64), uninitialised(batch_of(a, {n}), f64),
                  uninitialised(batch_of(a, {n, n}), f64)};
    for (Index which = 0; which * m * n < a.size(); ++which) {
        require_finite_matrix("svd", given, which);
        if (!thin_svd(in<double>(a) + which * m * n, out<double>(parts.u) + which * m * n,
                      out<double>(parts.s) + which * n, out<double>(parts.v) + which * n * n, m, n)) {
            bad_matrix("svd", given, which, "has singular values that did not converge");
        }
    }
    return parts;
}

/// The adjoint of the matrix, from that of u if `left`, or else that of v. Values count as equal, or as zero, within
/// `resolution` times the largest.
Tensor singular_vector_adjoint(const TallSvd& parts, bool left, const Tensor& adjoint, double resolution) {
    const Tensor s = as_rows(parts.s), other = transpose(s);
    const Tensor doubt = resolution * max(stop_gradient(s), -1, {.keep_dims = true});
    const Tensor coincide = abs(s - other) <= doubt, vanishes = s <= doubt;
    if (reaches_columns(adjoint, sum(coincide, -2, {.keep_dims = true}) > 1)) {
        throw MatrixError("svd: the gradient needs the derivative of a singular vector whose value is repeated");
    }
    if (left && reaches_columns(adjoint, vanishes)) {
        throw MatrixError("svd: the gradient needs the derivative of a singular vector whose value is zero");
    }
    const Tensor within = product(left ? parts.u : parts.v, adjoint, {.a = true});
    const Tensor share = (left ? s : other) / where(coincide, 1, s + other);
    const Tensor rotation = share * (within - transpose(within)) / where(coincide, 1, s - other);
    Tensor times_v = product(parts.u, where(coincide, 0, rotation));
    // The columns of u may also leave the space that they span.
    if (left && parts.u.shape(-2) > parts.u.shape(-1)) {
        times_v += (adjoint - product(parts.u, within)) / where(vanishes, 1, s);
    }
    return product(times_v, parts.v, {.b = true});
}

/// One part of a matrix whose parts are known. They are three ops, so that a loss meets only the gaps that it needs.
struct SvdPart {
    enum Which { left, values, right };

    static constexpr const char* name = "svd";
    TallSvd known;
    double resolution;
    Which which;
    Tensor a = {};

    void list(Attributes& attributes) const { attributes.add("part", static_cast<int>(which)); }
    Tensor result(const Tensor&) const { return which == left ? known.u : which == values ? known.s : known.v; }
    void save(Needs, const Tensor&, const Tensor& matrix) { a = matrix; }
    void backward(Backward& back, const Tensor& dy) const {
        if (dy.size() == 0) return;
        const TallSvd parts = all(known, resolution, a);
        if (which != values) return back.add(0, singular_vector_adjoint(parts, which == left, dy, resolution));
        // The extra rows of a tall matrix are like further values, all zero.
        const Tensor weights = checked_at_ties(name, dy, a, known.s, resolution, a.shape(-2) > a.shape(-1));
        back.add(0, product(parts.u * as_rows(weights), parts.v, {.b = true}));
    }

    static TallSvd all(const TallSvd& parts, double doubt, const Tensor& matrix) {
        const auto part = [&](Which one) { return apply(SvdPart{parts, doubt, one}, matrix); };
        return {part(left), part(values), part(right)};
    }
};

}  // namespace

SvdFactors svd(const Tensor& a) {
    require_matrices("svd", a);
    const bool is_wide = a.shape(-2) < a.shape(-1);
    const Tensor given = cast(a, f64), tall = is_wide ? transpose(given) : given;
    const double resolution = relative_resolution(a.dtype(), tall.shape(-2));
    const auto [u, s, v] = SvdPart::all(constant_svd(tall, given), resolution, tall);
    return {cast(is_wide ? v : u, a.dtype()), cast(s, a.dtype()), cast(transpose(is_wide ? u : v), a.dtype())};
}

}  // namespace ebb
