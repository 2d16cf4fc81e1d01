#pragma once

#include <cmath>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ebb/core/create.hpp"

namespace ebb {

class Table;

namespace detail {

/// Cells are kept as they were written, end to end, and become numbers when they are asked for as such.
struct Column {
    std::string_view operator[](std::size_t row) const {
        const std::size_t begin = row == 0 ? 0 : ends[row - 1];
        return std::string_view(cells).substr(begin, ends[row] - begin);
    }
    std::size_t size() const { return ends.size(); }
    void push_back(std::string_view cell) { ends.push_back(cells.append(cell).size()); }
    template <class Number>
    void push_number(Number number) {
        // The shortest spelling of a large float may be a whole number that no float holds, which is refused when read.
        if constexpr (std::is_same_v<Number, float>) {
            if (std::abs(number) > 0x1p24F && std::abs(number) <= 1e16F) return push_number<double>(number);
        }
        push_back(fmt::format("{}", +number));
    }

    std::string name{}, cells{};
    std::vector<std::size_t> ends{};
    char decimal = '.';            ///< '.' or ','; 0 where the file does not show which.
    bool has_percentages = false;  ///< In any row of the table that this one's rows were taken from.
};

struct TableContents {
    /// Throws, listing the names, unless exactly one column answers to `name`.
    const Column& column(std::string_view name) const;
    std::string place(const Column& column, std::size_t row) const;

    std::vector<Column> columns{};
    std::map<std::string, std::size_t, std::less<>> positions{};  ///< Of the columns, kept by `Table`.
    std::multimap<std::string, std::size_t> loose_positions{};    ///< The same by their loose names.
    std::string source = "Table";
    std::vector<Index> lines{};  ///< Where each row starts in the file, if there was one.
};

inline const TableContents& contents_of(const Table& table);

}  // namespace detail

struct NumberOptions {
    DType dtype = f32;                ///< f32, f64 or i64.
    std::optional<double> missing{};  ///< Stands in for a missing value, which is otherwise an error. It may be NaN.
    bool allow_rounding = false;      ///< Of whole numbers with more digits than f32 or f64 holds.
};

/// Named columns of one length. A name is matched exactly, or else without regard to letter case, the spelling of
/// accents, spaces, '_', '-' and '#'. Errors about a cell name its file, line and column. A table is a data set for
/// `batches`.
class Table {
public:
    Table() = default;
    explicit Table(detail::TableContents contents);

    /// The number of rows.
    Index size() const { return contents_.columns.empty() ? 0 : std::ssize(contents_.columns.front()); }
    std::vector<std::string> names() const;
    bool has(std::string_view name) const;
    /// A column's name as the table spells it.
    const std::string& name(std::string_view loose) const { return contents_.column(loose).name; }
    /// For messages about a cell, as in "houses.csv: line 7, column 'price'". Throws for a row that is out of range.
    std::string place(Index row, std::string_view column) const;

    /// Whether most of the column's values are numbers. `numbers` then names any that is not.
    bool is_numeric(std::string_view name) const;
    /// A `boolean` vector: which cells are empty, or hold a mark such as NA.
    Tensor missing(std::string_view name) const;

    /// A column as [rows]. Throws for a cell that is missing, no number, ambiguous, a plain number among
    /// percentages, too large for the dtype, or a whole number that it would round.
    Tensor numbers(std::string_view name, const NumberOptions& options = {}) const;
    /// Several columns as [rows, columns].
    Tensor matrix(const std::vector<std::string>& names, const NumberOptions& options = {}) const;
    /// A column as UTF-8.
    std::vector<std::string> text(std::string_view name) const;

    /// These rows, in this order. Throws for one that is out of range.
    Table batch(const std::vector<Index>& rows) const;

    /// Appends a column. Throws for a name that is empty or taken, another length, or a tensor that is not a vector.
    Table& add(std::string name, const Tensor& numbers);
    Table& add(std::string name, const std::vector<std::string>& text);
    Table& add(std::string name, std::initializer_list<detail::ListEntry> numbers);
    template <class Number>
    requires std::is_arithmetic_v<Number> Table& add(std::string name, const std::vector<Number>& numbers) {
        detail::Column column{.name = std::move(name)};
        for (const Number number : numbers) column.push_number(number);
        return append(std::move(column));
    }

private:
    friend const detail::TableContents& detail::contents_of(const Table& table);

    void require_row(Index row) const;
    Table& append(detail::Column column);

    detail::TableContents contents_;
};

inline const detail::TableContents& detail::contents_of(const Table& table) { return table.contents_; }

}  // namespace ebb
