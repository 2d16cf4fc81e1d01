#pragma once

// Resizing of [batch, channels, ...] along its one, two or three spatial axes, with the values of PyTorch's
// `interpolate`. An axis whose length does not change stays as it is.

#include <vector>

#include "ebb/nn/detail/sizes.hpp"
#include "ebb/nn/summary.hpp"

namespace ebb {

/// How `resize` and `Upsample` find the values between elements.
enum class Interpolation : unsigned char {
    nearest,  ///< Element i is element i / scale of the input, rounded down.
    linear,   ///< Along each axis: bilinear on images, and trilinear in volumes.
};

struct ResizeOptions {
    Interpolation mode = Interpolation::nearest;
    bool align_corners = false;  ///< Only if linear: match the centres of the corner elements, not their outer edges.
};

/// `x` with spatial axes of that `size`: a length for each, or one for all.
/// Throws unless `x` is f32 or f64, and has as many spatial axes, none of them empty.
[[nodiscard]] Tensor resize(const Tensor& x, const detail::Lengths& size, const ResizeOptions& options = {});

/// Multiplies the length of each spatial axis by a scale, and rounds down. A scale below 1 shrinks it.
class Upsample : public detail::BuiltInLayer {
public:
    /// One scale for all axes, or one for each. Throws unless they are finite and positive.
    explicit Upsample(double scale, const ResizeOptions& options = {}) : Upsample({scale}, options) {}
    explicit Upsample(std::initializer_list<double> scales, const ResizeOptions& options = {});

    /// Throws as `resize` does, or if nothing is left of an axis.
    Tensor operator()(const Tensor& x) const;

    std::string label() const;

private:
    std::vector<double> scales_;
    ResizeOptions options_;
};

}  // namespace ebb
