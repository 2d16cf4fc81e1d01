#pragma once

// NumPy's format for one array, in a file of its own or in an archive.

#include "ebb/core/detail/base/function_ref.hpp"
#include "ebb/core/tensor.hpp"
#include "ebb/io/detail/file.hpp"

namespace ebb::detail {

/// Gives the next so many bytes, or throws.
using ByteSupply = FunctionRef<void(char* into, std::size_t count)>;

/// The array that is all of `size` bytes. Throws as `read_npy`, in the name of the file.
Tensor decode_npy(const FileName& name, std::uint64_t size, ByteSupply supply);

/// All that comes before the elements of `x`.
std::string npy_preamble(const Tensor& x);

}  // namespace ebb::detail
