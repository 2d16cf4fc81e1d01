// The matrix exponential. Its derivative along e is the upper right block of the exponential of [[a, e], [0, a]], so
// the one op serves at every order.

#include "ebb/core/create.hpp"
#include "ebb/core/detail/ops/apply.hpp"
#include "ebb/core/indexing.hpp"
#include "kernels/linalg/matrix_exponential.hpp"
#include "ops/linalg/decomposition.hpp"

namespace ebb {

using namespace detail;

namespace {

struct MatrixExponential {
    static constexpr const char* name = "expm";
    Tensor a = {};

    void compute(Tensor& y, const Tensor& matrix) const {
        const auto [count, n] = square_matrices(name, matrix);
        for (Index which = 0, at = 0; which < count; ++which, at += n * n) {
            if (is_finite_matrix(matrix, which)) {
                matrix_exponential(in<double>(matrix) + at, out<double>(y) + at, n);
            } else {
                std::fill_n(out<double>(y) + at, n * n, std::numeric_limits<double>::quiet_NaN());
            }
        }
    }
    void save(Needs, const Tensor&, const Tensor& matrix) { a = matrix; }
    void backward(Backward& back, const Tensor& dy) const {
        if (dy.size() == 0) return back.add(0, dy);
        // A large adjoint would add squarings.
        const Tensor length = norm(stop_gradient(dy), {-2, -1}, {.keep_dims = true});
        const Tensor unit = where(length == 0, 1, length), flipped = transpose(a);
        const Tensor blocks = concat({concat({flipped, dy / unit}, -1), concat({zeros_like(a), flipped}, -1)}, -2);
        const Index n = a.shape(-1);
        back.add(0, unit * slice(slice(expm(blocks), -2, 0, n), -1, n, 2 * n));
    }
};

}  // namespace

Tensor expm(const Tensor& a) {
    square_matrices("expm", a);
    return cast(apply(MatrixExponential{}, cast(a, f64)), a.dtype());
}

}  // namespace ebb
