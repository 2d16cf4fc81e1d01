#pragma once

// Ops that reverse, shift, repeat or frame the elements along axes. They take every dtype, and throw for an axis that
// is missing.

#include "ebb/core/tensor.hpp"

namespace ebb {

/// What (1, 2, 3) becomes with two more on each side.
enum class PadMode : unsigned char {
    constant,   ///< (0, 0, 1, 2, 3, 0, 0)
    reflect,    ///< (3, 2, 1, 2, 3, 2, 1)
    replicate,  ///< (1, 1, 1, 2, 3, 3, 3)
    circular,   ///< (2, 3, 1, 2, 3, 1, 2)
};

struct PadOptions {
    PadMode mode = PadMode::constant;
    double value = 0;  ///< Only for `constant`.
};

/// Lengthens the last axes of `x`: `amounts` has {before, after} for each, in the order of the axes.
/// Throws for a negative amount, and for one that the axis cannot supply: `reflect` has its length less 1, `circular`
/// its length, and `replicate` needs an element.
[[nodiscard]] Tensor pad(const Tensor& x, const std::vector<std::pair<Index, Index>>& amounts, PadOptions options = {});

/// Reverses the order along `axes`. Throws for one that is named twice.
[[nodiscard]] Tensor flip(const Tensor& x, const Axes& axes);

/// Moves each element `shift` positions up along `axis`, or down if that is negative, and round from end to end.
[[nodiscard]] Tensor roll(const Tensor& x, Index shift, Index axis);

/// Lays `repeats[i]` copies of `x` end to end along axis i. Whichever has fewer axes counts as having ones in front.
/// Throws for a negative count.
[[nodiscard]] Tensor tile(const Tensor& x, const Shape& repeats);

}  // namespace ebb
