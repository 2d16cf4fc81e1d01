#include "ops/derivatives.hpp"

#include "ebb/core/create.hpp"
#include "ebb/core/math.hpp"

namespace ebb {

/// The `one` of the rows, for a tensor: its dtype, and no axes.
static Tensor one(const Tensor& x) { return ones({}, x.dtype()); }

namespace detail {
namespace {

template <Function f, int k, class T>
[[gnu::cold]] T slope_as(const T& a, const T& b, const T& y) {
    if constexpr (std::is_convertible_v<decltype(Row<f>::template slope<k>(a, b, y)), T>) {
        return Row<f>::template slope<k>(a, b, y);
    } else {
        fail("gradient: a constant derivative is applied without a tensor");
    }
}

template <class T>
constexpr auto slopes = for_every_function([]<Function f>() {
    return std::array{&slope_as<f, 0, T>, &slope_as<f, operand_count<f> - 1, T>};
});

}  // namespace

Real derivative_of(Function f, int k, const Real& a, const Real& b, const Real& y) {
    return slopes<Real>[static_cast<std::size_t>(f)][k](a, b, y);
}

Tensor derivative_of(Function f, int k, const Tensor& a, const Tensor& b, const Tensor& y) {
    return slopes<Tensor>[static_cast<std::size_t>(f)][k](a, b, y);
}

}  // namespace detail
}  // namespace ebb
