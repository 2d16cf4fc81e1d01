// Archives of arrays, and the metrics log. tools/check_data.py reads the same with NumPy and TensorBoard.

#include "support/files.hpp"

#include <sys/resource.h>

#include <csignal>

#include "ebb/io.hpp"
#include "support/catch.hpp"
#include "support/warnings.hpp"

using namespace ebb;
using namespace std::string_literals;
namespace fs = std::filesystem;

namespace {

using Arrays = std::map<std::string, Tensor>;

bool same_arrays(const Arrays& a, const Arrays& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end(), [](const auto& x, const auto& y) {
        return x.first == y.first && x.second.dtype() == y.second.dtype() && x.second.shape() == y.second.shape() &&
               x.second.to_vector() == y.second.to_vector();
    });
}

std::string replace_all(std::string text, const std::string& from, const std::string& to) {
    for (auto at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
        text.replace(at, from.size(), to);
    }
    return text;
}

std::vector<fs::path> event_files(const fs::path& folder) {
    std::vector<fs::path> files(fs::directory_iterator(folder), fs::directory_iterator{});
    std::erase(files, folder / "metrics.csv");
    std::sort(files.begin(), files.end());
    return files;
}

}  // namespace

TEST_CASE("an npz file gives back what was written") {
    const TemporaryFolder folder;
    const Arrays arrays{{"layer/wéight", transpose(randn({2, 3}))},
                        {"scalar.npy", full({}, 2, f64)},
                        {"none", zeros({2, 0}, u8)},
                        {"mask", arange(3) > 0},
                        {"long", arange(200'000)}};
    write_npz(folder / "plain.npz", arrays);
    write_npz(folder / "small.npz", arrays, {.compress = true});
    write_npz(folder / "empty.npz", {});
    CHECK(same_arrays(read_npz(folder / "plain.npz"), arrays));
    CHECK(same_arrays(read_npz(folder / "small.npz"), arrays));
    CHECK(read_npz(folder / "empty.npz").empty());
    CHECK(fs::file_size(folder / "small.npz") < fs::file_size(folder / "plain.npz") / 4);

    CHECK(read_npz(folder / "small.npz", {.names = {"mask"}, .max_bytes = 1000}).size() == 1);
    CHECK_THROWS_WITH(read_npz(folder / "small.npz", {.max_bytes = 1000}), ContainsSubstring("at most 1000 bytes"));
    CHECK_THROWS_WITH(read_npz(folder / "small.npz", {.names = {"x"}}), EndsWith("no array is named 'x'"));
    for (const std::string& name : {""s, "a\0b"s, "\xE9"s}) {
        CHECK_THROWS_WITH(write_npz(folder / "plain.npz", {{name, ones({1})}}), ContainsSubstring("expected a name"));
    }
    CHECK(same_arrays(read_npz(folder / "plain.npz"), arrays));
}

TEST_CASE("a damaged npz file never gives other numbers") {
    const TemporaryFolder folder;
    const Arrays arrays{{"first", arange(5)}, {"other", ones({2})}};
    const auto read = [&](const std::string& bytes) { return read_npz(folder.write("bad.npz", bytes)); };
    for (const bool compress : {false, true}) {
        write_npz(folder / "good.npz", arrays, {.compress = compress});
        const std::string whole = file_bytes(folder / "good.npz");
        for (std::size_t at = 0; at < whole.size(); ++at) {
            INFO("byte " << at);
            CHECK_THROWS_WITH(read(whole.substr(0, at)), ContainsSubstring("bad.npz"));
            std::string changed = whole;
            changed[at] ^= 4;
            try {
                // No checksum covers the names.
                for (const auto& [name, x] : read(changed)) {
                    CHECK(x.to_vector() == arrays.at(x.dtype() == i64 ? "first" : "other").to_vector());
                }
            } catch (const Error& error) {
                CHECK_THAT(error.what(), ContainsSubstring("bad.npz"));
            }
        }
        CHECK_THROWS_WITH(read(replace_all(whole, "other", "first")), ContainsSubstring("bad.npz"));
    }
    write_npy(folder / "one.npy", ones({2}));
    CHECK_THROWS_WITH(read_npz(folder / "one.npy"), EndsWith("use read_npy"));
}

TEST_CASE("an npz file that claims more than its bytes could hold is refused") {
    const TemporaryFolder folder;
    write_npz(folder / "x.npz", {{"x", zeros({100})}}, {.compress = true});
    const std::string bomb = replace_all(file_bytes(folder / "x.npz"), "\x10\2\0\0"s, "\0\0\0\x7F"s);  // 528 bytes
    CHECK_THROWS_WITH(read_npz(folder.write("x.npz", bomb)), ContainsSubstring("more bytes than the file can hold"));
}

TEST_CASE("a table takes vectors and lists of numbers") {
    Table table;
    table.add("a", std::vector{0.1F, 2.F}).add("b", std::vector{true, false}).add("c", {9007199254740993, 0.5});
    table.add("d", {"x", "y"}).add("e", {0, Real(1)}).add("f", std::vector<std::uint8_t>{65, 66});
    std::string cells;
    for (const std::string& name : table.names()) cells += table.text(name)[0] + ' ' + table.text(name)[1] + ' ';
    CHECK(cells == "0.1 2 1 0 9007199254740993 0.5 x y 0 1 65 66 ");
    CHECK_THROWS_WITH(table.add("g", {1}), "Table::add: expected 2 rows for 'g', got 1");
}

TEST_CASE("a metrics log gains rows and columns, and drops rows only when told where it resumes") {
    const TemporaryFolder folder;
    const fs::path run = folder / "runs/first", csv = run / "metrics.csv";
    {
        MetricsLog log(run);
        log.add(1, {{"loss", 0.5}});
        log.add(2, {{"rate", tensor({2})}, {"loss", Real(0.1)}});
        log.add(3, {{"loss", -NAN}, {"rate", -INFINITY}});
        CHECK(file_bytes(csv) == "step,loss,rate\n1,0.5,\n2,0.1,2\n3,nan,-inf\n");
        CHECK_THROWS_WITH(MetricsLog(run), ContainsSubstring("another MetricsLog"));
    }
    MetricsLog(run).add(4, {{"rate", 0}});
    CHECK(file_bytes(csv) == "step,loss,rate\n1,0.5,\n2,0.1,2\n3,nan,-inf\n4,,0\n");
    MetricsLog(run, {.resume_step = 2}).add(3, {{"loss", 7}});
    CHECK(file_bytes(csv) == "step,loss,rate\n1,0.5,\n2,0.1,2\n3,7,\n");

    const std::vector<fs::path> events = event_files(run);
    REQUIRE(events.size() == 3);
    const std::string start_at_three = "\x10\3\x3A\2\x08\1";
    CHECK_THAT(file_bytes(events[1]), !ContainsSubstring("\x3A\2\x08\1"));
    CHECK_THAT(file_bytes(events[2]), ContainsSubstring(start_at_three));
}

TEST_CASE("a new run's log sets aside the earlier one, and nothing else") {
    const TemporaryFolder folder;
    const testing::Warnings warnings;
    folder.write("notes.txt", "mine");
    MetricsLog(folder.path(), {.resume_step = 0}).add(5, {{"loss", 1}});
    MetricsLog(folder.path()).add(5, {{"score", 9}});
    CHECK(warnings.all.empty());

    MetricsLog(folder.path(), {.resume_step = 0}).add(7, {{"loss", 2}});
    MetricsLog(folder.path()).add(7, {{"loss", 3}});
    CHECK(file_bytes(folder / "earlier-1/metrics.csv") == "step,loss,score\n5,1,\n5,,9\n");
    CHECK(file_bytes(folder / "earlier-2/metrics.csv") == "step,loss\n7,2\n");
    CHECK(file_bytes(folder / "metrics.csv") == "step,loss\n7,3\n");
    CHECK(event_files(folder / "earlier-1").size() == 2);
    CHECK(file_bytes(folder / "notes.txt") == "mine");
    REQUIRE(warnings.all.size() == 2);
    CHECK_THAT(warnings.all[0], EndsWith("/earlier-1"));

    // The numbers stay in the order of the runs, and a link's target is kept.
    fs::remove_all(folder / "earlier-1");
    fs::rename(folder / "metrics.csv", folder / "target.csv");
    fs::create_symlink("target.csv", folder / "metrics.csv");
    MetricsLog(folder.path(), {.resume_step = 0}).add(1, {{"loss", 4}});
    CHECK(file_bytes(folder / "earlier-3/metrics.csv") == "step,loss\n7,3\n");
    CHECK(file_bytes(folder / "target.csv") == "step,loss\n7,3\n");
}

TEST_CASE("a metrics log that keeps meeting new names is seldom rewritten, and is whole throughout") {
    const TemporaryFolder folder, killed;
    const fs::path csv = folder / "metrics.csv";
    constexpr int count = 400;
    const auto name_of = [](int i) { return fmt::format("{}/{}", i < 300 ? "layer" : "é, \"x\"", i); };
    std::optional<MetricsLog> log(folder.path());
    int rewrites = 0;
    for (int i = 0; i < count; ++i) {
        fs::create_hard_link(csv, folder / "before");
        log->add(i, {{name_of(i), static_cast<double>(i)}});
        rewrites += fs::equivalent(csv, folder / "before") ? 0 : 1;
        fs::remove(folder / "before");
    }
    CHECK(rewrites < 20);

    const Table table = read_csv(csv);
    REQUIRE(table.names().size() == count + 1);
    for (int i = 0; i < count; ++i) CHECK(table.text(name_of(i)).at(i) == std::to_string(i));
    killed.write("metrics.csv", file_bytes(csv));
    const MetricsLog resumed(killed.path(), {.resume_step = count});
    log.reset();
    const std::string closed = file_bytes(csv);
    CHECK_THAT(closed, EndsWith(",399\n"));
    CHECK((file_bytes(killed / "metrics.csv") == closed));
}

TEST_CASE("an event is framed and encoded as TensorBoard's writer does it") {
    const TemporaryFolder folder;
    MetricsLog(folder.path()).add(300, {{"loss", 0.5}});
    const std::string bytes = file_bytes(event_files(folder.path()).at(0)), last = bytes.substr(bytes.size() - 43);
    // All but the time, and the checksum that covers it.
    CHECK(last.substr(0, 13) == "\x1B\x00\x00\x00\x00\x00\x00\x00\x1A\x0D\x9E\x13\x09"s);
    CHECK(last.substr(21, 18) == "\x10\xAC\x02\x2A\x0D\x0A\x0B\x0A\x04\x6C\x6F\x73\x73\x15\x00\x00\x00\x3F"s);
}

TEST_CASE("a metrics log carries on after a kill at any byte") {
    const TemporaryFolder folder;
    const testing::Warnings warnings;
    const std::string header = "\uFEFFstep,\"é,1\"\n", whole = header + "10,0.125\n20,0.25\n";
    for (std::size_t length = 0; length <= whole.size(); ++length) {
        const std::string left = whole.substr(0, length);
        folder.write("metrics.csv", left);
        MetricsLog(folder.path()).add(30, {{"é,1", 3}});
        CHECK(file_bytes(folder / "metrics.csv") ==
              (length < header.size() ? header : left.substr(0, left.rfind('\n') + 1)) + "30,3\n");
    }
    CHECK(warnings.all.size() == whole.size() - 3);
}

TEST_CASE("a metrics log leaves no part of a row that does not fit") {
    const TemporaryFolder folder;
    MetricsLog log(folder.path());
    log.add(1, {{"loss", 1}});
    rlimit before{};
    ::getrlimit(RLIMIT_FSIZE, &before);
    const rlimit tight{fs::file_size(folder / "metrics.csv") + 3, before.rlim_max};
    const auto handler = std::signal(SIGXFSZ, SIG_IGN);
    ::setrlimit(RLIMIT_FSIZE, &tight);
    std::string problem;
    try {
        log.add(2, {{"loss", 0.125}});
    } catch (const Error& error) {
        problem = error.what();
    }
    ::setrlimit(RLIMIT_FSIZE, &before);
    std::signal(SIGXFSZ, handler);
    CHECK_THAT(problem, ContainsSubstring("metrics.csv: cannot write"));
    log.add(3, {{"loss", 3}});
    CHECK(file_bytes(folder / "metrics.csv") == "step,loss\n1,1\n3,3\n");
}

TEST_CASE("a metrics log keeps names as text, and refuses what it could not read back") {
    const TemporaryFolder folder;
    for (int run = 0; run < 2; ++run) MetricsLog(folder.path()).add(run, {{"=1+1", 1}, {" a \"b\"", 2}, {"'@x", 3}});
    const std::string written = file_bytes(folder / "metrics.csv");
    CHECK(written == "step,'=1+1,\" a \"\"b\"\"\",''@x\n0,1,2,3\n1,1,2,3\n");
    CHECK(read_csv(folder / "metrics.csv").numbers("=1+1").size() == 2);

    MetricsLog log(folder.path());
    for (const char* name : {"", " ", "step", "a\nb", "\xE9", "twice"}) {
        CHECK_THROWS_WITH(log.add(1, {{"twice", 1}, {name, 1}}), StartsWith("MetricsLog::add: expected"));
    }
    CHECK_THROWS_WITH(log.add(-1, {{"loss", 1}}), EndsWith("got -1"));
    CHECK_THROWS_WITH(log.add(1, {{"loss", ones({2})}}), StartsWith("LoggedValue:"));
    CHECK(file_bytes(folder / "metrics.csv") == written);
}

TEST_CASE("a metrics log leaves another program's file alone") {
    const TemporaryFolder folder;
    for (const std::string text :
         {"epoch,step\n1,2\n", "notes", "step;loss\n1;2\n", "step,a\nlast,1\n", "step\n1,2\n"}) {
        folder.write("metrics.csv", text);
        CHECK_THROWS_WITH(MetricsLog(folder.path(), {.resume_step = 0}), ContainsSubstring("metrics.csv: "));
        CHECK(file_bytes(folder / "metrics.csv") == text);
    }
}
