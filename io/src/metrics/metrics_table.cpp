#include <algorithm>
#include <charconv>
#include <limits>
#include <set>

#include "ebb/core/log.hpp"
#include "metrics/writers.hpp"
#include "tables/cells.hpp"
#include "tables/reading.hpp"

namespace ebb::detail {
namespace {

constexpr std::string_view byte_order_mark = "\uFEFF";

/// Most logs meet all their names in a few calls, and so never show a spare column.
constexpr int plain_widenings = 8;

[[noreturn]] void refuse_foreign(const FileName& file) {
    file.fail("expected a log with commas, whose first column is 'step'; move this file, or use another folder");
}

/// Whether `bytes` could be the start of our header.
bool starts_like_log(std::string_view bytes) {
    if (byte_order_mark.starts_with(bytes)) return true;
    if (bytes.starts_with(byte_order_mark)) bytes.remove_prefix(byte_order_mark.size());
    return std::string_view("step,").starts_with(bytes.substr(0, 5));
}

/// The text of the file, if there is one, up to its last line end. The `rest` may be half of a number.
std::string whole_lines(const FileName& file, std::string& rest) {
    if (std::error_code unknown; !std::filesystem::exists(file.path, unknown) && !unknown) return {};
    InputFile input(file.op, file.path);
    std::string bytes = input.read(input.size());
    const std::size_t whole = bytes.find_last_of("\r\n") + 1;
    if (whole == 0 ? !starts_like_log(bytes) : bytes.find('\0') < whole) refuse_foreign(file);
    rest = bytes.substr(whole);
    bytes.resize(whole);
    return decode_text(bytes, "UTF-8", file);
}

std::string joined_cells(const std::vector<std::string>& cells) {
    std::string line;
    for (const std::string& cell : cells) line += as_text(cell) + ',';
    line.pop_back();
    return line;
}

Index step_of(const Record& row, const FileName& file) {
    const std::string& cell = row.cells.front();
    Index step = 0;
    const auto [end, error] = std::from_chars(cell.data(), cell.data() + cell.size(), step);
    if (error == std::errc{} && end == cell.data() + cell.size()) return step;
    file.fail("line {}: expected a step, got {}", row.line, excerpt(cell));
}

/// Reads a log's table, row by row. Throws if it is no such table.
class LogReader {
public:
    explicit LogReader(const FileName& file)
        : file_(file),
          text_(whole_lines(file, unfinished)),
          records_(text_, 1, ',', std::numeric_limits<Index>::max()) {
        if (!records_.next(row)) return;
        if (row.problem != nullptr || row.cells.front() != "step") refuse_foreign(file);
        row.cells.resize(row.extent());
        columns = row.cells;
    }

    bool next() {
        if (!records_.next(row)) return false;
        if (row.problem != nullptr) file_.fail("line {}: {}", row.line, row.problem);
        if (row.extent() > columns.size()) {
            file_.fail("line {}: expected {} cells, got {}", row.line, columns.size(), row.extent());
        }
        row.cells.resize(row.extent());
        step = step_of(row, file_);
        return true;
    }

    std::vector<std::string> columns{"step"};
    std::string unfinished;
    Record row;
    Index step = 0;

private:
    const FileName& file_;
    std::string text_;
    RecordReader records_;
};

FileName table_in(const std::filesystem::path& folder) { return {"MetricsLog", folder / "metrics.csv"}; }

}  // namespace

std::map<std::string, Index> last_logged_steps(const std::filesystem::path& folder) {
    const FileName file = table_in(folder);
    std::map<std::string, Index> last;
    for (LogReader log(file); log.next();) {
        for (std::size_t i = 1; i < log.row.cells.size(); ++i) {
            if (!log.row.cells[i].empty()) last[log.columns[i]] = log.step;
        }
    }
    return last;
}

MetricsTable::MetricsTable(const std::filesystem::path& folder, std::optional<Index> resume_step)
    : file_(table_in(folder)) {
    rewrite({}, resume_step, false);
}

MetricsTable::~MetricsTable() {
    // A forked child must not replace the file that its parent is adding to.
    if (spare_columns_ == 0 || ::getpid() != process_) return;
    try {
        rewrite({}, {}, false);
    } catch (const std::exception& error) {
        write_log(LogLevel::info, error.what());  // The table is whole, and merely keeps its empty columns.
    }
}

void MetricsTable::rewrite(const std::vector<LoggedValue>& metrics, std::optional<Index> last_step, bool leave_room) {
    LogReader log(file_);
    std::vector<std::string> columns = log.columns;
    const std::set<std::string_view> present(log.columns.begin(), log.columns.end());
    for (const LoggedValue& metric : metrics) {
        if (!present.contains(metric.name)) columns.push_back(metric.name);
    }

    std::string text = joined_cells(columns);
    if (!is_ascii(text)) text.insert(0, byte_order_mark);
    const std::size_t names_end = text.size(), spare_columns = leave_room ? columns.size() : 0;
    text.append(spare_columns, ',').append(leave_room ? names_end : 0, ' ');
    const std::size_t header_end = text.size();
    text += '\n';
    while (log.next()) {
        if (last_step && log.step > *last_step) continue;
        text.append(joined_cells(log.row.cells)).append(columns.size() + spare_columns - log.row.cells.size(), ',');
        text += '\n';
    }
    file_.replace(text);
    if (!log.unfinished.empty()) {
        write_log(LogLevel::warning, fmt::format("{}: {}: dropped the unfinished last line, {}", file_.op,
                                                 file_.path.string(), excerpt(log.unfinished)));
    }
    positions_.clear();
    for (std::size_t i = 0; i < columns.size(); ++i) positions_.emplace(columns[i], i);
    named_columns_ = columns.size();
    spare_columns_ = spare_columns;
    names_end_ = names_end;
    header_end_ = header_end;
    is_marked_ = text.starts_with(byte_order_mark);
}

bool MetricsTable::name_spare_columns(const std::vector<std::string>& names) {
    // One spare column stays, to hold the blanks.
    if (names.size() >= spare_columns_) return false;
    const std::string added = ',' + joined_cells(names), commas(spare_columns_ - names.size(), ',');
    if (names_end_ + added.size() + commas.size() > header_end_ || !(is_marked_ || is_ascii(added))) return false;
    file_.overwrite(names_end_, added + commas);
    names_end_ += added.size();
    spare_columns_ -= names.size();
    for (const std::string& name : names) positions_.emplace(name, named_columns_++);
    return true;
}

void MetricsTable::add(Index step, const std::vector<LoggedValue>& metrics) {
    std::vector<std::string> new_names;
    for (const LoggedValue& metric : metrics) {
        if (!positions_.contains(metric.name)) new_names.push_back(metric.name);
    }
    if (!new_names.empty() && !name_spare_columns(new_names)) rewrite(metrics, {}, ++widenings_ > plain_widenings);

    std::map<std::size_t, double> cells;
    for (const LoggedValue& metric : metrics) cells.emplace(positions_.at(metric.name), metric.number);
    std::string line = fmt::format("{}", step);
    std::size_t column = 0;
    for (const auto& [position, number] : cells) {
        line.append(position - column, ',');
        column = position;
        // The sign of a NaN means nothing, and few readers know "-nan".
        line += std::isnan(number) ? "nan" : fmt::format("{}", number);
    }
    file_.append(line.append(named_columns_ + spare_columns_ - 1 - column, ',') + '\n');
}

}  // namespace ebb::detail
