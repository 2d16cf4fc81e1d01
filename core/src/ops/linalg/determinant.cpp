// The determinant is a polynomial, so it is as smooth at a singular matrix as anywhere. Its first two derivatives are
// taken in bases that make the matrix diagonal. There they are products of all pivots but one or two, with no inverse.

#include <numeric>

#include "ebb/core/create.hpp"
#include "ebb/core/detail/ops/apply.hpp"
#include "ebb/core/detail/tensor/pool.hpp"
#include "ebb/core/matmul.hpp"
#include "kernels/linalg/factorise.hpp"
#include "kernels/linalg/graded.hpp"
#include "ops/linalg/decomposition.hpp"

namespace ebb {

using namespace detail;

namespace {

/// A product whose factors, zeros too, can be taken out again. It overflows only if its value does.
class PivotProduct {
public:
    PivotProduct(double sign, const double* pivots, Index count, Index stride = 1) : fraction_(sign) {
        for (Index i = 0; i < count; ++i) raise(pivots[i * stride], 1);
    }

    PivotProduct without(double pivot) const {
        PivotProduct rest = *this;
        rest.raise(pivot, -1);
        return rest;
    }
    /// The product times 2^shift.
    double value(Index shift = 0) const { return zeros_ > 0 ? 0 : std::scalbln(fraction_, exponent_ + shift); }

private:
    void raise(double pivot, int power) {
        if (pivot == 0) {
            zeros_ += power;
            return;
        }
        int exponent = 0, carry = 0;
        const double fraction = std::frexp(pivot, &exponent);
        fraction_ = std::frexp(power > 0 ? fraction_ * fraction : fraction_ / fraction, &carry);
        exponent_ += power * exponent + carry;
    }

    double fraction_;
    Index exponent_ = 0, zeros_ = 0;
};

/// Constants, for which left a right is diagonal, with the pivots [..., n].
struct DiagonalForm {
    /// Takes an adjoint of the diagonal matrix back to one of `a`.
    Tensor pull_back(const Tensor& adjoint) const {
        return product(product(left, adjoint, {.a = true}), right, {.b = true});
    }

    /// [..., n, n]: the determinant without pivots i and j, which on the diagonal are one and the same.
    Tensor minors() const {
        const Index n = left.shape(-1);
        Tensor all = uninitialised(left.shape(), f64);
        double* next = out<double>(all);
        for (Index which = 0; which < signs.size(); ++which) {
            const double* d = in<double>(pivots) + which * n;
            const PivotProduct whole(in<double>(signs)[which], d, n);
            for (Index i = 0; i < n; ++i) {
                const PivotProduct rest = whole.without(d[i]);
                for (Index j = 0; j < n; ++j) *next++ = (i == j ? rest : rest.without(d[j])).value();
            }
        }
        return all;
    }

    Tensor left, pivots, right, signs;
};

DiagonalForm diagonal_form(const Tensor& a) {
    const auto [count, n] = square_matrices("det", a);
    DiagonalForm form{uninitialised(a.shape(), f64), uninitialised(batch_of(a, {n}), f64),
                      uninitialised(a.shape(), f64), uninitialised(batch_shape(a), f64)};
    for (Index which = 0, at = 0; which < count; ++which, at += n * n) {
        double* pivots = out<double>(form.pivots) + which * n;
        out<double>(form.signs)[which] =
            diagonalise(in<double>(a) + at, out<double>(form.left) + at, pivots, out<double>(form.right) + at, n);
        if (!is_finite_matrix(a, which)) std::fill_n(pivots, n, std::numeric_limits<double>::quiet_NaN());
    }
    return form;
}

Tensor as_matrices(const Tensor& numbers) { return unsqueeze(unsqueeze(numbers, numbers.rank()), numbers.rank()); }

/// The gradient in `a` of the determinant's second derivative along `e` and `g`.
Tensor third_derivative(const Tensor& a, const Tensor& e, const Tensor& g) {
    const Tensor determinants = batch_det(a);
    for (Index which = 0; which < determinants.size(); ++which) {
        if (in<double>(determinants)[which] != 0) continue;
        bad_matrix("det", a, which, "is singular, where only two derivatives are given");
    }
    const auto inner = [](const Tensor& x, const Tensor& y) { return sum(x * y, {-2, -1}, {.keep_dims = true}); };
    const Tensor w = transpose(inverse(a)), we = product(w, e, {.b = true}), wg = product(w, g, {.b = true});
    const Tensor along_e = inner(w, e), along_g = inner(w, g);
    const Tensor mixed = product(we, wg) + product(wg, we) - along_g * we - along_e * wg;
    return as_matrices(determinants) * ((along_e * along_g - inner(we, transpose(wg))) * w + product(mixed, w));
}

/// The Hessian of the determinant at its first input, times its second.
struct DeterminantHessian {
    static constexpr const char* name = "det";
    DiagonalForm form;
    Tensor minors;
    Tensor a = {}, direction = {};

