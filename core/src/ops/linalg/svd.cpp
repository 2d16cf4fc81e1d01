// The thin singular value decomposition. A wide matrix is handled as its transpose.

#include <memory>
#include <mutex>

#include "ebb/core/detail/ops/apply.hpp"
#include "ebb/core/detail/ops/postponed.hpp"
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

/// The parts of an f64 matrix, or of a batch, as constants. The vectors are found when they are first asked for.
class SvdOnDemand {
public:
    /// Errors name the matrix as it was `given`.
    SvdOnDemand(const Tensor& a, const Tensor& given) : shape_(a.shape()) {
        const Index m = a.shape(-2), n = a.shape(-1);
        parts_.s = uninitialised(batch_of(a, {n}), f64);
        for (Index which = 0; which * m * n < a.size(); ++which) {
            require_finite_matrix("svd", given, which);
            ThinSvd& matrix = unfinished_.emplace_back(m, n);
            if (!matrix.find_values(in<double>(a) + which * m * n, out<double>(parts_.s) + which * n)) {
                bad_matrix("svd", given, which, "has singular values that did not converge");
            }
        }
    }

    const Tensor& values() const { return parts_.s; }

    const TallSvd& parts() {
        const std::lock_guard lock(mutex_);
        if (has_vectors_) return parts_;
        parts_.u = uninitialised(shape_, f64);
        const Index m = parts_.u.shape(-2), n = parts_.u.shape(-1);
        parts_.v = uninitialised(batch_of(parts_.u, {n, n}), f64);
        for (Index which = 0; which < std::ssize(unfinished_); ++which) {
            double *u = out<double>(parts_.u) + which * m * n, *v = out<double>(parts_.v) + which * n * n;
            if (!unfinished_[which].find_vectors(u, v)) throw MatrixError("svd: the singular vectors did not converge");
        }
        unfinished_.clear();
        has_vectors_ = true;
        return parts_;
    }

private:
    Shape shape_;
    std::mutex mutex_;
    std::vector<ThinSvd> unfinished_;
    TallSvd parts_;
    bool has_vectors_ = false;
};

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
    const auto known = std::make_shared<SvdOnDemand>(tall, given);
    const auto u_of = [is_wide, dtype = a.dtype()](const TallSvd& parts) {
        return cast(is_wide ? parts.v : parts.u, dtype);
    };
    const auto vh_of = [is_wide, dtype = a.dtype()](const TallSvd& parts) {
        return cast(transpose(is_wide ? parts.u : parts.v), dtype);
    };
    if (is_tracked(a)) {
        const TallSvd parts = SvdPart::all(known->parts(), resolution, tall);
        return {u_of(parts), cast(parts.s, a.dtype()), vh_of(parts)};
    }
    // No rule will need the vectors, and the caller may want only the values. They still pass through the op, for
    // whatever observes ops.
    const Index k = tall.shape(-1);
    const TallSvd later{postponed(batch_of(a, {a.shape(-2), k}), a.dtype(), [=] { return u_of(known->parts()); }),
                        cast(known->values(), a.dtype()),
                        postponed(batch_of(a, {k, a.shape(-1)}), a.dtype(), [=] { return vh_of(known->parts()); })};
    const auto [u, s, vh] = SvdPart::all(later, resolution, a);
    return {u, s, vh};
}

}  // namespace ebb
