#pragma once

#include <string>

#include "ebb/core.hpp"
#include "ebb/nn.hpp"
#include "support/gradient_check.hpp"

namespace ebb::testing {

/// Checks a layer's derivatives in its input and in all its parameters, in whatever mode it is in.
inline void check_layer(const AnyLayer& layer, const Shape& input, const CheckOptions& options = {}) {
    INFO(fmt::format("{} on {}", layer, input));
    if (parameter_count(layer) == 0) {
        check_op([&](const Tensor& x) { return cast(layer, x.dtype())(x); }, {input}, options);
    } else {
        check_op([&](const Tensor& x, const Tensor& flat) { return unflatten(layer, flat)(x); },
                 {input, Shape{parameter_count(layer)}}, options);
    }
}

inline bool same(const Tensor& a, const Tensor& b) {
    return a.dtype() == b.dtype() && relative_error(cast(a, f64), cast(b, f64)) == 0;
}

inline constexpr double inf = std::numeric_limits<double>::infinity(),
                        not_a_number = std::numeric_limits<double>::quiet_NaN();

}  // namespace ebb::testing

/// Checks that a statement throws an `ebb::Error` whose message has each of the given pieces.
#define CHECK_ERROR(statement, ...)                                                            \
    do {                                                                                       \
        std::string message = "no error";                                                      \
        try {                                                                                  \
            static_cast<void>(statement);                                                      \
        } catch (const ebb::Error& error) {                                                    \
            message = error.what();                                                            \
        }                                                                                      \
        for (const char* piece : {__VA_ARGS__}) CHECK_THAT(message, ContainsSubstring(piece)); \
    } while (false)
