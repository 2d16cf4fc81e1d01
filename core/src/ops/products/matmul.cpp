#include "ebb/core/detail/kernels/gemm.hpp"
#include "ebb/core/detail/ops/transposed.hpp"
#include "ebb/core/layout.hpp"
#include "kernels/products/gemm_backends.hpp"
#include "ops/products/product.hpp"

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

/// `x` with these leading axes.
Tensor repeated_over(Shape leading, const Tensor& x) {
    leading.push_back(x.shape(-2));
    leading.push_back(x.shape(-1));
    return broadcast_to(x, leading);
}

[[gnu::always_inline]] inline Tensor folded_product(const Tensor& a, const Tensor& b) {
    // Any batch is just more rows. A matrix by a vector is that vector by its transpose, which is how kernels like it.
    const Index rows = row_count(a), k = *b.shape().begin(), n = b.rank() == 1 ? 1 : b.shape().begin()[1];
    const bool swaps = a.rank() == 2 && b.rank() == 1;
    return apply(MatMul{{1, swaps ? 1 : rows, swaps ? rows : n, k, {.b = swaps}}}, swaps ? b : a, swaps ? a : b);
}

/// Only a matrix on the right is read as bf16.
[[gnu::cold, gnu::noinline]] Tensor matmul_widened(const Tensor& a, const Tensor& b) {
    return matmul(computable(a), b.rank() == 1 ? computable(b) : b);
}

/// For a batch on the right, or operands that may be transposes.
[[gnu::noinline]] Tensor general_product(const Tensor& a, const Tensor& b) {
    // A matrix by a batch is the transpose of that batch's rows by a matrix. Two transposes may cost less than
    // repeating it.
    if (a.rank() == 2 && b.rank() > 2 && b.dtype() == a.dtype() && a.size() > (a.shape(0) + a.shape(1)) * b.shape(-1)) {
        return transpose(matmul(transpose(b), transpose(a)));
    }
    // A batch of transposes does not fold into rows. So either it is copied, or `b` is repeated: whichever is smaller.
    const bool folds = a.rank() > 2 && b.rank() <= 2 && b.size() > a.shape(-2) * a.shape(-1);
    const Laid left = folds ? Laid{a, false} : as_laid(a), right = as_laid(b);
    if (!left.transposed && b.rank() <= 2) {
        if (!right.transposed) return folded_product(a, b);
        return apply(MatMul{{1, row_count(a), b.shape(1), b.shape(0), {.b = true}}}, a, right.tensor);
    }
    if (a.rank() == 1) return squeeze(matmul(unsqueeze(a, 0), b), -2);
    if (b.rank() == 1) return matmul(b, left.tensor);
    const Shape leading = broadcast_shapes("matmul (leading axes)", leading_axes(a), leading_axes(b));
    return product(repeated_over(leading, left.tensor), repeated_over(leading, right.tensor),
                   {left.transposed, right.transposed});
}

}  // namespace

void FlatProduct::list(Attributes& attributes) const {
    attributes.add("sizes", Shape{batch, m, n, k}).add("transposed_a", transposed.a).add("transposed_b", transposed.b);
}

namespace {

template <class T, class A, class B>
void multiply_as(const FlatProduct& sizes, Tensor& y, const Tensor& left, const Tensor& right, const Tensor* bias) {
    const Index m = sizes.m, n = sizes.n, k = sizes.k;
    const Product<T, A, B> first{m,
                                 n,
                                 k,
                                 sizes.transposed.a ? Matrix<A>{in<A>(left), 1, m} : Matrix<A>{in<A>(left), k, 1},
                                 sizes.transposed.b ? Matrix<B>{in<B>(right), 1, k} : Matrix<B>{in<B>(right), n, 1},
                                 out<T>(y),
                                 n,
                                 bias != nullptr ? in<T>(*bias) : nullptr};
    if (sizes.batch == 1) return gemm(first);
    [&]() __attribute__((noinline)) { gemm_batch(first, sizes.batch); }
    ();
}

[[gnu::noinline]] void multiply_by_bf16(const FlatProduct& sizes, Tensor& y, const Tensor& left, const Tensor& right,
                                        const Tensor* bias) {
    with_type_among<float, BFloat16>(left.dtype(),
                                     [&]<class A>(A) { multiply_as<float, A, BFloat16>(sizes, y, left, right, bias); });
}

}  // namespace

