#include "ebb/core/detail/base/parallel.hpp"
#include "ebb/core/layout.hpp"
#include "kernels/gemm.hpp"
#include "ops/product.hpp"

namespace ebb {

using namespace detail;

namespace {

Shape leading_axes(const Tensor& x) { return sub_shape(x.shape(), 0, x.rank() - 2); }

/// The product in the shape that NumPy gives it. `b` has the leading axes of `a`, or none.
struct MatMul : FlatProduct {
    Shape shape(const Tensor& left, const Tensor& right) const {
        Shape result = sub_shape(left.shape(), 0, left.rank() - 1);
        if (transposed.a) result[-1] = m;
        if (right.rank() > 1) result.push_back(n);
        return result;
    }
};

[[gnu::noinline]] Tensor flat_product(FlatProduct sizes, const Tensor& a, const Tensor& b) {
    return apply(std::move(sizes), a, b);
}

/// `x` with these leading axes.
Tensor repeated_over(Shape leading, const Tensor& x) {
    leading.push_back(x.shape(-2));
    leading.push_back(x.shape(-1));
    return broadcast_to(x, leading);
}

}  // namespace

void FlatProduct::list(Attributes& attributes) const {
    attributes.add("sizes", Shape{batch, m, n, k}).add("transposed_a", transposed.a).add("transposed_b", transposed.b);
}

void FlatProduct::compute(Tensor& y, const Tensor& left, const Tensor& right, const Tensor* bias) const {
    with_float_type(y.dtype(), [&]<class T>(T) {
        const auto matrix = [](const Tensor& x, Index rows, Index columns, bool by_columns) {
            return by_columns ? Matrix<T>{in<T>(x), 1, rows} : Matrix<T>{in<T>(x), columns, 1};
        };
        const Product<T> first{m,
                               n,
                               k,
                               matrix(left, m, k, transposed.a),
                               matrix(right, k, n, transposed.b),
                               out<T>(y),
                               n,
                               bias != nullptr ? in<T>(*bias) : nullptr};
        if (batch == 1) return gemm(first);
        parallel_for(y.size() == 0 ? 0 : batch, static_cast<double>(m * n * k) / 50 + 20, [&](Index begin, Index end) {
            for (Index i = begin; i < end; ++i) {
                Product<T> one = first;
                one.a.data += i * m * k;
                one.b.data += i * k * n;
                one.c += i * m * n;
                gemm(one);
            }
        });
    });
}

void FlatProduct::backward(Backward& back, const Tensor& dy) const {
    const Transposed t = transposed;
    if (back.needs(1)) {
        back.add(1, t.b ? flat_product({batch, n, k, m, {true, t.a}}, dy, a)
                        : flat_product({batch, k, n, m, {!t.a, false}}, a, dy));
    }
    if (back.needs(0)) {
        back.add(0, t.a ? flat_product({batch, k, m, n, {t.b, true}}, b, dy)
                        : flat_product({batch, m, k, n, {false, !t.b}}, dy, b));
    }
}

Tensor detail::product(const Tensor& a, const Tensor& b, Transposed transposed) {
    const Index m = a.shape(transposed.a ? -1 : -2), k = a.shape(transposed.a ? -2 : -1);
    const Index batch = split_at(a.shape(), 0, a.rank() - 2).length, n = b.shape(transposed.b ? -2 : -1);
    return apply(MatMul{{batch, m, n, k, transposed}}, a, b);
}

Tensor matmul(const Tensor& a, const Tensor& b) {
    require_floating("matmul", a);
    require_same_dtype("matmul", a, b);
    if (a.rank() == 0 || b.rank() == 0 || a.shape(-1) != b.shape(b.rank() == 1 ? -1 : -2)) {
        fail("matmul: expected shapes [..., m, k] and [..., k, n], got {} and {}", a.shape(), b.shape());
    }
    if (b.rank() <= 2) {  // the batch is just more rows
        const Index rows = split_at(a.shape(), 0, a.rank() - 1).length;
        return apply(MatMul{{1, rows, b.rank() == 1 ? 1 : b.shape(1), b.shape(0)}}, a, b);
    }
    if (a.rank() == 1) return squeeze(matmul(unsqueeze(a, 0), b), -2);
    const Shape leading = broadcast_shapes("matmul (leading axes)", leading_axes(a), leading_axes(b));
    return product(repeated_over(leading, a), repeated_over(leading, b));
}

}  // namespace ebb
