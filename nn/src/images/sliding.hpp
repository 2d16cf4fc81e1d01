#pragma once

// What the layers on images share, whatever their number of spatial axes.

#include "ebb/core/detail/base/function_ref.hpp"
#include "ebb/core/detail/ops/windows.hpp"
#include "ebb/nn/detail/sizes.hpp"

namespace ebb::detail {

/// Small enough that no sum of products of sizes overflows.
inline constexpr Index size_limit = Index{1} << 24;

/// `size` on all three axes, with `absent` on those that it lacks.
inline Size3d on_three_axes(Size1d size, Index absent) { return {absent, absent, size.length}; }
inline Size3d on_three_axes(Size2d size, Index absent) { return {absent, size.height, size.width}; }
inline Size3d on_three_axes(Size3d size, Index) { return size; }

/// The last `axes` lengths as a user writes them: one number if they are equal.
std::string spelled(Size3d size, int axes);

/// A layer's window, before it meets an image.
struct Sliding {
    template <int axes>
    static Sliding from(const char* layer, Size3d size, SizeOf<axes> stride, const Padding<axes>& padding,
                        SizeOf<axes> dilation = 1) {
        const Size3d before = on_three_axes(padding.before, 0), after = on_three_axes(padding.after, 0);
        return {layer, {axes, size, on_three_axes(stride, 1), before, after, on_three_axes(dilation, 1)}, padding.same};
    }

    /// Throws unless the padding is at least 0, and every other size at least 1.
    void check() const;

    /// The window with the padding that it has on `image`.
    Window over(Size3d image) const;

    /// Whether the last axes of `x` have room for it, and those axes as an error should ask for them.
    bool fits(const Tensor& x) const;
    std::string least_shape() const;

    /// For a label: ", name size", unless the size is the usual one; and likewise the padding.
    std::string option(const char* name, Size3d size, Size3d usual) const;
    std::string padding_option() const;
    std::string spelled_padding() const;

    const char* layer;
    Window window;
    bool same;
};

/// Throws, naming `layer`, unless `size` has one to three lengths that are in range.
Shape checked_lengths(const char* layer, const Shape& size);

/// The number of spatial axes of `x`, for `count` sizes: one for each, or one for all. Throws unless `x` suits them.
int spatial_axes(FunctionRef<std::string()> label, const Tensor& x, int count);

/// The size that `lengths` give to that many axes.
Size3d size_from(const Shape& lengths, int axes);

}  // namespace ebb::detail
