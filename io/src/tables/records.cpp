#include <algorithm>

#include "tables/cells.hpp"
#include "tables/reading.hpp"

namespace ebb::detail {

std::size_t Record::filled() const { return cells.size() - std::count(cells.begin(), cells.end(), std::string_view{}); }

std::size_t Record::extent() const {
    std::size_t count = cells.size();
    while (count > 0 && cells[count - 1].empty()) --count;
    return count;
}

bool RecordReader::next(Record& record) {
    while (next_or_empty(record)) {
        if (record.problem != nullptr || record.extent() > 0) return true;
    }
    return false;
}

bool RecordReader::next_or_empty(Record& record) {
    while (!rest_.empty()) {
        const bool is_quoted = rest_.starts_with('"');
        read_record(record);
        if (record.problem != nullptr || is_quoted || record.cells.size() > 1 || !record.cells[0].empty()) return true;
    }
    return false;
}

void RecordReader::read_record(Record& record) {
    record.cells.clear();
    record.line = line_;
    while (true) {
        std::string& cell = record.cells.emplace_back();
        record.problem = std::ssize(record.cells) > max_cells_ ? "more columns than max_columns" : read_cell(cell);
        if (cell.starts_with('\'') && resembles_formula(cell)) cell.erase(0, 1);
        if (record.problem != nullptr || !rest_.starts_with(separator_)) return skip_line();
        rest_.remove_prefix(1);
    }
}

const char* RecordReader::read_cell(std::string& cell) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(separator_ == '\t' ? " " : " \t"), rest_.size()));
    // ="007" is how exporters keep a spreadsheet from dropping the zeros.
    if (rest_.starts_with("=\"")) rest_.remove_prefix(1);
    if (!rest_.starts_with('"')) {
        cell = take_bare();
        return nullptr;
    }
    for (bool first = true; rest_.starts_with('"'); first = false) {
        const std::size_t close = rest_.find('"', 1);
        if (close == std::string_view::npos) return "a quote is never closed";
        cell.append(first ? "" : "\"").append(rest_.substr(1, close - 1));
        rest_.remove_prefix(close + 1);
    }
    line_ += std::count(cell.begin(), cell.end(), '\n');
    return take_bare().empty() ? nullptr : "text follows a closing quote; a quote inside quotes is written twice";
}

std::string_view RecordReader::take_bare() {
    const auto* end = std::find_if(rest_.begin(), rest_.end(), [this](char c) { return c == separator_ || c == '\n'; });
    const std::string_view bare = rest_.substr(0, end - rest_.begin());
    rest_.remove_prefix(bare.size());
    return trim(bare);
}

void RecordReader::skip_line() {
    const std::size_t end = rest_.find('\n');
    rest_.remove_prefix(end == std::string_view::npos ? rest_.size() : end + 1);
    ++line_;
}

}  // namespace ebb::detail
