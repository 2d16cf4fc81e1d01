#include "models/geometry.hpp"

#include "ebb/core/linalg.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/matmul.hpp"
#include "ebb/core/reduce.hpp"

namespace ebb::detail {

void require_square(const char* owner, const char* what, const Shape& shape) {
    if (shape.rank() != 2 || shape[0] != shape[1] || shape[0] < 1) {
        fail("{}: expected {} to be a square matrix, got {}", owner, what, shape);
    }
}

void require_matrix(const char* owner, const Tensor& x, const Shape& shape) {
    if (x.shape() != shape) fail("{}: expected a value of shape {}, got {}", owner, shape, x.shape());
}

void require_lower(const char* owner, const char* what, const Tensor& factors) {
    const Index n = factors.shape(-1);
    for (Index first = 0; first < factors.size(); first += n * n) {
        const double* a = in<double>(factors) + first;
        bool below = false, above = false;
        for (Index i = 1; i < n && !below; ++i) {
            for (Index j = 0; j < i; ++j) {
                below = below || a[i * n + j] != 0;
                above = above || std::abs(a[j * n + i]) > 0;
            }
        }
        if (above && !below)
            fail("{}: expected {} to be lower triangular, got an upper one; transpose it", owner, what);
    }
}

bool is_symmetric(const Tensor& matrix) {
    const Index n = matrix.shape(0);
    const double* a = in<double>(matrix);
    for (Index i = 1; i < n; ++i) {
        for (Index j = 0; j < i; ++j) {
            const double below = a[i * n + j], above = a[j * n + i];
            if (below == above) continue;
            const double scale = std::sqrt(std::abs(a[i * n + i])) * std::sqrt(std::abs(a[j * n + j]));
            if (!(std::abs(below - above) <= equality_tolerance * scale)) return false;
        }
    }
    return true;
}

bool has_unit_diagonal(const Tensor& matrix) {
    for (Index i = 0; i < matrix.shape(0); ++i) {
        if (!is_one(in<double>(matrix)[i * (matrix.shape(0) + 1)])) return false;
    }
    return true;
}

std::optional<Tensor> factor_of(const Tensor& matrix) {
    if (!is_symmetric(matrix)) return std::nullopt;
    try {
        return cholesky(stop_gradient(matrix));
    } catch (const MatrixError&) {
        return std::nullopt;
    }
}

Real log_diagonal(const Tensor& factor) { return sum(log(diag(factor))); }

Tensor gram(const Tensor& factor) { return product(factor, factor, {.b = true}); }

}  // namespace ebb::detail
