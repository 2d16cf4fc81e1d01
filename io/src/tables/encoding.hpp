#pragma once

#include <string>

#include "file.hpp"

namespace ebb::detail {

/// A text file's bytes as UTF-8, with no byte-order mark and with "\n" for every kind of line end.
/// Throws for what is not text, or is in an encoding that cannot be told from its bytes.
std::string decode_text(std::string bytes, const FileName& file);

}  // namespace ebb::detail
