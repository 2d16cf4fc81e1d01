#pragma once

#include "ebb/core/detail/base/function_ref.hpp"
#include "ebb/core/dual.hpp"
#include "ebb/core/tensor.hpp"

namespace ebb {

namespace detail {

/// A user's function of some scalars, in the three forms that `elementwise` runs.
struct ScalarFunction {
    /// Reads `count` numbers from each array of `in`, and fills each of `out`.
    using Kernel = FunctionRef<void(Index count, const double* const* in, double* const* out)>;

    Kernel values;
    Kernel values_and_partials;
    FunctionRef<Real(const Real* arguments)> on_reals;
};

Tensor map_scalar_function(const ScalarFunction& f, std::span<const Tensor> given);

/// Runs `f` with `N` partials, one for each argument or none. Flattening lets unused derivatives be optimised away.
template <std::size_t N, class F, std::size_t... k>
[[gnu::flatten]] void run_on_duals(F& f, Index count, const double* const* in, double* const* out,
                                   std::index_sequence<k...>) {
    using D = Dual<N, double, F>;
    const auto input = [](double x, [[maybe_unused]] std::size_t direction) {
        D dual = x;
        if constexpr (N > 0) dual.partials[direction] = 1;
        return dual;
    };
    for (Index i = 0; i < count; ++i) {
        const D y = f(input(in[k][i], k)...);
        out[0][i] = y.primal;
        if constexpr (N > 0) ((out[1 + k][i] = y.partials[k]), ...);
    }
}

template <class F, std::size_t... k>
Tensor map_generic(F& f, std::span<const Tensor> operands, std::index_sequence<k...> each) {
    const auto values = [&](auto... arrays) { run_on_duals<0>(f, arrays..., each); };
    const auto values_and_partials = [&](auto... arrays) { run_on_duals<sizeof...(k)>(f, arrays..., each); };
    const auto on_reals = [&](const Real* x) -> Real { return f(Real(x[k])...); };
    return map_scalar_function({values, values_and_partials, on_reals}, operands);
}

}  // namespace detail

/// `f` of each element of `tensors`, which broadcast, as one op: a single pass gives the values and the derivatives.
/// `f` is generic in its scalars, as in `[](auto x, auto y) { return x > y ? x * y : exp(x); }`, and may branch and
/// loop. It computes in double precision, on the calling thread. Throws unless the floating dtypes among `tensors`
/// are all f32 or all f64; masks and integers take that dtype.
template <class F, std::convertible_to<Tensor>... Tensors>
requires(sizeof...(Tensors) > 0) Tensor elementwise(F&& f, const Tensors&... tensors) {
    const std::array<Tensor, sizeof...(Tensors)> operands{tensors...};
    return detail::map_generic(f, operands, std::index_sequence_for<Tensors...>{});
}

}  // namespace ebb
