#include <nlohmann/json.hpp>

#include "safetensors.hpp"

namespace ebb::detail {

namespace {

using Json = nlohmann::json;

constexpr std::string_view metadata_key = "__metadata__";

/// Takes the header as a stream of events: a document tree would hide a repeated name, and could be made to take
/// many times the file's size.
class HeaderParser final : public nlohmann::json_sax<Json> {
public:
    explicit HeaderParser(const FileName& file) : file_(file) {}

    SafetensorsHeader header;

    bool start_object(std::size_t) override {
        if (depth_ == 1 && !in_metadata()) {
            entry_ = {};
            offsets_.clear();
            fields_seen_ = 0;
        } else if (depth_ > 1) {
            skip_unknown("an object");
        }
        return descend();
    }

    bool end_object() override {
        if (--depth_ == 1 && !in_metadata()) finish_entry();
        return true;
    }

    bool start_array(std::size_t) override {
        if (depth_ != 2 || list() == nullptr) skip_unknown("a list");
        return descend();
    }

    bool end_array() override {
        --depth_;
        return true;
    }

    bool key(std::string& text) override {
        if (depth_ == 1) {
            name_ = std::move(text);
            if (in_metadata() ? std::exchange(had_metadata_, true) : header.tensors.contains(name_)) repeated(name_);
        } else if (depth_ == 2) {
            field_ = std::move(text);
            if (in_metadata() ? header.metadata.contains(field_) : (fields_seen_ & field_bit()) != 0) repeated(field_);
            fields_seen_ |= field_bit();
        }
        if (header.tensors.size() + header.metadata.size() > max_header_entries) {
            file_.fail("the header has more than the limit of {} entries", max_header_entries);
        }
        return true;
    }

    bool string(std::string& text) override {
        if (depth_ == 2 && in_metadata()) {
            header.metadata[field_] = std::move(text);
        } else if (depth_ == 2 && field_ == "dtype") {
            entry_.type = std::move(text);
        } else {
            skip_unknown("a string");
        }
        return true;
    }

    bool number_unsigned(std::uint64_t number) override {
        if (depth_ != 3 || list() == nullptr) return skip_unknown("a number");
        if (list()->size() == max_nesting) file_.fail("the {} of {} is too long", field_, in_quotes(name_));
        list()->push_back(number);
        return true;
    }

    bool null() override { return (depth_ == 1 && in_metadata()) || skip_unknown("null"); }
    bool boolean(bool) override { return skip_unknown("a boolean"); }
    bool number_integer(std::int64_t) override { return skip_unknown("a negative number"); }
    bool number_float(double, const std::string&) override {
        return skip_unknown("a number that is no 64-bit integer");
    }
    bool binary(Json::binary_t&) override { return skip_unknown("binary data"); }

    bool parse_error(std::size_t position, const std::string&, const Json::exception&) override {
        file_.fail("the header is not valid JSON, at byte {} of it", position);
    }

private:
    static constexpr std::size_t max_nesting = 64;

    bool in_metadata() const { return name_ == metadata_key; }
    unsigned field_bit() const {
        return field_ == "dtype" ? 1 : field_ == "shape" ? 2 : field_ == "data_offsets" ? 4 : 0;
    }

    std::vector<std::uint64_t>* list() {
        if (in_metadata()) return nullptr;
        return field_ == "shape" ? &entry_.shape : field_ == "data_offsets" ? &offsets_ : nullptr;
    }

    bool descend() {
        if (++depth_ > max_nesting) file_.fail("the header nests deeper than {}", max_nesting);
        return true;
    }

    /// A tensor's entry may have fields that mean nothing here. Anywhere else the value is out of place.
    bool skip_unknown(const char* found) const {
        if (depth_ == 0) file_.fail("expected the header to be an object, got {}", found);
        if (depth_ == 1) file_.fail("expected an object for {}, got {}", in_quotes(name_), found);
        if (in_metadata()) file_.fail("expected a string for metadata {}, got {}", in_quotes(field_), found);
        if (field_bit() != 0) file_.fail("the {} of {} cannot have {}", field_, in_quotes(name_), found);
        return true;
    }

    [[noreturn]] void repeated(const std::string& text) const {
        file_.fail("the header has {} twice", in_quotes(text));
    }

    void finish_entry() {
        if (fields_seen_ != 7 || offsets_.size() != 2) {
            file_.fail("expected a dtype, a shape and two data_offsets for {}", in_quotes(name_));
        }
        entry_.begin = offsets_[0];
        entry_.end = offsets_[1];
        header.tensors[name_] = std::move(entry_);
    }

    const FileName& file_;
    std::size_t depth_ = 0;  ///< 1 among the names, 2 among one name's fields.
    std::string name_, field_;
    StoredTensor entry_;
    std::vector<std::uint64_t> offsets_;
    unsigned fields_seen_ = 0;
    bool had_metadata_ = false;
};

}  // namespace

SafetensorsHeader parse_safetensors_header(const FileName& file, std::string_view text) {
    HeaderParser parser(file);
    Json::sax_parse(text.begin(), text.end(), &parser);
    return std::move(parser.header);
}

bool is_utf8(const std::string& text) {
    try {
        return !Json(text).dump().empty();
    } catch (const Json::type_error&) {
        return false;
    }
}

std::string format_safetensors_header(const FileName& file, const SafetensorsHeader& header) {
    const auto checked = [&](const std::string& name) -> const std::string& {
        if (!is_utf8(name)) file.fail("the name {} is not UTF-8", in_quotes(name));
        if (name == metadata_key) file.fail("the name {} is reserved", in_quotes(name));
        return name;
    };
    Json json;
    for (const auto& [name, text] : header.metadata) json[metadata_key][checked(name)] = text;
    for (const auto& [name, stored] : header.tensors) {
        Json& entry = json[checked(name)];
        entry["dtype"] = stored.type;
        entry["shape"] = stored.shape;
        entry["data_offsets"] = std::vector{stored.begin, stored.end};
    }
    return json.dump();
}

}  // namespace ebb::detail
