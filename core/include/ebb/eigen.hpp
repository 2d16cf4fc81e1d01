#pragma once

// The bridge to Eigen 3.4 or 5, which ebb.hpp leaves out: `Real` as an Eigen scalar, and conversions of matrices.
// The program finds and links Eigen itself.

#include <Eigen/Core>
#include <compare>
#include <complex>

#include "ebb/core/create.hpp"
#include "ebb/core/dual.hpp"
#include "ebb/core/gradient.hpp"
#include "ebb/core/linalg.hpp"

namespace ebb::detail {

template <class Scalar>
concept EigenReal = std::is_same_v<Scalar, Real> || std::is_same_v<Scalar, std::complex<Real>>;
template <class Matrix>
concept OfReals = EigenReal<typename Matrix::Scalar>;

/// A product of plain numbers with those that carry derivatives, in either order.
template <class Plain, class Other>
concept PlainBeside = std::is_same_v<Plain, double> &&(std::is_same_v<Other, Real> || AnyDual<Other>);
template <class Left, class Right>
concept MixedProduct = PlainBeside<typename Left::Scalar, typename Right::Scalar> ||
    PlainBeside<typename Right::Scalar, typename Left::Scalar>;

/// A gradient in a matrix or an array of doubles is another. The function gets one of `Real`s.
template <class Matrix>
requires std::derived_from<Matrix, Eigen::PlainObjectBase<Matrix>> && Scalar<typename Matrix::Scalar>
class Input<Matrix> {
public:
    using Gradient = Matrix;

    Input(Call& call, const Matrix& x)
        : rows_(x.rows()), columns_(x.cols()), elements_(call, {x.data(), x.data() + x.size()}) {}

    auto arguments() const {
        using Tracked =
            typename std::remove_cvref_t<decltype(std::declval<const Matrix&>().template cast<Real>())>::PlainObject;
        return std::tuple<Tracked>(Tracked::Map(std::get<0>(elements_.arguments()).data(), rows_, columns_));
    }
    Gradient gradient(const Call& call, const Adjoints& adjoints) const {
        const auto found = elements_.gradient(call, adjoints);
        Matrix result;
        result.resize(rows_, columns_);
        std::transform(found.begin(), found.end(), result.data(),
                       [](const auto& x) { return static_cast<typename Matrix::Scalar>(x); });
        return result;
    }

private:
    Index rows_, columns_;
    Input<std::vector<typename Matrix::Scalar>> elements_;
};

/// How good a pivot is. LU skips the elimination when the best is zero, and the derivative of that step with it.
struct PivotScore {
    constexpr PivotScore(double number = 0, bool is_tracked = false) : size(number), tracked(is_tracked) {}

    friend auto operator<=>(const PivotScore&, const PivotScore&) = default;
    friend bool operator==(const PivotScore& a, const PivotScore& b) {
        if (a.size == 0 && b.size == 0 && a.tracked != b.tracked) {
            throw MatrixError(
                "Eigen's LU: the matrix is singular, where its factors have no derivative; ebb::det has one there");
        }
        return a.size == b.size;
    }

    double size;
    bool tracked;
};

/// Substitution with a sparse triangle that is stored by columns. Eigen 3.4's skips every unknown that is zero.
template <class Triangle, class Right, int mode>
struct SparseSubstitution {
    static void run(const Triangle& triangle, Right& x) {
        using Entries = typename Eigen::internal::evaluator<Triangle>::InnerIterator;
        constexpr bool lower = (mode & Eigen::Lower) != 0;
        const Eigen::internal::evaluator<Triangle> columns(triangle);
        for (Index k = 0; k < x.cols(); ++k) {
            for (Index step = 0; step < x.rows(); ++step) {
                const Index j = lower ? step : x.rows() - 1 - step;
                for (Entries entry(columns, j); entry && (mode & Eigen::UnitDiag) == 0; ++entry) {
                    if (entry.index() == j) x.coeffRef(j, k) /= entry.value();
                }
                for (Entries entry(columns, j); entry; ++entry) {
                    const Index i = entry.index();
                    if (lower ? i > j : i < j) x.coeffRef(i, k) -= entry.value() * x.coeff(j, k);
                }
            }
        }
    }
};

}  // namespace ebb::detail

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

template <std::size_t N, class T, class Tag, class Op>
struct ScalarBinaryOpTraits<ebb::Dual<N, T, Tag>, double, Op> {
    using ReturnType = ebb::Dual<N, T, Tag>;
};

