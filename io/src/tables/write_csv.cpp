#include <algorithm>

#include "ebb/io/csv.hpp"
#include "ebb/io/detail/file.hpp"
#include "tables/cells.hpp"

namespace ebb {
namespace {

using detail::as_text, detail::Column, detail::is_ascii;

/// Whether a column was read with decimal commas, and holds nothing but numbers and gaps.
bool has_decimal_commas(const Column& column) {
    if (column.decimal != ',') return false;
    for (std::size_t row = 0; row < column.size(); ++row) {
        const std::string_view cell = detail::trim(column[row]);
        if (!detail::is_missing(cell, true) && !detail::parse_number(cell, ',')) return false;
    }
    return true;
}

/// Left as it was, 1.234 would read back as another number.
std::string converted_cell(std::string_view cell) {
    return detail::is_missing(detail::trim(cell), true) ? std::string(cell) : detail::with_decimal_point(cell);
}

}  // namespace

void write_csv(const std::filesystem::path& path, const Table& table, const CsvWriteOptions& options) {
    const detail::TableContents& contents = detail::contents_of(table);
    const std::vector<Column>& columns = contents.columns;
    std::vector<bool> converted(columns.size());
    std::transform(columns.begin(), columns.end(), converted.begin(), has_decimal_commas);
    for (const std::string& name : options.text) converted[&contents.column(name) - columns.data()] = false;

    detail::AtomicFile file("write_csv", path);
    if (columns.empty()) file.fail("the table has no columns");
    const char separator = detail::fold_case(path.extension().string()) == ".tsv" ? '\t' : ',';

    // Without a byte-order mark, spreadsheets read UTF-8 as the local code page.
    const auto is_plain = [](const Column& column) { return is_ascii(column.name) && is_ascii(column.cells); };
    if (!std::all_of(columns.begin(), columns.end(), is_plain)) file.write("\uFEFF");

    std::string line;
    const auto end_row = [&] {
        line.back() = '\n';
        // A row with nothing in it could be taken for a blank line, or for padding at the end.
        if (line.size() == columns.size()) line.insert(0, "NA");
        file.write(line);
        line.clear();
    };
    for (const Column& column : columns) line += as_text(column.name) + separator;
    end_row();
    for (Index row = 0; row < table.size(); ++row) {
        for (std::size_t i = 0; i < columns.size(); ++i) {
            line += (converted[i] ? as_text(converted_cell(columns[i][row])) : as_text(columns[i][row])) + separator;
        }
        end_row();
    }
    file.commit();
}

}  // namespace ebb
