#include <algorithm>
#include <map>
#include <unordered_set>
#include <utility>

#include "ebb/core/log.hpp"
#include "ebb/io/csv.hpp"
#include "tables/cells.hpp"
#include "tables/reading.hpp"

namespace ebb {
namespace detail {
namespace {

/// The layout of a file is judged from this many rows.
constexpr int sample_rows = 200;

/// The commonest number of cells in the first rows, and the share of those rows that have it.
struct Layout {
    char separator = ',';
    std::size_t width = 1, most_filled = 1;
    double agreement = 0;
};

/// Which decimal marks some cells can only be read with.
struct MarksSeen {
    bool point = false, comma = false;

    char only() const { return point == comma ? '\0' : point ? '.' : ','; }
};

MarksSeen marks_in(const Column& column) {
    MarksSeen seen;
    Index number_lead = 0;
    for (std::size_t row = 0; row < column.size(); ++row) {
        const std::string_view cell = trim(column[row]);
        if (cell.find_first_of(".,") == std::string_view::npos) continue;
        const bool point = parse_number(cell, '.').has_value(), comma = parse_number(cell, ',').has_value();
        number_lead += point || comma ? 1 : -1;
        seen.point |= point && !comma;
        seen.comma |= comma && !point;
    }
    return number_lead >= 0 ? seen : MarksSeen{};
}

/// 1,234 and 1.234 can be read two ways, and the rest of the column decides. Other columns may hold lists such as 1,2
/// or versions such as 1.2, so they can only confirm the mark that goes with the separator.
void choose_decimal_marks(std::vector<Column>& columns, char separator) {
    MarksSeen anywhere;
    for (Column& column : columns) {
        const MarksSeen seen = marks_in(column);
        column.decimal = seen.point ? '.' : seen.only();
        anywhere.point |= seen.point;
        anywhere.comma |= seen.comma;
    }
    const char usual = separator == ';' ? ',' : '.';
    for (Column& column : columns) {
        if (column.decimal != 0) continue;
        // Where commas separate cells, a point is a decimal point unless another column casts doubt on that.
        const bool is_plain = separator == ',' && !anywhere.comma && column.cells.find(',') == std::string::npos;
        if (is_plain || anywhere.only() == usual) column.decimal = usual;
    }
}

class CsvReader {
public:
    CsvReader(const FileName& file, std::string_view text, const CsvOptions& options)
        : file_(file), options_(options), text_(text), table_{.source = file.path.string()} {}

    TableContents read() {
        const Layout layout = find_layout();
        RecordReader records = reader(layout.separator);
        if (options_.names.empty()) find_header(records, layout);
        for (const std::string& name : options_.names.empty() ? header_.cells : options_.names) {
            table_.columns.push_back({.name = std::string(trim(name))});
        }
        for (Record record; records.next_or_empty(record);) add_row(record, layout.separator);
        drop_footer();
        if (options_.names.empty() && options_.header_line == 0) require_true_header();

        const auto is_margin = [](const Column& column) { return column.name.empty() && column.cells.empty(); };
        std::erase_if(table_.columns, is_margin);
        require_distinct_names();
        for (Column& column : table_.columns) column.decimal = options_.decimal;
        if (options_.decimal == 0) choose_decimal_marks(table_.columns, layout.separator);
        if (!options_.footer_rows) refuse_totals(table_, file_);
        return std::move(table_);
    }

private:
    RecordReader reader(char separator) const { return {text_, first_line_, separator, options_.max_columns}; }

    void skip_line() {
        text_.remove_prefix(std::min(text_.find('\n'), text_.size() - 1) + 1);
        ++first_line_;
    }

