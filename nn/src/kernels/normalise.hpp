#pragma once

// The kernels of the normalisation layers. They may use threads, but no result depends on how many.

#include "ebb/core/detail/kernels/dispatch.hpp"
#include "ebb/core/shape.hpp"

namespace ebb::detail {

/// What is normalised. A line is a row, a channel or a group: the elements that share their statistics.
struct Lines {
    enum class Kind : unsigned char {
        rows,            ///< Of [1, rows, length], with a weight and a bias along each.
        uncentred_rows,  ///< The same, with the mean taken to be zero.
        channels,        ///< Of [outer, channels, inner], with a weight and a bias for each.
        given_channels,  ///< The same, with statistics that are given, and constant.
        groups,  ///< Of [1, samples and groups, channels and pixels], with a weight and a bias for each channel.
    };

    Kind kind;
    AxisSplit view;
    double epsilon;
    Index groups = 1, pixels = 1;  ///< Only of groups: how many a sample has, and the elements of a channel.

    [[gnu::always_inline]] bool by_rows() const { return kind == Kind::rows || kind == Kind::uncentred_rows; }
};

/// The rows of [4, lines]. An element less its line's mean is (x scale - pivot - offset) / scale. The scale is a power
/// of two that keeps the squares in range, and nearly always 1. The mean is in two parts, an element and what remains,
/// since one number could not place it finely enough among values that are large beside their spread.
enum Statistic : unsigned char { line_scale, line_pivot, line_offset, line_variance, statistic_count };

/// The rows whose adjoints of the weight and the bias are summed together.
inline constexpr Index rows_in_block = 32;

/// A weight, a bias and `dx` may be null. `dx` may be `dy`.
template <class T>
struct NormaliseKernels {
    /// Writes the statistics first, unless they are given.
    void (*forward)(const Lines& lines, const T* x, const T* weight, const T* bias, T* statistics, T* y);

    /// `sums` gets the adjoints of the weight and the bias: [2, channels], [blocks of rows, 2, length], or for groups
    /// [samples, 2, channels].
    void (*backward)(const Lines& lines, const T* x, const T* weight, const T* statistics, const T* dy, T* dx, T* sums);
};

}  // namespace ebb::detail
