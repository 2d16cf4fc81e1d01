// A density's value and its partials are computed on constants, sharing one factorisation, and go on the tape as one
// node. Under a nested gradient the partials are recorded too, or else the density's formula is.

#include "ebb/prob/multivariate.hpp"

#include "densities/classes.hpp"
#include "densities/concentrated.hpp"
#include "densities/factored.hpp"
#include "densities/first_order.hpp"
#include "ebb/core/create.hpp"
#include "ebb/core/detail/kernels/vectors.hpp"
#include "ebb/core/einsum.hpp"
#include "ebb/core/indexing.hpp"
#include "ebb/core/linalg.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/matmul.hpp"
#include "ebb/prob/continuous.hpp"
#include "models/geometry.hpp"

namespace ebb {
namespace {

using detail::constant, detail::Domain, detail::FirstOrder, detail::in, detail::infinity, detail::out;
using detail::gram, detail::inverse_from_cholesky, detail::is_nested, detail::log_diagonal, detail::require_matrix,
    detail::require_vectors, std::numbers::ln2;
namespace careful = detail::careful;

/// The Cholesky factor of a square parameter that must have one: a constant, unless it is a batch.
Tensor required_factor(const char* owner, const char* name, const Tensor& matrices) {
    const Index n = matrices.shape(-1);
    const Tensor constants = stop_gradient(matrices);
    for (Index first = 0; first < matrices.size(); first += n * n) {
        const Tensor matrix = matrices.rank() == 2 ? constants : detail::segment(constants, first, {n, n});
        if (detail::is_symmetric(matrix)) continue;
        throw InvalidParameter(fmt::format("{}: expected {} to be symmetric, got {}", owner, name, matrix));
    }
    try {
        return cholesky(matrices.rank() == 2 ? constants : matrices);
    } catch (const MatrixError& error) {
        throw InvalidParameter(fmt::format("{}: expected {} to be positive definite; {}", owner, name, error.what()));
    }
}

/// [..., n], of matrices [..., n, n].
Tensor diagonals(const Tensor& matrices) {
    if (matrices.rank() == 2) return diag(matrices);
    const Index n = matrices.shape(-1);
    Shape flat = detail::batch_of(matrices);
    flat[-1] = n * n;
    return slice(reshape(matrices, flat), -1, 0, n * n, n + 1);
}

/// Each of the `matrices` times its own `vectors`. Those that share a matrix make one product.
Tensor each_times(const Tensor& matrices, const Tensor& vectors) {
    return einsum("...ij,...j->...i", matrices, vectors);
}

/// Vectors [..., n] as the columns of a matrix, and back. One vector stays as it is.
Tensor as_columns(const Tensor& vectors) {
    if (vectors.rank() == 1) return vectors;
    return transpose(reshape(vectors, {vectors.size() / vectors.shape(-1), vectors.shape(-1)}));
}
Tensor from_columns(const Tensor& columns, const Shape& shape) { return reshape(transpose(columns), shape); }

Index column_count(const Tensor& columns) { return columns.rank() == 1 ? 1 : columns.shape(1); }

/// a b^T, for columns.
Tensor outer_sum(const Tensor& a, const Tensor& b) {
    return a.rank() == 1 ? outer(a, b) : detail::product(a, b, {.b = true});
}

/// weight (a - count b), in one pass and in the place of `a`.
Tensor weighted_difference(double weight, Tensor a, double count, const Tensor& b) {
    detail::tuned<detail::VectorKernels>().mix(weight, a.mutable_data<double>().data(), -weight * count, in<double>(b),
                                               b.size());
    return a;
}

}  // namespace

MvNormal::MvNormal(Argument mean, detail::Spread spread) : mean_(std::move(mean)) {
    const std::array forms{&spread.covariance, &spread.precision, &spread.cholesky, &spread.scale};
    int given = 0;
    for (std::size_t k = 0; k < forms.size(); ++k) {
        if (const std::optional<Tensor>& form = *forms[k]) {
            ++given;
            form_ = static_cast<Form>(k);
            spread_ = cast(*form, f64);
            source_ = detail::ParamSource(spread_);
            dtype_ = form->dtype();
        }
    }
    detail::require_one_of("MvNormal", ".covariance, .precision, .cholesky and .scale", given);
    const char* name = std::array{"covariance", "precision", "cholesky", "scale"}[static_cast<std::size_t>(form_)];
    if (form_ == Form::scale) {
        if (spread_.rank() == 0) detail::fail("MvNormal: expected scale to be a vector, got {}", spread_.shape());
        detail::require("MvNormal", name, Domain::divisor, spread_);
    } else if (spread_.rank() < 2 || spread_.shape(-2) != spread_.shape(-1) || spread_.shape(-1) == 0) {
        detail::fail("MvNormal: expected {} to be a square matrix, or a batch of them, got {}", name, spread_.shape());
    } else if (form_ == Form::cholesky) {
        detail::require_lower("MvNormal", name, stop_gradient(spread_));
        factor_ = spread_.rank() == 2 ? stop_gradient(spread_) : spread_;
        detail::require("MvNormal", "the diagonal of cholesky", Domain::positive, diagonals(stop_gradient(spread_)));
    } else {
        factor_ = required_factor("MvNormal", name, spread_);
    }
    if (factor_.rank() == 2) normaliser_ = value(normaliser(factor_));
    detail::require("MvNormal", "mean", Domain::finite, mean_);
    if (!mean_.shape().empty()) require_vectors("MvNormal", "the mean", mean_.shape(), spread_.shape(-1));
    shape_ = detail::matched_shapes(
        "MvNormal", {mean_.shape(), form_ == Form::scale ? spread_.shape() : detail::batch_of(spread_)});
}

Tensor MvNormal::tracked_factor() const {
    if (factor_.rank() > 2 || !detail::is_tracked(spread_)) return factor_;
    return form_ == Form::cholesky ? spread_ : cholesky(spread_);
}

Real MvNormal::normaliser(const Tensor& factor) const {
    const double sign = form_ == Form::precision ? 1 : -1;
    return sign * log_diagonal(factor) - static_cast<double>(factor.shape(0)) * detail::families::half_log_two_pi;
}

Tensor MvNormal::whiten(const Tensor& factor, const Tensor& deviations) const {
    if (form_ != Form::precision) return detail::solve_lower(factor, deviations);
    return deviations.rank() == 1 ? matmul(deviations, factor) : detail::product(factor, deviations, {.a = true});
}

/// `pulls` are the precision times the deviations.
Tensor MvNormal::spread_partial(const Tensor& deviations, const Tensor& whitened, const Tensor& pulls) const {
    const auto count = static_cast<double>(column_count(deviations));
    if (form_ == Form::cholesky) return tril(outer_sum(pulls, whitened)) - diag(count / diag(factor_));
    const bool of_covariance = form_ == Form::covariance;
    const Tensor& columns = of_covariance ? pulls : deviations;
    return weighted_difference(of_covariance ? 0.5 : -0.5, outer_sum(columns, columns), count,
                               inverse_from_cholesky(factor_));
}

Real MvNormal::nested_logpdf(const Tensor& deviations) const {
    const auto count = static_cast<double>(column_count(deviations));
    const auto formula = [&](const Tensor& factor, const Tensor& columns) {
        return count * normaliser(factor) - 0.5 * sum(square(whiten(factor, columns)));
    };
    if (form_ == Form::cholesky || !detail::is_tracked(spread_)) return formula(tracked_factor(), deviations);
    const bool of_covariance = form_ == Form::covariance;
    const Tensor inverse = detail::factored_inverse(spread_, factor_);
    const Tensor pulls = matmul(of_covariance ? inverse : detail::symmetrised(spread_), deviations);
    const Tensor& columns = of_covariance ? pulls : deviations;
    FirstOrder node;
    node.operand(deviations, [&] { return -pulls; });
    node.operand(spread_,
                 [&] { return (of_covariance ? 0.5 : -0.5) * (outer_sum(columns, columns) - count * inverse); });
    return std::move(node).result("MvNormal", value(formula(factor_, stop_gradient(deviations))));
}

Real MvNormal::logpdf(const Tensor& x) const {
    source_.require_current(spread_);
    require_vectors("MvNormal", "values", x.shape(), spread_.shape(-1));
    if (form_ == Form::scale) return Normal{mean_, spread_}.logpdf(x);
    if (factor_.rank() > 2) return detail::settled(sum(terms(x)));
    const Shape size = detail::matched_shapes("MvNormal", {x.shape(), shape_});
    if (is_nested()) return nested_logpdf(as_columns(cast(x, f64) - detail::widened(mean_)));
    const Tensor deviations = as_columns(constant(x) - constant(mean_)), whitened = whiten(factor_, deviations);
    const double distance = value(sum(square(whitened)));
    // An infinite element makes a NaN of the solve.
    if (std::isnan(distance) && any_true(isinf(x)) && !any_true(isnan(x))) return -infinity;

    Tensor pulls;
    if (detail::is_tracked(x) || detail::is_tracked(mean_) || detail::is_tracked(spread_)) {
        pulls = form_ == Form::precision ? matmul(factor_, whitened) : detail::solve_lower(factor_, whitened, true);
    }
    FirstOrder node;
    node.operand(x, [&] { return -from_columns(pulls, size); });
    if (mean_.is_tensor()) {
        node.operand(mean_.tensor(), [&] { return from_columns(pulls, size); });
    } else {
        node.operand(mean_.number(), [&] { return value(sum(pulls)); });
    }
    node.operand(spread_, [&] { return spread_partial(deviations, whitened, pulls); });
    return std::move(node).result("MvNormal",
                                  static_cast<double>(column_count(whitened)) * normaliser_ - 0.5 * distance);
}

Tensor MvNormal::terms(const Tensor& x) const {
    source_.require_current(spread_);
    const Tensor values = cast(x, f64);
    if (form_ == Form::scale) return sum(Normal{mean_, spread_}.pointwise_logpdf(values), -1);
    detail::matched_shapes("MvNormal", {x.shape(), shape_});
    const Index n = spread_.shape(-1);
    const Tensor factor = tracked_factor(), log_roots = sum(log(diagonals(factor)), -1);
    const bool of_precision = form_ == Form::precision;
    const Tensor whitening = of_precision ? transpose(factor) : detail::solve_lower(factor, eye(n, f64));
    const auto densities = [&](const Tensor& at) {
        const Tensor distances = sum(square(each_times(whitening, at - detail::widened(mean_))), -1);
        return (of_precision ? log_roots : -log_roots) - static_cast<double>(n) * detail::families::half_log_two_pi -
               0.5 * distances;
    };
    if (std::isfinite(value(sum(stop_gradient(values))))) return densities(values);
    // An infinite element would make a NaN of the product.
    const Tensor infinite = isinf(values), each = densities(where(infinite, 0, values));
    return where((sum(infinite, -1) > 0) & !isnan(each), -infinity, each);
}

Tensor MvNormal::pointwise_logpdf(const Tensor& x) const {
    require_vectors("MvNormal", "values", x.shape(), spread_.shape(-1));
    return cast(terms(x), detail::result_dtype(std::array<Argument, 3>{x, mean_, zeros({0}, dtype_)}));
}

Tensor MvNormal::sample(const Shape& size, Rng& rng) const {
    require_vectors("MvNormal", "draws", size, spread_.shape(-1));
    detail::require_broadcasts("MvNormal", shape_, size);
    const Tensor white = randn(size, f64, rng);
    if (form_ == Form::scale) {
        constexpr double greatest = std::numeric_limits<double>::max();
        return clamp(constant(mean_) + white * stop_gradient(spread_), -greatest, greatest);
    }
    if (factor_.rank() > 2) {
        const Tensor factor = stop_gradient(factor_);
        const Tensor colouring =
            form_ == Form::precision ? detail::solve_lower(factor, eye(size[-1], f64), true) : tril(factor);
        return constant(mean_) + each_times(colouring, white);
    }
    const Tensor coloured = form_ == Form::precision ? detail::solve_lower(factor_, as_columns(white), true)
                                                     : matmul(tril(factor_), as_columns(white));
    return constant(mean_) + from_columns(coloured, size);
}

Dirichlet::Dirichlet(const Tensor& concentration) : concentration_(cast(concentration, f64)) {
    if (concentration.rank() == 0 || concentration.shape(-1) == 0) {
        detail::fail("Dirichlet: expected concentration as [..., n] with n > 0, got {}", concentration.shape());
    }
    detail::require("Dirichlet", "concentration", Domain::positive, concentration_);
}

Real Dirichlet::logpdf(const Tensor& x) const {
    source_.require_current(concentration_);
    const Index n = concentration_.shape(-1);
    require_vectors("Dirichlet", "values", x.shape(), n);
    const Shape size = detail::matched_shapes("Dirichlet", {x.shape(), shape()});
    if (!support().contains(x)) return any_true(isnan(x)) ? std::numeric_limits<double>::quiet_NaN() : -infinity;
    const Tensor a = detail::for_partials(concentration_), y = detail::for_partials(x);
    const Tensor totals = sum(a, -1, {.keep_dims = true}), log_y = log(y), excess = a - 1;
    const std::span<const double> all_totals = totals.data<double>();
    const bool concentrated =
        std::any_of(all_totals.begin(), all_totals.end(), [](double t) { return t > careful::large; });

    const auto repeated = [&](const Tensor& operand) { return broadcast_to(stop_gradient(operand), size); };
    const auto textbook = [&] {
        double normaliser = 0;
        for (const double total : all_totals) normaliser += laws::log_gamma(total);
        for (const double one : a.data<double>()) normaliser -= laws::log_gamma(one);
        const Index repeats = detail::element_count(size) / std::max<Index>(a.size(), 1);
        return static_cast<double>(repeats) * normaliser +
               sum(strong_product(stop_gradient(excess), stop_gradient(log_y)));
    };
    const Real density = concentrated ? careful::dirichlet_density(repeated(y), repeated(a)) : textbook();

    FirstOrder node;
    node.operand(x, [&] { return strong_product(excess, 1 / y); });
    node.operand(concentration_, [&] {
        const auto rounded = [&] { return log_y + (digamma(totals) - digamma(a)); };
        if (!concentrated) return rounded();
        const Tensor exact = careful::dirichlet_partial(repeated(y), repeated(a));
        return is_nested() ? careful::corrected(rounded(), exact) : exact;
    });
    return std::move(node).result("Dirichlet", value(density));
}

Tensor Dirichlet::sample(const Shape& size, Rng& rng) const {
    require_vectors("Dirichlet", "draws", size, concentration_.shape(-1));
    detail::require_broadcasts("Dirichlet", shape(), size);
    return careful::dirichlet_draws(broadcast_to(stop_gradient(concentration_), size), rng);
}

Wishart::Wishart(const detail::WishartParameters& named) : df_(named.df), scale_(cast(named.scale, f64)) {
    detail::require_square("Wishart", "scale", scale_.shape());
    factor_ = required_factor("Wishart", "scale", scale_);
    const Index least = scale_.shape(0) - 1;
    if (!(df_ > static_cast<double>(least) && isfinite(df_))) {
        throw InvalidParameter(fmt::format("Wishart: expected df to be finite and above {}, got {}", least, df_));
    }
}

Real Wishart::logpdf(const Tensor& x) const {
    source_.require_current(scale_);
    require_matrix("Wishart", x, shape());
    const std::optional<Tensor> root = detail::factor_of(constant(x));
    if (!root) return -infinity;
    const Index size = x.shape(0);
    const auto n = static_cast<double>(size);
    const auto formula = [&](const Real& df, const Tensor& of_x, const Tensor& of_scale) {
        if (df > careful::large) {
            return careful::wishart_terms(df, detail::solve_lower(of_scale, of_x)) - (n + 1) * log_diagonal(of_scale) -
                   0.25 * n * (n - 1) * detail::families::log_pi;
        }
        Real density = (df - n - 1) * log_diagonal(of_x) - df * (log_diagonal(of_scale) + 0.5 * n * ln2) -
                       0.5 * sum(square(detail::solve_lower(of_scale, of_x))) -
                       0.25 * n * (n - 1) * detail::families::log_pi;
        for (Index i = 0; i < size; ++i) density -= laws::log_gamma(0.5 * (df - static_cast<double>(i)));
        return density;
    };
    if (is_nested()) return formula(df_, cholesky(cast(x, f64)), cholesky(scale_));

    const double df = value(df_);
    const Tensor precision =
        detail::is_tracked(x) || detail::is_tracked(scale_) ? inverse_from_cholesky(factor_) : Tensor();
    FirstOrder node;
    node.operand(x, [&] {
        const Tensor inverse = inverse_from_cholesky(*root);
        if (df > careful::large) return -careful::wishart_pull(inverse, constant(x), df - n - 1, scale_, precision);
        return weighted_difference(-0.5, precision, df - n - 1, inverse);
    });
    node.operand(scale_, [&] {
        if (df > careful::large) return careful::wishart_pull(precision, constant(x), df, scale_, precision);
        return weighted_difference(0.5, gram(matmul(precision, *root)), df, precision);
    });
    node.operand(df_, [&] {
        if (df > careful::large) return careful::wishart_partial(df, detail::solve_lower(factor_, *root));
        double partial = value(log_diagonal(*root) - log_diagonal(factor_)) - 0.5 * n * ln2;
        for (Index i = 0; i < size; ++i) partial -= 0.5 * laws::psi(0.5 * (df - static_cast<double>(i)));
        return partial;
    });
    return std::move(node).result("Wishart", value(formula(df, *root, factor_)));
}

Tensor Wishart::sample(Rng& rng) const {
    // Bartlett's decomposition.
    const Index n = scale_.shape(0);
    Tensor root = zeros({n, n}, f64);
    const std::span<double> elements = root.mutable_data<double>();
    for (Index i = 0; i < n; ++i) {
        for (Index j = 0; j < i; ++j) elements[i * n + j] = rng.normal();
        elements[i * n + i] = std::sqrt(detail::families::ChiSquared::draw(rng, value(df_) - static_cast<double>(i)));
    }
    return careful::definite_draw(gram(matmul(factor_, root)));
}

}  // namespace ebb
