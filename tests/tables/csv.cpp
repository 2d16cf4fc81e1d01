#include "ebb/io/csv.hpp"

#include "ebb/core/create.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/random.hpp"
#include "ebb/io/batches.hpp"
#include "support/catch.hpp"
#include "support/files.hpp"

using namespace ebb;
using namespace std::string_literals;
using Texts = std::vector<std::string>;
using Numbers = std::vector<double>;

namespace {

Table read(const std::string& bytes, const CsvOptions& options = {}) {
    const TemporaryFolder folder;
    return read_csv(folder.write("data.csv", bytes), options);
}

Numbers column_x(const std::string& bytes, const CsvOptions& options = {}) {
    return read(bytes, options).numbers("x", {.dtype = f64}).to_vector();
}

template <class Unit>
std::string units_of(std::basic_string_view<Unit> text, bool big_endian) {
    std::string bytes;
    for (const Unit unit : text) {
        for (std::size_t i = 0; i < sizeof unit; ++i) {
            bytes += static_cast<char>(unit >> (8 * (big_endian ? sizeof unit - 1 - i : i)));
        }
    }
    return bytes;
}

std::string written(const Table& table, const std::string& name = "out.csv") {
    const TemporaryFolder folder;
    write_csv(folder / name, table);
    return file_bytes(folder / name);
}

}  // namespace

TEST_CASE("a file as people save it reads as the clean one") {
    const std::u16string_view utf16 = u"\uFEFFtown\tarea\tprice\r\nZürich\t1.5\t1200\r\nBath\t-2\t3\r\n";
    const Texts files{"town,area,price\nZürich,1.5,1200\nBath,-2,3\n",
                      "\uFEFFtown,area,price\r\nZürich,1.5,1200\r\nBath,-2,3",
                      "town,area,price\rZürich,1.5,1200\rBath,-2,3\r\x1A",
                      "town;area;price\nZürich;1,5;1.200\nBath;-2;3\n",
                      "town|area|price\nZürich|1.5|1,200\nBath|2-|3\n",
                      "sep=;\ntown;area;price\nZürich;1,5;1 200,00 €\nBath;\u22122;3 €\n",
                      "\"town\",\"area\",\"price\"\n\"Zürich\",\"1.50\",\"$1,200.00\"\n\"Bath\",\"(2)\",\"$3\"\n",
                      " TOWN , Area , price \n Zürich\u00A0, +1.5 , 1.2E3 \n \"Bath\" , -2. , =\"3\" \n",
                      "\n\ntown,area,price\n\nZürich,1.5,1200\n  \nBath,-2,3\n,,\n\n",
                      "Houses\nExported on Monday, by hand\n\ntown,area,price\nZürich,1.5,1200\nBath,-2,3\n",
                      "Houses;;\n;;\ntown;area;price\nZürich;1,5;1200\nBath;-2;3\n",
                      ",town,area,price,,\n,Zürich,1.5,1200,,\n,Bath,-2,3,,\n",
                      "town,area,price\nZürich,1.5,1200,\nBath,-2,3,\n",
                      "# town,area,price\nZürich,1.5,1200\nBath,-2,3\n",
                      "town,area,price\nZürich,1.5,1200\n\uFEFFtown,area,price\nBath,-2,3\n",
                      units_of(utf16, false),
                      units_of(utf16, true),
                      units_of<char32_t>(U"\uFEFFtown,area,price\nZürich,1.5,1200\nBath,-2,3\n", true),
                      "# by, Ann, on, Monday, at, noon, sharp\ntown,area,price\nZürich,1.5,1200\nBath,-2,3\n",
                      units_of<char32_t>(U"\uFEFFtown,area,price\nZürich,1.5,1200\nBath,-2,3\n", false)};
    for (const std::string& file : files) {
        INFO(file);
        const Table table = read(file);
        CHECK(table.names().size() == 3);
        CHECK(table.text("town") == Texts{"Zürich", "Bath"});
        CHECK(table.matrix({"area", "price"}).to_vector() == Numbers{1.5, 1200, -2, 3});
    }
}

TEST_CASE("quotes keep separators, line ends, quotes and spaces") {
    const Table table = read("x,note\n1,\"a, b\"\n2,\"two\r\nlines\"\n3,\"\"\"so\"\" \"\nfour,5\" nail\n");
    CHECK(table.text("note") == Texts{"a, b", "two\nlines", "\"so\" ", "5\" nail"});
    CHECK_THROWS_WITH(table.numbers("x"), EndsWith("data.csv: line 6, column 'x': 'four' is not a number"));
    CHECK(read(units_of<char16_t>(u"\uFEFFx\n😀\n", true)).text("x") == Texts{"😀"});
}

