#include "shards.hpp"

#include <nlohmann/json.hpp>

namespace ebb::detail {

namespace fs = std::filesystem;

namespace {

/// The file that stands for a folder. As in transformers, a single file comes before an index.
fs::path weights_in(const FileName& folder) {
    // A broken link counts, so that the error names it: it is a download that did not finish.
    const auto has = [&](const char* name) {
        std::error_code ignored;
        return fs::exists(fs::symlink_status(folder.path / name, ignored));
    };
    for (const char* name : {"model.safetensors", "model.safetensors.index.json"}) {
        if (has(name)) return folder.path / name;
    }
    const bool pickled = has("pytorch_model.bin") || has("pytorch_model.bin.index.json");
    folder.fail("expected a file, got a folder with neither model.safetensors nor model.safetensors.index.json{}",
                pickled ? "; ebb does not read its pytorch_model.bin, which is a pickle" : "");
}

/// The shard that an index gives for each tensor.
std::map<std::string, std::string> read_weight_map(const FileName& index) {
    const auto root = nlohmann::json::parse(read_file(index.op, index.path, max_header_bytes), nullptr, false);
    if (root.is_discarded()) index.fail("expected an index of shards in UTF-8 JSON, got something else");
    const auto listed = root.find("weight_map");
    if (listed == root.end() || !listed->is_object()) index.fail("expected an index of shards, got no weight_map");
    std::map<std::string, std::string> shards;
    for (const auto& [name, entry] : listed->items()) {
        const auto* shard = entry.get_ptr<const std::string*>();
        if (shard == nullptr || shard->find_first_of(std::string_view("/\0", 2)) != std::string::npos) {
            index.fail("expected the name of a file beside the index as the shard of {}", in_quotes(name));
        }
        shards[name] = *shard;
    }
    return shards;
}

}  // namespace

Shards::Shards(const char* op, const fs::path& path) : file_{op, path} {
    std::error_code ignored;
    if (fs::is_directory(path, ignored)) file_.path = weights_in(file_);
    file_.path.native().ends_with(".index.json") ? read_index() : add_shard(file_.path);
}

void Shards::read_index() {
    const std::map<std::string, std::string> listed = read_weight_map(file_);
    std::map<std::string, std::size_t> positions;
    for (const auto& [name, shard] : listed) {
        const auto [position, is_new] = positions.emplace(shard, readers_.size());
        if (is_new) add_shard(file_.path.parent_path() / shard);
        const auto found = header_.tensors.find(name);
        if (found == header_.tensors.end() || found->second.shard != position->second) {
            file_.fail("{} is not in its shard {}", in_quotes(name), in_quotes(shard));
        }
    }
    for (const auto& [name, stored] : header_.tensors) {
        if (!listed.contains(name)) readers_[stored.shard].file().fail("{} is not in the index", in_quotes(name));
    }
}

void Shards::add_shard(const fs::path& path) {
    SafetensorsReader& reader = readers_.emplace_back(file_.op, path);
    SafetensorsHeader own = reader.take_header();
    for (auto& entry : own.tensors) entry.second.shard = readers_.size() - 1;
    // A merge leaves behind the names that are taken.
    header_.tensors.merge(own.tensors);
    if (!own.tensors.empty()) reader.file().fail("{} is in another shard too", in_quotes(own.tensors.begin()->first));
    header_.metadata.merge(own.metadata);
    for (const auto& [key, text] : own.metadata) {
        if (key.starts_with("ebb") && header_.metadata.at(key) != text) {
            reader.file().fail("{} has another value in another shard", in_quotes(key));
        }
    }
}

}  // namespace ebb::detail
