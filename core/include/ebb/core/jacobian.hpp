#pragma once

// Forward mode through any program, and second derivatives. Arguments and results are those of gradient.hpp, `f` is
// called once, and all of these nest.
//
// No op has a forward rule. A pullback is linear in its adjoint, u -> J^T u, so its own pullback is v -> J v.

#include "ebb/core/create.hpp"
#include "ebb/core/gradient.hpp"

namespace ebb {

enum class JacobianMode {
    automatic,  ///< Whichever is cheaper, and works.
    forward,    ///< One sweep for each element of the argument.
    reverse,    ///< One sweep for each element of the result.
};

struct JacobianOptions {
    JacobianMode mode = JacobianMode::automatic;
};

namespace detail {

/// The sum of a gradient times a direction. Throws, naming `op`, unless they have one structure, shape and dtype.
inline Real along(const char*, const Real& gradient, const Real& direction) { return gradient * direction; }
Real along(const char* op, const Tensor& gradient, const Tensor& direction);
Real along_tree(const char* op, TreeRef gradient, TreeRef direction);

template <Tree T, Tree Direction>
Real along(const char* op, const T& gradient, const Direction& direction) {
    return along_tree(op, gradient, direction);
}

template <Scalar T>
Real along(const char* op, const std::vector<Real>& gradient, const std::vector<T>& direction) {
    if (gradient.size() != direction.size()) {
        fail("{}: expected a direction of {} numbers, got {}", op, gradient.size(), direction.size());
    }
    Real total = 0;
    for (std::size_t i = 0; i < gradient.size(); ++i) total += gradient[i] * direction[i];
    return total;
}

/// An argument whose gradient can be differentiated again: `Real`s in place of numbers.
template <class T>
decltype(auto) with_reals(const T& x) {
    if constexpr (Scalar<T>) {
        return Real(x);
    } else {
        return x;
    }
}
template <Number T>
std::vector<Real> with_reals(const std::vector<T>& x) {
    return {x.begin(), x.end()};
}

inline Real zero_adjoint(const Real&) { return 0; }
inline Tensor zero_adjoint(const Tensor& y) { return zeros_like(y); }

/// `pairs` holds each argument, and then its direction.
template <class F, class Pairs, std::size_t... k>
auto push_forward(F& f, const Pairs& pairs, std::index_sequence<k...>) {
    const auto forward = pullback(f, with_reals(std::get<2 * k>(pairs))...);
    const auto slope = [&](const auto& u) {
        const auto gradients = forward.second(u);
        if constexpr (sizeof...(k) == 1) {
            return along("jvp", gradients, std::get<1>(pairs));
        } else {
            return (along("jvp", std::get<k>(gradients), std::get<2 * k + 1>(pairs)) + ...);
        }
    };
    return std::pair{forward.first, gradient(slope, zero_adjoint(forward.first))};
}

/// The gradient of `f` at what a gradient call made of `x`: one argument, or none for a `Params`.
template <class F, class X, class... At>
auto gradient_at(F& f, const X& x, const At&... at) {
    return gradient(f, std::get<0>(std::tie(at..., x)));
}

inline Tensor as_tensor(const Real& y, DType dtype) { return full({}, y, dtype); }
inline Tensor as_tensor(const Tensor& y, DType) { return y; }

Tensor jacobian_of(FunctionRef<Tensor(const Tensor&)> f, const Tensor& x, JacobianMode mode);

}  // namespace detail

/// `auto [y, dy] = jvp(f, x, v)`: f(x), a `Real` or a tensor, and its derivative as `x` moves along `v`. For several
/// arguments, `jvp(f, x, v, x2, v2, ...)`. Throws unless each direction is like the gradient of its argument.
template <class F, class X, class V, class... More>
auto jvp(F&& f, const X& x, const V& v, const More&... more) {
    static_assert(sizeof...(More) % 2 == 0, "each argument of jvp is followed by its direction");
    return detail::push_forward(f, std::tie(x, v, more...), std::make_index_sequence<1 + sizeof...(More) / 2>{});
}

/// The derivative of each element of f(x) in each element of `x`: the axes of the result and then those of `x`, in
/// the dtype of `x`.
template <class F>
Tensor jacobian(F&& f, const Tensor& x, JacobianOptions options = {}) {
    return detail::jacobian_of([&](Tensor at) { return detail::as_tensor(f(at), x.dtype()); }, x, options.mode);
}

/// The Hessian of the scalar function `f` at `x`, times `v`, without forming it. `v` and the result are like the
/// gradient of `x`.
template <class F, class X, class V>
auto hvp(F&& f, const X& x, const V& v) {
    const auto slope = [&](const auto&... at) { return detail::along("hvp", detail::gradient_at(f, x, at...), v); };
    return pullback(slope, x).second(1);
}

/// The second derivatives of the scalar function `f`: the axes of `x`, twice.
template <class F>
Tensor hessian(F&& f, const Tensor& x) {
    return detail::jacobian_of([&](const Tensor& at) { return gradient(f, at); }, x, JacobianMode::reverse);
}

/// The second derivative of a function of one number.
template <class F, detail::Scalar X>
auto hessian(F&& f, const X& x) {
    return hvp(f, x, 1.0);
}

}  // namespace ebb
