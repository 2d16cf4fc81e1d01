#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ebb/core/create.hpp"
#include "support/catch.hpp"

namespace ebb::testing {

struct CheckOptions {
    /// The arguments are drawn from this range, with a fixed seed.
    double low = -2, high = 2;
    /// Whether the op has second derivatives.
    bool second_order = true;
    /// The allowed error in f32, relative to the largest entry.
    double f32_tolerance = 2e-4;
};

using Op = std::function<Tensor(const std::vector<Tensor>&)>;

/// What is wrong with the derivatives of `op`; empty if nothing is.
std::string gradient_fault(const Op& op, const std::vector<Shape>& shapes, const CheckOptions& options);

/// Checks `f`, which takes one tensor for each shape and gives a tensor or a `Real`. For each mix of constant and
/// tracked arguments, its f64 gradient, that gradient's own derivatives and its `jvp` must match finite differences,
/// and its f32 value and gradient the f64 ones. The gradient must hold on both sides of every size threshold too.
template <class F, std::size_t count>
void check_op(F f, const Shape (&shapes)[count], const CheckOptions& options = {}) {
    const Op op = [&](const std::vector<Tensor>& x) {
        const auto y = [&]<std::size_t... k>(std::index_sequence<k...>) { return f(x[k]...); }
        (std::make_index_sequence<count>{});
        if constexpr (std::is_convertible_v<decltype(y), Real>) {
            return full({}, y, x[0].dtype());
        } else {
            return Tensor(y);
        }
    };
    const std::string fault = gradient_fault(op, {shapes, shapes + count}, options);
    INFO(fault);
    CHECK(fault.empty());
}

/// The largest difference between two tensors of one shape, over the largest expected entry.
/// It is infinite if the shapes differ, or only one side has a NaN.
double relative_error(const Tensor& got, const Tensor& expected);

}  // namespace ebb::testing

using ebb::testing::check_op;
