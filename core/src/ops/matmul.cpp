#include "ebb/core/matmul.hpp"

#include "ebb/core/detail/parallel.hpp"
#include "ebb/core/detail/track.hpp"
#include "ebb/core/layout.hpp"
#include "kernels/gemm.hpp"
#include "storage.hpp"

namespace ebb {

using namespace detail;

namespace {

/// The last two axes of `x`, at position `batch` of the others.
template <class T>
Matrix<T> matrix_of(const Tensor& x, Index batch, bool transposed) {
    const Matrix<T> matrix{in<T>(x) + batch * x.shape(-2) * x.shape(-1), x.shape(-1), 1};
    return transposed ? matrix.transposed() : matrix;
}

Shape leading_axes(const Tensor& x) { return sub_shape(x.shape(), 0, x.rank() - 2); }

Shape with_matrix(Shape leading, Index rows, Index columns) {
    leading.push_back(rows);
    leading.push_back(columns);
    return leading;
}

/// `matmul` of operands with two axes or more.
Tensor batched_product(const Tensor& a, const Tensor& b) {
    const Index m = a.shape(-2), k = a.shape(-1), n = b.shape(-1);
    if (b.rank() == 2) {  // the batch is just more rows
        const Index rows = split_at(a.shape(), 0, a.rank() - 1).length;
        return with_shape(product(with_shape(a, {rows, k}), b), with_matrix(leading_axes(a), m, n));
    }
    const Shape leading = broadcast_shapes("matmul (leading axes)", leading_axes(a), leading_axes(b));
    return product(broadcast_to(a, with_matrix(leading, m, k)), broadcast_to(b, with_matrix(leading, k, n)));
}

}  // namespace

Tensor detail::product(const Tensor& a, const Tensor& b, Transposed transposed) {
    const Index m = a.shape(transposed.a ? -1 : -2), k = a.shape(transposed.a ? -2 : -1);
    const Index n = b.shape(transposed.b ? -2 : -1);
    Tensor y = uninitialised(with_matrix(leading_axes(a), m, n), a.dtype());
    if (y.size() != 0) {
        with_float_type(a.dtype(), [&]<class T>(T) {
            in<T>(a), in<T>(b);  // anything deferred runs here, not on the workers
            parallel_for(y.size() / (m * n), static_cast<double>(m * n * k) / 50 + 20, [&](Index begin, Index end) {
                for (Index i = begin; i < end; ++i) {
                    gemm(Product<T>{m, n, k, matrix_of<T>(a, i, transposed.a), matrix_of<T>(b, i, transposed.b),
                                    out<T>(y) + i * m * n, n});
                }
            });
        });
    }
    if (auto node = track("matmul", y, a, b)) {
        node.rule([left = node.needs(1) ? a : Tensor{}, right = node.needs(0) ? b : Tensor{}, t = transposed](
                      Backward& back, const Tensor& dy) {
            if (back.needs(0)) back.add(0, t.a ? product(right, dy, {t.b, true}) : product(dy, right, {false, !t.b}));
            if (back.needs(1)) back.add(1, t.b ? product(dy, left, {true, t.a}) : product(left, dy, {!t.a, false}));
        });
    }
    return y;
}

Tensor matmul(const Tensor& a, const Tensor& b) {
    require_floating("matmul", a);
    require_same_dtype("matmul", a, b);
    if (a.rank() == 0 || b.rank() == 0 || a.shape(-1) != b.shape(b.rank() == 1 ? -1 : -2)) {
        fail("matmul: expected shapes [..., m, k] and [..., k, n], got {} and {}", a.shape(), b.shape());
    }
    Tensor y = batched_product(a.rank() == 1 ? unsqueeze(a, 0) : a, b.rank() == 1 ? unsqueeze(b, 1) : b);
    if (a.rank() == 1) y = squeeze(std::move(y), -2);
    return b.rank() == 1 ? squeeze(std::move(y), -1) : y;
}

}  // namespace ebb
