#pragma once

#include <deque>

#include "safetensors.hpp"

namespace ebb::detail {

/// What a load reads: one safetensors file, the shards that an index lists, or whichever of those a folder holds.
/// They are seen as one file.
class Shards {
public:
    /// Reads the headers. Throws unless an index and its shards agree on where each tensor is.
    Shards(const char* op, const std::filesystem::path& path);

    const SafetensorsHeader& header() const { return header_; }
    const FileName& file() const { return file_; }

    Tensor read(const std::string& name, const StoredTensor& stored, Residence residence = Residence::memory) {
        return readers_[stored.shard].read(name, stored, residence);
    }

private:
    void read_index();
    void add_shard(const std::filesystem::path& path);

    FileName file_;
    std::deque<SafetensorsReader> readers_;
    SafetensorsHeader header_;
};

}  // namespace ebb::detail
