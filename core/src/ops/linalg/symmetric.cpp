// Factorisations of a symmetric matrix. Each reads (a + a^T) / 2, so that every entry of `a` has a derivative of its
// own, and refuses a matrix that is far from that.

#include "ebb/core/create.hpp"
#include "ebb/core/detail/ops/apply.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/matmul.hpp"
#include "ebb/core/reduce.hpp"
#include "kernels/linalg/factorise.hpp"
#include "kernels/linalg/triangular.hpp"
#include "ops/linalg/decomposition.hpp"

namespace ebb {

using namespace detail;

namespace {

/// Mirrored entries may differ by `doubt` against their row and column, or by `noise`.
void require_symmetric(const char* op, const Tensor& a, Index which, double doubt, double noise = 0) {
    const Index n = a.shape(-1);
    const double* matrix = in<double>(a) + which * n * n;
    for (Index i = 0; i < n; ++i) {
        for (Index j = 0; j < i; ++j) {
            const double below = matrix[i * n + j], above = matrix[j * n + i], gap = std::abs(below - above);
            if (!(gap > noise && gap > doubt * std::abs(below))) continue;
            if (gap <= doubt * std::sqrt(std::abs(matrix[i * n + i])) * std::sqrt(std::abs(matrix[j * n + j])))
                continue;
            bad_matrix(
                op, a, which,
                fmt::format("is not symmetric: entry ({0}, {1}) is {2:g} and ({1}, {0}) is {3:g}. Pass (a + "
                            "transpose(a)) / 2; or, for a lower triangle alone, tril(a) + transpose(tril(a, -1))",
                            i, j, below, above));
        }
    }
}

Tensor cholesky_adjoint(const Tensor& factor, const Tensor& adjoint) {
    const auto solved = [&](const Tensor& b) { return solve_lower(factor, b, true); };
    const Tensor inner = product(factor, tril(adjoint), {.a = true});
    const Tensor halved_diagonal = 0.5 * (tril(inner) + tril(inner, -1));
    return symmetric_part(solved(transpose(solved(halved_diagonal))));
}

/// V m V^T.
Tensor from_eigenbasis(const Tensor& vectors, const Tensor& m) {
    return product(product(vectors, m), vectors, {.b = true});
}

/// `resolution` is the gap, relative to the largest eigenvalue, within which two count as one.
Tensor eigenvector_adjoint(const Eigensystem& system, const Tensor& adjoint, double resolution) {
    const Tensor values = as_rows(system.values), gaps = values - transpose(values);
    const Tensor coincide = abs(gaps) <= resolution * max(abs(stop_gradient(values)), -1, {.keep_dims = true});
    if (reaches_columns(adjoint, sum(coincide, -2, {.keep_dims = true}) > 1)) {
        throw MatrixError("eigh: the gradient needs the derivative of an eigenvector whose eigenvalue is repeated");
    }
    const Tensor rotation = product(system.vectors, adjoint, {.a = true}) / where(coincide, 1, gaps);
    return symmetric_part(from_eigenbasis(system.vectors, where(coincide, 0, rotation)));
}

/// Of an f64 matrix, or a batch, as constants.
Eigensystem decompose(const Tensor& a, double doubt) {
    const auto [count, n] = square_matrices("eigh", a);
    Eigensystem system{uninitialised(sub_shape(a.shape(), 0, a.rank() - 1), f64), uninitialised(a.shape(), f64)};
    for (Index which = 0; which < count; ++which) {
        require_finite_matrix("eigh", a, which);
        // The diagonal may be zeros, which are no measure of rounding errors.
        double largest = 0;
        for (Index i = 0; i < n * n; ++i) largest = std::max(largest, std::abs(in<double>(a)[which * n * n + i]));
        require_symmetric("eigh", a, which, doubt, 0.1 * doubt * largest);
        if (!symmetric_eigensystem(in<double>(a) + which * n * n, out<double>(system.values) + which * n,
                                   out<double>(system.vectors) + which * n * n, n)) {
            bad_matrix("eigh", a, which, "has eigenvalues that did not converge");
        }
    }
    return system;
}

/// The values or the vectors of a matrix whose system is known. They are two ops, so that a loss on the values alone
/// never meets the gaps between them.
struct EigenPart {
    static constexpr const char* name = "eigh";
    Eigensystem known;
    double resolution;
    bool vectors;
    Tensor a = {};

