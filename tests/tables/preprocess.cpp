#include "ebb/io/preprocess.hpp"

#include <algorithm>

#include "ebb/core/log.hpp"
#include "ebb/io/batches.hpp"
#include "ebb/io/checkpoint.hpp"
#include "support/catch.hpp"
#include "support/files.hpp"
#include "support/gradient_check.hpp"

using namespace ebb;
using Texts = std::vector<std::string>;
using Numbers = std::vector<double>;

namespace {

/// Collects the log for as long as it lives.
struct Log {
    Log() {
        set_log_sink([this](LogLevel, std::string_view message) { text += message; });
    }
    ~Log() { set_log_sink({}); }

    std::string text;
};

Table houses(const Texts& areas, const Texts& towns) { return Table().add("area", areas).add("town", towns); }

}  // namespace

TEST_CASE("a split is a seeded partition") {
    const Split split = random_split(100, {.held_out = 0.25, .seed = 1});
    CHECK(split.test.size() == 25);
    std::vector<Index> all(100);
    std::merge(split.train.begin(), split.train.end(), split.test.begin(), split.test.end(), all.begin());
    CHECK(all == arange(100).to_vector<Index>());
    CHECK(random_split(100, {.held_out = 0.25, .seed = 1}).test == split.test);
    CHECK(random_split(100, {.held_out = 0.25, .seed = 2}).test != split.test);

    for (const double extreme : {0.001, 0.999}) CHECK(random_split(2, {.held_out = extreme}).test.size() == 1);
    CHECK_THROWS_WITH(random_split(1), ContainsSubstring("got 1"));
    for (const double wrong : Numbers{0, 1, NAN}) CHECK_THROWS_AS(random_split(9, {.held_out = wrong}), Error);
}

TEST_CASE("a stratified split holds out each class in proportion, and trains on each") {
    std::vector<Index> labels(111);
    std::fill_n(labels.begin(), 10, 5);
    labels.back() = 9;
    const Split split = stratified_split(tensor(labels, i64), {.seed = GENERATE(1U, 2U, 3U)});
    CHECK(split.test.size() == 22);
    CHECK(std::count_if(split.test.begin(), split.test.end(), [](Index row) { return row < 10; }) == 2);
    CHECK(split.train.back() == 110);
    CHECK_THROWS_WITH(stratified_split(arange(5)), ContainsSubstring("a class of at least 2 rows"));
}

TEST_CASE("one_hot adds an axis of classes") {
    const Tensor encoded = one_hot(tensor({2, 0}, {2, 1}, u8), 3, f64);
    CHECK(encoded.shape() == Shape{2, 1, 3});
    CHECK(encoded.to_vector() == Numbers{0, 0, 1, 1, 0, 0});
    CHECK(one_hot(zeros({0}, i64), 3).shape() == Shape{0, 3});
    CHECK_THROWS_WITH(one_hot(tensor({3}, i64), 3), ContainsSubstring("got 3"));
    CHECK_THROWS_WITH(one_hot(tensor({-1}, i64), 3), ContainsSubstring("got -1"));
    CHECK_THROWS_WITH(one_hot(tensor({1}), 3), ContainsSubstring("f32"));
}

TEST_CASE("a standardiser centres and scales, and leaves what is constant at zero") {
    const Tensor x = tensor({1e9 + 1, 0.1, 1e9 + 5, 0.1, 1e9 + 1, 0.1, 1e9 + 5, 0.1}, {4, 2}, f64);
    const Standardiser standardise = Standardiser::fit(x);
    CHECK(standardise(x).to_vector() == Numbers{-1, 0, 1, 0, -1, 0, 1, 0});
    CHECK(standardise.inverse(standardise(x)).to_vector() == x.to_vector());
    CHECK(parameter_count(standardise) == 0);
    CHECK_THROWS_WITH(standardise(ones({4, 1}, f64)), ContainsSubstring("ends in [2], got [4, 1]"));
    CHECK_THROWS_WITH(Standardiser::fit(tensor({1, NAN})), ContainsSubstring("finite"));
    CHECK_THROWS_WITH(Standardiser::fit(zeros({0, 2})), ContainsSubstring("[0, 2]"));

    const Standardiser random = Standardiser::fit(randn({5, 2}));
    check_op([&](const Tensor& input) { return cast(random, input.dtype())(input); }, {Shape{3, 2}});
}

