#include "ebb/io/table.hpp"

#include <algorithm>
#include <charconv>

#include "ebb/core/layout.hpp"
#include "tables/cells.hpp"

namespace ebb {
namespace {

using detail::Column, detail::excerpt, detail::fail, detail::TableContents;

std::string loose_name(std::string_view name) {
    std::string loose = detail::fold_case(name);
    std::erase_if(loose, [](char c) { return c == ' ' || c == '_' || c == '-' || c == '#' || c == '\n'; });
    return loose;
}

/// The columns that answer to `name`: two at most, which are enough to show that it is ambiguous.
std::vector<const Column*> matches(const TableContents& table, std::string_view name) {
    if (const auto exact = table.positions.find(name); exact != table.positions.end())
        return {&table.columns[exact->second]};
    std::vector<const Column*> found;
    auto [match, end] = table.loose_positions.equal_range(loose_name(name));
    for (; match != end && found.size() < 2; ++match) found.push_back(&table.columns[match->second]);
    return found;
}

bool holds_percentage(const Column& column) {
    if (column.cells.find('%') == std::string::npos) return false;
    for (std::size_t row = 0; row < column.size(); ++row) {
        const std::string_view cell = detail::trim(column[row]);
        if (cell.find('%') != std::string_view::npos && detail::is_number(cell)) return true;
    }
    return false;
}

void index_column(TableContents& table, std::size_t position) {
    Column& column = table.columns[position];
    table.positions.emplace(column.name, position);
    table.loose_positions.emplace(loose_name(column.name), position);
    column.has_percentages = column.has_percentages || holds_percentage(column);
}

/// Whether `cell` spells out a whole number, digit by digit, that is not `held`.
bool loses_digits(std::string_view cell, char decimal, double held) {
    if (cell.find_first_of("eE%") != std::string_view::npos) return false;
    const std::size_t mark = std::min(cell.find(decimal), cell.size());
    if (cell.find_first_of("123456789", mark) != std::string_view::npos) return false;
    std::string digits(cell.substr(0, mark));
    std::erase_if(digits, [](char c) { return c < '0' || c > '9'; });
    digits.erase(0, digits.find_first_not_of('0'));
    return !digits.empty() && digits != fmt::format("{:.0f}", std::abs(held));
}

/// Points at a first row that has `name` among its cells: what was taken for the header was then a remark above it.
std::string header_hint(const TableContents& table, std::string_view name) {
    const std::string wanted = loose_name(name);
    for (std::size_t row = 0; row < std::min<std::size_t>(table.lines.size(), 5); ++row) {
        const auto holds_it = [&](const Column& column) { return loose_name(column[row]) == wanted; };
        if (std::none_of(table.columns.begin(), table.columns.end(), holds_it)) continue;
        return fmt::format("; if line {0} is the header, set .header_line to {0}", table.lines[row]);
    }
    return {};
}

/// Reads the cells of one column as numbers.
class NumberReader {
public:
    NumberReader(const TableContents& table, const Column& column, const NumberOptions& options)
        : table_(table), column_(column), options_(options) {}

    template <class T>
    T read(std::size_t row) {
        row_ = row;
        const std::string_view cell = detail::trim(column_[row]);
        if constexpr (std::is_integral_v<T>) {
            T whole = 0;
            const auto [end, error] = std::from_chars(cell.data(), cell.data() + cell.size(), whole);
            if (error == std::errc{} && end == cell.data() + cell.size() && !column_.has_percentages) return whole;
        }
        const double number = parse(cell);
        const bool fits = std::is_integral_v<T> ? number == std::trunc(number) && std::abs(number) < 0x1p53
                                                : !std::isinf(static_cast<T>(number)) || std::isinf(number);
        if (!fits) refuse(fmt::format("is {}, which {} cannot hold", number, options_.dtype));
        if constexpr (std::is_floating_point_v<T>) {
            constexpr auto exact_up_to = static_cast<double>(std::int64_t{1} << std::numeric_limits<T>::digits);
            if (std::abs(number) >= exact_up_to && !options_.allow_rounding &&
                loses_digits(cell, decimal_mark(), static_cast<T>(number))) {
                refuse(fmt::format("is a whole number that {} cannot hold; set .dtype to {}, or set .allow_rounding",
                                   options_.dtype, options_.dtype == f32 ? "f64 or i64" : "i64"));
            }
        }
        return static_cast<T>(number);
    }

private:
    char decimal_mark() const { return column_.decimal == ',' ? ',' : '.'; }