    Tensor result(const Tensor& matrix, const Tensor& along) const {
        const Pause constants;
        const Tensor diagonal = eye(matrix.shape(-1), f64) != 0, pairs = where(diagonal, 0, minors);
        const Tensor e = product(product(form.left, along), form.right);
        const Tensor stretches = sum(where(diagonal, e, 0), -1, {.keep_dims = true});
        return form.pull_back(where(diagonal, product(pairs, stretches), -pairs * transpose(e)));
    }
    void save(Needs, const Tensor&, const Tensor& matrix, const Tensor& along) {
        a = matrix;
        direction = along;
    }
    void backward(Backward& back, const Tensor& dy) const {
        if (back.needs(0)) back.add(0, third_derivative(a, direction, dy));
        if (back.needs(1)) back.add(1, apply(DeterminantHessian{form, minors}, a, dy));
    }
};

/// The gradient of the determinant.
struct Cofactors {
    static constexpr const char* name = "det";
    DiagonalForm form;
    Tensor minors = form.minors();
    Tensor a = {};

    Tensor result(const Tensor& matrix) const {
        return form.pull_back(where(eye(matrix.shape(-1), f64) != 0, minors, 0));
    }
    void save(Needs, const Tensor&, const Tensor& matrix) { a = matrix; }
    void backward(Backward& back, const Tensor& dy) const {
        back.add(0, apply(DeterminantHessian{form, minors}, a, dy));
    }
};

/// Those of a graded matrix come from its scaled form, in which no multiplier of the elimination underflows.
Tensor cofactors_of(const Tensor& a) {
    const auto [count, n] = square_matrices("det", a);
    Tensor scaled = duplicate(a);
    const Scratch<std::int64_t> exponents(count * 2 * n);
    bool is_scaled = false;
    for (Index which = 0; which < count; ++which) {
        is_scaled = equilibrate(out<double>(scaled) + which * n * n, exponents.data() + which * 2 * n, n) || is_scaled;
    }
    if (!is_scaled) return apply(Cofactors{diagonal_form(a)}, a);

    Tensor inwards = uninitialised_like(a, f64), outwards = uninitialised_like(a, f64);
    for (Index which = 0, at = 0; which < count; ++which) {
        const std::int64_t* own = exponents.data() + which * 2 * n;
        const Index total = std::accumulate(own, own + 2 * n, Index{0});
        for (Index entry = 0; entry < n * n; ++entry, ++at) {
            const Index exponent = own[entry / n] + own[n + entry % n];
            out<double>(inwards)[at] = std::scalbln(1.0, -exponent);
            out<double>(outwards)[at] = std::scalbln(1.0, total - exponent);
        }
    }
    scaled += strong_product(a - stop_gradient(a), inwards);
    return strong_product(apply(Cofactors{diagonal_form(scaled)}, scaled), outwards);
}

/// The same, in a third of the time, from the inverse: where that is accurate and will not be differentiated.
std::optional<Tensor> cofactors_from_inverse(const Tensor& a, const Tensor& determinants) {
    const double* first = in<double>(determinants);
    const bool are_normal = std::all_of(first, first + determinants.size(), [](double x) { return std::isnormal(x); });
    if (is_tracked(a) || a.size() == 0 || !are_normal) return std::nullopt;
    const Tensor inverted = inverse(a);
    const Tensor condition = max(abs(a), {-2, -1}) * max(abs(inverted), {-2, -1});
    if (!all_true(condition < 1e6)) return std::nullopt;
    return transpose(as_matrices(determinants) * inverted);
}

struct Determinant {
    static constexpr const char* name = "det";
    Tensor a = {}, determinants = {};

    Shape shape(const Tensor& matrix) const { return batch_shape(matrix); }
    void compute(Tensor& y, const Tensor& matrix) const {
        const Index n = matrix.shape(-1);
        const Scratch<double> lu(n * n);
        const Scratch<std::int64_t> order(n), exponents(2 * n);
        for (Index which = 0; which < y.size(); ++which) {
            std::copy_n(in<double>(matrix) + which * n * n, n * n, lu.data());
            equilibrate(lu.data(), exponents.data(), n);
            const Index shift = std::accumulate(exponents.data(), exponents.data() + 2 * n, Index{0});
            const int parity = lu_in_place(lu.data(), order.data(), n);
            out<double>(y)[which] = !is_finite_matrix(matrix, which) ? std::numeric_limits<double>::quiet_NaN()
                                    : parity == 0                    ? 0
                                                  : PivotProduct(parity, lu.data(), n, n + 1).value(shift);
        }
    }
    void save(Needs, const Tensor& y, const Tensor& matrix) {
        a = matrix;
        determinants = y;
    }
    void backward(Backward& back, const Tensor& dy) const {
        const std::optional<Tensor> quick = cofactors_from_inverse(a, determinants);
        back.add(0, strong_product(as_matrices(dy), quick ? *quick : cofactors_of(a)));
    }
};

Tensor determinants_in_double(const char* op, const Tensor& a) {
    square_matrices(op, a);
    return apply(Determinant{}, cast(a, f64));
}

}  // namespace

Real det(const Tensor& a) {
    if (a.rank() > 2) fail("det: expected one matrix, got shape {}; batch_det takes a batch", a.shape());
    return only_element("det", determinants_in_double("det", a));
}

Tensor batch_det(const Tensor& a) { return cast(determinants_in_double("batch_det", a), a.dtype()); }

}  // namespace ebb
