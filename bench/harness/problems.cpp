#include "problems.hpp"

#include <cmath>

namespace bench {
namespace {

Layer layer(std::uint64_t position, std::ptrdiff_t in, std::ptrdiff_t out, double largest_bias) {
    const double limit = std::sqrt(6.0 / static_cast<double>(in + out));
    return {uniform_array(100 + position, {out, in}, -limit, limit),
            uniform_array(200 + position, {out}, -largest_bias, largest_bias)};
}

Array whole_numbers(std::uint64_t stream, const Extents& shape, std::ptrdiff_t bound) {
    Array drawn = uniform_array(stream, shape, 0, static_cast<double>(bound));
    for (double& number : drawn.values) number = std::floor(number);
    return drawn;
}

}  // namespace

double unit_random(std::uint64_t stream, std::uint64_t index) {
    std::uint64_t z = ((stream << 32U) + index) * 0x9E3779B97F4A7C15U;
    z = (z ^ (z >> 30U)) * 0xBF58476D1CE4E5B9U;
    z = (z ^ (z >> 27U)) * 0x94D049BB133111EBU;
    return static_cast<double>(z >> 40U) * 0x1p-24;
}

Array uniform_array(std::uint64_t stream, const Extents& shape, double low, double high) {
    std::size_t size = 1;
    for (const auto extent : shape) size *= extent;
    Array array{shape, std::vector<double>(size)};
    for (std::size_t i = 0; i < size; ++i) array.values[i] = low + (high - low) * unit_random(stream, i);
    return array;
}

Network network(const NetworkSize& size) {
    Network made{.layers = {},
                 .input = uniform_array(1, {size.batch, size.widths.front()}),
                 .labels = whole_numbers(2, {size.batch}, size.widths.back())};
    for (std::size_t i = 0; i + 1 < size.widths.size(); ++i) {
        made.layers.push_back(layer(i, size.widths[i], size.widths[i + 1], 0.1));
    }
    return made;
}

VaeProblem vae_problem() {
    return {.layers = {layer(0, 784, 500, 0), layer(1, 500, 500, 0), layer(2, 500, 20, 0), layer(3, 500, 20, 0),
                       layer(4, 20, 500, 0), layer(5, 500, 500, 0), layer(6, 500, 784, 0)},
            .images = uniform_array(1, {100, 784}, 0, 1),
            .noise = uniform_array(2, {100, 20}, -1.75, 1.75)};
}

Array loop_input(std::ptrdiff_t length) { return uniform_array(1, {length}); }

Gaussian gaussian() {
    constexpr std::ptrdiff_t n = normal_count;
    Gaussian made{.x = uniform_array(1, {n}),
                  .mean = uniform_array(2, {n}),
                  .factor = uniform_array(3, {n, n}, -0.05, 0.05),
                  .covariance = {{n, n}, std::vector<double>(n * n)}};
    std::vector<double>& factor = made.factor.values;
    for (std::ptrdiff_t i = 0; i < n; ++i) {
        factor[i * n + i] += 1;
        for (std::ptrdiff_t j = i + 1; j < n; ++j) factor[i * n + j] = 0;
        for (std::ptrdiff_t j = 0; j <= i; ++j) {
            double product = 0;
            for (std::ptrdiff_t k = 0; k <= j; ++k) product += factor[i * n + k] * factor[j * n + k];
            made.covariance.values[i * n + j] = made.covariance.values[j * n + i] = product;
        }
    }
    return made;
}

std::vector<double> symmetrised(std::vector<double> square) {
    const auto n = static_cast<std::size_t>(std::lround(std::sqrt(square.size())));
    for (std::size_t i = 0; i < n; ++i) {
        for (std::size_t j = 0; j < i; ++j) {
            square[i * n + j] = square[j * n + i] = (square[i * n + j] + square[j * n + i]) / 2;
        }
    }
    return square;
}

BnnProblem bnn_problem() {
    BnnProblem made{uniform_array(1, {61}), uniform_array(2, {10, 10}), uniform_array(3, {10})};
    made.position.values.back() = 0.75;
    return made;
}

ElementwiseProblem elementwise_problem() {
    const Extents shape{1 << 22};
    return {uniform_array(1, shape), uniform_array(2, shape), uniform_array(3, shape)};
}

Array model_parameter(std::uint64_t position, const Extents& shape) {
    double fan_in = 1;
    for (std::size_t axis = 1; axis < shape.size(); ++axis) fan_in *= static_cast<double>(shape[axis]);
    const double limit = shape.size() == 1 ? 0.1 : 1 / std::sqrt(fan_in);
    return uniform_array(100 + position, shape, -limit, limit);
}

Batch text_batch() { return {whole_numbers(1, {12, 64}, 65), whole_numbers(2, {12, 64}, 65)}; }
Batch sequence_batch() { return {uniform_array(1, {32, 64, 32}), whole_numbers(2, {32}, 10)}; }
Batch image_batch() { return {uniform_array(1, {64, 3, 32, 32}), whole_numbers(2, {64}, 10)}; }

Array attention_operand(std::uint64_t stream) { return uniform_array(stream, {1, 4, 2048, 64}); }

Array table_pattern() { return uniform_array(1, {4096, 64}, -0.25, 0.25); }
Array table_layout() { return whole_numbers(2, {table_rows}, 4096); }

Pairs fresh_pairs(std::uint64_t call) {
    Pairs pairs{};
    const std::size_t count = pairs.targets.size();
    for (std::size_t i = 0; i < count; ++i) {
        pairs.left[i] = static_cast<std::int64_t>(table_rows * unit_random(2000 + call, i));
        pairs.right[i] = static_cast<std::int64_t>(table_rows * unit_random(2000 + call, count + i));
        pairs.targets[i] = static_cast<float>(unit_random(2000 + call, 2 * count + i));
    }
    return pairs;
}

}  // namespace bench
