#pragma once

#include <optional>
#include <span>

#include "ebb/core/tensor.hpp"

namespace ebb::detail {

struct AffineLayer {
    Tensor weight;
    std::optional<Tensor> bias;
    Tensor (*activation)(const Tensor&);
};

/// Whether `x` has rows enough, and there are threads enough, that `affine_by_rows` is worth asking.
bool may_split_rows(const Tensor& x);

/// Several `affine`s in a row as one op, in which each thread takes its own rows through all the layers, and back.
/// Narrow layers are too short to start threads for one by one. Gives nothing, and records nothing, where that would
/// not pay or the shapes do not fit.
std::optional<Tensor> affine_by_rows(const Tensor& x, std::span<const AffineLayer> layers);

}  // namespace ebb::detail