    double parse(std::string_view cell) {
        if (detail::is_missing(cell, true)) {
            if (!options_.missing) refuse("is a missing value; fill it in, leave the row out, or impute it");
            return *options_.missing;
        }
        const char decimal = decimal_mark(), other = decimal == '.' ? ',' : '.';
        const auto number = detail::parse_number(cell, decimal);
        if (!number || column_.decimal == 0) {
            const auto rival = detail::parse_number(cell, other);
            if (!number && !rival) refuse("is not a number");
            if (!number) refuse(fmt::format("is not a number with the column's decimal mark, '{}'", decimal));
            if (rival && rival->value != number->value) {
                refuse(fmt::format("may be {} or {}; set .decimal to the file's decimal mark", number->value,
                                   rival->value));
            }
        }
        if (column_.has_percentages && !number->is_percentage && number->value != 0) {
            refuse("is among percentages; write the whole column with a % sign, or without");
        }
        if (unit_.empty()) unit_ = number->unit;
        if (!number->unit.empty() && number->unit != unit_) refuse(fmt::format("is among amounts in {}", unit_));
        return number->value;
    }

    [[noreturn]] void refuse(std::string_view problem) const {
        const std::string_view cell = column_[row_];
        fail("{}: {} {}", table_.place(column_, row_), cell.empty() ? "an empty cell" : excerpt(cell), problem);
    }

