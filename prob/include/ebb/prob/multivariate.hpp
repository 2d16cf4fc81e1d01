#pragma once

// Distributions over vectors and matrices. Each has:
//
//     Real logpdf(x)        -inf, with a gradient of zero, outside the support
//     Tensor sample(rng)    a constant f64 draw
//     Support support()
//     Shape shape()         that of one draw
//
// The constructors throw an `InvalidParameter` for a value that is not allowed, and an `Error` for a wrong shape.

#include "ebb/core/random.hpp"
#include "ebb/prob/support.hpp"

namespace ebb {

namespace detail {

struct Spread {
    ByName by_name{};
    std::optional<Tensor> covariance{}, precision{}, cholesky{}, scale{};
};

struct WishartParameters {
    ByName by_name{};
    Real df{};
    Tensor scale{};
};

}  // namespace detail

/// `MvNormal{mean, {.covariance = S}}`, or with `.precision`, or with `.cholesky` for the covariance's lower factor,
/// whose upper triangle is not read: each [..., n, n]. `.scale`, [..., n], gives independent standard deviations.
/// The mean is a number or [..., n]. Leading axes are the batch, and broadcast. A matrix is factorised once, here.
class MvNormal {
public:
    static constexpr int value_rank = 1;

    MvNormal(Argument mean, detail::Spread spread);

    /// `x` is [..., n]: the sum over its vectors, against which the batch broadcasts.
    Real logpdf(const Tensor& x) const;
    /// One for each vector. It is f32 if some tensor is f32 and none f64.
    Tensor pointwise_logpdf(const Tensor& x) const;
    Tensor sample(Rng& rng = default_rng()) const { return sample(shape(), rng); }
    /// `size` is [..., n].
    Tensor sample(const Shape& size, Rng& rng = default_rng()) const;
    static Support support() { return {}; }
    Shape shape() const { return shape_; }

private:
    enum class Form : unsigned char { covariance, precision, cholesky, scale };

    Tensor tracked_factor() const;
    Real nested_logpdf(const Tensor& deviations) const;
    Tensor terms(const Tensor& x) const;
    Real normaliser(const Tensor& factor) const;
    Tensor whiten(const Tensor& factor, const Tensor& deviations) const;
    Tensor spread_partial(const Tensor& deviations, const Tensor& whitened, const Tensor& pulls) const;

    Argument mean_;
    Form form_ = Form::covariance;
    Tensor spread_, factor_;  ///< As given, in f64; and its lower Cholesky factor, a constant unless it is a batch.
    detail::ParamSource source_;
    double normaliser_ = 0;
    Shape shape_;
    DType dtype_ = f64;  ///< That of the spread as it was given.
};

/// `Dirichlet{concentration}`, [..., n], on the simplex.
class Dirichlet {
public:
    explicit Dirichlet(const Tensor& concentration);

    /// `x` is [..., n]: the sum over its vectors, against which the concentration broadcasts.
    Real logpdf(const Tensor& x) const;
    Tensor sample(Rng& rng = default_rng()) const { return sample(shape(), rng); }
    Tensor sample(const Shape& size, Rng& rng = default_rng()) const;
    static Support support() { return Support::simplex(); }
    Shape shape() const { return concentration_.shape(); }

private:
    Tensor concentration_;
    detail::ParamSource source_{concentration_};
};

/// `Wishart{{.df = v, .scale = S}}`, with the mean v S, on [n, n] covariance matrices. It needs v > n - 1.
class Wishart {
public:
    explicit Wishart(const detail::WishartParameters& named);

    Real logpdf(const Tensor& x) const;
    Tensor sample(Rng& rng = default_rng()) const;
    static Support support() { return Support::covariance(); }
    Shape shape() const { return scale_.shape(); }

private:
    Real df_;
    Tensor scale_, factor_;
    detail::ParamSource source_{scale_};
};

/// `LkjCholesky{n, concentration}`: the lower Cholesky factor of an `Lkj` matrix, which spares a model factorising it.
class LkjCholesky {
public:
    LkjCholesky(Index n, const Real& concentration);

    Real logpdf(const Tensor& x) const;
    Tensor sample(Rng& rng = default_rng()) const;
    static Support support() { return Support::cholesky_correlation(); }
    Shape shape() const { return {n_, n_}; }

private:
    Index n_;
    Real concentration_;
};

/// `Lkj{n, concentration}`, on [n, n] correlation matrices, in proportion to det(x)^(concentration - 1).
class Lkj {
public:
    Lkj(Index n, const Real& concentration);

    Real logpdf(const Tensor& x) const;
    Tensor sample(Rng& rng = default_rng()) const;
    static Support support() { return Support::correlation(); }
    Shape shape() const { return {n_, n_}; }

private:
    Index n_;
    Real concentration_;
};

}  // namespace ebb
