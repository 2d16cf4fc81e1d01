#pragma once

// The JSON files of a model's folder. Errors read "op: path: field: problem".

#include <filesystem>
#include <initializer_list>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ebb/core/error.hpp"
#include "ebb/core/shape.hpp"

namespace ebb::detail {

/// A value in a JSON file, which knows where it stands. Each accessor throws if the value is of another kind.
class JsonValue {
public:
    /// The object that a file holds. `op` is a string literal.
    static JsonValue read(const char* op, const std::filesystem::path& path);
    /// The same for a file that may hold any value, such as a list.
    static JsonValue read_any(const char* op, const std::filesystem::path& path);
    /// As `read`, but a missing file gives null.
    static JsonValue read_if_present(const char* op, const std::filesystem::path& path);

    /// A field of an object. A missing field is null, and so is any field of null.
    JsonValue operator[](std::string_view key) const;
    /// Whether it is anything but null.
    explicit operator bool() const;
    bool is_text() const;
    bool is_list() const;
    bool is_integer() const;

    const std::string& text() const;
    bool flag() const;
    Index integer(Index least, Index most) const;
    double number() const;
    std::vector<JsonValue> list() const;
    /// The fields of an object, sorted by name. The names live as long as any value of the file.
    std::vector<std::pair<std::string_view, JsonValue>> fields() const;

    std::string text_or(std::string_view if_null) const { return *this ? text() : std::string(if_null); }
    bool flag_or(bool if_null) const { return *this ? flag() : if_null; }

    /// Throws for a field that is not one of these, since it might change the result.
    void allow_only(std::initializer_list<std::string_view> keys) const;

    template <class... Arguments>
    [[noreturn]] void fail(fmt::format_string<Arguments...> format, Arguments&&... arguments) const {
        refuse(fmt::format(format, std::forward<Arguments>(arguments)...));
    }
    /// "expected `what`, got" this value.
    [[noreturn]] void expected(std::string_view what) const;

private:
    struct File;
    JsonValue(std::shared_ptr<const File> file, const nlohmann::json& value, std::string place)
        : file_(std::move(file)), value_(&value), place_(std::move(place)) {}

    JsonValue field(std::string_view key, const nlohmann::json& value) const;
    [[noreturn]] void refuse(const std::string& problem) const;

    std::shared_ptr<const File> file_;
    const nlohmann::json* value_;
    std::string place_;  ///< Such as "model.merges[3]".
};

}  // namespace ebb::detail