TEST_CASE("what cannot be read for sure is refused with its place and cause") {
    const std::vector<std::pair<std::string, std::string>> refusals{
        {"", "expected a header"},
        {"x,y\n1,2\n3\n5,6\n", "line 3, column 'y': the row ends after 1 of 2 cells"},
        {"x,y\n1,2\n3,4,5\n5,6\n", "line 3, column 3: expected 2 cells, got 3"},
        {"x,y\n1,5,2,5\n3,5,4,5\n", "line 2"},
        {"x,y,z\nr1,1,2,3\nr2,4,5,6\n", "line 2, column 4"},
        {"x,y\n1,\"open\n2,b\n", "line 2, column 2: a quote is never closed"},
        {"x,y\n1,\"a \\\"b\\\"\"\n", "line 2, column 2: text follows a closing quote"},
        {"x,y,x\n1,2,3\n", "line 1, column 3: the name 'x' is taken"},
        {"1,2,a\n3,4,b\n", "line 1: expected names, got the number"},
        {"x\n1,5\n2,5\n", "line 2: expected names"},
        {"y,x\na,1\nb,2\nTotal,3\n", "line 4, column 'y': 'Total' seems to mark a row of totals"},
        {"x,y\n1,a\n,b\n", "line 3, column 'x': an empty cell is a missing value"},
        {"x,y\n1,a\nN/A,b\n", "'N/A' is a missing value"},
        {"x,y\nnan,a\n", "'nan' is a missing value"},
        {"x,y\n12 kg,a\n", "'12 kg' is not a number"},
        {"x,y\n0x10,a\n", "is not a number"},
        {"x,y\n1e999,a\n", "is not a number"},
        {"x,y\n--1,a\n", "is not a number"},
        {"x;y\n01.02.2024;a\n", "is not a number"},
        {"x;y\n1,23,456;a\n", "is not a number"},
        {"x;y\n1.234;a\n", "line 2, column 'x': '1.234' may be 1.234 or 1234"},
        {"x,y\n\"1,234\",a\n", "may be 1234 or 1.234"},
        {"x,y\n1.234,\"1,2\"\n", "may be 1.234 or 1234"},
        {"x;y\n1.5;a\n2,5;b\n", "line 3, column 'x': '2,5' is not a number with the column's decimal mark"},
        {"x,y\n$1,a\n€2,b\n", "'€2' is among amounts in $"},
        {"x,y\n\"45,000\",\"1,2\"\n", "may be 45000 or 45; set .decimal"},
        {"x\ty\n45,000\t1,2\n", "may be 45000 or 45; set .decimal"},
        {"x;y\n45.000;1.2\n", "may be 45 or 45000; set .decimal"},
        {"x,y\n5%,a\n7,b\n6%,c\n", "line 3, column 'x': '7' is among percentages"},
        {"x,y\n$7,a\n6%,b\n", "'$7' is among percentages"},
        {"x,y\n1,2\n,\n3,4\n", "line 3, column 'x': an empty cell is a missing value"},
        {"x,y\n1,\xA3\xF3\x64\x9F\n",
         "line 2: broken UTF-8; set .encoding to the file's code page, such as windows-1252"},
        {"x\0\n\0"s, "set .encoding to UTF-16LE"},
        {"a,b\n1,2\n", "no column is named 'x'; it has 'a', 'b'"},
        {"x,y\n1,\xCC\xEE\xF1\xEA\xE2\xE0\n", "line 2: broken UTF-8; set .encoding"},
        {"x,y\n1,é\n2,\xE9\n", "line 3: broken UTF-8"},
        {"x,y\r1,a\r2,\x8D\r", "line 3: broken UTF-8"},
        {"x,y\n1,2\n3,4\0\n"s, "line 3: expected text, got a zero byte"},
        {"\xFF\xFEx\0\n\0\0\xD8"s, "line 2: broken UTF-16"},
        {"PK\3\4", "a zip archive or a workbook"}};
    for (const auto& refusal : refusals) {
        INFO(refusal.first);
        CHECK_THROWS_WITH(column_x(refusal.first), ContainsSubstring(refusal.second) && ContainsSubstring("data.csv"));
    }
    CHECK_THROWS_AS(read_csv("no-such-file.csv"), Error);
}

