#include "ebb/core/math.hpp"
#include "ebb/core/random.hpp"
#include "ebb/core/reduce.hpp"
#include "ebb/io/csv.hpp"
#include "program.hpp"
#include "support/catch.hpp"

using namespace ebb;

namespace {

/// Houses whose price is a curve in their area that differs by town, with noise of deviation 2000.
/// A house is "=dear" if its price without the noise is over 250,000.
std::string houses(int count, std::uint64_t seed) {
    Rng rng(seed);
    std::string file = "address,area,town,price,band\n";
    for (int i = 0; i < count; ++i) {
        const double area = 40 + 100 * rng.uniform();
        const Index town = rng.below(3);
        const double price = 1e5 + 10 * area * area * static_cast<double>(town + 1);
        file += fmt::format("\"{} High St, flat {}\",{:.2f},{},{:.0f},{}\n", i, seed, area,
                            std::array{"Bath", "Zürich", "York"}[town], price + 2000 * rng.normal(),
                            price > 250'000 ? "=dear" : "cheap");
    }
    return file;
}

double figure_after(const std::string& label, const Outcome& outcome) {
    REQUIRE_THAT(outcome.last_line(), StartsWith(label));
    return std::stod(outcome.last_line().substr(label.size()));
}

}  // namespace

TEST_CASE("tabular learns a regression, and its saved model predicts the same") {
    const TemporaryFolder folder;
    folder.write("known.csv", houses(600, 1));
    folder.write("new.csv", houses(50, 2));
    const Outcome trained =
        run(folder, "tabular", {"known.csv", "--target", "Price", "--ignore", "band", "--predict", "new.csv"});
    INFO(trained.err);
    REQUIRE(trained.status == 0);
    CHECK_THAT(trained.out, ContainsSubstring("leaving out 'address'"));
    CHECK(figure_after("test R2", trained) > 0.99);
    const Table table = read_csv(folder / "out/tabular/predictions.csv");
    CHECK(mean(abs(table.numbers("predicted_price") - table.numbers("price"))) < 6000);

    std::filesystem::remove(folder / "known.csv");
    CHECK(run(folder, "tabular", {"--model", "out/tabular/model.safetensors", "--predict", "new.csv", "--out", "later"})
              .status == 0);
    CHECK(file_bytes(folder / "later/predictions.csv") == file_bytes(folder / "out/tabular/predictions.csv"));
}

TEST_CASE("tabular learns classes, and finds a second file's columns by name") {
    const TemporaryFolder folder;
    folder.write("known.csv", houses(600, 1));
    const Outcome trained = run(folder, "tabular", {"known.csv", "--target", "band", "--ignore", "price"});
    CHECK(figure_after("test accuracy", trained) > 95);

    folder.write("new.csv", "For sale\r\nTOWN;Area\r\nyork;130,5\r\nZ\xFCrich;45\r\n");
    CHECK_THAT(run(folder, "tabular", {"--predict", "new.csv"}).err, ContainsSubstring("(here --encoding)"));
    REQUIRE(run(folder, "tabular", {"--predict", "new.csv", "--encoding", "windows-1252"}).status == 0);
    CHECK_THAT(file_bytes(folder / "out/tabular/predictions.csv"),
               ContainsSubstring("york,130.5,'=dear,") && ContainsSubstring("Zürich,45,cheap,"));
}

TEST_CASE("tabular hands back the columns that it does not use as they came") {
    const TemporaryFolder folder;
    folder.write("known.csv", houses(60, 1));
    REQUIRE(run(folder, "tabular", {"known.csv", "--target", "band", "--ignore", "price", "--epochs", "1"}).status ==
            0);
    folder.write("new.csv", "lot;town;area;owner\n1,234;York;130,5;\xA3ucja\n");
    REQUIRE(run(folder, "tabular", {"--predict", "new.csv", "--encoding", "windows-1250"}).status == 0);
    CHECK_THAT(file_bytes(folder / "out/tabular/predictions.csv"), ContainsSubstring("\n\"1,234\",York,130.5,Łucja,"));
}

TEST_CASE("tabular keeps earlier models and predictions") {
    const TemporaryFolder folder;
    folder.write("known.csv", houses(60, 1));
    const Arguments train{"known.csv", "--target", "price", "--epochs", "1", "--predict", "known.csv", "--out", "."};
    REQUIRE(run(folder, "tabular", train).status == 0);
    const std::string model = file_bytes(folder / "model.safetensors"),
                      guesses = file_bytes(folder / "predictions.csv");
    CHECK(run(folder, "tabular", train + Arguments{"--lr", "1e38"}).status == 1);
    REQUIRE(run(folder, "tabular", train + Arguments{"--seed", "2"}).status == 0);
    CHECK((file_bytes(folder / "earlier-1/model.safetensors") == model));
    CHECK(file_bytes(folder / "earlier-1/predictions.csv") == guesses);

    folder.write("new.csv", "area,town,band\n50,Ely,cheap\n");
    const Arguments predict{"--predict", "new.csv", "--out", "."};
    CHECK_THAT(run(folder, "tabular", predict).err, ContainsSubstring("(here --allow-unknown)"));
    REQUIRE(run(folder, "tabular", predict + Arguments{"--allow-unknown"}).status == 0);
    CHECK(read_csv(folder / "earlier-2/predictions.csv").size() == 60);
    CHECK(std::filesystem::exists(folder / "model.safetensors"));
}

TEST_CASE("tabular never spreads out all of a file's categories at once") {
    const TemporaryFolder folder;
    std::string file = "a,b,y\n";
    for (int row = 0; row < 60'000; ++row) file += fmt::format("a{},b{},c{}\n", row % 990, row * 7 % 989, row % 900);
    folder.write("wide.csv", file);
    const Outcome outcome =
        run(folder, "tabular",
            {"wide.csv", "--target", "y", "--predict", "wide.csv", "--epochs", "1", "--hidden", "2", "--batch", "256"});
    REQUIRE(outcome.status == 0);
    CHECK(read_csv(folder / "out/tabular/predictions.csv").size() == 60'000);
    // The inputs would take 475 MB, and the outputs 216 MB. A sanitizer takes much of its own.
    const bool sanitized = std::getenv("ASAN_OPTIONS") != nullptr || std::getenv("TSAN_OPTIONS") != nullptr;
    if (!sanitized) CHECK(outcome.peak_kilobytes < 200'000);
}

TEST_CASE("tabular refuses bad input in one line, before it trains") {
    const TemporaryFolder folder;
    folder.write("good.csv", houses(60, 1));
    folder.write("gap.csv", houses(60, 1) + "x,,York,1,cheap\n");
    folder.write("typo.csv", houses(60, 1) + "x,5O,York,1,cheap\n");
    folder.write("no-target.csv", houses(60, 1) + "x,50,York,1,\n");
    folder.write("other.csv", "town\nYork\n");
    const std::pair<Arguments, std::string> refusals[] = {
        {{"good.csv"}, "--target COLUMN"},
        {{"absent.csv", "--target", "price"}, "absent.csv"},
        {{"good.csv", "--target", "cost"}, "no column is named 'cost'"},
        {{"good.csv", "--target", "address"}, "60 different values"},
        {{"good.csv", "--target", "price", "--predict", "other.csv"}, "other.csv: no column is named 'area'"},
        {{"gap.csv", "--target", "price"}, "line 62, column 'area': an empty cell is a missing value"},
        {{"typo.csv", "--target", "price"}, "line 62, column 'area': '5O' is not a number"},
        {{"no-target.csv", "--target", "band"}, "line 62, column 'band': the target is missing"},
        {{"--predict", "good.csv"}, "model.safetensors"}};
    for (const auto& refusal : refusals) {
        const Outcome outcome = run(folder, "tabular", refusal.first);
        CHECK(outcome.status == 1);
        CHECK_THAT(outcome.err, ContainsSubstring(refusal.second));
        CHECK(outcome.err.find('\n') == outcome.err.size() - 1);
        CHECK_THAT(outcome.out, !ContainsSubstring("epoch"));
    }
    CHECK(run(folder, "tabular", {"gap.csv", "--target", "price", "--impute"}).status == 0);
    CHECK_THAT(run(folder, "tabular", {"no-target.csv", "--target", "band", "--impute"}).out,
               ContainsSubstring("leaving out 1 rows"));
}
