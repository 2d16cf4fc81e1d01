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
std::string as_text(std::string_view cell) {
    std::string text = detail::resembles_formula(cell) ? "'" : "";
    for (const char c : cell) text.append(c == '"' ? 2 : 1, c);
    const bool is_bare = cell.find_first_of(",;\t|\"\r\n") == std::string_view::npos && detail::trim(cell) == cell;
    return is_bare ? text : '"' + text + '"';
}

/// A number goes out with a decimal point and no thousands marks, however it came in. Its minus sign is no formula.
std::string as_value(std::string_view cell, char decimal) {
    const auto number = detail::parse_number(detail::trim(cell), decimal == ',' ? ',' : '.');
    if (!number) return as_text(cell);
    if (cell.find_first_of(decimal == '.' ? ",\t" : ",.\t") == std::string_view::npos) {
        return cell.starts_with('-') ? std::string(cell) : as_text(cell);
    }
    const auto rival = decimal == 0 ? detail::parse_number(detail::trim(cell), ',') : std::nullopt;
    return rival && rival->value != number->value ? as_text(cell) : fmt::format("{}{}", number->value, number->unit);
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
    const auto end_row = [&] {
        line.back() = '\n';
        // A row with nothing in it would be skipped as a blank one.
        if (line.size() == columns.size()) line.insert(0, "NA");
        file.write(line);
        line.clear();
    };
    for (const detail::Column& column : columns) line += as_text(column.name) + separator;
    end_row();
    for (Index row = 0; row < table.size(); ++row) {
        for (const detail::Column& column : columns) line += as_value(column[row], column.decimal) + separator;
        end_row();
    }
    file.commit();
}

}  // namespace ebb