    void list(Attributes& attributes) const { attributes.add("vectors", vectors); }
    Tensor result(const Tensor&) const { return vectors ? known.vectors : known.values; }
    void save(Needs, const Tensor&, const Tensor& matrix) { a = matrix; }
    void backward(Backward& back, const Tensor& dy) const {
        const Eigensystem system = both(known, resolution, a);
        if (!vectors) {
            const Tensor weights = checked_at_ties(name, dy, a, known.values, resolution, false);
            back.add(0, symmetric_part(product(system.vectors * as_rows(weights), system.vectors, {.b = true})));
        } else if (dy.size() > 0) {
            back.add(0, eigenvector_adjoint(system, dy, resolution));
        }
    }

    static Eigensystem both(const Eigensystem& system, double gap, const Tensor& matrix) {
        return {apply(EigenPart{system, gap, false}, matrix), apply(EigenPart{system, gap, true}, matrix)};
    }
};

struct Cholesky {
    static constexpr const char* name = "cholesky";
    double doubt;
    Tensor factor = {};

    void compute(Tensor& y, const Tensor& a) const {
        const auto [count, n] = square_matrices(name, a);
        for (Index which = 0; which < count; ++which) {
            bool symmetric = true;
            const Index at = which * n * n;
            const Index done =
                tuned<TriangularKernels>().cholesky(in<double>(a) + at, out<double>(y) + at, n, symmetric);
            if (!symmetric) require_symmetric(name, a, which, doubt);
            if (done == n) continue;
            bad_matrix(name, a, which,
                       is_finite_matrix(a, which)
                           ? fmt::format("is not positive definite: the pivot of row {} fails", done)
                           : "is not positive definite: it holds a NaN or an infinity");
        }
    }
    void save(Needs, const Tensor& y, const Tensor&) { factor = y; }
    void backward(Backward& back, const Tensor& dy) const { back.add(0, cholesky_adjoint(factor, dy)); }
};

struct InverseFromCholesky {
    static constexpr const char* name = "inverse_from_cholesky";
    Tensor factor = {}, y = {};

    void compute(Tensor& inverse, const Tensor& lower) const {
        const auto [count, n] = square_matrices(name, lower);
        for (Index at = 0; at < count * n * n; at += n * n) {
            tuned<TriangularKernels>().inverse_from_cholesky(in<double>(lower) + at, out<double>(inverse) + at, n);
        }
    }
    void save(Needs, const Tensor& inverse, const Tensor& lower) {
        factor = lower;
        y = inverse;
    }
    void backward(Backward& back, const Tensor& dy) const {
        back.add(0, tril(product(product(y, -2 * symmetric_part(dy)), product(y, tril(factor)))));
    }
};

/// Applies an op on f64 matrices to either dtype.
template <class Op>
Tensor in_double(Op op, const Tensor& a) {
    square_matrices(Op::name, a);
    return cast(apply(std::move(op), cast(a, f64)), a.dtype());
}

}  // namespace

Tensor cholesky(const Tensor& a) { return in_double(Cholesky{structure_tolerance(a.dtype())}, a); }

Tensor detail::inverse_from_cholesky(const Tensor& factor) { return in_double(InverseFromCholesky{}, factor); }

Eigensystem eigh(const Tensor& a) {
    const double resolution = relative_resolution(a.dtype(), square_matrices("eigh", a).n);
    const Tensor wide = cast(a, f64);
    const auto [values, vectors] = EigenPart::both(decompose(wide, structure_tolerance(a.dtype())), resolution, wide);
    return {cast(values, a.dtype()), cast(vectors, a.dtype())};
}

}  // namespace ebb
