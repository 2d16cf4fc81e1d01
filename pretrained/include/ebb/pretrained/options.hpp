#pragma once

#include <string>
#include <vector>

namespace ebb {

/// How a model is read from its folder.
struct PretrainedOptions {
    /// The weights stay in their file, as under `LoadOptions::map`, and matrices in bf16 stay bf16.
    /// Otherwise all are read into memory as f32.
    bool map = true;
    /// Fields of config.json that ebb does not know, and that you know to leave the results alone.
    std::vector<std::string> ignored_fields{};
};

namespace detail {
class ModelFolder;
}

}  // namespace ebb
