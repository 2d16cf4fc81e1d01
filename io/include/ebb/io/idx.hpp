#pragma once

#include <cstdint>
#include <filesystem>

#include "ebb/core/tensor.hpp"

namespace ebb {

struct IdxOptions {
    std::uint64_t max_bytes = std::uint64_t{1} << 32;  ///< The largest tensor to make: 4 GiB.
};

/// The array in an IDX file, plain or gzip whatever its name. Unsigned bytes give u8; signed bytes, 16-bit and 32-bit
/// integers give i64; floats give f32 and doubles f64. Throws for more than eight axes, for a tensor past `max_bytes`,
/// and unless the file holds exactly what its header says.
Tensor read_idx(const std::filesystem::path& path, IdxOptions options = {});

}  // namespace ebb
