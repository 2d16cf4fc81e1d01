// The backward pass of `dense_10` as one would write it without a library.
#include <cmath>
#include <numeric>

#include "../harness/problems.hpp"
#include "limits.hpp"

namespace bench {
namespace {

struct DenseGradient {
    std::vector<double> weight, bias;
};

/// It does what `back` does: sizes are known only at run time, and each call returns a gradient of its own.
Case pullback_10() {
    const Network net = network(dense_10);
    const std::vector<double>& x = net.input.values;
    std::vector<double> y = net.layers[0].bias.values;
    for (std::size_t i = 0; i < y.size(); ++i) {
        y[i] = std::tanh(std::inner_product(x.begin(), x.end(), &net.layers[0].weight.values[i * x.size()], y[i]));
    }
    const auto back = [x, y, seed = 1.0] {
        DenseGradient gradient{std::vector<double>(y.size() * x.size()), std::vector<double>(y.size())};
        for (std::size_t i = 0; i < y.size(); ++i) {
            const double slope = seed * (1 - y[i] * y[i]);
            gradient.bias[i] = slope;
            for (std::size_t j = 0; j < x.size(); ++j) gradient.weight[i * x.size() + j] = slope * x[j];
        }
        return gradient;
    };
    return make_case(back, [value = std::accumulate(y.begin(), y.end(), 0.0)](const DenseGradient& gradient) {
        return Outcome{value, {gradient.weight, gradient.bias}};
    });
}

}  // namespace

void add_hand_written(Suite& suite) { suite.add("pullback_10/by_hand", pullback_10); }

}  // namespace bench
