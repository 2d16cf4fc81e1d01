#include "ebb/core/detail/ops/axes.hpp"
#include "operators/integers.hpp"
#include "operators/operators.hpp"

namespace ebb::detail::onnx {
namespace {

/// `matmul`, which is exact for integers.
Tensor multiplied(const Tensor& a, const Tensor& b) {
    if (is_floating(a.dtype())) return matmul(a, b);
    const bool has_rows = a.rank() != 1, has_columns = b.rank() != 1;
    if (a.shape(-1) != b.shape(has_columns ? -2 : -1)) {
        fail("expected shapes [..., m, k] and [..., k, n], got {} and {}", a.shape(), b.shape());
    }
    const char *row = has_rows ? "i" : "", *column = has_columns ? "j" : "";
    return einsum(fmt::format("...{0}k,...k{1}->...{0}{1}", row, column), a, b);
}

/// activation(a b + c), where `b` may be stored transposed and `c` be absent: as a dense layer wherever it is one.
Tensor run_dense(const Run& x) {
    const Tensor &a = x[0], &b = x[1], *c = x.has(2) ? &x[2] : nullptr;
    const bool transposed = x.flag("transB");
    const Activation activation = x.activation();
    if (is_floating(a.dtype()) && b.dtype() == a.dtype() && a.rank() != 0 && b.rank() == 2 && b.size() != 0 &&
        a.shape(-1) == b.shape(transposed ? 1 : 0) &&
        (c == nullptr || (c->dtype() == a.dtype() && c->rank() == 1 && c->size() == b.shape(transposed ? 0 : 1)))) {
        return affine(a, b, c, activation, !transposed);
    }
    Tensor y = multiplied(a, transposed ? transpose(b) : b);
    if (c != nullptr) y = y + *c;
    return activation != nullptr ? activation(y) : y;
}

Tensor run_gemm(const Run& x) {
    if (x[0].rank() != 2 || x[1].rank() != 2) fail("expected two matrices, got {} and {}", x[0].shape(), x[1].shape());
    const Tensor product = x.number("alpha", 1) * multiplied(x.flag("transA") ? transpose(x[0]) : x[0],
                                                             x.flag("transB") ? transpose(x[1]) : x[1]);
    const double beta = x.number("beta", 1);
    return x.has(2) && beta != 0 ? product + beta * x[2] : product;
}

Wire swapped(const Wire& x, const Shape& shape) {
    Shape order = axes_in_order(shape.rank());
    std::swap(order[-2], order[-1]);
    return permuted(x, ints_of(order));
}

Wire write_product(const Applied& x) {
    const auto laid = [&](std::size_t k, const char* flag) { return x.flag(flag) ? swapped(x[k], x.shape(k)) : x[k]; };
    const Wire left = laid(0, "transposed_a");
    return node("MatMul", {left, laid(1, "transposed_b")});
}

Wire write_dense(const Applied& x) {
    if (x.shape(0).rank() == 2) return node("Gemm", x.inputs, {{"transB", x.whole("transposed_b")}});
    return x[2] ? write_product(x) + x[2] : write_product(x);
}

/// An axis of length 1 that broadcasts is dropped, since ONNX would infer the result's shape from it.
Wire write_einsum(const Applied& x) {
    const std::span<const std::uint8_t> bytes = x.get<Tensor>("equation").data<std::uint8_t>();
    const std::string given(bytes.begin(), bytes.end());
    std::vector<std::string> terms;
    std::map<char, Index> lengths;
    for (std::size_t begin = 0; terms.size() < x.inputs.size(); begin += terms.back().size() + 1) {
        const Shape& shape = x.shape(terms.size());
        const std::string& term = terms.emplace_back(given.substr(begin, shape.size()));
        for (int axis = 0; axis < shape.rank(); ++axis)
            lengths[term[axis]] = std::max(lengths[term[axis]], shape[axis]);
    }
    // The labels are named anew, since those of an ellipsis are digits.
    constexpr std::string_view letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    if (lengths.size() > letters.size()) return {};
    const auto letter = [&](char label) { return letters[std::distance(lengths.begin(), lengths.find(label))]; };

    std::string equation;
    std::vector<Wire> operands;
    for (std::size_t k = 0; k < terms.size(); ++k) {
        Ints dropped;
        for (int axis = 0; axis < x.shape(k).rank(); ++axis) {
            const char label = terms[k][axis];
            if (x.shape(k)[axis] == lengths[label]) equation += letter(label);
            if (x.shape(k)[axis] != lengths[label]) dropped.push_back(axis);
        }
        equation += k + 1 < terms.size() ? "," : "->";
        operands.push_back(converted(dropped.empty() ? x[k] : node("Squeeze", {x[k], dropped}), x.dtype));
    }
    for (const char label : given.substr(given.find('>') + 1)) equation += letter(label);
    return node("Einsum", std::move(operands), {{"equation", equation}});
}

}  // namespace

Family product_family() {
    return {"products",
            {{"MatMul", 1, "", [](const Run& x) { return multiplied(x[0], x[1]); }},
             {"Gemm", 7, "alpha beta transA transB", run_gemm},
             {"Einsum", 12, "equation",
              [](const Run& x) { return wrapped_like(einsum(x.text("equation", ""), x.all()), x[0]); }},
             {"ebb.Dense", 1, "", run_dense}},
            {{"matmul", write_product}, {"Dense", write_dense}, {"einsum", write_einsum}}};
}

}  // namespace ebb::detail::onnx