TEST_CASE("options settle what the file does not") {
    CHECK(column_x("x;y\n1.234;a\n", {.decimal = ','}) == Numbers{1234});
    CHECK(column_x("x;y\n1.234;a\n", {.decimal = '.'}) == Numbers{1.234});
    CHECK(column_x("x\n1,5\n", {.separator = ';'}) == Numbers{1.5});
    CHECK(column_x("  y   x\n  1   2 \n", {.separator = ' '}) == Numbers{2});
    CHECK(column_x("1,2\n3,4\n", {.names = {"y", "x"}}) == Numbers{2, 4});
    CHECK(column_x("Sales, \"2024\nx,y\n1,2\n", {.header_line = 2}) == Numbers{1});
    CHECK(read("2019,2020\n1,2\n", {.header_line = 1}).names() == Texts{"2019", "2020"});
    CHECK(column_x("y,x\na,1\nb,2\nTotal,3\nSource: a survey\n", {.footer_rows = 2}) == Numbers{1, 2});
    CHECK(column_x("y,x\na,1\nb,2\nTotal,3\n", {.footer_rows = 0}) == Numbers{1, 2, 3});
    CHECK_THROWS_WITH(read("y,x\na,1\nb\nc,3\nd,4\n", {.footer_rows = 1}), ContainsSubstring("line 3"));
    CHECK_THROWS_WITH(read("x\n1\n", {.decimal = ';'}), ContainsSubstring("decimal mark"));
}

TEST_CASE("any code page can be named") {
    const auto word = [](const std::string& bytes, const char* encoding) {
        return read(bytes, {.encoding = encoding}).text("x").at(0);
    };
    CHECK(word("x\n\xA3\xF3\x64\x9F\n", "windows-1250") == "Łódź");
    CHECK(word("x\n\xCC\xEE\xF1\xEA\xE2\xE0\n", "cp1251") == "Москва");
    CHECK(word("x\n\x93\x8C\x8B\x9E\n", "Shift_JIS") == "東京");
    CHECK(read("x,y\r\nZ\x81rich,1\r\n\x1A", {.encoding = "cp850"}).text("x") == Texts{"Zürich"});
    CHECK(word("\uFEFFx\nŁódź\n", "windows-1250") == "Łódź");
    CHECK(word("x\n\x80 \x8A\n", "windows-1252") == "€ Š");
    CHECK(word(units_of<char16_t>(u"x\nŁódź\n", true), "UTF-16BE") == "Łódź");
    CHECK(read("+/v8,x\na+b,1\n").text("+/v8") == Texts{"a+b"});
    CHECK_THROWS_WITH(word("x\na\n", "klingon"), ContainsSubstring("got 'klingon'"));
    CHECK_THROWS_WITH(word("x\na\nZ\xFCrich\n", "utf-8"), ContainsSubstring("line 3: broken utf-8"));

    // Characters lie across the pieces in which a file is decoded.
    std::string text;
    std::u16string wide;
    for (int i = 0; i < 3000; ++i) {
        text += "é😀東a東";
        wide += u"é😀東a東a";
        text += 'a';
    }
    CHECK(word("x\n" + text, "") == text);
    CHECK(word(units_of<char16_t>(u"\uFEFFx\n" + wide, false), "") == text);
}

TEST_CASE("a line that may or may not be the header is named") {
    const std::string words = "Ann,red,Bath,cheap\nBob,blue,York,dear\n", houses = "town,area,price\nBath,1,2\n";
    for (const std::string& file :
         {"name,,,price\n" + words, "name,price,,\n" + words, ",,,price\n" + words, "name,,,\nAnn,a,b,1\nBob,c,d,2\n"s,
          "# exported, 2024-01-05, v2\n" + houses, "#exported,by,Ann\n# and, checked, twice\n" + houses}) {
        INFO(file);
        CHECK_THROWS_WITH(read(file), ContainsSubstring("line 1 may be") && EndsWith(".header_line to 1 or to 2"));
    }
    CHECK(read("name,,,price\n" + words, {.header_line = 1}).text("price") == Texts{"cheap", "dear"});
    CHECK(read("People,,,\nname,hair,town,price\n" + words).text("price") == Texts{"cheap", "dear"});
    CHECK(column_x("Exported,today,,\na,b,c,x\nAnn,red,Bath,1\n") == Numbers{1});
    CHECK(read("#,town\n1,Bath\n").names() == Texts{"#", "town"});
    CHECK_THROWS_WITH(read("// exported, 2024-01-05, v2\n" + houses).numbers("Price"),
                      EndsWith("if line 2 is the header, set .header_line to 2"));
}