TEST_CASE("categories are ordered, and one value has one label however it is spelled") {
    const Table table = houses({"10", "2", "2.0", "NA", ""}, {"york", "Bath", "YORK", "bath ", "Ely"});
    const Categories towns = Categories::fit(table, "town", {.match_case = false});
    CHECK(towns.names() == Texts{"Bath", "Ely", "york"});
    CHECK(towns.encode(table, "town").to_vector() == Numbers{2, 0, 2, 0, 1});
    CHECK(towns.decode(tensor({1, 0}, i64)) == Texts{"Ely", "Bath"});
    CHECK(Categories::fit(table, "town", {.match_case = true}).size() == 5);
    CHECK(Categories::fit(table, "area").names() == Texts{"2", "10", "NA"});

    CHECK_THROWS_WITH(towns.encode(table, "area"), ContainsSubstring("row 0, column 'area': '10' is none of the 3"));
    CHECK_THROWS_WITH(towns.decode(tensor({3}, i64)), ContainsSubstring("got 3"));
}

TEST_CASE("values that may differ are not joined") {
    const auto names = [](const Texts& cells) { return Categories::fit(Table().add("x", cells), "x").names(); };
    CHECK_THROWS_WITH(names({"AA", "Aa", "aa"}), ContainsSubstring("set .match_case"));
    CHECK_THROWS_WITH(names({"AA", "Aa", "Aa", "aa"}), ContainsSubstring("set .match_case"));
    CHECK(names({"LONDON", "London", "London", "York"}) == Texts{"London", "York"});
    CHECK(names({"1.10", "1.1", "1.2"}) == Texts{"1.1", "1.10", "1.2"});
    CHECK(names({"7", "007", "1e3", "1000"}) == Texts{"007", "7", "1000", "1e3"});
    CHECK(names({"Na", "NA", "", "Nan", "nan", "Null"}) == Texts{"NA", "Na", "Nan", "Null"});

    const Table table = Table().add("x", Texts{"Na", "Nan", "nan"}).add("code", Texts{"7", "007", "7"});
    CHECK(table.missing("x").to_vector() == Numbers{0, 0, 1});
    CHECK(Categories::fit(table, "x").encode(table, "x").to_vector() == Numbers{1, 2, 0});
    CHECK_THROWS_WITH(Categories::fit(table.batch({0}), "code").encode(table, "code"),
                      ContainsSubstring("'007' is none"));
}

TEST_CASE("an encoder that ebb 0.1 saved encodes as it did") {
    // It was fitted to the rows (1.10, NA, 1) and (7, AA, 5), with the codes as categories.
    const Log log;
    const TemporaryFolder folder;
    const std::filesystem::path released = EBB_FIXTURES "/encoder_v1.safetensors";
    save(folder / "again", Checkpoint{}.add("encoder", load_value<TableEncoder>(released, "encoder")));
    const Table table = Table()
                            .add("code", Texts{"007", "1.1", "7.0", "8"})
                            .add("kind", Texts{"aa", "Na", "Null", "new"})
                            .add("size", Texts{"1", "5", "3", "9007199254740993"});
    for (const std::filesystem::path& file : {released, folder / "again"}) {
        CHECK(load_value<TableEncoder>(file, "encoder")(table, f64).to_vector() ==
              Numbers{0, 1, 0, 1, -1, 1, 0, 1, 0, 1, 0, 1, 1, 0, 0, 0, 0, 0, 0, 0x1p52 - 1.5});
    }
    CHECK_THAT(log.text, ContainsSubstring("'new' is a new category"));
}

TEST_CASE("letter case and the spelling of accents make no new category, in any script") {
    const Log log;
    const Categories towns =
        Categories::fit(Table().add("town", Texts{"Łódź", "Ørsta", "Άργος", "Київ", "Gießen", "Huế"}), "town");
    const Table later =
        Table().add("town", Texts{"ŁÓDŹ", "Ło\u0301dz\u0301", "ØRSTA", "ΆΡΓΟΣ", "КИЇВ", "GIESSEN", "HUE\u0302\u0301"});
    CHECK(towns.decode(towns.encode(later, "town")) ==
          Texts{"Łódź", "Łódź", "Ørsta", "Άργος", "Київ", "Gießen", "Huế"});

    const Table mixed = Table().add("town", Texts{"Łódź", "Ło\u0301dz\u0301", "Lodz", "Z\xFCrich", "Z\xF6rich"});
    CHECK(Categories::fit(mixed, "town").size() == 4);
    CHECK(Categories::fit(mixed, "town", {.match_case = true}).size() == 4);
    CHECK(log.text.empty());
}

