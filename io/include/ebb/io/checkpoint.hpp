#pragma once

// Checkpoints are safetensors files. A model's tensors go by their paths, as in a PyTorch state_dict.
//
//     save("model.safetensors", model);
//
//     Checkpoint run{model};
//     run.add("optimiser", opt).add("rng", default_rng()).add("epoch", epoch);
//     if (resume) load(path, run);
//     ...
//     save(path, run);

#include <filesystem>
#include <map>

#include "ebb/core/detail/trees/archive.hpp"

namespace ebb {

/// Loosens a load by name. A name covers all that is under it: "encoder" covers "encoder.0.weight", and what an
/// optimiser keeps for it. One that covers nothing is an error. Between dots, `*` stands for any one step of a name,
/// and `**` for any number of them.
struct LoadOptions {
    /// From a name in the file to the name here. The longest that fits counts, and "" fits every name.
    /// Wildcards carry over in order: {"blocks.*.attn", "layers.*.self_attn"}.
    std::map<std::string, std::string> rename{};
    /// Names, after renaming, that may be missing, extra or misshapen. They keep their values.
    std::vector<std::string> skip{};
    /// Allows entries to be rounded to f32 or bf16. A conversion that loses nothing needs no leave.
    bool allow_rounding = false;
    /// Frozen parameters stay in the file, mapped into memory, and frozen matrices that it has in bf16 become bf16.
    /// The file may then be deleted or replaced, as `save` does it, but not written into.
    bool map = false;
};

struct LoadTensorsOptions {
    bool map = false;  ///< The tensors stay in the file, as under `LoadOptions::map`, and BF16 comes as bf16.
};

namespace detail {

struct CheckpointPart {
    std::string name;  ///< Empty for the model.
    std::shared_ptr<void> object;
    void (*visit)(Archive& archive, void* object);
    bool is_const;
};

template <class T>
CheckpointPart make_part(std::string name, T&& object) {
    using Object = std::remove_cvref_t<T>;
    std::shared_ptr<void> held;
    if constexpr (std::is_lvalue_reference_v<T>) {
        held = {held, const_cast<Object*>(&object)};
    } else {
        held = std::make_shared<Object>(std::forward<T>(object));
    }
    const auto visit = [](Archive& archive, void* erased) { archive.visit(*static_cast<Object*>(erased)); };
    return {std::move(name), std::move(held), visit, std::is_const_v<std::remove_reference_t<T>>};
}

}  // namespace detail

/// The parts of a run, by reference: `save` writes them as they then are, and `load` writes into them.
/// They must outlive it, except that it keeps a temporary itself.
class Checkpoint {
public:
    /// With no model: a load then leaves the file's model aside.
    Checkpoint() = default;
    template <detail::Tree T>
    explicit Checkpoint(T&& model) : parts_{detail::make_part("", std::forward<T>(model))} {}

    /// Adds another tree, an optimiser, a schedule, an `Rng`, a `Tensor`, a number, bool, enum or string, a type with
    /// `ebb_archive`, or a vector or optional of those. Throws unless `name` is new, not empty, and free of '.' and
    /// '@'.
    template <detail::Archivable T>
    Checkpoint& add(std::string name, T&& object) {
        require_new_name(name);
        parts_.push_back(detail::make_part(std::move(name), std::forward<T>(object)));
        return *this;
    }
    Checkpoint& add(std::string name, const char* text) { return add(std::move(name), std::string(text)); }
    /// Adds all the parts of `others`, which must have no model.
    Checkpoint& add(const Checkpoint& others) {
        for (const detail::CheckpointPart& part : others.parts_) require_new_name(part.name);
        parts_.insert(parts_.end(), others.parts_.begin(), others.parts_.end());
        return *this;
    }

private:
    friend void save(const std::filesystem::path& path, const Checkpoint& checkpoint);
    friend void load(const std::filesystem::path& path, const Checkpoint& checkpoint, const LoadOptions& options);

    void require_new_name(const std::string& name) const;

    std::vector<detail::CheckpointPart> parts_;
};

/// Atomic and durable: an error, a kill or a full disk leaves the previous file whole.
/// Throws if an optimiser has state for a parameter of a tree that is not in the checkpoint.
void save(const std::filesystem::path& path, const Checkpoint& checkpoint);

/// Strict and all-or-nothing: throws, with nothing changed, listing each missing, extra or misshapen entry of the parts
/// asked for. The file may have other parts. Its header may be up to 100 MB. Another program's file may
/// lack `num_batches_tracked`, which then keeps its value. Layers keep their mode, unless an optimiser is loaded too.
/// `path` may also be an index of shards, whose name ends in ".index.json", or a folder with a model.safetensors or a
/// model.safetensors.index.json.
void load(const std::filesystem::path& path, const Checkpoint& checkpoint, const LoadOptions& options = {});

template <detail::Tree Model>
void save(const std::filesystem::path& path, const Model& model) {
    save(path, Checkpoint{model});
}
template <detail::Tree Model>
void load(const std::filesystem::path& path, Model&& model, const LoadOptions& options = {}) {
    load(path, Checkpoint{model}, options);
}

/// The same with the part "optimiser".
template <detail::Tree Model, detail::ArchivesItself Opt>
void save(const std::filesystem::path& path, const Model& model, const Opt& optimiser) {
    save(path, Checkpoint{model}.add("optimiser", optimiser));
}
template <detail::Tree Model, detail::ArchivesItself Opt>
void load(const std::filesystem::path& path, Model&& model, Opt& optimiser, const LoadOptions& options = {}) {
    load(path, Checkpoint{model}.add("optimiser", optimiser), options);
}

/// One part, and nothing else read: `load_value<int>(path, "latent")`, before the model exists.
template <detail::Archivable T>
T load_value(const std::filesystem::path& path, std::string name) {
    T result{};
    load(path, Checkpoint{}.add(std::move(name), result));
    return result;
}

/// Every tensor of whatever `load` takes. F16 and BF16 come as f32, and integers other than U8 as i64.
std::map<std::string, Tensor> load_tensors(const std::filesystem::path& path, const LoadTensorsOptions& options = {});

}  // namespace ebb