    Layout layout_with(char separator) const {
        Layout layout{.separator = separator};
        std::map<std::size_t, int> rows_of_width;
        RecordReader records = reader(separator);
        int rows = 0, most = 0;
        for (Record record; rows < sample_rows && records.next(record); ++rows) {
            if (record.problem != nullptr) continue;
            ++rows_of_width[record.cells.size()];
            layout.most_filled = std::max(layout.most_filled, record.filled());
        }
        for (const auto& [width, count] : rows_of_width) {
            if (count < most) continue;
            most = count;
            layout.width = width;
        }
        layout.most_filled = std::min(layout.most_filled, layout.width);
        layout.agreement = layout.width > 1 ? static_cast<double>(most) / rows : 0;
        return layout;
    }

    Layout find_layout() {
        char separator = options_.separator;
        // Excel's hint, as in "sep=;".
        if (text_.size() > 5 && fold_case(text_.substr(0, 4)) == "sep=" && text_[5] == '\n') {
            if (separator == 0) separator = text_[4];
            skip_line();
        }
        while (first_line_ < options_.header_line && !text_.empty()) skip_line();
        if (separator != 0) return layout_with(separator);

        // Commas also turn up in numbers and in prose, so they lose a tie unless they make far more columns.
        Layout best = layout_with(',');
        for (const char rival : {'|', ';', '\t'}) {
            const Layout layout = layout_with(rival);
            const bool ties = layout.width > 1 && layout.agreement == best.agreement && 2 * layout.width >= best.width;
            if (layout.agreement > best.agreement || ties) best = layout;
        }
        return best;
    }

    /// A title or a note has fewer cells than the table, or is padded to its width with empty ones.
    static bool is_title(const Record& record, const Layout& layout) {
        if (record.cells[0].starts_with("# ") && record.extent() > layout.width) return true;
        if (layout.width == 1) return false;
        const bool names_all_but_an_index = record.cells[0].empty() && record.filled() + 1 == layout.most_filled;
        if (record.filled() >= layout.most_filled || names_all_but_an_index) return false;
        // A header that is short of a name must not be passed over, for the first row to take its place.
        if (record.filled() > 2 && record.filled() + 1 >= layout.most_filled) return false;
        return record.cells.size() < layout.width || 2 * record.filled() <= layout.most_filled;
    }

    void find_header(RecordReader& records, const Layout& layout) {
        while (true) {
            if (!records.next(header_)) file_.fail("expected a header and rows, got none");
            require_whole(header_);
            if (options_.header_line != 0 || !is_title(header_, layout)) break;
            if (header_.cells.size() >= layout.width && !header_.cells[0].starts_with('#')) title_ = header_;
            write_log(LogLevel::info, fmt::format("{}: line {} is skipped as a title", table_.source, header_.line));
        }
        header_.cells.resize(header_.extent());
    }

    void require_whole(const Record& record) const {
        if (record.problem == nullptr) return;
        file_.fail("line {}, column {}: {}", record.line, record.cells.size(), record.problem);
    }

    void add_row(const Record& record, char separator) {
        require_whole(record);
        if (record.extent() == 0) return empty_lines_.push_back(record.line);
        const std::size_t width = table_.columns.size();
        if (record.cells.size() < width || record.extent() > width || !misfits_.empty()) {
            // A note under the table need not have its width.
            misfits_.push_back(record);
            if (std::ssize(misfits_) > options_.footer_rows.value_or(0)) refuse_width(misfits_[0], separator);
            return;
        }
        // Files that were joined end to end repeat their header.
        if (width > 1 && header_.cells.size() == width &&
            std::equal(header_.cells.begin(), header_.cells.end(), record.cells.begin())) {
            return empty_lines_.clear();
        }
        for (const Index line : std::exchange(empty_lines_, {})) {
            for (Column& column : table_.columns) column.push_back({});
            table_.lines.push_back(line);
        }
        for (std::size_t i = 0; i < width; ++i) table_.columns[i].push_back(record.cells[i]);
        table_.lines.push_back(record.line);
    }

