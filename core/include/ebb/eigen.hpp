#pragma once

// The bridge to Eigen 3.4 or 5, which ebb.hpp leaves out: `Real` as an Eigen scalar, and conversions of matrices.
// The program finds and links Eigen itself.

#include <Eigen/Core>

#include "ebb/core/create.hpp"

namespace Eigen {  // NOLINT(readability-identifier-naming): the name is Eigen's.

template <>
struct NumTraits<ebb::Real> : NumTraits<double> {
    using Real = ebb::Real;
    using NonInteger = ebb::Real;
    using Nested = ebb::Real;
    using Literal = ebb::Real;

    // NOLINTNEXTLINE(readability-identifier-naming): the names are Eigen's.
    enum { RequireInitialization = 1, ReadCost = 3, AddCost = 6, MulCost = 8 };

    static Real epsilon() { return NumTraits<double>::epsilon(); }
    static Real dummy_precision() { return NumTraits<double>::dummy_precision(); }
    static Real highest() { return NumTraits<double>::highest(); }
    static Real lowest() { return NumTraits<double>::lowest(); }
    static Real infinity() { return NumTraits<double>::infinity(); }
    static Real quiet_NaN() { return NumTraits<double>::quiet_NaN(); }  // NOLINT(readability-identifier-naming)
};

template <class Op>
struct ScalarBinaryOpTraits<ebb::Real, double, Op> {
    using ReturnType = ebb::Real;
};
template <class Op>
struct ScalarBinaryOpTraits<double, ebb::Real, Op> {
    using ReturnType = ebb::Real;
};

// Eigen's solvers skip the work for a scalar that is exactly zero or one, and would lose its derivative with it.
namespace numext {

template <>
inline bool equal_strict(const ebb::Real& a, const ebb::Real& b) {
    return a == b && !ebb::detail::is_tracked(a) && !ebb::detail::is_tracked(b);
}
template <>
inline bool not_equal_strict(const ebb::Real& a, const ebb::Real& b) {
    return !equal_strict(a, b);
}

}  // namespace numext
}  // namespace Eigen

namespace ebb {

/// A tensor of the entries of an Eigen matrix, array or expression: [n] if its type is a vector's, else [rows,
/// columns]. It is f32 for `float`s, i64 for integers and otherwise f64, and differentiable for `Real`s.
template <class Derived>
Tensor from_eigen(const Eigen::DenseBase<Derived>& matrix) {
    using Given = typename Derived::Scalar;
    using Entry = std::conditional_t<std::is_integral_v<Given>, std::int64_t, Given>;
    const auto& evaluated = matrix.derived().eval();
    std::vector<Entry> entries;
    entries.reserve(static_cast<std::size_t>(matrix.size()));
    for (Index i = 0; i < matrix.rows(); ++i) {
        for (Index j = 0; j < matrix.cols(); ++j) entries.push_back(evaluated.coeff(i, j));
    }
    const Shape shape = Derived::IsVectorAtCompileTime ? Shape{matrix.size()} : Shape{matrix.rows(), matrix.cols()};
    if constexpr (std::is_same_v<Entry, Real>) {
        return reshape(stack(entries), shape);
    } else {
        return tensor(entries, shape, detail::dtype_of<Entry>);
    }
}

/// A matrix of the elements of `x`; a vector becomes one column. Throws for any other rank.
/// `Real`s stay differentiable. As plain numbers, a tracked tensor throws: take `stop_gradient` of it first.
template <class Scalar = Real>
Eigen::Matrix<Scalar, Eigen::Dynamic, Eigen::Dynamic> to_eigen(const Tensor& x) {
    if (x.rank() != 1 && x.rank() != 2)
        detail::fail("to_eigen: expected a vector or a matrix, got shape {}", x.shape());
    if (!std::is_same_v<Scalar, Real> && detail::is_tracked(x)) {
        detail::fail(
            "to_eigen: plain numbers would drop the gradient of a tracked tensor; use Reals, or stop_gradient");
    }
    Eigen::Matrix<Scalar, Eigen::Dynamic, Eigen::Dynamic> matrix;
    matrix.resize(x.shape(0), x.rank() == 2 ? x.shape(1) : 1);
    for (Index i = 0; i < matrix.rows(); ++i) {
        for (Index j = 0; j < matrix.cols(); ++j) {
            const Real element = detail::read_element(x, i * matrix.cols() + j);
            if constexpr (std::is_same_v<Scalar, Real>) {
                matrix(i, j) = element;
            } else {
                matrix(i, j) = static_cast<Scalar>(value(element));
            }
        }
    }
    return matrix;
}

}  // namespace ebb
