#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "ebb/core/tensor.hpp"

namespace ebb {

struct NpzOptions {
    std::vector<std::string> names{};                  ///< The arrays to read. Unless given, all.
    std::uint64_t max_bytes = std::uint64_t{1} << 32;  ///< Of those arrays together, once unpacked: 4 GiB.
};

/// The arrays of `numpy.savez` or `numpy.savez_compressed` by name, each as `read_npy` gives it. Throws for a damaged
/// archive, a wrong checksum, a missing name, an entry that is no such array, or sizes past `max_bytes`; those are
/// checked before anything is unpacked.
std::map<std::string, Tensor> read_npz(const std::filesystem::path& path, const NpzOptions& options = {});

struct NpzWriteOptions {
    bool compress = false;
};

/// Writes any tensors, atomically, for `numpy.load`. Throws for a name that is empty or is not UTF-8 text.
void write_npz(const std::filesystem::path& path, const std::map<std::string, Tensor>& arrays,
               NpzWriteOptions options = {});

}  // namespace ebb
