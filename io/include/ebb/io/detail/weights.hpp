#pragma once

// What a module above io needs, besides `load` and `save`, to deal in other programs' weights.

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "ebb/core/tensor.hpp"

namespace ebb::detail {

/// The names of the tensors in whatever `load` takes, in order. Only headers are read.
std::vector<std::string> tensor_names(const char* op, const std::filesystem::path& path);

/// Writes a safetensors file as PyTorch would: these tensors, and nothing of ebb's own.
void save_tensors(const char* op, const std::filesystem::path& path, const std::map<std::string, Tensor>& tensors);

}  // namespace ebb::detail