    [[noreturn]] void refuse_width(const Record& record, char separator) const {
        const std::size_t width = table_.columns.size();
        const std::string shown = separator == '\t' ? "a tab" : fmt::format("'{}'", separator);
        if (record.cells.size() < width) {
            file_.fail("line {}, column {}: the row ends after {} of {} cells; it starts with {}", record.line,
                       excerpt(table_.columns[record.cells.size()].name), record.cells.size(), width,
                       excerpt(record.cells[0]));
        }
        file_.fail("line {}, column {}: expected {} cells, got {}; a cell that holds {} needs quotes", record.line,
                   width + 1, width, record.extent(), shown);
    }

    bool is_empty_row(std::size_t row) const {
        const auto is_empty = [row](const Column& column) { return column[row].empty(); };
        return std::all_of(table_.columns.begin(), table_.columns.end(), is_empty);
    }

    /// Empty rows do not count as part of a footer, but go with it.
    void drop_footer() {
        std::size_t rows = table_.lines.size();
        for (Index footer = options_.footer_rows.value_or(0) - std::ssize(misfits_); rows > 0; --rows) {
            if (!is_empty_row(rows - 1) && footer-- <= 0) break;
        }
        table_.lines.resize(rows);
        for (Column& column : table_.columns) {
            column.ends.resize(rows);
            column.cells.resize(rows == 0 ? 0 : column.ends.back());
        }
    }

    /// A name above a number shows a true header. Without one, the line may be data, under a header with gaps or under
    /// none; or a comment, though "# x,y" is also how NumPy writes a header.
    void require_true_header() const {
        std::size_t first = 0;
        while (first < table_.lines.size() && is_empty_row(first)) ++first;
        const Column* numbered = nullptr;
        for (const Column& column : table_.columns) {
            if (is_number(column.name)) {
                numbered = &column;
            } else if (!is_missing(column.name, true) && first < column.size() && is_number(column[first])) {
                return;
            }
        }
        const auto ask = [&](const char* doubt, Index line, Index next) {
            file_.fail("line {0} may be {1}, or the header; set .header_line to {0} or to {2}", line, doubt, next);
        };
        if (header_.cells[0].starts_with('#') && !table_.lines.empty())
            ask("a comment", header_.line, table_.lines[first]);
        if (title_.extent() > (numbered == nullptr ? 1 : 0)) ask("a title", title_.line, header_.line);
        if (numbered == nullptr) return;
        file_.fail("line {0}: expected names, got the number {1}; add a header, or set .header_line to {0}",
                   header_.line, excerpt(numbered->name));
    }

    void require_distinct_names() {
        std::unordered_set<std::string_view> names;
        for (std::size_t i = 0; i < table_.columns.size(); ++i) {
            std::string& name = table_.columns[i].name;
            if (name.empty()) name = fmt::format("Unnamed: {}", i);
            if (names.insert(name).second) continue;
            file_.fail("line {}, column {}: the name {} is taken", header_.line, i + 1, excerpt(name));
        }
    }

    const FileName& file_;
    const CsvOptions& options_;
    std::string_view text_;
    Index first_line_ = 1;
    Record header_, title_;  ///< The last title that had the table's width.
    std::vector<Record> misfits_;
    /// Rows of empty cells are missing values if data follows them. At the end, they are a spreadsheet's padding.
    std::vector<Index> empty_lines_;
    TableContents table_;
};

}  // namespace
}  // namespace detail

Table read_csv(const std::filesystem::path& path, const CsvOptions& options) {
    const detail::FileName file{"read_csv", path};
    if (options.decimal != 0 && options.decimal != '.' && options.decimal != ',') {
        file.fail("expected '.' or ',' as the decimal mark, got '{}'", options.decimal);
    }
    if (options.separator == '"' || options.separator == '\n' || options.separator == '\r') {
        file.fail("a quote or a line end cannot be the separator");
    }
    if (options.header_line < 0 || options.footer_rows.value_or(0) < 0) file.fail("lines and rows cannot be negative");
    const std::string text =
        detail::decode_text(detail::read_file(file.op, path, options.max_bytes), options.encoding, file);
    return Table(detail::CsvReader(file, text, options).read());
}

}  // namespace ebb
