#pragma once

#include "ebb/core/detail/ops/apply.hpp"
#include "kernels/reductions/weighted_sum.hpp"

namespace ebb::detail {

/// The sum of weights[k] terms[k], for terms of one size and floating dtype. As one op, it makes a stage of a
/// Runge-Kutta step one node on the tape.
template <std::size_t count>
struct AddWeighted {
    static constexpr const char* name = "weighted_sum";
    std::array<double, count> weights;

    void compute(Tensor& y, const auto&... terms) const {
        with_float_type(y.dtype(), [&]<class T>(T) {
            const std::array<const T*, count> arrays{in<T>(terms)...};
            tuned<WeightedSumKernels<T>>().sum(weights.data(), arrays.data(), count, y.size(), out<T>(y));
        });
    }

    void backward(Backward& back, const Tensor& dy) const {
        with_float_type(dy.dtype(), [&]<class T>(T) {
            std::array<T*, count> totals{};
            for (std::size_t k = 0; k < count; ++k) {
                if (!back.needs(k)) continue;
                if (Tensor& total = back.total(k); is_unique(total)) {
                    totals[k] = out<T>(total);
                } else {
                    add_share(back, k, dy);
                }
            }
            tuned<WeightedSumKernels<T>>().spread(weights.data(), in<T>(dy), dy.size(), totals.data(), count);
        });
    }

    void backward_in_ops(Backward& back, const Tensor& dy) const {
        for (std::size_t k = 0; k < count; ++k) {
            if (back.needs(k)) add_share(back, k, dy);
        }
    }

    void add_share(Backward& back, std::size_t k, const Tensor& dy) const {
        back.add(k, weights[k] == 1 ? dy : apply(AddWeighted<1>{{weights[k]}}, dy));
    }
};

}  // namespace ebb::detail
