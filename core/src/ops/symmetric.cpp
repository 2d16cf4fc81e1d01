// Factorisations of a symmetric matrix. Each reads (a + a^T) / 2, so that every entry of `a` has a derivative of its
// own.

#include <algorithm>
#include <limits>

#include "ebb/core/create.hpp"
#include "ebb/core/detail/track.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/matmul.hpp"
#include "ebb/core/reduce.hpp"
#include "kernels/factorise.hpp"
#include "kernels/triangular.hpp"
#include "ops/matrix.hpp"

namespace ebb {

using namespace detail;

namespace {

bool is_finite_matrix(const Tensor& a, Index which) {
    const Index size = a.shape(-1) * a.shape(-1);
    const double* matrix = in<double>(a) + which * size;
    return std::all_of(matrix, matrix + size, [](double x) { return std::isfinite(x); });
}

Tensor cholesky_adjoint(const Tensor& factor, const Tensor& adjoint) {
    const auto solved = [&](const Tensor& b) { return solve_triangular(factor, b, {.transposed = true}); };
    const Tensor inner = product(factor, tril(adjoint), {.a = true});
    const Tensor halved_diagonal = 0.5 * (tril(inner) + tril(inner, -1));
    return symmetric_part(solved(transpose(solved(halved_diagonal))));
}

/// V m V^T.
Tensor from_eigenbasis(const Tensor& vectors, const Tensor& m) {
    return product(product(vectors, m), vectors, {.b = true});
}

Tensor as_rows(const Tensor& values) { return unsqueeze(values, values.rank() - 1); }

/// `resolution` is the gap, relative to the largest eigenvalue, within which two count as one.
Tensor eigenvector_adjoint(const Eigensystem& system, const Tensor& adjoint, double resolution) {
    const Tensor values = as_rows(system.values), gaps = values - transpose(values);
    const Tensor coincide = abs(gaps) <= resolution * max(abs(stop_gradient(values)), -1, {.keep_dims = true});
    const Tensor repeated = sum(coincide, -2, {.keep_dims = true}) > 1;
    // A tracked adjoint that is zero here need not be zero nearby.
    if (any_true(is_tracked(adjoint) ? repeated : repeated & (adjoint != 0))) {
        throw MatrixError("eigh: the gradient needs the derivative of an eigenvector whose eigenvalue is repeated");
    }
    const Tensor rotation = product(system.vectors, adjoint, {.a = true}) / where(coincide, 1, gaps);
    return symmetric_part(from_eigenbasis(system.vectors, where(coincide, 0, rotation)));
}

Eigensystem decompose(const Tensor& a, double resolution) {
    const auto [count, n] = square_matrices("eigh", a);
    Eigensystem system{uninitialised(sub_shape(a.shape(), 0, a.rank() - 1), f64), uninitialised(a.shape(), f64)};
    for (Index which = 0; which < count; ++which) {
        if (!is_finite_matrix(a, which)) bad_matrix("eigh", a, which, "holds a NaN or an infinity");
        if (!symmetric_eigensystem(in<double>(a) + which * n * n, out<double>(system.values) + which * n,
                                   out<double>(system.vectors) + which * n * n, n)) {
            bad_matrix("eigh", a, which, "has eigenvalues that did not converge");
        }
    }
    // Two nodes, so that a loss on the eigenvalues alone never meets the gaps between them. Each rule saves both
    // outputs, and so is given only when both have their ids.
    auto of_values = track("eigh", system.values, a);
    auto of_vectors = track("eigh", system.vectors, a);
    if (of_values) {
        of_values.rule([vectors = system.vectors](Backward& back, const Tensor& dy) {
            back.add(0, symmetric_part(product(vectors * as_rows(dy), vectors, {.b = true})));
        });
        of_vectors.rule([system, resolution](Backward& back, const Tensor& dy) {
            if (dy.size() > 0) back.add(0, eigenvector_adjoint(system, dy, resolution));
        });
    }
    return system;
}

}  // namespace

Tensor cholesky(const Tensor& a) {
    const auto [count, n] = square_matrices("cholesky", a);
    if (a.dtype() == f32) return cast(cholesky(cast(a, f64)), f32);
    Tensor factor = uninitialised(a.shape(), f64);
    for (Index which = 0; which < count; ++which) {
        const Index done =
            tuned<TriangularKernels>().cholesky(in<double>(a) + which * n * n, out<double>(factor) + which * n * n, n);
        if (done == n) continue;
        bad_matrix("cholesky", a, which,
                   is_finite_matrix(a, which) ? fmt::format("is not positive definite: the pivot of row {} fails", done)
                                              : "is not positive definite: it holds a NaN or an infinity");
    }
    if (auto node = track("cholesky", factor, a)) {
        node.rule([factor](Backward& back, const Tensor& dy) { back.add(0, cholesky_adjoint(factor, dy)); });
    }
    return factor;
}

Tensor detail::inverse_from_cholesky(const Tensor& factor) {
    const auto [count, n] = square_matrices("inverse_from_cholesky", factor);
    if (factor.dtype() == f32) return cast(inverse_from_cholesky(cast(factor, f64)), f32);
    Tensor y = uninitialised(factor.shape(), f64);
    for (Index at = 0; at < count * n * n; at += n * n) {
        tuned<TriangularKernels>().inverse_from_cholesky(in<double>(factor) + at, out<double>(y) + at, n);
    }
    if (auto node = track("inverse_from_cholesky", y, factor)) {
        node.rule([factor, y](Backward& back, const Tensor& dy) {
            back.add(0, tril(product(product(y, -2 * symmetric_part(dy)), product(y, tril(factor)))));
        });
    }
    return y;
}

Eigensystem eigh(const Tensor& a) {
    const auto n = static_cast<double>(square_matrices("eigh", a).n);
    const double solver_error = 8 * n * std::numeric_limits<double>::epsilon();
    const double input_error = a.dtype() == f32 ? std::numeric_limits<float>::epsilon() : 0;
    const auto [values, vectors] = decompose(cast(a, f64), solver_error + input_error);
    return {cast(values, a.dtype()), cast(vectors, a.dtype())};
}

}  // namespace ebb
