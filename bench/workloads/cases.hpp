// From a user's function to a case of the harness.
#pragma once

#include <ebb/core.hpp>

#include "../harness/problems.hpp"
#include "workloads.hpp"

namespace bench {

inline ebb::Tensor to_tensor(const Array& array, ebb::DType dtype = ebb::f64) {
    return ebb::tensor(array.values, array.shape, dtype);
}

/// Appends the arrays of a gradient, in order.
template <class Gradient>
void append(Outcome& outcome, const Gradient& gradient) {
    if constexpr (std::is_same_v<Gradient, double>) {
        outcome.arrays.push_back({gradient});
    } else if constexpr (std::is_same_v<Gradient, ebb::Tensor>) {
        outcome.arrays.push_back(gradient.to_vector());
    } else if constexpr (requires { std::tuple_size<Gradient>::value; }) {
        std::apply([&](const auto&... parts) { (append(outcome, parts), ...); }, gradient);
    } else {
        for (const ebb::Param& part : ebb::params(gradient)) append<ebb::Tensor>(outcome, part);
    }
}

/// Reads what `value_and_gradient` returns.
inline constexpr auto read_all = [](const auto& result) {
    Outcome outcome{result.value};
    append(outcome, result.gradient);
    return outcome;
};

/// A function, and where to differentiate it.
template <class Function, class... Arguments>
struct Problem {
    explicit Problem(Function f, Arguments... at) : function(std::move(f)), arguments(std::move(at)...) {}

    Function function;
    std::tuple<Arguments...> arguments;
};

/// Adds `workload/variant`, which calls `value_and_gradient` on the Problem that `make(sizes)` gives, and
/// `workload/compiled`, which does the same under `compile`.
template <class Make, class Read = decltype(read_all)>
void add_gradient(Suite& suite, const std::string& workload, const std::string& variant, Make make, Read read = {}) {
    suite.add(workload + "/" + variant, [=](const Sizes& sizes) {
        const auto call = [problem = make(sizes)] {
            return std::apply([&](const auto&... at) { return ebb::value_and_gradient(problem.function, at...); },
                              problem.arguments);
        };
        return make_case(call, read);
    });
    suite.add(workload + "/compiled", [=](const Sizes& sizes) {
        const auto problem = make(sizes);
        auto call = [fast = ebb::compile(problem.function), at = problem.arguments]() mutable {
            return std::apply(fast, at);
        };
        return make_case(std::move(call), read);
    });
}

}  // namespace bench
