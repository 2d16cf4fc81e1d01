#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace ebb {

struct TextOptions {
    std::string encoding{};  ///< As for `read_csv`.
    std::uint64_t max_bytes = std::uint64_t{1} << 30;
};

/// A file or a pipe in any encoding that `read_csv` takes, as UTF-8 with "\n" for every line end.
/// Throws for what is not text, and for a file past the limit.
std::string read_text(const std::filesystem::path& path, const TextOptions& options = {});

}  // namespace ebb
