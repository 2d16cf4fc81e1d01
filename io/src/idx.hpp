#pragma once

#include "ebb/io/idx.hpp"

namespace ebb::detail {

/// `read_idx`, with errors that name `op`.
Tensor read_idx_as(const char* op, const std::filesystem::path& path, IdxOptions options = {});

}  // namespace ebb::detail
