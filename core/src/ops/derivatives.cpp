#include "ops/derivatives.hpp"

#include "ebb/core/create.hpp"
#include "ebb/core/math.hpp"

namespace ebb::detail {
namespace {

template <class T, class Result>
T as(const Result& result) {
    if constexpr (std::is_convertible_v<Result, T>) {
        return result;
    } else {
        fail("gradient: a constant derivative is applied without a tensor");
    }
}

template <class T>
[[gnu::cold]] T evaluate_derivative(Function f, int k, const T& a, const T& b, const T& y) {
    switch (f) {
#define EBB_ROW(name, ...) \
    case Function::name: return as<T>(Row<Function::name>::derivative(a, y));
        EBB_UNARY_FUNCTIONS(EBB_ROW)
#undef EBB_ROW
#define EBB_ROW(name, ...)   \
    case Function::name##_2: \
        return k == 0 ? as<T>(Row<Function::name##_2>::da(a, b, y)) : as<T>(Row<Function::name##_2>::db(a, b, y));
        EBB_BINARY_FUNCTIONS(EBB_ROW)
#undef EBB_ROW
    }
    __builtin_unreachable();
}

}  // namespace

Tensor math::one(const Tensor& x) { return ones({}, x.dtype()); }

Real derivative_of(Function f, int k, const Real& a, const Real& b, const Real& y) {
    return evaluate_derivative(f, k, a, b, y);
}

Tensor derivative_of(Function f, int k, const Tensor& a, const Tensor& b, const Tensor& y) {
    return evaluate_derivative(f, k, a, b, y);
}

}  // namespace ebb::detail
