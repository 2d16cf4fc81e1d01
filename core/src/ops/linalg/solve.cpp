// Linear systems, inverses and determinants. A matrix is factorised once; its rules of every order reuse the factors.

#include <algorithm>
#include <numbers>
#include <numeric>

#include "ebb/core/create.hpp"
#include "ebb/core/detail/kernels/gemm.hpp"
#include "ebb/core/detail/ops/apply.hpp"
#include "ebb/core/detail/tensor/pool.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/matmul.hpp"
#include "kernels/linalg/factorise.hpp"
#include "kernels/linalg/graded.hpp"
#include "kernels/linalg/triangular.hpp"
#include "ops/linalg/system.hpp"

namespace ebb {

using namespace detail;

namespace {

/// An f64 matrix, or a batch, with its LU factors. Only the matrix is ever tracked.
struct Factorised {
    /// The powers of two that the rows of a matrix, and then its columns, were divided by before it was factorised.
    const std::int64_t* exponents(Index which) const { return order(which) + matrix.shape(-1); }
    const std::int64_t* order(Index which) const { return in<std::int64_t>(integers) + which * 3 * matrix.shape(-1); }

    Tensor matrix, factors, integers, permutation_sign;
    bool is_scaled = false;
};

Factorised factorise(const char* op, const Tensor& a) {
    const auto [count, n] = square_matrices(op, a);
    Factorised lu{a, uninitialised(a.shape(), f64), uninitialised({count, 3, n}, i64),
                  uninitialised(batch_shape(a), f64)};
    std::copy_n(in<double>(a), a.size(), out<double>(lu.factors));
    for (Index which = 0; which < count; ++which) {
        double* factors = out<double>(lu.factors) + which * n * n;
        std::int64_t* order = out<std::int64_t>(lu.integers) + which * 3 * n;
        lu.is_scaled = equilibrate(factors, order + n, n) || lu.is_scaled;
        const int parity = lu_in_place(factors, order, n);
        if (parity == 0) bad_matrix(op, a, which, "is singular");
        out<double>(lu.permutation_sign)[which] = parity;
    }
    return lu;
}

/// Solves with the factors of matrix `which`. `from` and `to` are [n, columns], and may be one array.
void substitute_twice(const Factorised& lu, Index which, bool transposed, const double* from, double* to,
                      Index columns) {
    const Index n = lu.matrix.shape(-1);
    const Scratch<double> permuted(n * columns);
    const double* factors = in<double>(lu.factors) + which * n * n;
    const std::int64_t* order = lu.order(which);
    const Triangle lower{.data = factors, .n = n, .transposed = transposed, .unit_diagonal = true};
    const Triangle upper{.data = factors, .n = n, .upper = true, .transposed = transposed};
    if (transposed) {
        tuned<TriangularKernels>().solve(upper, from, permuted.data(), columns);
        tuned<TriangularKernels>().solve(lower, permuted.data(), permuted.data(), columns);
        for (Index i = 0; i < n; ++i) std::copy_n(&permuted[order[i] * columns], columns, to + i * columns);
    } else {
        for (Index i = 0; i < n; ++i) std::copy_n(from + i * columns, columns, &permuted[order[i] * columns]);
        tuned<TriangularKernels>().solve(lower, permuted.data(), permuted.data(), columns);
        tuned<TriangularKernels>().solve(upper, permuted.data(), to, columns);
    }
}

/// The same for a matrix that was scaled. The best scaling depends on the solution, so the residual is solved for
/// twice more, which makes each equation hold to its own digits.
void solve_scaled(const Factorised& lu, Index which, bool transposed, const double* b, double* x, Index columns) {
    const Index n = lu.matrix.shape(-1), size = n * columns;
    const Matrix<double> a{in<double>(lu.matrix) + which * n * n, n, 1};
    const Scratch<double> rest(size);
    const auto scale = [&](bool by_columns) {
        const std::int64_t* exponents = lu.exponents(which) + (by_columns ? n : 0);
        for (Index i = 0; i < size; ++i) rest[i] = std::scalbln(rest[i], -exponents[i / columns]);
    };
    std::fill_n(x, size, 0);
    for (int round = 0; round < 3; ++round) {
        std::copy_n(b, size, rest.data());
        if (round > 0) {
            gemm(Product<double>{n,
                                 columns,
                                 n,
                                 transposed ? a.transposed() : a,
                                 {x, columns, 1},
                                 rest.data(),
                                 columns,
                                 rest.data(),
                                 columns,
                                 -1});
        }
        scale(transposed);
        substitute_twice(lu, which, transposed, rest.data(), rest.data(), columns);
        scale(!transposed);
        for (Index i = 0; i < size; ++i) x[i] += round == 0 || std::isfinite(rest[i]) ? rest[i] : 0;
    }
}

/// The solution as a constant.
Tensor solve_factorised(const Factorised& lu, const Tensor& b, bool transposed) {
    const Index n = lu.matrix.shape(-1), columns = columns_in(b, lu.matrix);
    const auto solver = lu.is_scaled ? solve_scaled : substitute_twice;
    Tensor x = uninitialised(b.shape(), f64);
    for (Index which = 0, at = 0; at < b.size(); ++which, at += n * columns) {
        solver(lu, which, transposed, in<double>(b) + at, out<double>(x) + at, columns);
    }
    return x;
}

// The ops below have the matrix of `lu` as their first input.

struct Solve {
    static constexpr const char* name = "solve";
    Factorised lu;
    bool transposed;
    Tensor x = {};

