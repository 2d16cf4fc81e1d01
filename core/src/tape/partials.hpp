#pragma once

#include "ebb/core/detail/kernels/functions.hpp"
#include "ebb/core/error.hpp"

namespace ebb::detail {

template <Function f, int k, class T>
[[gnu::cold]] T partial_as(const T& a, const T& b, const T& y) {
    if constexpr (std::is_convertible_v<decltype(Definition<f>::template partial<k>(a, b, y)), T>) {
        return Definition<f>::template partial<k>(a, b, y);
    } else {
        fail("gradient: a constant derivative is applied without a tensor");
    }
}

template <class T>
inline constexpr auto partials_as = for_every_function([]<Function f>() {
    return std::array{&partial_as<f, 0, T>, &partial_as<f, operand_count<f> - 1, T>};
});

/// The derivative of the function `f` in its operand `k`, in `Real`s or tensors, so that it can be differentiated
/// again. `y` is f(a, b); whatever the derivative does not read is ignored.
template <class T>
T derivative_of(Function f, int k, const T& a, const T& b, const T& y) {
    return partials_as<T>[static_cast<std::size_t>(f)][k](a, b, y);
}

}  // namespace ebb::detail