[[gnu::flatten]] void FlatProduct::multiply(Tensor& y, const Tensor& left, const Tensor& right,
                                            const Tensor* bias) const {
    if (right.dtype() == bf16) return multiply_by_bf16(*this, y, left, right, bias);
    with_float_type(y.dtype(), [&]<class T>(T) { multiply_as<T, T, T>(*this, y, left, right, bias); });
}

void FlatProduct::compute(Tensor& y, const Tensor& left, const Tensor& right, const Tensor* bias) {
    if (rounds || (is_mixed(y.dtype()) && gains_from_bf16(m, n, k))) [[unlikely]] {
        rounds = true;
        return multiply(y, a = rounded_operand(left), b = rounded_operand(right), bias);
    }
    multiply(y, left, right, bias);
}

template <class Send>
inline void FlatProduct::for_each_adjoint(Backward& back, const Tensor& dy, Send send) const {
    const Transposed t = transposed;
    if (back.needs(1)) {
        send(1, t.b ? FlatProduct{batch, n, k, m, {true, t.a}} : FlatProduct{batch, k, n, m, {!t.a, false}},
             t.b ? dy : a, t.b ? a : dy);
    }
    if (back.needs(0)) {
        send(0, t.a ? FlatProduct{batch, k, m, n, {t.b, true}} : FlatProduct{batch, m, k, n, {false, !t.b}},
             t.a ? b : dy, t.a ? dy : b);
    }
}

[[gnu::noinline]] void FlatProduct::backward_rounded(Backward& back, const Tensor& dy) const {
    for_each_adjoint(back, rounded_operand(dy),
                     [&](int input, const FlatProduct& product, const Tensor& left, const Tensor& right) {
                         Tensor dx = back.blank(input);
                         product.multiply(dx, rounded_operand(left), rounded_operand(right));
                         back.add(input, std::move(dx));
                     });
}

[[gnu::flatten]] void FlatProduct::backward(Backward& back, const Tensor& dy) const {
    if (rounds) return backward_rounded(back, dy);
    for_each_adjoint(back, dy, [&](int input, const FlatProduct& product, const Tensor& left, const Tensor& right) {
        Tensor dx = back.blank(input);
        left.dtype() == bf16 ? product.multiply(dx, computable(left), right) : product.multiply(dx, left, right);
        back.add(input, std::move(dx));
    });
}

void FlatProduct::backward_in_ops(Backward& back, const Tensor& dy) const {
    for_each_adjoint(back, dy, [&](int input, FlatProduct product, const Tensor& left, const Tensor& right) {
        product.rounds = rounds;
        back.add(input, apply(std::move(product), computable(left), right));
    });
}

Tensor detail::product(const Tensor& a, const Tensor& b, Transposed transposed) {
    const Index m = a.shape(transposed.a ? -1 : -2), k = a.shape(transposed.a ? -2 : -1);
    const Index batch = split_at(a.shape(), 0, a.rank() - 2).length, n = b.shape(transposed.b ? -2 : -1);
    return apply(MatMul{{batch, m, n, k, transposed}}, a, b);
}

[[gnu::flatten, gnu::noinline]] Tensor matmul(const Tensor& a, const Tensor& b) {
    if (a.dtype() != b.dtype() || !is_floating(a.dtype())) [[unlikely]] {
        if (a.dtype() == bf16 || (b.dtype() == bf16 && b.rank() == 1)) return matmul_widened(a, b);
        require_floating("matmul", a);
        if (computed_as(b.dtype()) != a.dtype()) mixed_dtypes("matmul", a.dtype(), b.dtype());
    }
    if (a.rank() == 0 || b.rank() == 0 || a.shape().end()[-1] != b.shape().end()[b.rank() == 1 ? -1 : -2]) {
        fail("matmul: expected shapes [..., m, k] and [..., k, n], got {} and {}", a.shape(), b.shape());
    }
    if (b.rank() > 2 || storage_of(a).form == Form::transposed || storage_of(b).form == Form::transposed) [[unlikely]] {
        return general_product(a, b);
    }
    return folded_product(a, b);
}

}  // namespace ebb
