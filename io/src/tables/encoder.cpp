#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "ebb/core/log.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/reduce.hpp"
#include "ebb/io/preprocess.hpp"
#include "tables/cells.hpp"

namespace ebb {
namespace {

using detail::Column, detail::contents_of, detail::excerpt, detail::fail;

constexpr double absent = std::numeric_limits<double>::quiet_NaN();

/// Finite numbers, and NaN for the missing ones if those are allowed.
std::vector<double> measurements(const Table& table, std::string_view column, bool impute) {
    const NumberOptions options{
        .dtype = f64, .missing = impute ? std::optional(absent) : std::nullopt, .allow_rounding = true};
    std::vector<double> values = table.numbers(column, options).to_vector();
    const auto infinite = std::find_if(values.begin(), values.end(), [](double x) { return std::isinf(x); });
    if (infinite == values.end()) return values;
    fail("{}: expected a finite number, got {}", table.place(infinite - values.begin(), column), *infinite);
}

std::string text_key(std::string_view text, bool match_case) {
    return match_case ? detail::compose_accents(text) : detail::fold_case(text);
}

/// Throws for a category that `fit` did not see, or else warns of it.
void report_unknown(const Table& table, std::string_view column, const std::vector<Index>& labels, bool is_error) {
    const Index count = std::count(labels.begin(), labels.end(), -1);
    if (count == 0) return;
    const Index row = std::find(labels.begin(), labels.end(), -1) - labels.begin();
    const std::string problem = fmt::format("{}: {} is a new category ({} such cells)", table.place(row, column),
                                            excerpt(contents_of(table).column(column)[row]), count);
    if (is_error) fail("{}; to count it as none of the known ones, set .allow_unknown", problem);
    detail::write_log(LogLevel::warning, problem + ", and counts as none of the known ones");
}

/// A number as it was written, but with a decimal point, and without the ".0" that pandas adds in a column with gaps.
std::string number_key(std::string_view cell, char decimal) {
    std::string key = decimal == ',' ? detail::with_decimal_point(cell) : std::string(cell);
    const std::size_t last = key.find_last_not_of('0');
    if (decimal != 0 && last != std::string::npos && last > 0 && key[last] == '.') key.resize(last);
    return key;
}

/// The ways in which the cells of one category are written, apart from the spelling of their accents.
class Spellings {
public:
    void add(std::string_view cell, std::size_t row) {
        const std::string composed = detail::is_ascii(cell) ? std::string(cell) : detail::compose_accents(cell);
        ++uses_.try_emplace(composed, Use{cell, row}).first->second.count;
        ++total_;
    }

    struct Use {
        std::string_view cell;
        std::size_t first_row;
        Index count = 0;
    };

    /// The commonest first.
    std::vector<Use> ranked() const {
        std::vector<Use> all;
        all.reserve(uses_.size());
        for (const auto& [spelling, use] : uses_) all.push_back(use);
        std::sort(all.begin(), all.end(), [](const Use& a, const Use& b) {
            return a.count != b.count ? a.count > b.count : a.first_row < b.first_row;
        });
        return all;
    }

