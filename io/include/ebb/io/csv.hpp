#pragma once

#include <cstdint>
#include <filesystem>

#include "ebb/io/table.hpp"

namespace ebb {

/// What is left unset is worked out from the file. Where the file does not settle it, the error names the option.
struct CsvOptions {
    char separator = 0;                  ///< Found among comma, semicolon, tab and '|'. A space stands for any run.
    char decimal = 0;                    ///< '.' or ','.
    Index header_line = 0;               ///< Counted from 1. All above it is skipped.
    std::vector<std::string> names{};    ///< Of the columns, for a file that has no header.
    std::optional<Index> footer_rows{};  ///< How many rows at the end, such as totals, are not data.
    std::uint64_t max_bytes = std::uint64_t{1} << 30;
    Index max_columns = 1 << 17;
    std::string encoding{};  ///< UTF-8, unless it is such as "windows-1252". A byte-order mark overrides it.
};

/// Reads CSV or TSV from a file or a pipe, in linear time and memory.
/// Throws, naming the line, for a row of another width, a broken quote, a repeated name, a header that is in
/// doubt, a row of totals, bytes that the encoding does not allow, or a limit passed.
Table read_csv(const std::filesystem::path& path, const CsvOptions& options = {});

struct CsvWriteOptions {
    std::vector<std::string> text{};  ///< Columns to write as they came, though they look like numbers.
};

/// Writes UTF-8, atomically, with commas; with tabs if the name ends in ".tsv". Cells go out as they came, except that
/// a column of numbers that was read with decimal commas gets points. Text that a spreadsheet would run as a formula
/// gets an apostrophe in front, which `read_csv` takes off again. Throws for a table with no columns, and for a name in
/// `options` that is none of them.
void write_csv(const std::filesystem::path& path, const Table& table, const CsvWriteOptions& options = {});

}  // namespace ebb
