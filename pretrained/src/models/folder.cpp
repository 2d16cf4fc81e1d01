#include "models/folder.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "ebb/io/detail/file.hpp"
#include "ebb/io/detail/weights.hpp"
#include "ebb/nn/lora.hpp"
#include "require_folder.hpp"

namespace ebb::detail {
namespace {

constexpr std::uint64_t most_config_bytes = 16 << 20, most_companion_bytes = 256 << 20;

constexpr std::array companion_files{
    "added_tokens.json",       "chat_template.jinja", "config_sentence_transformers.json",
    "generation_config.json",  "merges.txt",          "sentence_bert_config.json",
    "special_tokens_map.json", "tokenizer.json",      "tokenizer.model",
    "tokenizer_config.json",   "vocab.json",          "vocab.txt"};

bool is_there(const std::filesystem::path& path) {
    std::error_code ignored;
    return exists(path, ignored);
}

std::filesystem::path checked_folder(const char* op, const std::filesystem::path& folder) {
    require_folder(op, folder, "config.json");
    if (!is_there(folder / "config.json") && is_there(folder / "adapter_config.json"))
        FileName{op, folder}.fail(
            "expected a model's folder, got an adapter's; load its base model, and then call load_adapter");
    return absolute(folder);
}

/// Writing JSON takes a call for each level, so their number is limited.
nlohmann::json parse_shallow(const FileName& file, const std::string& text) {
    constexpr int most_levels = 64;
    const auto check = [&](int depth, nlohmann::json::parse_event_t, const nlohmann::json&) {
        if (depth > most_levels) file.fail("it nests deeper than {}", most_levels);
        return true;
    };
    nlohmann::json parsed = nlohmann::json::parse(text, check, false);
    if (!parsed.is_object()) file.fail("it changed while it was being read");
    return parsed;
}

}  // namespace

ModelFolder::ModelFolder(const char* op, const std::filesystem::path& folder, const PretrainedOptions& options)
    : path_(checked_folder(op, folder)),
      config_(read_model_config(op, folder, options)),
      maps_(options.map),
      names_(tensor_names(op, folder)),
      companions_(config_.module_files) {
    const FileName file{op, folder / "config.json"};
    config_text_ = parse_shallow(file, read_file(op, file.path, most_config_bytes)).dump();
    for (const char* name : companion_files) {
        if (is_there(path_ / name)) companions_.emplace_back(name);
    }
}

std::vector<std::string> ModelFolder::names_where(FunctionRef<bool(std::string_view)> keep) const {
    std::vector<std::string> kept;
    std::copy_if(names_.begin(), names_.end(), std::back_inserter(kept), keep);
    return kept;
}

bool ModelFolder::has_name_starting(std::string_view start) const {
    return std::any_of(names_.begin(), names_.end(), [&](const std::string& name) { return name.starts_with(start); });
}

void ModelFolder::save_like(const std::filesystem::path& folder, const SavedModel& model) const {
    constexpr const char* op = "save_pretrained";
    std::vector<std::filesystem::path> files = companions_;
    files.insert(files.end(), {"model.safetensors", "config.json"});
    const auto refuse_if_stale = [&](const char* name) {
        if (!is_there(folder / name) || std::find(files.begin(), files.end(), name) != files.end()) return;
        FileName{op, folder}.fail("its {} is another model's, and would be read as this one's; choose another folder",
                                  name);
    };
    std::for_each(companion_files.begin(), companion_files.end(), refuse_if_stale);
    refuse_if_stale("modules.json");
    prepare_folder(op, folder, "adapter_config.json", files);

    nlohmann::json config = nlohmann::json::parse(config_text_);
    // transformers rounds all the weights to the dtype that is named here, and a merged one needs all its digits.
    const char* dtype = model.tensors.begin()->second.dtype() == f64 ? "float64" : "float32";
    config[config.contains("dtype") ? "dtype" : "torch_dtype"] = dtype;
    if (config.contains("dtype")) config.erase("torch_dtype");
    if (model.tied) config["tie_word_embeddings"] = *model.tied;
    if (model.architecture) config["architectures"] = std::vector{*model.architecture};

    // The weights go first: they alone cannot be fetched again.
    save_tensors(op, folder / "model.safetensors", model.tensors);
    write_file(op, folder / "config.json", config.dump(2) + '\n');
    for (const std::filesystem::path& name : companions_)
        write_file(op, folder / name, read_file(op, path_ / name, most_companion_bytes));
}

std::map<std::string, Tensor> weights_to_save(TreeRef model) {
    for (const DensePlace& place : dense_places(model)) {
        if (!place.lora->has_value()) continue;
        fail("save_pretrained: the layer '{}' has an adapter; call merge_lora first, or use save_adapter", place.path);
    }
    struct Collector final : Visitor {
        void param(Param& weight) override { weights.emplace(path(), stop_gradient(weight.tensor())); }
        std::map<std::string, Tensor> weights;
    } collector;
    model.walk(collector);
    return std::move(collector.weights);
}

void prepare_folder(const char* op, const std::filesystem::path& folder, const char* foreign,
                    const std::vector<std::filesystem::path>& files) {
    const FileName name{op, folder};
    if (is_there(folder / foreign))
        name.fail("the folder has {}, and a model and an adapter need a folder each; choose another", foreign);
    std::error_code error;
    for (const std::filesystem::path& file : files) {
        if (!is_symlink(folder / file, error)) continue;
        name.fail(
            "{} is a link, as in the hub's cache, and saving would change what it points to; choose another folder",
            file.string());
    }
    for (const std::filesystem::path& file : files) {
        create_directories((folder / file).parent_path(), error);
        if (error) name.fail("cannot make the folder: {}", error.message());
    }
}

}  // namespace ebb::detail
