#include "json_value.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "ebb/io/detail/file.hpp"

namespace ebb::detail {

struct JsonValue::File {
    FileName name;
    nlohmann::json root;
};

JsonValue JsonValue::read_any(const char* op, const std::filesystem::path& path) {
    constexpr std::uint64_t max_bytes = 256 << 20;  // The largest tokenizers in use take a seventh of this.
    const FileName name{op, path};
    const std::string bytes = read_file(op, path, max_bytes);
    if (bytes.starts_with("version https://git-lfs"))
        name.fail("this is a Git LFS pointer; fetch it with git lfs pull");
    if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) name.fail("expected UTF-8, got UTF-16");
    nlohmann::json root;
    try {
        root = nlohmann::json::parse(bytes);
    } catch (const nlohmann::json::exception& error) {
        const std::string_view reason = error.what();
        name.fail("expected JSON: {}", reason.substr(reason.find("] ") + 2, 200));
    }
    const auto file = std::make_shared<const File>(File{name, std::move(root)});
    return {file, file->root, ""};
}

JsonValue JsonValue::read(const char* op, const std::filesystem::path& path) {
    JsonValue whole = read_any(op, path);
    if (!whole.value_->is_object()) whole.expected("an object");
    return whole;
}

JsonValue JsonValue::read_if_present(const char* op, const std::filesystem::path& path) {
    // A broken link counts as present: it is a download that did not finish.
    std::error_code ignored;
    if (std::filesystem::exists(std::filesystem::symlink_status(path, ignored))) return read(op, path);
    const auto file = std::make_shared<const File>(File{{op, path}, nullptr});
    return {file, file->root, ""};
}

JsonValue JsonValue::field(std::string_view key, const nlohmann::json& value) const {
    return {file_, value, place_ + (place_.empty() ? "" : ".") + std::string(key)};
}

JsonValue JsonValue::operator[](std::string_view key) const {
    static const nlohmann::json null;
    if (*this && !value_->is_object()) expected("an object");
    const auto found = value_->find(key);
    return field(key, found == value_->end() ? null : *found);
}

JsonValue::operator bool() const { return !value_->is_null(); }
bool JsonValue::is_text() const { return value_->is_string(); }
bool JsonValue::is_list() const { return value_->is_array(); }
bool JsonValue::is_integer() const { return value_->is_number_integer(); }

const std::string& JsonValue::text() const {
    if (!is_text()) expected("a string");
    return value_->get_ref<const std::string&>();
}

bool JsonValue::flag() const {
    if (!value_->is_boolean()) expected("true or false");
    return value_->get<bool>();
}

Index JsonValue::integer(Index least, Index most) const {
    const Index whole = is_integer() ? value_->get<Index>() : 0;
    const bool wrapped = value_->is_number_unsigned() && whole < 0;
    if (!is_integer() || wrapped || whole < least || whole > most) {
        expected(fmt::format("a whole number from {} to {}", least, most));
    }
    return whole;
}

double JsonValue::number() const {
    if (!value_->is_number()) expected("a number");
    return value_->get<double>();
}

std::vector<JsonValue> JsonValue::list() const {
    if (!is_list()) expected("a list");
    std::vector<JsonValue> all;
    all.reserve(value_->size());
    for (const nlohmann::json& entry : *value_)
        all.push_back({file_, entry, fmt::format("{}[{}]", place_, all.size())});
    return all;
}

std::vector<std::pair<std::string_view, JsonValue>> JsonValue::fields() const {
    if (!value_->is_object()) expected("an object");
    std::vector<std::pair<std::string_view, JsonValue>> all;
    all.reserve(value_->size());
    for (const auto& [key, entry] : value_->get_ref<const nlohmann::json::object_t&>()) {
        all.emplace_back(key, field(key, entry));
    }
    return all;
}

void JsonValue::allow_only(std::initializer_list<std::string_view> keys) const {
    for (const auto& [key, entry] : fields()) {
        if (std::find(keys.begin(), keys.end(), key) == keys.end()) entry.fail("this field is not supported");
    }
}

void JsonValue::expected(std::string_view what) const {
    if (value_->is_structured()) fail("expected {}, got {}", what, is_list() ? "a list" : "an object");
    fail("expected {}, got {:.80}", what, *this ? value_->dump() : "nothing");
}

void JsonValue::refuse(const std::string& problem) const {
    file_->name.fail("{}{}{}", place_, place_.empty() ? "" : ": ", problem);
}

}  // namespace ebb::detail
