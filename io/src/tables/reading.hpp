#pragma once

// The steps of `read_csv`: from bytes to text, from text to records, and the check of the table that they make.

#include "ebb/io/detail/file.hpp"
#include "ebb/io/table.hpp"

namespace ebb::detail {

/// A text file's bytes as UTF-8, with no byte-order mark and with "\n" for every kind of line end. Throws for what is
/// not text in the encoding that its byte-order mark states, or else the one that is `named`, or else UTF-8.
std::string decode_text(const std::string& bytes, const std::string& named, const FileName& file);

/// One row of a delimited file.
struct Record {
    /// How many cells hold something, and how many there are up to the last of those.
    std::size_t filled() const;
    std::size_t extent() const;

    std::vector<std::string> cells;
    Index line = 0;
    const char* problem = nullptr;  ///< What is wrong with the last cell, if the row could not be read to its end.
};

/// Splits text into records as RFC 4180 does. Blanks round a cell are dropped, and so are blank lines.
class RecordReader {
public:
    RecordReader(std::string_view text, Index first_line, char separator, Index max_cells)
        : rest_(text), line_(first_line), separator_(separator), max_cells_(max_cells) {}

    /// False at the end of the text. After a record with a problem, reading goes on from the next line.
    bool next(Record& record);
    /// The same, but it does not pass over rows of empty cells.
    bool next_or_empty(Record& record);

private:
    void read_record(Record& record);
    const char* read_cell(std::string& cell);
    std::string_view take_bare();
    void skip_line();

    std::string_view rest_;
    Index line_;
    char separator_;
    Index max_cells_;
};

/// Throws if one of the last rows holds the sums of those above it, or the last is labelled as totals.
void refuse_totals(const TableContents& table, const FileName& file);

}  // namespace ebb::detail
