#pragma once

#include "ebb/io/detail/file.hpp"

namespace ebb::detail {

/// Throws, naming `op`, unless `folder` is one. The file `wanted` may be missing, but not because the folder is a
/// model's place in the hub's cache, which has its files further down.
inline void require_folder(const char* op, const std::filesystem::path& folder, const char* wanted) {
    const FileName name{op, folder};
    std::error_code ignored;
    if (!is_directory(folder, ignored)) {
        name.fail("expected a model's folder, got {}",
                  exists(folder, ignored) ? "a file" : "nothing; ebb downloads nothing, so fetch the model first");
    }
    if (!exists(folder / wanted, ignored) && is_directory(folder / "snapshots", ignored))
        name.fail("expected a model's folder, got its place in the hub's cache; name one of the folders in snapshots");
}

}  // namespace ebb::detail
