#include <bit>
#include <cmath>

#include "ebb/core/detail/ops/apply.hpp"
#include "kernels/linalg/triangular.hpp"
#include "ops/linalg/system.hpp"

namespace ebb {

using namespace detail;

namespace {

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

/// Whether one side of the diagonal holds more than rounding errors. A NaN marks an entry as unused.
bool has_entries(const double* matrix, Index n, bool above, double doubt) {
    for (Index i = 0; i < n; ++i) {
        const double *first = matrix + i * n + (above ? i + 1 : 0), *last = matrix + i * n + (above ? n : i);
        std::uint64_t bits = 0;
        for (const double* entry = first; entry != last; ++entry) bits |= std::bit_cast<std::uint64_t>(*entry);
        if (bits == 0) continue;
        for (const double* entry = first; entry != last; ++entry) {
            const Index j = entry - (matrix + i * n);
            const double scale = std::sqrt(std::abs(matrix[i * n + i])) * std::sqrt(std::abs(matrix[j * n + j]));
            if (std::abs(*entry) > doubt * scale) return true;
        }
    }
    return false;
}

/// A triangle goes unread only if the caller named the other, and that one is not empty.
void require_triangle(const Tensor& a, std::optional<bool> upper, double doubt) {
    const auto [count, n] = square_matrices("solve_triangular", a);
    for (Index which = 0; which < count; ++which) {
        const double* matrix = in<double>(a) + which * n * n;
        if (upper && has_entries(matrix, n, *upper, 0)) continue;
        if (!has_entries(matrix, n, !upper.value_or(false), doubt)) continue;
        bad_matrix("solve_triangular", a, which,
                   upper ? "has entries only in the triangle that .upper leaves out; name the other"
                         : "has entries above its diagonal; name its triangle with .upper, or use solve");
    }
}

/// Its inputs are the right-hand side and the triangle.
struct SolveTriangular {
    static constexpr const char* name = "solve_triangular";
    bool upper, transposed;
    Tensor a = {}, x = {};

    void list(Attributes& attributes) const { attributes.add("upper", upper).add("transposed", transposed); }
    void compute(Tensor& solution, const Tensor& b, const Tensor& matrix) const {
        const Index n = matrix.shape(-1), columns = columns_in(b, matrix);
        for (Index which = 0, at = 0; at < b.size(); ++which, at += n * columns) {
            const Triangle triangle{in<double>(matrix) + which * n * n, n, upper, transposed};
            tuned<TriangularKernels>().solve(triangle, in<double>(b) + at, out<double>(solution) + at, columns);
        }
    }
    void save(Needs needs, const Tensor& solution, const Tensor&, const Tensor& matrix) {
        a = matrix;
        if (needs(1)) x = solution;
    }
    void backward(Backward& back, const Tensor& dx) const {
        Tensor db = apply(SolveTriangular{upper, !transposed}, dx, a);
        if (back.needs(1)) {
            const Tensor da = matrix_adjoint(a, x, db, transposed);
            back.add(1, upper ? triu(da) : tril(da));
        }
        back.add(0, std::move(db));
    }
};

}  // namespace

Tensor solve_triangular(const Tensor& a, const Tensor& b, TriangularOptions options) {
    return solve_system("solve_triangular", a, b, [&](const Tensor& matrix, const Tensor& right) {
        require_nonzero_diagonal("solve_triangular", matrix);
        require_triangle(matrix, options.upper, structure_tolerance(a.dtype()));
        return apply(SolveTriangular{options.upper.value_or(false), options.transposed}, right, matrix);
    });
}

Tensor detail::solve_lower(const Tensor& factor, const Tensor& b, bool transposed) {
    return solve_system("solve_triangular", factor, b, [=](const Tensor& matrix, const Tensor& right) {
        require_nonzero_diagonal("solve_triangular", matrix);
        return apply(SolveTriangular{false, transposed}, right, matrix);
    });
}

}  // namespace ebb