    const TableContents& table_;
    const Column& column_;
    const NumberOptions& options_;
    std::size_t row_ = 0;
    std::string_view unit_;
};

}  // namespace

const Column& TableContents::column(std::string_view name) const {
    const std::vector<const Column*> found = matches(*this, name);
    if (found.size() == 1) return *found[0];
    if (!found.empty()) {
        fail("{}: {} may be the column {} or {}", source, excerpt(name), excerpt(found[0]->name),
             excerpt(found[1]->name));
    }
    constexpr std::size_t most_listed = 20;
    std::string listed = columns.empty() ? "none" : "";
    for (std::size_t i = 0; i < std::min(columns.size(), most_listed); ++i) {
        listed.append(i == 0 ? "" : ", ").append(excerpt(columns[i].name));
    }
    fail("{}: no column is named {}; it has {}{}{}", source, excerpt(name), listed,
         columns.size() > most_listed ? ", ..." : "", header_hint(*this, name));
}

std::string TableContents::place(const Column& column, std::size_t row) const {
    if (lines.empty()) return fmt::format("{}: row {}, column {}", source, row, excerpt(column.name));
    return fmt::format("{}: line {}, column {}", source, lines[row], excerpt(column.name));
}

Table::Table(TableContents contents) : contents_(std::move(contents)) {
    for (std::size_t i = 0; i < contents_.columns.size(); ++i) index_column(contents_, i);
}

std::vector<std::string> Table::names() const {
    std::vector<std::string> all;
    all.reserve(contents_.columns.size());
    for (const Column& column : contents_.columns) all.push_back(column.name);
    return all;
}

bool Table::has(std::string_view name) const { return matches(contents_, name).size() == 1; }

void Table::require_row(Index row) const {
    if (row < 0 || row >= size()) fail("{}: expected a row below {}, got {}", contents_.source, size(), row);
}

std::string Table::place(Index row, std::string_view column) const {
    require_row(row);
    return contents_.place(contents_.column(column), row);
}

bool Table::is_numeric(std::string_view name) const {
    const Column& column = contents_.column(name);
    Index numbers = 0, others = 0;
    for (std::size_t row = 0; row < column.size(); ++row) {
        const std::string_view cell = detail::trim(column[row]);
        if (!detail::is_missing(cell, true)) ++(detail::is_number(cell) ? numbers : others);
    }
    return numbers > 0 && numbers >= others;
}

Tensor Table::missing(std::string_view name) const {
    const Column& column = contents_.column(name);
    const bool numeric = is_numeric(name);
    Tensor mask = detail::uninitialised({size()}, boolean);
    bool* out = detail::out<bool>(mask);
    for (std::size_t row = 0; row < column.size(); ++row) {
        out[row] = detail::is_missing(detail::trim(column[row]), numeric);
    }
    return mask;
}

Tensor Table::numbers(std::string_view name, const NumberOptions& options) const {
    return reshape(matrix({std::string(name)}, options), {size()});
}

Tensor Table::matrix(const std::vector<std::string>& names, const NumberOptions& options) const {
    if (!detail::is_floating(options.dtype) && options.dtype != i64) {
        fail("{}: numbers are read as f32, f64 or i64, got {}", contents_.source, options.dtype);
    }
    Tensor values = detail::uninitialised({size(), names.size()}, options.dtype);
    const auto fill = [&]<class T>(T) {
        T* out = detail::out<T>(values);
        for (std::size_t i = 0; i < names.size(); ++i) {
            const Column& column = contents_.column(names[i]);
            NumberReader reader(contents_, column, options);
            for (std::size_t row = 0; row < column.size(); ++row) out[row * names.size() + i] = reader.read<T>(row);
        }
    };
    options.dtype == i64 ? fill(std::int64_t{}) : detail::with_float_type(options.dtype, fill);
    return values;
}

std::vector<std::string> Table::text(std::string_view name) const {
    const Column& column = contents_.column(name);
    std::vector<std::string> cells(column.size());
    for (std::size_t row = 0; row < cells.size(); ++row) cells[row] = column[row];
    return cells;
}

Table Table::batch(const std::vector<Index>& rows) const {
    TableContents part{.source = contents_.source};
    for (const Index row : rows) {
        require_row(row);
        if (!contents_.lines.empty()) part.lines.push_back(contents_.lines[row]);
    }
    for (const Column& column : contents_.columns) {
        part.columns.push_back(
            {.name = column.name, .decimal = column.decimal, .has_percentages = column.has_percentages});
        for (const Index row : rows) part.columns.back().push_back(column[row]);
    }
    return Table(std::move(part));
}

Table& Table::add(std::string name, const Tensor& numbers) {
    if (numbers.rank() != 1) fail("Table::add: expected a vector for {}, got shape {}", excerpt(name), numbers.shape());
    Column column{.name = std::move(name)};
    detail::with_type(numbers.dtype(), [&]<class T>(T) {
        for (const T number : numbers.data<T>()) column.push_number(number);
    });
    return append(std::move(column));
}

Table& Table::add(std::string name, const std::vector<std::string>& text) {
    Column column{.name = std::move(name)};
    for (const std::string& cell : text) column.push_back(cell);
    return append(std::move(column));
}

Table& Table::add(std::string name, std::initializer_list<detail::ListEntry> numbers) {
    Column column{.name = std::move(name)};
    for (const detail::ListEntry& number : numbers) {
        column.push_back(number.whole ? fmt::format("{}", number.integer) : fmt::format("{}", value(number.real)));
    }
    return append(std::move(column));
}

Table& Table::append(Column column) {
    if (detail::trim(column.name).empty()) fail("Table::add: a column needs a name");
    if (contents_.positions.contains(column.name)) {
        fail("Table::add: there is already a column named {}", excerpt(column.name));
    }
    if (!contents_.columns.empty() && std::ssize(column) != size()) {
        fail("Table::add: expected {} rows for {}, got {}", size(), excerpt(column.name), column.size());
    }
    contents_.columns.push_back(std::move(column));
    index_column(contents_, contents_.columns.size() - 1);
    return *this;
}

}  // namespace ebb
