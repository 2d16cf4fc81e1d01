#pragma once

#include "ebb/core/detail/kernels/functions.hpp"
#include "ebb/core/error.hpp"

namespace ebb::detail {

template <Function f, int k, class T>
[[gnu::cold]] T slope_as(const T& a, const T& b, const T& y) {
    if constexpr (std::is_convertible_v<decltype(Row<f>::template slope<k>(a, b, y)), T>) {
        return Row<f>::template slope<k>(a, b, y);
    } else {
        fail("gradient: a constant derivative is applied without a tensor");
    }
}

template <class T>
inline constexpr auto slopes_as = for_every_function([]<Function f>() {
    return std::array{&slope_as<f, 0, T>, &slope_as<f, operand_count<f> - 1, T>};
});

/// The derivative of the row `f` in its operand `k`, in `Real`s or tensors, so that it can be differentiated again.
/// `y` is f(a, b); whatever the derivative does not read is ignored.
template <class T>
T derivative_of(Function f, int k, const T& a, const T& b, const T& y) {
    return slopes_as<T>[static_cast<std::size_t>(f)][k](a, b, y);
}

}  // namespace ebb::detail