TEST_CASE("categories that ebb 0.1.0 saved keep their labels") {
    // It folded only Latin-1, Greek and Russian letters.
    struct Saved {
        Texts names{"Kraśnik", "Maße", "Masse", "ŁÓDŹ", "Łódź"}, keys{"kraśnik", "maße", "masse", "ŁódŹ", "Łódź"};
        bool match_case = false, numeric = false;

        void ebb_archive(Archive& archive) {
            archive("names", names);
            archive("keys", keys);
            archive("match_case", match_case);
            archive("numeric", numeric);
        }
    };
    const TemporaryFolder folder;
    save(folder / "old", Checkpoint{}.add("towns", Saved{}));
    const Table table = Table().add("town", Texts{"KRAŚNIK", "Maße", "MASSE", "ŁÓDŹ", "Łódź", "łódź"});
    CHECK(load_value<Categories>(folder / "old", "towns").encode(table, "town").to_vector() ==
          Numbers{0, 1, 2, 3, 4, 3});
}

TEST_CASE("encoded rows are spread out a batch at a time") {
    const Table table = houses({"1", "", "5"}, {"York", "Bath", "York"});
    const TableEncoder encoder = TableEncoder::fit(table, table.names(), {.impute = true, .allow_unknown = true});
    CHECK(encoder.columns() == Texts{"area", "town"});
    const EncodedRows rows = encoder.rows(houses({"7", "", "3"}, {"York", "Bath", "Ely"}), GENERATE(f32, f64));
    CHECK(rows.batch({2, 1, 0}).to_vector() == Numbers{0, 0, 0, 0, 0, 1, 1, 0, 2, 0, 0, 1});
    CHECK(rows.batch({}).shape() == Shape{0, 4});
    CHECK_THROWS_WITH(rows.batch({3}), ContainsSubstring("below 3, got 3"));
    for (const Tensor& batch : batches(rows, 3)) CHECK(batch.shape() == Shape{3, 4});
}

TEST_CASE("an encoder standardises numbers and spreads out text, by column name") {
    const Log log;
    const Table table = houses({"1", "5"}, {"York", "Bath"});
    const TableEncoder encoder = TableEncoder::fit(table, table.names());
    CHECK(encoder(table).to_vector() == Numbers{-1, 0, 1, 1, 1, 0});
    CHECK(log.text.empty());

    const Table other = Table().add("Town", Texts{"Ely", "bath"}).add("rooms", ones({2})).add("AREA", tensor({7, 3}));
    CHECK_THROWS_WITH(encoder(other), ContainsSubstring("'Ely' is a new category") && EndsWith("set .allow_unknown"));
    CHECK(TableEncoder(encoder).allow_unknown()(other, f64).to_vector() == Numbers{2, 0, 0, 0, 1, 0});
    CHECK_THROWS_WITH(encoder(houses({"1e300"}, {"York"})), EndsWith("for f32 to hold"));
    CHECK(TableEncoder::fit(table, {"area"}, {.categories = {"Area"}})(table).to_vector() == Numbers{1, 0, 0, 1});
    CHECK_THROWS_WITH(TableEncoder::fit(table, {"town"}, {.max_categories = 1}), ContainsSubstring("2 different"));
}

TEST_CASE("a missing or mistyped number is an error, unless it is imputed and flagged") {
    const auto encode = [](const std::string& cell, bool impute) {
        const Table table = houses({"1", cell, "5"}, {"a", "a", "a"});
        return TableEncoder::fit(table, {"area"}, {.impute = impute})(table).to_vector();
    };
    CHECK_THROWS_WITH(encode("", false), ContainsSubstring("row 1, column 'area': an empty cell is a missing value"));
    CHECK(encode("", true) == Numbers{-1, 0, 0, 1, 1, 0});
    CHECK_THROWS_WITH(encode("3O", true), ContainsSubstring("'3O' is not a number"));
    CHECK_THROWS_WITH(encode("inf", true), ContainsSubstring("expected a finite number"));
}

TEST_CASE("what is fitted is saved with the model") {
    struct Model {
        Standardiser standardise{{2}};
        TableEncoder encoder;
        Param weight{ones({1})};
        EBB_FIELDS(standardise, encoder, weight)
    };
    const Table table = houses({"1", "", "5.5"}, {"Zürich", "=Bath", ""});
    const Tensor x = randn({6, 2});
    const Model model{Standardiser::fit(x), TableEncoder::fit(table, table.names(), {.impute = true})};
    const TemporaryFolder folder;
    save(folder / "model.safetensors", model);

    Model loaded;
    load(folder / "model.safetensors", loaded);
    CHECK(loaded.standardise(x).to_vector() == model.standardise(x).to_vector());
    CHECK(loaded.encoder.width() == 5);
    CHECK_THROWS_WITH(loaded.encoder(houses({"1"}, {"Na"})), EndsWith("set .allow_unknown"));
    CHECK(loaded.encoder(table).to_vector() == model.encoder(table).to_vector());
}
