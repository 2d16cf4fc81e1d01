#pragma once

#include "ebb/io/checkpoint.hpp"
#include "ebb/nn/initialisers.hpp"
#include "models/config.hpp"

namespace ebb::detail {

/// What is saved otherwise than the folder had it.
struct SavedModel {
    std::map<std::string, Tensor> tensors;
    std::optional<bool> tied{};
    std::optional<std::string> architecture{};
};

/// The folder that a model came from: how to read it, and how to write another like it.
class ModelFolder {
public:
    /// Reads the config, and the names of the weights.
    ModelFolder(const char* op, const std::filesystem::path& folder, const PretrainedOptions& options);

    const std::filesystem::path& path() const { return path_; }
    const ModelConfig& config() const { return config_; }

    /// The names of the file's tensors that `keep` accepts.
    std::vector<std::string> names_where(FunctionRef<bool(std::string_view)> keep) const;
    bool has_name_starting(std::string_view start) const;

    /// Loads `model`, whose frozen parameters may stay in the file. It ends in eval mode, with nothing frozen.
    void load_weights(const Tree auto& model, LoadOptions options) const {
        options.map = maps_;
        load(path_, model, options);
        unfreeze(model);
        eval_mode(model);
    }

    void save_like(const std::filesystem::path& folder, const SavedModel& model) const;

private:
    std::filesystem::path path_;
    ModelConfig config_;
    bool maps_;
    std::string config_text_;
    std::vector<std::string> names_;
    std::vector<std::filesystem::path> companions_;  ///< The other files that belong to the model.
};

/// Each parameter under each of its paths. Throws if a layer has an adapter.
std::map<std::string, Tensor> weights_to_save(TreeRef model);

/// Makes `folder` if need be. Throws if it has `foreign`, a file that would change how the new ones are read, or if one
/// of `files` is a link there.
void prepare_folder(const char* op, const std::filesystem::path& folder, const char* foreign,
                    const std::vector<std::filesystem::path>& files);

}  // namespace ebb::detail
