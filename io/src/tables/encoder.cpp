#include <algorithm>
#include <map>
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
    const NumberOptions options{.dtype = f64, .missing = impute ? std::optional(absent) : std::nullopt};
    std::vector<double> values = table.numbers(column, options).to_vector();
    const auto infinite = std::find_if(values.begin(), values.end(), [](double x) { return std::isinf(x); });
    if (infinite == values.end()) return values;
    fail("{}: expected a finite number, got {}", table.place(infinite - values.begin(), column), *infinite);
}

void warn_of_unknown(const Table& table, std::string_view column, const std::vector<Index>& labels) {
    const Index count = std::count(labels.begin(), labels.end(), -1);
    if (count == 0) return;
    const Index row = std::find(labels.begin(), labels.end(), -1) - labels.begin();
    detail::write_log(LogLevel::warning,
                      fmt::format("{}: {} is a new category, and counts as none of the known ones ({} such cells)",
                                  table.place(row, column), excerpt(contents_of(table).column(column)[row]), count));
}

}  // namespace

/// Cells with one key are one category: 1 and 1.0, "Red" and "red ", and all the marks of a missing value.
std::string Categories::key(std::string_view cell, char decimal) const {
    cell = detail::trim(cell);
    if (detail::is_missing(cell, numeric_)) return {};
    if (const auto number = numeric_ ? detail::parse_number(cell, decimal == ',' ? ',' : '.') : std::nullopt) {
        // Identifiers too long for a double differ in digits that it would lose.
        if (std::abs(number->value) < 0x1p53) return fmt::format("{}{}", number->value + 0.0, number->unit);
    }
    return match_case_ ? std::string(cell) : detail::fold_case(cell);
}

Categories Categories::fit(const Table& table, std::string_view column, const CategoryOptions& options) {
    const Column& cells = contents_of(table).column(column);
    Categories fitted;
    fitted.match_case_ = options.match_case;
    fitted.numeric_ = table.is_numeric(column);

    std::map<std::pair<double, std::string>, std::string_view> ordered;
    bool warned = fitted.numeric_;
    for (std::size_t row = 0; row < cells.size(); ++row) {
        const std::string_view cell = detail::trim(cells[row]);
        const std::string key = fitted.key(cell, cells.decimal);
        const auto number = fitted.numeric_ ? detail::parse_number(key, '.') : std::nullopt;
        const std::string_view name = ordered.try_emplace({number ? number->value : INFINITY, key}, cell).first->second;
        if (name == cell || key.empty() || std::exchange(warned, true)) continue;
        detail::write_log(LogLevel::warning, fmt::format("{}: {} counts as {}, since letter case is ignored",
                                                         table.place(row, column), excerpt(cell), excerpt(name)));
    }
    for (const auto& [order, name] : ordered) {
        fitted.keys_.push_back(order.second);
        fitted.names_.emplace_back(name);
    }
    return fitted;
}

Tensor Categories::encode(const Table& table, std::string_view column, std::optional<Index> unknown) const {
    std::unordered_map<std::string_view, Index> label_of;
    for (std::size_t label = 0; label < keys_.size(); ++label) label_of.emplace(keys_[label], label);

    const Column& cells = contents_of(table).column(column);
    std::vector<Index> labels(cells.size());
    for (std::size_t row = 0; row < cells.size(); ++row) {
        const auto found = label_of.find(key(cells[row], cells.decimal));
        if (found == label_of.end() && !unknown) {
            fail("{}: {} is none of the {} known categories", table.place(row, column), excerpt(cells[row]), size());
        }
        labels[row] = found == label_of.end() ? *unknown : found->second;
    }
    return tensor(labels, i64);
}

std::vector<std::string> Categories::decode(const Tensor& labels) const {
    if (detail::is_floating(labels.dtype())) fail("Categories::decode: expected integers, got {}", labels.dtype());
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
    if (keys_.size() != names_.size()) fail("Categories: expected {} keys, got {}", names_.size(), keys_.size());
}

TableEncoder TableEncoder::fit(const Table& table, const std::vector<std::string>& columns,
                               const EncoderOptions& options) {
    const detail::TableContents& contents = contents_of(table);
    if (table.size() == 0) fail("{}: expected rows to fit an encoder to, got none", contents.source);
    std::vector<const Column*> declared;
    declared.reserve(options.categories.size());
    for (const std::string& name : options.categories) declared.push_back(&contents.column(name));

    TableEncoder encoder;
    encoder.impute_ = options.impute;
    for (const std::string& name : columns) {
        const Column& column = contents.column(name);
        Feature feature{.column = column.name};
        if (std::find(declared.begin(), declared.end(), &column) != declared.end() || !table.is_numeric(name)) {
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

Tensor TableEncoder::operator()(const Table& table, DType dtype) const {
    if (!detail::is_floating(dtype)) fail("TableEncoder: expected f32 or f64, got {}", dtype);
    const Index stride = width();
    Tensor encoded = zeros({table.size(), stride}, dtype);
    detail::with_float_type(dtype, [&]<class T>(T) {
        const std::span<T> out = encoded.mutable_data<T>();
        Index first = 0;
        for (const Feature& feature : features_) {
            if (feature.categories) {
                const auto labels = feature.categories->encode(table, feature.column, -1).to_vector<Index>();
                warn_of_unknown(table, feature.column, labels);
                for (Index row = 0; row < table.size(); ++row) {
                    if (labels[row] >= 0) out[row * stride + first + labels[row]] = 1;
                }
            } else {
                const std::vector<double> values = measurements(table, feature.column, impute_);
                for (Index row = 0; row < table.size(); ++row) {
                    T* cell = &out[row * stride + first];
                    if (!std::isnan(values[row]))
                        cell[0] = static_cast<T>((values[row] - feature.mean) / feature.scale);
                    if (feature.flags_missing) cell[1] = std::isnan(values[row]) ? 1 : 0;
                }
            }
            first += feature.width();
        }
    });
    return encoded;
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
}

}  // namespace ebb