TEST_CASE("the limits hold") {
    CHECK_THROWS_WITH(read("x,y\n1,2\n", {.max_bytes = 7}), ContainsSubstring("7"));
    CHECK_THROWS_WITH(read("x" + std::string(200'000, ',')), ContainsSubstring("max_columns"));
}

TEST_CASE("a column is found by a loose name, unless two fit") {
    const Table table = read("Sale Price,a,A,ÂGE\n1,2,3,4\n");
    CHECK(table.matrix({"sale_price", "a", "A", "âge"}).to_vector() == Numbers{1, 2, 3, 4});
    CHECK(read("Łódź,Straße\n1,2\n").matrix({"ŁO\u0301DZ\u0301", "STRASSE"}).to_vector() == Numbers{1, 2});
    CHECK(!table.has("price"));
    CHECK_THROWS_WITH(table.text("a "), ContainsSubstring("may be the column 'a' or 'A'"));
    CHECK(read(",x\n0,5\n").names() == Texts{"Unnamed: 0", "x"});
}

TEST_CASE("numbers come in the dtype asked for, or not at all") {
    const Table table = read("id,big,part,sign\n9007199254740993,1e39,1.5,-\n2.0,1,,+\n");
    CHECK(table.numbers("id", {.dtype = i64}).to_vector<Index>() == std::vector<Index>{9007199254740993, 2});
    CHECK_THROWS_WITH(table.numbers("big"), ContainsSubstring("f32 cannot hold"));
    CHECK_THROWS_WITH(table.numbers("part", {.dtype = i64}), ContainsSubstring("i64 cannot hold"));
    CHECK(table.numbers("part", {.missing = -1}).to_vector() == Numbers{1.5, -1});
    CHECK(table.missing("part").to_vector() == Numbers{0, 1});
    CHECK(table.missing("sign").to_vector() == Numbers{0, 0});
    CHECK((table.is_numeric("part") && !table.is_numeric("sign")));
}

TEST_CASE("a whole number is not rounded unasked") {
    const auto read_as = [](const std::string& cell, const NumberOptions& options) {
        return Table().add("x", Texts{cell}).numbers("x", options).to_vector().at(0);
    };
    for (const char* cell : {"16777217", "-16777217.0", "$16,777,217", "123456790", "20240105"}) {
        CHECK_THROWS_WITH(read_as(cell, {}), ContainsSubstring("f32 cannot hold; set .dtype to f64 or i64"));
    }
    CHECK_THROWS_WITH(read_as("9007199254740993", {.dtype = f64}), ContainsSubstring("f64 cannot hold"));
    CHECK(read_as("16777217", {.allow_rounding = true}) == 16777216);
    CHECK(read_as("016777218", {}) == 16777218);
    CHECK(read_as("16777216.5", {}) == 16777216);
    CHECK(read_as("1e30", {}) == 1e30F);
    CHECK(read_as("inf", {}) == INFINITY);

    const Tensor large = randn({200}) * exp(linspace(15, 45, 200));
    CHECK(read(written(Table().add("x", large))).numbers("x").to_vector() == large.to_vector());
}

TEST_CASE("percentages do not mix with plain numbers, in any part of their table") {
    CHECK(column_x("x,y\n5%,a\n0,b\n(150%),c\n") == Numbers{0.05, 0, -1.5});
    CHECK_THROWS_WITH(read("x,y\n5%,a\n7,b\n").batch({1}).numbers("x", {.dtype = i64}),
                      ContainsSubstring("percentages"));
}

TEST_CASE("a row of empty cells is missing values, unless no data follows it") {
    const auto filled = [](const std::string& bytes, const CsvOptions& options = {}) {
        return read(bytes, options).numbers("x", {.missing = -1}).to_vector();
    };
    CHECK(filled(",\nx,y\n,\n1,2\n,\n\n3,4\n,\n,\n") == Numbers{-1, 1, -1, 3});
    CHECK(filled("x\ty\n1\t2\n\t\n3\t4\n") == Numbers{1, -1, 3});
    CHECK(filled("x\n1\n\"\"\n3\n") == Numbers{1, -1, 3});
    CHECK(filled("x,y\n1,2\n,\nx,y\n3,4\n") == Numbers{1, 3});
    CHECK(filled("x,y\n1,2\n,\nTotal,2\n,\nMean,2\n", {.footer_rows = 2}) == Numbers{1});
}

TEST_CASE("rows that are picked keep their lines, and a table comes in batches") {
    const Table table = read("x\n1\n\n2\noops\n");
    CHECK(table.batch({1, 0, 1}).numbers("x").to_vector() == Numbers{2, 1, 2});
    CHECK_THROWS_WITH(table.batch({2}).numbers("x"), ContainsSubstring("line 5"));
    CHECK_THROWS_WITH(table.batch({3}), ContainsSubstring("got 3"));
    std::vector<Index> sizes;
    for (const Table& part : batches(table, 2)) sizes.push_back(part.size());
    CHECK(sizes == std::vector<Index>{2, 1});
}

TEST_CASE("a million rows load") {
    std::string file = "x,y\n";
    for (int row = 0; row < 1'000'000; ++row) file.append(std::to_string(row)).append(",a\n");
    CHECK((column_x(file) == arange(1'000'000).to_vector()));
}

TEST_CASE("written numbers read back exactly") {
    const Tensor singles = randn({100}) * 1e20, doubles = randn({100}, f64) * 1e-200;
    const Table table = read(written(Table().add("single", singles).add("double", doubles)));
    CHECK(table.numbers("single").to_vector() == singles.to_vector());
    CHECK(table.numbers("double", {.dtype = f64}).to_vector() == doubles.to_vector());
    CHECK(written(Table().add("n", tensor({-1, 2}, i64)).add("x", tensor({0.1, 3})), "a.tsv") ==
          "n\tx\n-1\t0.1\n2\t3\n");
    CHECK(written(read("x;y\n1,234;-1.000,5\n")) == "x,y\n1.234,-1000.5\n");
}

TEST_CASE("written text stays text") {
    const Texts text{"=1+1", "+49 30", "-2+3", "@SUM(A1)", " =A1", "\tx", "'=A1", "'tis", "a;b", "\"q\"", "1\n2"};
    const std::string file = written(Table().add("=name", text));
    CHECK(file ==
          "'=name\n'=1+1\n'+49 30\n'-2+3\n'@SUM(A1)\n\"' "
          "=A1\"\n\"'\tx\"\n''=A1\n'tis\n\"a;b\"\n\"\"\"q\"\"\"\n\"1\n2\"\n");
    CHECK(read(file).text("=name") == text);
    CHECK(written(Table().add("town", Texts{"Zürich", ""})) == "\uFEFFtown\nZürich\nNA\n");
}

TEST_CASE("a table reads back though its first name starts as an archive does") {
    const std::string name = "PK\3\4";
    CHECK(read(written(Table().add(name, Texts{"a", "b"}))).names() == Texts{name});
}

TEST_CASE("text that looks like a number is written as it came") {
    const Texts text{"1,234", "1.10", "-1,234.50", "007", "1e3", "1,5", "12,5%", "$1,000", "(1,200)", "1.234,5"};
    CHECK(read(written(Table().add("code", text))).text("code") == text);
    CHECK(written(Table().add("code", Texts{"1,234", "-1,234"})) == "code\n\"1,234\"\n\"-1,234\"\n");
    CHECK(written(read("x|y\n1,234|2.50\n")) == "x,y\n\"1,234\",2.50\n");

    const Table table = read("room;id;size\n1,234;1,234;2,50\nhall;1.000;.\n");
    CHECK(written(table) == "room,id,size\n\"1,234\",1.234,2.50\nhall,1000,.\n");
    const TemporaryFolder folder;
    write_csv(folder / "out.csv", table, {.text = {"ID"}});
    CHECK(file_bytes(folder / "out.csv") == "room,id,size\n\"1,234\",\"1,234\",2.50\nhall,1.000,.\n");
    CHECK_THROWS_WITH(write_csv(folder / "out.csv", table, {.text = {"z"}}), ContainsSubstring("no column is named"));
}

TEST_CASE("a table refuses a column that does not fit") {
    Table table;
    CHECK_THROWS_WITH(written(table), ContainsSubstring("no columns"));
    table.add("x", ones({2}));
    CHECK_THROWS_WITH(table.add("x", ones({2})), ContainsSubstring("already"));
    CHECK_THROWS_WITH(table.add("y", ones({3})), ContainsSubstring("expected 2 rows for 'y', got 3"));
    CHECK_THROWS_WITH(table.add("y", ones({2, 1})), ContainsSubstring("[2, 1]"));
    CHECK(table.names() == Texts{"x"});
}
