#pragma once

#include <filesystem>

#include "ebb/core/tensor.hpp"

namespace ebb {

/// Reads a NumPy array of up to eight axes: format 1, 2 or 3, either byte order, row- or column-major. float16 comes as
/// f32, and integers other than uint8 as i64. Throws for any other element type, a header of over 64 KiB, or a file
/// whose length is not what its header says; that is checked before anything is allocated.
Tensor read_npy(const std::filesystem::path& path);

/// Writes any tensor, atomically, for `numpy.load`.
void write_npy(const std::filesystem::path& path, const Tensor& x);

}  // namespace ebb
