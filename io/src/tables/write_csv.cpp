#include <algorithm>

#include "ebb/io/csv.hpp"
#include "file.hpp"
#include "tables/cells.hpp"

namespace ebb {
namespace {

bool is_ascii(std::string_view text) {
    return std::all_of(text.begin(), text.end(), [](char c) { return (c & 0x80) == 0; });
}

/// Quotes guard against every common separator, since a spreadsheet may split at another than ours.
void append_cell(std::string& line, std::string_view cell, bool is_number) {
    const bool guarded = !is_number && detail::resembles_formula(cell);
    const bool quoted = cell.find_first_of(",;\t|\"\r\n") != std::string_view::npos || detail::trim(cell) != cell;
    if (quoted) line += '"';
    if (guarded) line += '\'';
    for (const char c : cell) line.append(c == '"' ? 2 : 1, c);
    if (quoted) line += '"';
}

}  // namespace

void write_csv(const std::filesystem::path& path, const Table& table) {
    const std::vector<detail::Column>& columns = detail::contents_of(table).columns;
    detail::AtomicFile file("write_csv", path);
    if (columns.empty()) file.fail("the table has no columns");
    const char separator = detail::fold_case(path.extension().string()) == ".tsv" ? '\t' : ',';

    // Without a byte-order mark, spreadsheets read UTF-8 as the local code page.
    const auto is_plain = [](const detail::Column& column) { return is_ascii(column.name) && is_ascii(column.cells); };
    if (!std::all_of(columns.begin(), columns.end(), is_plain)) file.write("\uFEFF");

    std::string line;
    const auto write_row = [&](auto cell_of, bool numbers_allowed) {
        line.clear();
        for (const detail::Column& column : columns) {
            const std::string_view cell = cell_of(column);
            append_cell(line, cell, numbers_allowed && cell.starts_with('-') && detail::is_number(cell));
            line += separator;
        }
        line.back() = '\n';
        // A row with nothing in it would be skipped as a blank one.
        if (line.size() == columns.size()) line.insert(0, "NA");
        file.write(line);
    };
    write_row([](const detail::Column& column) { return std::string_view(column.name); }, false);
    for (Index row = 0; row < table.size(); ++row) {
        write_row([row](const detail::Column& column) { return column[row]; }, true);
    }
    file.commit();
}

}  // namespace ebb
