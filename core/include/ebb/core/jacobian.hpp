#pragma once

// Forward mode through any program, and second derivatives. Arguments and results are those of gradient.hpp, `f` is
// called once, and all of these nest.
//
// No op has a forward rule. A pullback is linear in its adjoint, u -> J^T u, so its own pullback is v -> J v.

#include <algorithm>

#include "ebb/core/create.hpp"
#include "ebb/core/gradient.hpp"

namespace ebb {

/// Which way `jacobian` goes through the function. The result is the same.
enum class JacobianMode {
    automatic,  ///< Whichever is cheaper, and works.
    forward,    ///< One sweep for each element of the arguments.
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

/// A direction that is not differentiated along with the argument, even if it shares that one's cells.
template <class T>
decltype(auto) in_own_cells(const T& direction) {
    if constexpr (Tree<T>) {
        return clone(direction);
    } else {
        return direction;
    }
}

inline Real zero_adjoint(const Real&) { return 0; }
inline Tensor zero_adjoint(const Tensor& y) { return zeros_like(y); }

/// `pairs` holds each argument, and then its direction.
template <class F, class Pairs, std::size_t... k>
auto push_forward(F& f, const Pairs& pairs, std::index_sequence<k...>) {
    const auto forward = pullback(f, with_reals(std::get<2 * k>(pairs))...);
    const auto directional = [&](const auto& u) {
        const auto gradients = forward.second(u);
        if constexpr (sizeof...(k) == 1) {
            return along("jvp", gradients, std::get<1>(pairs));
        } else {
            return (along("jvp", std::get<k>(gradients), std::get<2 * k + 1>(pairs)) + ...);
        }
    };
    return std::pair{forward.first, gradient(directional, zero_adjoint(forward.first))};
}

/// The gradient of `f` at what a gradient call made of `x`: one argument, or none for a `Params`.
template <class F, class X, class... At>
auto gradient_at(F& f, const X& x, const At&... at) {
    return gradient(f, std::get<0>(std::tie(at..., x)));
}

/// An argument of `jacobian` or `hessian`. A lone `Param` counts as its tensor.
template <class T>
decltype(auto) as_variable(const T& x) {
    if constexpr (std::convertible_to<T, Tensor>) {
        return Tensor(x);
    } else {
        return with_reals(x);
    }
}

inline Tensor as_tensor(const Real& y, DType dtype = f64) { return full({}, y, dtype); }
inline Tensor as_tensor(std::span<const Real> y) { return stack(y); }
inline Tensor as_tensor(const Tensor& y, DType = f64) { return y; }

/// An argument, or its gradient, with the axes and the dtype that it has in a Jacobian.
template <class T>
Tensor as_array(const T& x) {
    if constexpr (requires { as_tensor(x); }) {
        return as_tensor(x);
    } else {
        return flatten(x);
    }
}

/// All the elements of `arrays` as one vector, in f64 if there are several.
Tensor end_to_end(std::initializer_list<Tensor> arrays);

template <std::size_t count, class Gradients>
Tensor flat_gradient(const Gradients& gradients) {
    if constexpr (count == 1) {
        return end_to_end({as_array(gradients)});
    } else {
        return std::apply([](const auto&... each) { return end_to_end({as_array(each)...}); }, gradients);
    }
}

/// A finished call whose result is the tensor `y`.
struct Linearised {
    const Call& call;
    const Tensor& y;
    std::span<const Tensor> arguments;                   ///< Each as an array.
    FunctionRef<Tensor(const Adjoints&)> read_gradient;  ///< That of all the arguments, end to end.
};

/// For each of `results`, which `f.y` holds end to end, its Jacobian in each argument.
PoolVector<Tensor> jacobian_blocks(const Linearised& f, std::span<const Tensor> results, JacobianMode mode);

/// Runs `f` under a call named `op`, and gives `use` of that.
template <class F, class... Arguments>
auto linearise(const char* op, auto use, const F& f, const Arguments&... arguments) {
    const std::array arrays{as_array(arguments)...};
    Call call(op);
    const Inputs<Arguments...> inputs(call, arguments...);
    const Tensor y = call.finish(inputs.run(f));
    const auto read_gradient = [&](const Adjoints& adjoints) {
        return flat_gradient<sizeof...(Arguments)>(inputs.gradients(call, adjoints));
    };
    return use(Linearised{call, y, arrays, read_gradient});
}

template <class F, class... Arguments>
auto jacobians(JacobianMode mode, F& f, const Arguments&... arguments) {
    const auto collect = [=](const Linearised& at) {
        std::array<Tensor, sizeof...(Arguments)> blocks;
        std::copy_n(jacobian_blocks(at, {&at.y, 1}, mode).begin(), blocks.size(), blocks.begin());
        return blocks;
    };
    const auto result = [&](auto&... at) { return as_tensor(f(at...)); };
    return linearise("jacobian", collect, result, as_variable(arguments)...);
}

template <class F, class... Arguments>
auto hessians(F& f, const Arguments&... arguments) {
    constexpr std::size_t count = sizeof...(Arguments);
    static_assert(count == 1 || !(std::is_same_v<Arguments, Params> || ...),
                  "a Params must be the only argument of hessian");
    const auto collect = [](const Linearised& at) {
        const PoolVector<Tensor> all = jacobian_blocks(at, at.arguments, JacobianMode::reverse);
        std::array<std::array<Tensor, count>, count> blocks;
        for (std::size_t k = 0; k < all.size(); ++k) blocks[k / count][k % count] = all[k];
        return blocks;
    };
    const auto first_derivatives = [&](const auto&... at) {
        if constexpr (sizeof...(at) == 0) {
            return flat_gradient<count>(gradient(f, arguments...));
        } else {
            return flat_gradient<count>(gradient(f, at...));
        }
    };
    return linearise("hessian", collect, first_derivatives, as_variable(arguments)...);
}

template <class... T>
concept WithoutOptions = !(std::is_same_v<std::remove_cvref_t<T>, JacobianOptions> || ...);

}  // namespace detail

/// `auto [y, dy] = jvp(f, x, v)`: f(x), a `Real` or a tensor, and its derivative as `x` moves along `v`. For several
/// arguments, `jvp(f, x, v, x2, v2, ...)`. Throws unless each direction is like the gradient of its argument.
template <class F, class X, class V, class... More>
auto jvp(F&& f, const X& x, const V& v, const More&... more) {
    static_assert(sizeof...(More) % 2 == 0, "each argument of jvp is followed by its direction");
    return detail::push_forward(f, std::tie(x, v, more...), std::make_index_sequence<1 + sizeof...(More) / 2>{});
}

/// The derivative of each element of f(x) in each element of `x`: the axes of the result and then those of `x`, in
/// the dtype of `x`. `f` may also return a `std::vector` of `Real`s. A number counts as an f64 tensor with no axes, a
/// `std::vector` as one with one, and a tree as `flatten` of it.
template <detail::WithoutOptions F, class X>
Tensor jacobian(F&& f, const X& x, JacobianOptions options = {}) {
    return detail::jacobians(options.mode, f, x)[0];
}

/// `auto [in_a, in_b] = jacobian(f, a, b)`: a `std::array` of one for each argument. Here any options come first.
template <class F, class X, class... More>
requires(sizeof...(More) > 0) auto jacobian(JacobianOptions options, F&& f, const X& x, const More&... more) {
    return detail::jacobians(options.mode, f, x, more...);
}
template <class F, class X, class... More>
requires(sizeof...(More) > 0 && detail::WithoutOptions<F, More...>) auto jacobian(F&& f, const X& x,
                                                                                  const More&... more) {
    return detail::jacobians(JacobianMode::automatic, f, x, more...);
}

/// The Hessian of the scalar function `f` at `x`, times `v`, without forming it. `v` and the result are like the
/// gradient of `x`.
template <class F, class X, class V>
auto hvp(F&& f, const X& x, const V& v) {
    const auto& direction = detail::in_own_cells(v);
    const auto directional = [&](const auto&... at) {
        return detail::along("hvp", detail::gradient_at(f, x, at...), direction);
    };
    return pullback(directional, x).second(1);
}

/// The second derivatives of the scalar function `f`: the axes that `x` has in `jacobian`, twice.
template <class F, class X>
Tensor hessian(F&& f, const X& x) {
    return detail::hessians(f, x)[0][0];
}

/// For several arguments, `std::array`s of blocks: `[i][j]` has the axes of argument i and then those of argument j.
template <class F, class X, class Y, class... More>
auto hessian(F&& f, const X& x, const Y& y, const More&... more) {
    return detail::hessians(f, x, y, more...);
}

/// The second derivative of a function of one number.
template <class F, detail::Scalar X>
auto hessian(F&& f, const X& x) {
    return hvp(f, x, 1.0);
}

}  // namespace ebb
