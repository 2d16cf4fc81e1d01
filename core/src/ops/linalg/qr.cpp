// The thin QR factorisation.

#include "ebb/core/create.hpp"
#include "ebb/core/detail/ops/apply.hpp"
#include "ebb/core/indexing.hpp"
#include "ebb/core/matmul.hpp"
#include "kernels/linalg/factorise.hpp"
#include "ops/linalg/decomposition.hpp"

namespace ebb {

using namespace detail;

namespace {

/// Of an f64 matrix, or a batch, as constants.
QrFactors constant_qr(const Tensor& a) {
    const Index m = a.shape(-2), n = a.shape(-1), k = std::min(m, n);
    QrFactors factors{uninitialised(batch_of(a, {m, k}), f64), uninitialised(batch_of(a, {k, n}), f64)};
    for (Index which = 0; which * m * n < a.size(); ++which) {
        require_finite_matrix("qr", a, which);
        thin_qr(in<double>(a) + which * m * n, out<double>(factors.q) + which * m * k,
                out<double>(factors.r) + which * k * n, m, n);
    }
    return factors;
}

/// A diagonal entry of `r` is what its column of `a` adds to those before it.
void require_independent_columns(const Tensor& a, const Tensor& r, double resolution) {
    const Index k = r.shape(-2), n = r.shape(-1);
    for (Index which = 0; which * k * n < r.size(); ++which) {
        const double* triangle = in<double>(r) + which * k * n;
        for (Index j = 0; j < k; ++j) {
            // Against the diagonal, a square that overflows or underflows still gives the right answer.
            const double diagonal = triangle[j * n + j];
            double squares = 0;
            for (Index i = 0; i <= j; ++i) {
                const double ratio = triangle[i * n + j] / diagonal;
                squares += ratio * ratio;
            }
            if (resolution * std::sqrt(squares) < 1) continue;
            bad_matrix("qr", a, which,
                       fmt::format("has factors with no derivative: column {} is zero or depends on earlier ones", j));
        }
    }
}

/// The adjoint of q r, for a square `r`. `mixed` is r dr^T - dq^T q, and `dq` is null where it would be zeros.
Tensor tall_adjoint(const Tensor& q, const Tensor& r, const Tensor& mixed, const Tensor* dq) {
    const Tensor within = product(q, tril(mixed) + transpose(tril(mixed, -1)));
    return transpose(solve_triangular(r, transpose(dq ? *dq + within : within), {.upper = true}));
}

/// From `dy`, the adjoint of r if `triangle`, or else that of q.
Tensor qr_adjoint(const Tensor& a, const QrFactors& factors, const Tensor& dy, bool triangle) {
    const Tensor& q = factors.q;
    const Index k = factors.r.shape(-2), n = factors.r.shape(-1);
    const Tensor r = slice(factors.r, -1, 0, k);
    if (!triangle) {
        const Tensor first = tall_adjoint(q, r, -product(dy, q, {.a = true}), &dy);
        return n == k ? first : concat({first, zeros(batch_of(a, {k, n - k}), f64)}, -1);
    }
    const Tensor mixed = product(r, triu(slice(dy, -1, 0, k)), {.b = true});
    if (n == k) return tall_adjoint(q, r, mixed, nullptr);
    // In a wide matrix the first k columns settle q. The others are only multiplied by it, to give the rest of r.
    const Tensor d_rest = slice(dy, -1, k, n), dq = product(slice(a, -1, k, n), d_rest, {.b = true});
    return concat({tall_adjoint(q, r, mixed - product(dq, q, {.a = true}), &dq), product(q, d_rest)}, -1);
}

/// One factor of a matrix whose factors are known.
struct QrPart {
    static constexpr const char* name = "qr";
    QrFactors known;
    double resolution;
    bool triangle;
    Tensor a = {};

    void list(Attributes& attributes) const { attributes.add("triangle", triangle); }
    Tensor result(const Tensor&) const { return triangle ? known.r : known.q; }
    void save(Needs, const Tensor&, const Tensor& matrix) { a = matrix; }
    void backward(Backward& back, const Tensor& dy) const {
        if (dy.size() == 0) return;
        require_independent_columns(a, known.r, resolution);
        back.add(0, qr_adjoint(a, both(known, resolution, a), dy, triangle));
    }

    static QrFactors both(const QrFactors& factors, double doubt, const Tensor& matrix) {
        return {apply(QrPart{factors, doubt, false}, matrix), apply(QrPart{factors, doubt, true}, matrix)};
    }
};

}  // namespace

QrFactors qr(const Tensor& a) {
    require_matrices("qr", a);
    const Tensor wide = cast(a, f64);
    const auto [q, r] = QrPart::both(constant_qr(wide), relative_resolution(a.dtype(), a.shape(-2)), wide);
    return {cast(q, a.dtype()), cast(r, a.dtype())};
}

}  // namespace ebb
