#include <algorithm>
#include <charconv>
#include <limits>

#include "ebb/core/log.hpp"
#include "metrics/writers.hpp"
#include "tables/cells.hpp"
#include "tables/reading.hpp"

namespace ebb::detail {
namespace {

constexpr std::string_view byte_order_mark = "\uFEFF";

[[noreturn]] void refuse_foreign(const FileName& file) {
    file.fail("expected a log with commas, whose first column is 'step'; move this file, or use another folder");
}

/// Whether `bytes` could be the start of our header.
bool starts_like_log(std::string_view bytes) {
    if (byte_order_mark.starts_with(bytes)) return true;
    if (bytes.starts_with(byte_order_mark)) bytes.remove_prefix(byte_order_mark.size());
    return std::string_view("step,").starts_with(bytes.substr(0, 5));
}

/// The text of the file, if there is one, up to its last line end. What follows that may be half of a number.
std::string whole_lines(const FileName& file) {
    if (std::error_code unknown; !std::filesystem::exists(file.path, unknown) && !unknown) return {};
    InputFile input(file.op, file.path);
    std::string bytes = input.read(input.size());
    const std::size_t whole = bytes.find_last_of("\r\n") + 1;
    if (whole == 0 ? !starts_like_log(bytes) : bytes.find('\0') < whole) refuse_foreign(file);
    if (whole < bytes.size()) {
        write_log(LogLevel::warning, fmt::format("{}: {}: dropped the unfinished last line, {}", file.op,
                                                 file.path.string(), excerpt(bytes.substr(whole))));
    }
    bytes.resize(whole);
    return decode_text(bytes, "UTF-8", file);
}

std::string csv_line(const std::vector<std::string>& cells) {
    std::string line;
    for (const std::string& cell : cells) line += cell + ',';
    line.back() = '\n';
    return line;
}

Index step_of(const Record& row, const FileName& file) {
    const std::string& cell = row.cells.front();
    Index step = 0;
    const auto [end, error] = std::from_chars(cell.data(), cell.data() + cell.size(), step);
    if (error == std::errc{} && end == cell.data() + cell.size()) return step;
    file.fail("line {}: expected a step, got {}", row.line, excerpt(cell));
}

}  // namespace

MetricsTable::MetricsTable(const std::filesystem::path& folder, std::optional<Index> resume_step)
    : file_({"MetricsLog", folder / "metrics.csv"}) {
    rewrite({}, resume_step);
}

void MetricsTable::rewrite(const std::vector<LoggedValue>& metrics, std::optional<Index> last_step) {
    const std::string before = whole_lines(file_);
    RecordReader reader(before, 1, ',', std::numeric_limits<Index>::max());
    Record row;
    std::vector<std::string> columns = reader.next(row) ? row.cells : std::vector<std::string>{"step"};
    if (row.problem != nullptr || columns.front() != "step") refuse_foreign(file_);
    const std::size_t width = columns.size();
    for (const LoggedValue& metric : metrics) {
        if (std::find(columns.begin(), columns.end(), metric.name) == columns.end()) columns.push_back(metric.name);
    }

    std::string after;
    const auto add_line = [&](std::vector<std::string> cells) {
        cells.resize(columns.size());
        std::transform(cells.begin(), cells.end(), cells.begin(), as_text);
        after += csv_line(cells);
    };
    add_line(columns);
    if (!is_ascii(after)) after.insert(0, byte_order_mark);
    while (reader.next(row)) {
        if (row.problem != nullptr) file_.fail("line {}: {}", row.line, row.problem);
        if (row.extent() > width) file_.fail("line {}: expected {} cells, got {}", row.line, width, row.extent());
        if (const Index step = step_of(row, file_); !last_step || step <= *last_step) add_line(std::move(row.cells));
    }
    file_.replace(after);
    columns_ = std::move(columns);
}

void MetricsTable::add(Index step, const std::vector<LoggedValue>& metrics) {
    const auto column_of = [&](const LoggedValue& metric) {
        return std::find(columns_.begin(), columns_.end(), metric.name) - columns_.begin();
    };
    const auto is_new = [&](const LoggedValue& metric) { return column_of(metric) == std::ssize(columns_); };
    if (std::any_of(metrics.begin(), metrics.end(), is_new)) rewrite(metrics, {});

    std::vector<std::string> cells(columns_.size());
    cells.front() = fmt::format("{}", step);
    // The sign of a NaN means nothing, and few readers know "-nan".
    for (const LoggedValue& metric : metrics) {
        cells[column_of(metric)] = std::isnan(metric.number) ? "nan" : fmt::format("{}", metric.number);
    }
    file_.append(csv_line(cells));
}

}  // namespace ebb::detail