    void list(Attributes& attributes) const { attributes.add("transposed", transposed); }
    Tensor result(const Tensor&, const Tensor& b) const { return solve_factorised(lu, b, transposed); }
    void save(Needs, const Tensor& solution, const Tensor&, const Tensor&) { x = solution; }
    void backward(Backward& back, const Tensor& dx) const {
        Tensor db = apply(Solve{lu, !transposed}, lu.matrix, dx);
        if (back.needs(0)) back.add(0, matrix_adjoint(lu.matrix, x, db, transposed));
        back.add(1, std::move(db));
    }
};

struct Invert {
    static constexpr const char* name = "inverse";
    const Factorised* lu;  ///< Valid only until the op has run.
    Tensor y = {};

    Tensor result(const Tensor& a) const {
        return solve_factorised(*lu, broadcast_to(eye(a.shape(-1), f64), a.shape()), false);
    }
    void save(Needs, const Tensor& inverse, const Tensor&) { y = inverse; }
    void backward(Backward& back, const Tensor& dy) const {
        back.add(0, -product(product(y, dy, {.a = true}), y, {.b = true}));
    }
};

Tensor invert_factorised(const Factorised& lu) { return apply(Invert{&lu}, lu.matrix); }

/// The pivots of matrix `which`, combined by `step` from `start`.
double fold_pivots(const Factorised& lu, Index which, double start, double (*step)(double, double)) {
    const Index n = lu.matrix.shape(-1);
    for (Index i = 0; i < n; ++i) start = step(start, in<double>(lu.factors)[(which * n + i) * n + i]);
    return start;
}

struct LogAbsDeterminant {
    const char* name;
    Factorised lu;

    Shape shape(const Tensor& a) const { return batch_shape(a); }
    void compute(Tensor& y, const Tensor&) const {
        for (Index which = 0; which < y.size(); ++which) {
            const std::int64_t* exponents = lu.exponents(which);
            const auto shift =
                static_cast<double>(std::accumulate(exponents, exponents + 2 * lu.matrix.shape(-1), Index{0}));
            out<double>(y)[which] = fold_pivots(lu, which, shift * std::numbers::ln2, [](double total, double pivot) {
                return total + std::log(std::abs(pivot));
            });
        }
    }
    void backward(Backward& back, const Tensor& dy) const {
        back.add(0, unsqueeze(unsqueeze(dy, dy.rank()), dy.rank()) * transpose(invert_factorised(lu)));
    }
};

SignedLogdet signed_logdet(const char* op, const Tensor& a) {
    square_matrices(op, a);
    const Factorised lu = factorise(op, cast(a, f64));
    Tensor signs = uninitialised(batch_shape(a), f64);
    for (Index which = 0; which < signs.size(); ++which) {
        out<double>(signs)[which] = fold_pivots(lu, which, in<double>(lu.permutation_sign)[which],
                                                [](double direction, double pivot) { return direction * sign(pivot); });
    }
    return {signs, apply(LogAbsDeterminant{op, lu}, lu.matrix)};
}

}  // namespace

Tensor solve(const Tensor& a, const Tensor& b) {
    return solve_system("solve", a, b, [](const Tensor& matrix, const Tensor& right) {
        return apply(Solve{factorise("solve", matrix), false}, matrix, right);
    });
}

Tensor inverse(const Tensor& a) {
    require_floating("inverse", a);
    return cast(invert_factorised(factorise("inverse", cast(a, f64))), a.dtype());
}

SignedLogdet slogdet(const Tensor& a) {
    const auto [signs, log_abs] = signed_logdet("slogdet", a);
    return {cast(signs, a.dtype()), cast(log_abs, a.dtype())};
}

Real logdet(const Tensor& a) {
    if (a.rank() > 2) fail("logdet: expected one matrix, got shape {}; slogdet takes a batch", a.shape());
    const auto [signs, log_abs] = signed_logdet("logdet", a);
    if (value(signs) < 0) bad_matrix("logdet", a, 0, "has a negative determinant; slogdet takes either sign");
    return only_element("logdet", log_abs);
}

}  // namespace ebb