    /// Whether all but the `usual` one are slips: a single cell, or at most one for every ten.
    bool has_only_strays(const Use& usual) const {
        const Index others = total_ - usual.count;
        return (others == 1 && usual.count > 1) || 10 * others <= usual.count;
    }

private:
    std::map<std::string, Use> uses_;
    Index total_ = 0;
};

}  // namespace

/// Cells with one key are one category: 1 and 1.0, "Red" and "red ", and all the marks of a missing value.
std::string Categories::key(std::string_view cell, char decimal) const {
    cell = detail::trim(cell);
    if (detail::is_missing(cell, numeric_) || (!as_written_ && detail::is_missing_in_any_case(cell))) return {};
    if (const auto number = numeric_ ? detail::parse_number(cell, decimal == ',' ? ',' : '.') : std::nullopt) {
        if (as_written_) return number_key(cell, decimal);
        if (std::abs(number->value) < 0x1p53) return fmt::format("{}{}", number->value + 0.0, number->unit);
    }
    return text_key(cell, match_case_);
}

Categories Categories::fit(const Table& table, std::string_view column, const CategoryOptions& options) {
    const Column& cells = contents_of(table).column(column);
    Categories fitted;
    fitted.match_case_ = options.match_case.value_or(false);
    fitted.numeric_ = table.is_numeric(column);

    std::map<std::pair<double, std::string>, Spellings> ordered;
    for (std::size_t row = 0; row < cells.size(); ++row) {
        const std::string_view cell = detail::trim(cells[row]);
        const std::string key = fitted.key(cell, cells.decimal);
        const auto number = fitted.numeric_ ? detail::parse_number(key, '.') : std::nullopt;
        ordered[{number ? number->value : INFINITY, key}].add(cell, row);
    }
    for (const auto& [order, spellings] : ordered) {
        const std::vector<Spellings::Use> uses = spellings.ranked();
        const bool is_word = std::isinf(order.first) && !order.second.empty();
        if (is_word && !options.match_case && !spellings.has_only_strays(uses[0])) {
            fail(
                "{}: {} ({} cells) and {} ({}) may be one category or two; set .match_case to true to keep them apart, "
                "or to false to join them",
                table.place(static_cast<Index>(uses[1].first_row), column), excerpt(uses[1].cell), uses[1].count,
                excerpt(uses[0].cell), uses[0].count);
        }
        fitted.keys_.push_back(order.second);
        fitted.names_.emplace_back(uses[0].cell);
    }
    return fitted;
}

Tensor Categories::encode(const Table& table, std::string_view column, std::optional<Index> unknown) const {
    const Column& cells = contents_of(table).column(column);
    // A number's spelling depends on its file's decimal mark, where that is known.
    const bool by_name = numeric_ ? cells.decimal == 0 : !as_written_;

    // ebb 0.1.0 folded fewer letters, so the keys that it saved are folded again. Spellings that it kept apart have
    // weights of their own, so an exact match comes first.
    std::unordered_map<std::string, Index> label_of;
    for (Index label = 0; label < size(); ++label) label_of.emplace(keys_[label], label);
    for (Index label = 0; label < size(); ++label) {
        label_of.emplace(text_key(keys_[label], match_case_), label);
        if (by_name) label_of.emplace(names_[label], label);
    }

    std::vector<Index> labels(cells.size());
    for (std::size_t row = 0; row < cells.size(); ++row) {
        auto found = by_name ? label_of.find(std::string(detail::trim(cells[row]))) : label_of.end();
        if (found == label_of.end()) found = label_of.find(key(cells[row], cells.decimal));
        if (found == label_of.end() && !unknown) {
            fail("{}: {} is none of the {} known categories", table.place(row, column), excerpt(cells[row]), size());
        }
        labels[row] = found == label_of.end() ? *unknown : found->second;
    }
    return tensor(labels, i64);
}

std::vector<std::string> Categories::decode(const Tensor& labels) const {
    if (!detail::is_integral(labels.dtype())) fail("Categories::decode: expected integers, got {}", labels.dtype());
    std::vector<std::string> decoded;
    for (const Index label : labels.to_vector<Index>()) {
        if (label < 0 || label >= size()) fail("Categories::decode: expected 0..{}, got {}", size() - 1, label);
        decoded.push_back(names_[label]);
    }
    return decoded;
}

void Categories::ebb_archive(Archive& archive) {
    archive("names", names_);
    archive("keys", keys_);
    archive("match_case", match_case_);
    archive("numeric", numeric_);
    if (archive.loading() && !archive.has("as_written")) {
        as_written_ = false;
    } else {
        archive("as_written", as_written_);
    }
    if (keys_.size() != names_.size()) fail("Categories: expected {} keys, got {}", names_.size(), keys_.size());
}

TableEncoder TableEncoder::fit(const Table& table, const std::vector<std::string>& columns,
                               const EncoderOptions& options) {
    const detail::TableContents& contents = contents_of(table);
    if (table.size() == 0) fail("{}: expected rows to fit an encoder to, got none", contents.source);
    std::set<const Column*> declared;
    for (const std::string& name : options.categories) declared.insert(&contents.column(name));

    TableEncoder encoder;
    encoder.impute_ = options.impute;
    encoder.allow_unknown_ = options.allow_unknown;
    for (const std::string& name : columns) {
        const Column& column = contents.column(name);
        Feature feature{.column = column.name};
        if (declared.contains(&column) || !table.is_numeric(name)) {
            feature.categories = Categories::fit(table, name, {.match_case = options.match_case});
            if (feature.width() > options.max_categories) {
                fail("{}: column {} has {} different values, and the most for categories is {}; leave it out",
                     contents.source, excerpt(column.name), feature.width(), options.max_categories);
            }
        } else {
            std::vector<double> values = measurements(table, name, options.impute);
            feature.flags_missing = std::erase_if(values, [](double x) { return std::isnan(x); }) > 0;
            const Standardiser standardiser = Standardiser::fit(tensor(values, f64));
            feature.mean = value(standardiser.mean.tensor());
            feature.scale = value(standardiser.scale.tensor());
        }
        encoder.features_.push_back(std::move(feature));
    }
    return encoder;
}

Index TableEncoder::width() const {
    Index total = 0;
    for (const Feature& feature : features_) total += feature.width();
    return total;
}

std::vector<std::string> TableEncoder::columns() const {
    std::vector<std::string> names;
    names.reserve(features_.size());
    for (const Feature& feature : features_) names.push_back(feature.column);
    return names;
}

TableEncoder& TableEncoder::allow_unknown(bool allowed) {
    allow_unknown_ = allowed;
    return *this;
}

Tensor TableEncoder::operator()(const Table& table, DType dtype) const {
    return rows(table, dtype).batch(arange(table.size()).to_vector<Index>());
}

EncodedRows TableEncoder::rows(const Table& table, DType dtype) const {
    if (!detail::is_floating(dtype)) fail("TableEncoder: expected f32 or f64, got {}", dtype);
    const Index stride = std::ssize(features_);
    EncodedRows encoded;
    encoded.width_ = width();
    encoded.cells_ = detail::uninitialised({table.size(), stride}, dtype);
    for (Index i = 0; i < stride; ++i) {
        const Feature& feature = features_[i];
        encoded.fields_.push_back({feature.width(), feature.categories.has_value()});
        std::vector<double> values;
        if (feature.categories) {
            const auto labels = feature.categories->encode(table, feature.column, -1).to_vector<Index>();
            if (!allow_unknown_.value_or(false))
                report_unknown(table, feature.column, labels, allow_unknown_.has_value());
            if (dtype == f32 && feature.width() > 1 << 24)
                fail("TableEncoder: expected f64 for {} categories, got f32", feature.width());
            values.assign(labels.begin(), labels.end());
        } else {
            values = measurements(table, feature.column, impute_);
            for (double& x : values) x = (x - feature.mean) / feature.scale;
        }
        detail::with_float_type(dtype, [&]<class T>(T) {
            T* out = detail::out<T>(encoded.cells_);
            for (Index row = 0; row < table.size(); ++row) {
                out[row * stride + i] = static_cast<T>(values[row]);
                if (!std::isinf(out[row * stride + i])) continue;
                fail("{}: the number is too far from those that were fitted for {} to hold",
                     table.place(row, feature.column), dtype);
            }
        });
    }
    return encoded;
}

Tensor EncodedRows::batch(const std::vector<Index>& rows) const {
    Tensor inputs = zeros({std::ssize(rows), width_}, cells_.dtype());
    detail::with_float_type(inputs.dtype(), [&]<class T>(T) {
        T* out = inputs.mutable_data<T>().data();
        for (const Index row : rows) {
            if (row < 0 || row >= size()) fail("EncodedRows: expected a row below {}, got {}", size(), row);
            const T* cells = detail::in<T>(cells_) + row * std::ssize(fields_);
            for (const Field& field : fields_) {
                const T cell = *cells++;
                if (field.is_category) {
                    if (cell >= 0) out[static_cast<Index>(cell)] = 1;
                } else if (!std::isnan(cell)) {
                    out[0] = cell;
                } else if (field.width == 2) {
                    out[1] = 1;
                }
                out += field.width;
            }
        }
    });
    return inputs;
}

void TableEncoder::Feature::ebb_archive(Archive& archive) {
    archive("column", column);
    archive("categories", categories);
    archive("mean", mean);
    archive("scale", scale);
    archive("flags_missing", flags_missing);
}

void TableEncoder::ebb_archive(Archive& archive) {
    archive("features", features_);
    archive("impute", impute_);
    if (archive.loading() && !archive.has("allow_unknown")) {
        allow_unknown_.reset();
    } else {
        archive("allow_unknown", allow_unknown_);
    }
}

}  // namespace ebb
