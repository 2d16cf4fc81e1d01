// Linear systems, inverses and determinants. A matrix is factorised once; its rules of every order reuse the factors.

#include <algorithm>

#include "ebb/core/create.hpp"
#include "ebb/core/detail/ops/apply.hpp"
#include "ebb/core/detail/tensor/pool.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/matmul.hpp"
#include "kernels/factorise.hpp"
#include "kernels/triangular.hpp"
#include "ops/matrix.hpp"

namespace ebb {

using namespace detail;

namespace {

/// The number of right-hand sides in `b`, which has the leading axes of `a`: one vector for each matrix, or columns.
Index columns_in(const Tensor& b, const Tensor& a) { return b.rank() < a.rank() ? 1 : b.shape(-1); }

/// The adjoint of the matrix of a system, given its solution `x` and the adjoint `db` of its right-hand side.
Tensor matrix_adjoint(const Tensor& a, const Tensor& x, const Tensor& db, bool transposed) {
    const auto as_columns = [&](const Tensor& b) { return b.rank() < a.rank() ? unsqueeze(b, b.rank()) : b; };
    const Tensor left = as_columns(-db), right = as_columns(x);
    return transposed ? product(right, left, {.b = true}) : product(left, right, {.b = true});
}

/// Checks a system, brings it to f64 and to common leading axes, and returns `solver(a, b)` in the dtype given.
template <class Solver>
Tensor solve_system(const char* op, const Tensor& a, const Tensor& b, const Solver& solver) {
    const Index n = square_matrices(op, a).n;
    require_same_dtype(op, a, b);
    if (b.rank() == 0 || b.shape(b.rank() == 1 ? 0 : -2) != n) {
        fail("{}: expected a right-hand side [{}] or [..., {}, k] for a matrix {}, got {}", op, n, n, a.shape(),
             b.shape());
    }
    if (a.dtype() == f32) return cast(solve_system(op, cast(a, f64), cast(b, f64), solver), f32);
    if (a.rank() == 2 && b.rank() <= 2) return solver(a, b);

    const Shape batch = b.rank() == 1 ? batch_shape(a) : broadcast_shapes(op, batch_shape(a), batch_shape(b));
    const auto spread = [&](const Tensor& x) {
        Shape shape = batch;
        if (x.rank() > 1) shape.push_back(n);
        shape.push_back(x.shape(-1));
        return broadcast_to(x, shape);
    };
    return solver(spread(a), spread(b));
}

void require_nonzero_diagonal(const char* op, const Tensor& a) {
    const auto [count, n] = square_matrices(op, a);
    for (Index which = 0; which < count; ++which) {
        const double* matrix = in<double>(a) + which * n * n;
        for (Index i = 0; i < n; ++i) {
            if (matrix[i * n + i] == 0)
                bad_matrix(op, a, which, fmt::format("is singular: entry ({0}, {0}) is zero", i));
        }
    }
}

/// Its inputs are the right-hand side and the triangle.
struct SolveTriangular {
    static constexpr const char* name = "solve_triangular";
    TriangularOptions options;
    Tensor a = {}, x = {};

    void list(Attributes& attributes) const {
        attributes.add("upper", options.upper).add("transposed", options.transposed);
    }
    void compute(Tensor& solution, const Tensor& b, const Tensor& matrix) const {
        const Index n = matrix.shape(-1), columns = columns_in(b, matrix);
        for (Index which = 0, at = 0; at < b.size(); ++which, at += n * columns) {
            const Triangle triangle{in<double>(matrix) + which * n * n, n, options.upper, options.transposed};
            tuned<TriangularKernels>().solve(triangle, in<double>(b) + at, out<double>(solution) + at, columns);
        }
    }
    void save(Needs needs, const Tensor& solution, const Tensor&, const Tensor& matrix) {
        a = matrix;
        if (needs(1)) x = solution;
    }
    void backward(Backward& back, const Tensor& dx) const {
        Tensor db = apply(SolveTriangular{{.upper = options.upper, .transposed = !options.transposed}}, dx, a);
        if (back.needs(1)) {
            const Tensor da = matrix_adjoint(a, x, db, options.transposed);
            back.add(1, options.upper ? triu(da) : tril(da));
        }
        back.add(0, std::move(db));
    }
};

/// An f64 matrix, or a batch, with its LU factors. Only the matrix is ever tracked.
struct Factorised {
    Tensor matrix, factors, order, permutation_sign;
};

Factorised factorise(const char* op, const Tensor& a) {
    const auto [count, n] = square_matrices(op, a);
    Factorised lu{a, uninitialised(a.shape(), f64), uninitialised({count, n}, i64), uninitialised(batch_shape(a), f64)};
    std::copy_n(in<double>(a), a.size(), out<double>(lu.factors));
    for (Index which = 0; which < count; ++which) {
        const int parity =
            lu_in_place(out<double>(lu.factors) + which * n * n, out<std::int64_t>(lu.order) + which * n, n);
        if (parity == 0) bad_matrix(op, a, which, "is singular");
        out<double>(lu.permutation_sign)[which] = parity;
    }
    return lu;
}

/// The solution as a constant.
Tensor substitute_twice(const Factorised& lu, const Tensor& b, bool transposed) {
    const Index n = lu.matrix.shape(-1), columns = columns_in(b, lu.matrix);
    Tensor x = uninitialised(b.shape(), f64);
    if (x.size() == 0) return x;
    const Scratch<double> permuted(n * columns);
    for (Index which = 0, at = 0; at < b.size(); ++which, at += n * columns) {
        const double* factors = in<double>(lu.factors) + which * n * n;
        const std::int64_t* order = in<std::int64_t>(lu.order) + which * n;
        const Triangle lower{.data = factors, .n = n, .transposed = transposed, .unit_diagonal = true};
        const Triangle upper{.data = factors, .n = n, .upper = true, .transposed = transposed};
        const double* from = in<double>(b) + at;
        double* to = out<double>(x) + at;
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
    return x;
}

// The ops below have the matrix of `lu` as their first input.

struct Solve {
    static constexpr const char* name = "solve";
    Factorised lu;
    bool transposed;
    Tensor x = {};

    void list(Attributes& attributes) const { attributes.add("transposed", transposed); }
    Tensor result(const Tensor&, const Tensor& b) const { return substitute_twice(lu, b, transposed); }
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
        return substitute_twice(*lu, broadcast_to(eye(a.shape(-1), f64), a.shape()), false);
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
            out<double>(y)[which] =
                fold_pivots(lu, which, 0, [](double total, double pivot) { return total + std::log(std::abs(pivot)); });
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

Tensor solve_triangular(const Tensor& a, const Tensor& b, TriangularOptions options) {
    return solve_system("solve_triangular", a, b, [options](const Tensor& matrix, const Tensor& right) {
        require_nonzero_diagonal("solve_triangular", matrix);
        return apply(SolveTriangular{options}, right, matrix);
    });
}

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
