#pragma once

// LoRA adapters in the folder format of PEFT: adapter_config.json and adapter_model.safetensors.

#include <filesystem>

#include "ebb/nn/lora.hpp"
#include "ebb/pretrained/options.hpp"

namespace ebb {

namespace detail {
/// `base` is null for a model that came from no folder.
void save_peft(const std::filesystem::path& folder, TreeRef model, const ModelFolder* base);
void load_peft(const std::filesystem::path& folder, TreeRef model);
}  // namespace detail

/// Writes the adapters of a pretrained model, or of any tree, and makes the folder if need be.
/// Throws if there are none, or if another parameter is not frozen: what that had learned would be lost.
template <detail::Tree T>
void save_adapter(const std::filesystem::path& folder, const T& model) {
    if constexpr (requires { model.ebb_folder(); }) {
        detail::save_peft(folder, model, &model.ebb_folder());
    } else {
        detail::save_peft(folder, model, nullptr);
    }
}

/// Gives `model` the folder's adapters in place of any that it has, and freezes the rest, as `add_lora` does.
/// Throws, with nothing changed, for anything but plain or rank-stabilised LoRA, and for a tensor that fits no layer.
template <detail::Tree T>
void load_adapter(const std::filesystem::path& folder, T& model) {
    static_assert(!std::is_const_v<T>, "load_adapter changes the model's layers");
    detail::require_all_listed(model);
    detail::load_peft(folder, model);
}

}  // namespace ebb