template <std::size_t N, class T, class Tag, class Op>
struct ScalarBinaryOpTraits<double, ebb::Dual<N, T, Tag>, Op> {
    using ReturnType = ebb::Dual<N, T, Tag>;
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

template <>
struct NumTraits<ebb::detail::PivotScore> : GenericNumTraits<ebb::detail::PivotScore> {};

namespace internal {

// Eigen's blocked products take one type of scalar, so mixed ones go an element at a time.
template <class Left, class Right>
requires ebb::detail::MixedProduct<Left, Right>
struct generic_product_impl<Left, Right, DenseShape, DenseShape, GemmProduct>
    : generic_product_impl<Left, Right, DenseShape, DenseShape, CoeffBasedProductMode> {
};

template <class Left, class Right>
requires ebb::detail::MixedProduct<Left, Right>
struct generic_product_impl<Left, Right, DenseShape, DenseShape, GemvProduct>
    : generic_product_impl<Left, Right, DenseShape, DenseShape, CoeffBasedProductMode> {
};

template <>
struct scalar_score_coeff_op<ebb::Real> {
    using result_type = ebb::detail::PivotScore;  // NOLINT(readability-identifier-naming): the name is Eigen's.
    result_type operator()(const ebb::Real& x) const { return {std::abs(value(x)), ebb::detail::is_tracked(x)}; }
};

/// `sparseView` and `prune` drop what is much smaller than zero. A zero that is being differentiated has to stay.
template <>
struct scalar_fuzzy_impl<ebb::Real> : scalar_fuzzy_default_impl<ebb::Real, false, false> {
    template <class Other>
    // NOLINTNEXTLINE(readability-identifier-naming): the name is Eigen's.
    static bool isMuchSmallerThan(const ebb::Real& x, const Other& y, const ebb::Real& precision) {
        const double bound = std::abs(value(ebb::Real(y)) * value(precision));
        return bound == 0 ? numext::equal_strict(x, ebb::Real(0)) : std::abs(value(x)) <= bound;
    }
};

template <class Triangle, class Right, int mode, int side, int order>
struct sparse_solve_triangular_selector;
template <class Triangle, class Right, int mode>
requires ebb::detail::OfReals<Right>
struct sparse_solve_triangular_selector<Triangle, Right, mode, Lower, ColMajor>
    : ebb::detail::SparseSubstitution<Triangle, Right, mode> {
};
template <class Triangle, class Right, int mode>
requires ebb::detail::OfReals<Right>
struct sparse_solve_triangular_selector<Triangle, Right, mode, Upper, ColMajor>
    : ebb::detail::SparseSubstitution<Triangle, Right, mode> {
};

}  // namespace internal

// Algorithms that reflect, rotate or iterate stop as soon as an entry or a residual is zero. The derivative of the
// steps that they took is then not that of their result, so they do not compile with `Real`.

// clang-format off
#define EBB_REFUSED(T, advice) \
    { static_assert(sizeof(T*) == 0, "this Eigen algorithm would give wrong derivatives with ebb::Real; use " advice); }
#define EBB_REFUSE(Name, advice) \
    template <class M> class Name; \
    template <class M> requires ebb::detail::OfReals<M> class Name<M> EBB_REFUSED(M, advice)
#define EBB_REFUSE_WITH(Name, Option, advice) \
    template <class M, Option O> class Name; \
    template <class M, Option O> requires ebb::detail::OfReals<M> class Name<M, O> EBB_REFUSED(M, advice)

EBB_REFUSE(SelfAdjointEigenSolver, "ebb::eigh");
EBB_REFUSE(Tridiagonalization, "ebb::eigh");
EBB_REFUSE(EigenSolver, "ebb::eigh for a symmetric matrix, or ebb::svd");
EBB_REFUSE(ComplexEigenSolver, "ebb::eigh for a symmetric matrix, or ebb::svd");
EBB_REFUSE(GeneralizedEigenSolver, "ebb::cholesky and ebb::eigh for symmetric matrices");
EBB_REFUSE(RealQZ, "ebb::cholesky and ebb::eigh for symmetric matrices");
EBB_REFUSE(RealSchur, "ebb::eigh for a symmetric matrix, or ebb::expm");
EBB_REFUSE(ComplexSchur, "ebb::eigh for a symmetric matrix, or ebb::expm");
EBB_REFUSE(HessenbergDecomposition, "ebb::eigh for a symmetric matrix, or ebb::qr");
EBB_REFUSE(HouseholderQR, "ebb::qr");
EBB_REFUSE_WITH(SparseQR, class, "ebb::qr, or Eigen's SparseLU");
EBB_REFUSE_WITH(JacobiSVD, int, "ebb::svd");
#if EIGEN_VERSION_AT_LEAST(3, 4, 90)
EBB_REFUSE_WITH(BDCSVD, int, "ebb::svd");
EBB_REFUSE_WITH(ColPivHouseholderQR, class, "ebb::qr or ebb::solve");
EBB_REFUSE_WITH(FullPivHouseholderQR, class, "ebb::qr or ebb::solve");
EBB_REFUSE_WITH(CompleteOrthogonalDecomposition, class, "ebb::qr or ebb::svd");
#else
EBB_REFUSE(BDCSVD, "ebb::svd");
EBB_REFUSE(ColPivHouseholderQR, "ebb::qr or ebb::solve");
EBB_REFUSE(FullPivHouseholderQR, "ebb::qr or ebb::solve");
EBB_REFUSE(CompleteOrthogonalDecomposition, "ebb::qr or ebb::svd");
#endif

template <class S> requires ebb::detail::EigenReal<S>
class JacobiRotation<S> EBB_REFUSED(S, "ebb::qr, or ebb::cholesky in place of a rank update");

template <class Solver> class IterativeSolverBase;
template <class Solver> requires ebb::detail::OfReals<typename internal::traits<Solver>::MatrixType>
class IterativeSolverBase<Solver> EBB_REFUSED(Solver, "ebb::solve, or Eigen's SimplicialLDLT or SparseLU");

template <class S, class I> class IncompleteLUT;
template <class S, class I> requires ebb::detail::EigenReal<S>
class IncompleteLUT<S, I> EBB_REFUSED(S, "ebb::solve, or Eigen's SparseLU");

template <class S, int side, class Order> class IncompleteCholesky;
template <class S, int side, class Order> requires ebb::detail::EigenReal<S>
class IncompleteCholesky<S, side, Order> EBB_REFUSED(S, "ebb::cholesky, or Eigen's SimplicialLLT");

// Pruned products, and triangular solves for a sparse right-hand side, keep their sums in this, which drops zeros.
namespace internal {
template <class S, class I> class AmbiVector;
template <class S, class I> requires ebb::detail::EigenReal<S>
class AmbiVector<S, I> EBB_REFUSED(S, "a product that is not pruned, a dense right-hand side, or ebb::solve_triangular");
}  // namespace internal

#undef EBB_REFUSE_WITH
#undef EBB_REFUSE
#undef EBB_REFUSED
// clang-format on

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
