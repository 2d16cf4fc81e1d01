#include "ebb/pretrained/peft.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "ebb/core/math.hpp"
#include "ebb/core/reduce.hpp"
#include "ebb/io/detail/file.hpp"
#include "ebb/io/detail/weights.hpp"
#include "models/fields.hpp"
#include "models/folder.hpp"

namespace ebb::detail {
namespace {

constexpr const char *adapter_config = "adapter_config.json", *adapter_weights = "adapter_model.safetensors";

std::string peft_name(const DensePlace& place, const char* part) {
    return fmt::format("base_model.model.{}.{}.weight", place.path, part);
}

void require_only_adapters_train(TreeRef model, const std::vector<DensePlace>& adapted) {
    std::set<const void*> factors;
    for (const DensePlace& place : adapted) factors.insert({identity((*place.lora)->a), identity((*place.lora)->b)});
    for (const Cell* cell : param_cells(model)) {
        if (cell->frozen || factors.contains(cell)) continue;
        fail(
            "save_adapter: '{}' is not frozen, and an adapter's folder would lack what it has learned; use save for "
            "the "
            "whole model, or freeze it",
            path_of(cell, model).value_or(""));
    }
}

/// What adapter_config.json says of the adapters' scales. Their layers and ranks are plain from the tensors.
class PeftConfig {
public:
    explicit PeftConfig(const JsonValue& file) : config_(file) {
        if (config_["peft_type"].text() != "LORA") config_["peft_type"].expected("LORA");
        if (config_["bias"].text_or("none") != "none") config_["bias"].expected("none");
        // Any other way to start also changes the base model's weights.
        const JsonValue start = config_["init_lora_weights"];
        if (start.is_text() && !is_among(start.text(), "gaussian eva orthogonal"))
            start.expected("true, false, gaussian, eva or orthogonal");
        for (const char* name : {"use_dora", "use_qalora", "lora_bias"}) config_.require_flag(name, false);
        for (const char* name : {"modules_to_save", "target_parameters", "layer_replication"})
            config_.require_empty(name);
        config_.ignore(
            "alpha_pattern auto_mapping base_model_name_or_path ensure_weight_tying eva_config exclude_modules "
            "fan_in_fan_out inference_mode layers_pattern layers_to_transform loftq_config lora_alpha lora_dropout "
            "megatron_core peft_version qalora_group_size r rank_pattern revision target_modules task_type use_rslora");
        config_.refuse_unread();
    }

    /// Throws unless `rank` is the one that is stated for the layer.
    double scale(const std::string& path, Index rank) {
        const auto own = static_cast<double>(rank);
        if (const double stated = number_for(path, "rank_pattern", "r"); stated != own)
            config_["r"].fail("it is {} for '{}', whose adapter has the rank {}", stated, path, rank);
        return number_for(path, "alpha_pattern", "lora_alpha") /
               (config_["use_rslora"].flag_or(false) ? std::sqrt(own) : own);
    }

private:
    double number_for(const std::string& path, const char* exceptions, const char* general) {
        const JsonValue patterns = config_[exceptions];
        std::optional<double> found;
        for (const auto& [key, number] : patterns ? patterns.fields() : decltype(patterns.fields()){}) {
            const bool whole = key.starts_with('^');
            if (key.find_first_of("\\^$*+?|()[]{}", whole ? 1 : 0) != std::string_view::npos)
                number.fail("expected a layer's name, got a regular expression");
            if (whole ? path != key.substr(1) : !is_target(path, key)) continue;
            if (found && *found != number.number()) number.fail("another entry fits '{}' too", path);
            found = number.number();
        }
        return found ? *found : config_[general] ? config_[general].number() : 8;
    }

