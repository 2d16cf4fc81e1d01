#pragma once

// The loops of a depthwise convolution. Each channel has a kernel of its own, so a vector holds neighbouring channels
// at one pixel. Planes are transposed into that layout, and out of it, while they are in the cache.

#include "ebb/core/detail/kernels/dispatch.hpp"
#include "ebb/core/shape.hpp"

namespace ebb::detail {

/// Some neighbouring channels of one image, no more than a vector holds. Offsets count elements.
template <class T>
struct DepthwisePlanes {
    Index channels = 0;
    Index inputs, outputs, taps;  ///< The pixels of a plane, on each side, and those of a kernel.
    T* padded = nullptr;          ///< A vector for each pixel of the input with its padding.
    const Index* places;          ///< Where in that each input lies,
    const Index* corners;         ///< where each output's window starts,
    const Index* reaches;         ///< and how far from there each tap reads.
    T* weights = nullptr;         ///< A vector for each tap, and then one of biases.
};

template <class T>
struct DepthwiseKernels {
    Index lanes;

    /// From the input's planes into `padded`, and back with the biases added.
    void (*pad)(const DepthwisePlanes<T>& planes, const T* input);
    void (*unpad)(const DepthwisePlanes<T>& planes, T* input);

    /// Each of the three arrays from the other two. The last two add to what `padded` and `weights` hold.
    void (*find_output)(const DepthwisePlanes<T>& planes, T* output);
    void (*add_to_padded)(const DepthwisePlanes<T>& planes, const T* output);
    void (*add_to_weights)(const DepthwisePlanes<T>& planes, const T* output);
};

}  // namespace ebb::detail
