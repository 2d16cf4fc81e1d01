// The inputs of every workload, from a formula, so that all sides hold the same numbers.
// peers/problems.py is this file's twin; the check before each timing shows if they drift apart.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace bench {

using Extents = std::vector<std::ptrdiff_t>;

/// Row-major.
struct Array {
    Extents shape;
    std::vector<double> values;
};

/// Number `index` of a stream, in [0, 1) and exact in a float: the top 24 bits of SplitMix64's mix of the pair.
double unit_random(std::uint64_t stream, std::uint64_t index);

Array uniform_array(std::uint64_t stream, const Extents& shape, double low = -1, double high = 1);

struct Layer {
    Array weight;  ///< [out, in], Glorot-uniform.
    Array bias;
};

struct Network {
    std::vector<Layer> layers;
    Array input;   ///< [batch, in]
    Array labels;  ///< [batch], whole numbers below the last width.
};

struct NetworkSize {
    Extents widths;
    std::ptrdiff_t batch;
};

inline const NetworkSize mlp_small{{10, 32, 32, 1}, 1000};
inline const NetworkSize mlp_large{{10, 1024, 1024, 1024, 1024, 1024, 1}, 1000};
inline const NetworkSize dense_10{{10, 10}, 1};
inline const NetworkSize dense_128{{128, 128}, 1};
inline const NetworkSize step_mnist{{784, 256, 128, 10}, 128};
inline const NetworkSize step_tiny{{8, 32, 16, 4}, 64};
inline const NetworkSize predict_1{step_mnist.widths, 1};
inline NetworkSize sweep_network(std::ptrdiff_t width, std::ptrdiff_t batch) { return {{width, width, width}, batch}; }

Network network(const NetworkSize& size);

struct VaeProblem {
    std::vector<Layer> layers;  ///< Two of the encoder, the mean, the log-variance, three of the decoder.
    Array images;               ///< [100, 784]
    Array noise;                ///< [100, 20]
};
VaeProblem vae_problem();

inline constexpr std::ptrdiff_t loop_length = 10'000;
inline constexpr std::ptrdiff_t normal_count = 250;
inline constexpr double loop_addend = 0.75;

/// The argument of the loop workloads.
Array loop_input(std::ptrdiff_t length);

struct Gaussian {
    Array x, mean, factor, covariance;
};
Gaussian gaussian();

/// (A + A') / 2. Libraries share a covariance's gradient between the two triangles differently.
std::vector<double> symmetrised(std::vector<double> square);

struct BnnProblem {
    Array position;  ///< 60 weights, then sigma or, if linked, its logarithm.
    Array features;  ///< [10, 10]
    Array targets;   ///< [10]
};
BnnProblem bnn_problem();

struct ElementwiseProblem {
    Array a, b, y;
};
ElementwiseProblem elementwise_problem();

/// A whole model's parameter, by its position in the state_dict. A norm's gain is one more than this.
Array model_parameter(std::uint64_t position, const Extents& shape);

struct Batch {
    Array input, labels;
};
Batch text_batch();      ///< [12, 64] of 65 characters, and likewise the labels.
Batch sequence_batch();  ///< [32, 64, 32], and 32 labels of 10 classes.
Batch image_batch();     ///< [64, 3, 32, 32], and 64 labels of 10 classes.

/// [1, 4, 2048, 64]: q, k and v are the streams 1, 2 and 3.
Array attention_operand(std::uint64_t stream);

/// A large table is made of a few rows, since drawing all of it would take longer than the benchmark.
inline constexpr std::ptrdiff_t table_rows = 1'000'000;
Array table_pattern();  ///< [4096, 64]
Array table_layout();   ///< For each row of the table, a row of the pattern.

/// Rows of the table, and what their dot products should be. Each call has others.
struct Pairs {
    std::array<std::int64_t, 512> left, right;
    std::array<float, 512> targets;
};
Pairs fresh_pairs(std::uint64_t call);

}  // namespace bench
