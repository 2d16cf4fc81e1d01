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
};

/// Reads CSV or TSV in UTF-8, UTF-16, UTF-32 or Latin-1, from a file or a pipe, in linear time and memory.
/// Throws, naming the line, for a row of another width, a broken quote, a repeated name, or a limit passed.
Table read_csv(const std::filesystem::path& path, const CsvOptions& options = {});

/// Writes UTF-8, atomically, with commas; with tabs if the name ends in ".tsv". Text that a spreadsheet would run as a
/// formula gets an apostrophe in front, which `read_csv` takes off again. Throws for a table with no columns.
void write_csv(const std::filesystem::path& path, const Table& table);

}  // namespace ebb
