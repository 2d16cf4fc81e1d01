// Any bytes give a table or an `Error`. What is written of a table reads back, with the same numbers.

#include "ebb/io/csv.hpp"

#include <cstdlib>

#include "ebb/core/log.hpp"
#include "ebb/io/preprocess.hpp"
#include "support/files.hpp"

namespace {

/// Whether `work` ran to its end. A refusal is a right answer, but running out of memory is not.
template <class Work>
bool succeeds(Work work) {
    try {
        work();
        return true;
    } catch (const ebb::OutOfMemory&) {
        std::abort();
    } catch (const ebb::Error&) {
        return false;
    }
}

void check_round_trip(const ebb::Table& table, const TemporaryFolder& folder) {
    // A column of row numbers keeps the layout from being in doubt, and any row from being blank.
    ebb::Table numbered = table;
    if (!succeeds([&] { numbered.add("row number", ebb::arange(table.size())); })) return;
    ebb::write_csv(folder / "copy", numbered);
    const ebb::Table copy =
        ebb::read_csv(folder / "copy", {.separator = ',', .decimal = '.', .header_line = 1, .footer_rows = 0});
    if (copy.size() != table.size() || copy.names() != numbered.names()) std::abort();
    for (const std::string& name : table.names()) {
        const auto numbers = [&](const ebb::Table& of) { return of.numbers(name, {.dtype = ebb::f64}).to_vector(); };
        std::vector<double> original;
        if (succeeds([&] { original = numbers(table); }) && numbers(copy) != original) std::abort();
    }
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): the name is libFuzzer's.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    static const TemporaryFolder folder;
    ebb::set_log_level(ebb::LogLevel::off);
    ebb::CsvOptions options{.max_columns = 256};
    if (size % 8 == 1) options.footer_rows = 2;
    if (size % 8 == 2) options.separator = ' ';
    if (size % 8 == 3) options.header_line = 2;
    if (size % 8 == 4) options.names = {"a", "b"};
    if (size % 8 == 5) options.encoding = "Shift_JIS";
    if (size % 8 == 6) options.encoding = "windows-1252";

    ebb::Table table;
    if (!succeeds([&] { table = ebb::read_csv(folder.write("input", {data, data + size}), options); })) return 0;
    for (const std::string& name : table.names()) {
        succeeds([&] { table.numbers(name, {.dtype = ebb::i64, .missing = 0}); });
        const ebb::Categories categories = ebb::Categories::fit(table, name, {.match_case = size % 3 == 0});
        if (categories.encode(table, name).size() != table.size()) std::abort();
    }
    check_round_trip(table, folder);
    return 0;
}
