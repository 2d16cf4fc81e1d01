#include "densities/concentrated.hpp"

#include "densities/saddle.hpp"
#include "ebb/core/create.hpp"
#include "ebb/core/detail/tape/track.hpp"
#include "ebb/core/layout.hpp"
#include "ebb/core/linalg.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/matmul.hpp"
#include "models/geometry.hpp"

namespace ebb::detail::careful {
namespace {

LongSum row_sum(const Tensor& x, Index first) {
    LongSum total;
    for (Index i = first; i < first + x.shape(-1); ++i) total.add(in<double>(x)[i]);
    return total;
}

/// Each share has a saddle, with y = total concentration times share.
Real dirichlet_row(const Tensor& x, const Tensor& concentration, Index first) {
    const Index end = first + x.shape(-1);
    Real total, shares;
    for (Index i = first; i < end; ++i) {
        total += read_element(concentration, i);
        shares += read_element(x, i);
    }
    const LongSum exact_total = row_sum(concentration, first);
    Real density = total * corrected(shares - 1, row_sum(x, first).excess(1, 1)) - saddle_height(total);
    for (Index i = first; i < end; ++i) {
        const Real a = read_element(concentration, i), share = read_element(x, i);
        if (share == 0) {
            density += times(a - 1, log(share)) + a * log(total) - laws::log_gamma(a) - total * share;
        } else {
            const Real excess = corrected(total * share - a, exact_total.excess(value(share), value(a)));
            density += Saddle<Real>{a, excess, log(total) + log(share)}.log_value() - log(share);
        }
    }
    return density;
}

/// By Bartlett's decomposition, the square of element `i` of the whitened diagonal is chi-squared.
template <class T>
Saddle<T> bartlett_saddle(const T& df, const T& element, Index i) {
    const T shape = 0.5 * (df - static_cast<double>(i));
    return {shape, 0.5 * square(element) - shape, 2 * log(element) - families::ln2};
}

}  // namespace

Tensor corrected(const Tensor& rounded, const Tensor& exact) {
    return exact + where(isfinite(rounded), rounded - stop_gradient(rounded), 0);
}

Real dirichlet_density(const Tensor& x, const Tensor& concentration) {
    Real density;
    for (Index first = 0; first < x.size(); first += x.shape(-1)) density += dirichlet_row(x, concentration, first);
    return density;
}

Tensor dirichlet_partial(const Tensor& x, const Tensor& concentration) {
    Tensor partials = uninitialised(x.shape(), f64);
    for (Index first = 0; first < x.size(); first += x.shape(-1)) {
        const LongSum total = row_sum(concentration, first);
        for (Index i = first; i < first + x.shape(-1); ++i) {
            const double a = in<double>(concentration)[i], share = in<double>(x)[i];
            const Saddle<double> saddle{a, total.excess(share, a), log(total.high) + log(share)};
            out<double>(partials)[i] = saddle.derivative() - saddle_derivative(total.high);
        }
    }
    return partials;
}

Real wishart_terms(const Real& df, const Tensor& whitened) {
    const Index n = whitened.shape(0);
    Real terms = -0.5 * sum(square(tril(whitened, -1)));
    for (Index i = 0; i < n; ++i) {
        const Real element = whitened(i, i);
        terms += bartlett_saddle(df, element, i).log_value() - static_cast<double>(n + 1 - i) * log(element) -
                 0.5 * static_cast<double>(i) * families::ln2;
    }
    return terms;
}

double wishart_partial(double df, const Tensor& whitened) {
    double partial = 0;
    for (Index i = 0; i < whitened.shape(0); ++i)
        partial += 0.5 * bartlett_saddle(df, value(whitened(i, i)), i).derivative();
    return partial;
}

Tensor wishart_pull(const Tensor& left, Tensor x, double count, const Tensor& scale, const Tensor& right) {
    const double* next = in<double>(scale);
    for (double& element : x.mutable_data<double>()) element = std::fma(-count, *next++, element);
    const Tensor pull = matmul(matmul(left, x), right);
    return 0.25 * (pull + transpose(pull));
}

double unit_log_diagonal(const Tensor& factor, const Tensor& matrix) {
    const Index n = factor.shape(0);
    double total = 0;
    for (Index i = 0; i < n; ++i) {
        const double* row = in<double>(factor) + i * n;
        double excess = in<double>(matrix)[i * n + i] - 1;
        for (Index j = 0; j < i; ++j) excess -= row[j] * row[j];
        total += excess > -0.5 ? 0.5 * log1p(excess) : log(row[i]);
    }
    return total;
}

Tensor dirichlet_draws(Tensor concentration, Rng& rng) {
    const auto n = static_cast<std::size_t>(concentration.shape(-1));
    const std::span<double> all = concentration.mutable_data<double>();
    for (std::size_t first = 0; first < all.size(); first += n) {
        // Each shape becomes the logarithm of its Gamma draw, less a constant that softmax ignores.
        const std::span<double> shapes = all.subspan(first, n);
        const double greatest = *std::max_element(shapes.begin(), shapes.end());
        for (double& shape : shapes) {
            if (greatest < laws::vanishing_shape) {
                shape = laws::draw_log_gamma(rng, shape / greatest * laws::vanishing_shape);
            } else if (shape >= laws::normal_shape) {
                shape = std::log(laws::draw_narrow_gamma(rng, shape) / greatest);
            } else {
                shape = laws::draw_log_gamma(rng, shape) - (greatest >= laws::normal_shape ? std::log(greatest) : 0);
            }
        }
    }
    return maximum(softmax(concentration), std::numeric_limits<double>::min());
}

Tensor definite_draw(Tensor matrix) {
    const Index n = matrix.shape(0);
    for (int bit = -50; bit <= 0 && !factor_of(matrix); ++bit) {
        const std::span<double> elements = matrix.mutable_data<double>();
        for (Index i = 0; i < n * n; ++i) {
            const double element = elements[i];
            elements[i] = i % (n + 1) == 0 ? positive_draw(element) : finite_draw(element) * (1 - std::ldexp(1.0, bit));
        }
    }
    return matrix;
}

}  // namespace ebb::detail::careful
