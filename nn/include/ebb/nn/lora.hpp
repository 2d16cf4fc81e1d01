#pragma once

// Low-rank adaptation (Hu et al., 2021): a model stays frozen, and some of its `Dense` layers learn a small change.

#include "ebb/nn/dense.hpp"

namespace ebb {

struct LoraOptions {
    Index rank = 8;
    std::optional<double> alpha{};  ///< The change is scaled by alpha / rank. By default it is the rank.
    /// Paths of `Dense` layers, or their last steps: "q_proj" is "layers.0.self_attn.q_proj" and all its like.
    /// By default, those that the model's `lora_targets()` names if it has that function, and else all.
    std::vector<std::string> targets{};
    Rng* rng = nullptr;  ///< Null draws from this thread's generator.
};

namespace detail {

/// A `Dense` in a tree.
struct DensePlace {
    std::string path;
    Param* weight;
    OptionalLora* lora;
};

/// In order. They point into the tree.
std::vector<DensePlace> dense_places(TreeRef tree);

/// Whether `path` is `target`, or ends in those steps.
bool is_target(std::string_view path, std::string_view target);

/// Freezes all of `tree` but its adapters.
void freeze_around_adapters(TreeRef tree);

/// The weight plus the adapter's change, if there is one.
Tensor adapted_weight(const Dense& layer);

void add_adapters(TreeRef tree, const LoraOptions& options);
void merge_adapters(TreeRef tree);

}  // namespace detail

/// Gives each target an adapter, and freezes all else but earlier adapters. The model's results stay the same until it
/// is trained. Copies of the model that were made before get no adapters, though their shared cells are frozen.
/// Throws, with nothing changed, for a target that names no `Dense`, or one that has an adapter already.
template <detail::Tree T>
void add_lora(T& model, LoraOptions options = {}) {
    static_assert(!std::is_const_v<T>, "add_lora changes the model's layers");
    detail::require_all_listed(model);
    if constexpr (requires { options.targets = model.lora_targets(); }) {
        if (options.targets.empty()) options.targets = model.lora_targets();
    }
    detail::add_adapters(model, options);
}

/// Folds each adapter into its layer's weight, and removes it. That weight is a new cell, in f32 if it was bf16, so
/// earlier copies of the model, and other layers that it was tied to, stay as they are. Frozen marks stay too.
/// Throws if there is no adapter.
template <detail::Tree T>
void merge_lora(T& model) {
    static_assert(!std::is_const_v<T>, "merge_lora changes the model's layers");
    detail::merge_adapters(model);
}

}  // namespace ebb