    ConfigFields config_;
};

/// Takes one layer's adapter out of the file's `tensors`, if they have one.
std::optional<Lora> take_adapter(const FileName& file, std::map<std::string, Tensor>& tensors, PeftConfig& config,
                                 const DensePlace& place) {
    const auto a = tensors.extract(peft_name(place, "lora_A")), b = tensors.extract(peft_name(place, "lora_B"));
    if (!a && !b) return std::nullopt;
    if (!a || !b) file.fail("'{}' is missing", peft_name(place, !a ? "lora_A" : "lora_B"));
    const Param& weight = *place.weight;
    const Index rank = a.mapped().rank() == 2 ? std::max<Index>(a.mapped().shape(0), 1) : 1;
    const auto factor = [&](const auto& entry, const Shape& expected) {
        const Tensor& found = entry.mapped();
        if (found.shape() != expected || !is_floating(found.dtype())) {
            file.fail("'{}' should be numbers of shape {}, and is {} {}; is this the model that it was made for?",
                      entry.key(), expected, found.dtype(), found.shape());
        }
        return Param{cast(found, computed_as(weight.dtype()))};
    };
    // PEFT also stores the weight of an adapted head, in case that was resized.
    if (const auto base = tensors.extract(peft_name(place, "base_layer"))) {
        if (any_true(factor(base, weight.shape()) != computable(weight)))
            file.fail("'{}' is not this model's weight", base.key());
    }
    return Lora{factor(a, {rank, weight.shape(1)}), factor(b, {weight.shape(0), rank}), config.scale(place.path, rank)};
}

}  // namespace

void save_peft(const std::filesystem::path& folder, TreeRef model, const ModelFolder* base) {
    constexpr const char* op = "save_adapter";
    std::vector<DensePlace> adapted = dense_places(model);
    std::erase_if(adapted, [](const DensePlace& place) { return !place.lora->has_value(); });
    if (adapted.empty()) fail("{}: expected a model with an adapter, got none; add_lora gives it some", op);
    require_only_adapters_train(model, adapted);

    nlohmann::json config{{"peft_type", "LORA"}, {"bias", "none"}, {"lora_dropout", 0.0}, {"inference_mode", true}};
    if (base != nullptr) {
        const bool encodes = std::holds_alternative<BertConfig>(base->config().family);
        config["base_model_name_or_path"] = base->path().string();
        config["task_type"] = encodes ? "FEATURE_EXTRACTION" : "CAUSAL_LM";
        config["fan_in_fan_out"] = std::holds_alternative<Gpt2Config>(base->config().family);
    }
    std::map<std::string, Tensor> tensors;
    for (const DensePlace& place : adapted) {
        const Lora& lora = **place.lora;
        tensors[peft_name(place, "lora_A")] = lora.a;
        tensors[peft_name(place, "lora_B")] = lora.b;
        config["target_modules"].push_back(place.path);
        const auto state = [&](const char* general, const char* exceptions, const nlohmann::json& number) {
            if (!config.contains(general)) config[general] = number;
            if (config[general] != number) config[exceptions]['^' + place.path] = number;
        };
        state("r", "rank_pattern", lora.a.shape(0));
        state("lora_alpha", "alpha_pattern", lora.scale * static_cast<double>(lora.a.shape(0)));
    }
    prepare_folder(op, folder, "config.json", {adapter_weights, adapter_config});
    save_tensors(op, folder / adapter_weights, tensors);
    write_file(op, folder / adapter_config,
               config.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + '\n');
}

void load_peft(const std::filesystem::path& folder, TreeRef model) {
    const FileName file{"load_adapter", folder / adapter_weights};
    PeftConfig config(JsonValue::read(file.op, folder / adapter_config));
    std::error_code ignored;
    if (!exists(file.path, ignored) && exists(folder / "adapter_model.bin", ignored))
        file.fail("it is missing, and ebb does not read adapter_model.bin, which is a pickle");
    std::map<std::string, Tensor> tensors = load_tensors(file.path);
    if (tensors.empty()) file.fail("expected adapters, got no tensors");

    const std::vector<DensePlace> places = dense_places(model);
    std::vector<OptionalLora> adapters;
    for (const DensePlace& place : places) {
        const std::optional<Lora> found = take_adapter(file, tensors, config, place);
        adapters.push_back(found ? OptionalLora(*found) : OptionalLora());
    }
    if (!tensors.empty()) {
        file.fail("'{:.200}' is the adapter of no Dense layer here; is this the model that it was made for?",
                  tensors.begin()->first);
    }
    freeze_around_adapters(model);
    for (std::size_t i = 0; i < places.size(); ++i) *places[i].lora = adapters[i];
}

}  // namespace ebb::detail
