#include "kernels/images/depthwise.hpp"

#include "kernels/tuned/transpose.hpp"

namespace ebb::detail::EBB_SET {
namespace {

using simd::Vec;

/// As many pixels as channels: a vector for each pixel. Channels past the last repeat it.
template <class T>
struct Square {
    static constexpr Index side = Vec<T>::lanes;
    Vec<T> pixels[side];

    EBB_INLINE void load(auto part, const T* planes, Index channels, Index area) {
        EBB_UNROLL for (Index i = 0; i < side; ++i) pixels[i] = part.load(planes + std::min(i, channels - 1) * area);
        transpose(pixels);
    }
    EBB_INLINE void store(auto part, T* planes, Index channels, Index area) {
        transpose(pixels);
        EBB_UNROLL for (Index i = 0; i < side; ++i) {
            if (i < channels) part.store(planes + i * area, pixels[i]);
        }
    }
};

/// Where the pixels of `part` lie in `padded`. Those past the last repeat it.
template <class T>
struct Pointers {
    T* to[Vec<T>::lanes];

    EBB_INLINE Pointers(auto part, T* padded, const Index* offsets) {
        EBB_UNROLL for (Index i = 0; i < Vec<T>::lanes; ++i) to[i] =
            padded + offsets[part.offset + std::min(i, part.count - 1)];
    }
};

template <class T>
void pad_planes(const DepthwisePlanes<T>& given, const T* input) {
    simd::for_each_part<T>(
        0, given.inputs, [ p = given, input ](auto part) __attribute__((always_inline)) {
            Square<T> square;
            square.load(part, input, p.channels, p.inputs);
            EBB_UNROLL for (Index i = 0; i < square.side; ++i) {
                if (i < part.count) square.pixels[i].store(p.padded + p.places[part.offset + i]);
            }
        });
}

template <class T>
void unpad_planes(const DepthwisePlanes<T>& given, T* input) {
    const Vec<T> bias = Vec<T>::load(given.weights + given.taps * Vec<T>::lanes);
    simd::for_each_part<T>(
        0, given.inputs, [ p = given, input, bias ](auto part) __attribute__((always_inline)) {
            const Pointers<T> places(part, p.padded, p.places);
            Square<T> square;
            EBB_UNROLL for (Index i = 0; i < square.side; ++i) square.pixels[i] = Vec<T>::load(places.to[i]) + bias;
            square.store(part, input, p.channels, p.inputs);
        });
}

template <class T>
void find_depthwise_output(const DepthwisePlanes<T>& given, T* output) {
    constexpr Index lanes = Vec<T>::lanes;
    simd::for_each_part<T>(
        0, given.outputs, [ p = given, output ](auto part) __attribute__((always_inline)) {
            const Pointers<T> corners(part, p.padded, p.corners);
            Square<T> sums;
            EBB_UNROLL for (Vec<T>& sum : sums.pixels) sum = Vec<T>::load(p.weights + p.taps * lanes);
            for (Index tap = 0; tap < p.taps; ++tap) {
                const Vec<T> weight = Vec<T>::load(p.weights + tap * lanes);
                const Index reach = p.reaches[tap];
                EBB_UNROLL for (Index i = 0; i < lanes; ++i) sums.pixels[i] +=
                    weight * Vec<T>::load(corners.to[i] + reach);
            }
            sums.store(part, output, p.channels, p.outputs);
        });
}

/// Calls `body(weights, corners, reach, square, count)` for each tap of each square of `count` outputs.
template <class T>
EBB_INLINE void for_each_tap(const DepthwisePlanes<T>& given, const T* output, auto body) {
    simd::for_each_part<T>(
        0, given.outputs, [ p = given, output, body ](auto part) __attribute__((always_inline)) {
            Square<T> square;
            square.load(part, output, p.channels, p.outputs);
            const Pointers<T> corners(part, p.padded, p.corners);
            for (Index tap = 0; tap < p.taps; ++tap)
                body(p.weights + tap * square.side, corners, p.reaches[tap], square, part.count);
        });
}

template <class T>
void add_to_padded(const DepthwisePlanes<T>& planes, const T* output) {
    for_each_tap(
        planes, output,
        [](const T* weights, const Pointers<T>& corners, Index reach, const Square<T>& square, Index count)
            __attribute__((always_inline)) {
                const Vec<T> weight = Vec<T>::load(weights);
                EBB_UNROLL for (Index i = 0; i < square.side; ++i) {
                    if (i < count)
                        (Vec<T>::load(corners.to[i] + reach) + weight * square.pixels[i]).store(corners.to[i] + reach);
                }
            });
}

template <class T>
void add_to_weights(const DepthwisePlanes<T>& planes, const T* output) {
    for_each_tap(
        planes, output,
        [](T * weights, const Pointers<T>& corners, Index reach, const Square<T>& square, Index count)
            __attribute__((always_inline)) {
                Vec<T> sums[2] = {0, 0};
                EBB_UNROLL for (Index i = 0; i < square.side; ++i) {
                    if (i < count) sums[i % 2] += square.pixels[i] * Vec<T>::load(corners.to[i] + reach);
                }
                (Vec<T>::load(weights) + (sums[0] + sums[1])).store(weights);
            });
}

template <class T>
constexpr DepthwiseKernels<T> depthwise_kernels{Vec<T>::lanes,         pad_planes,    unpad_planes,
                                                find_depthwise_output, add_to_padded, add_to_weights};

}  // namespace
}  // namespace ebb::detail::EBB_SET

EBB_PROVIDE(depthwise_kernels<float>)
EBB_PROVIDE(depthwise_kernels<double>)
