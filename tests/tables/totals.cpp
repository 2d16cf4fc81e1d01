// Rows of totals are found by arithmetic.

#include <cmath>
#include <functional>

#include "ebb/core/random.hpp"
#include "ebb/io/csv.hpp"
#include "support/catch.hpp"
#include "support/files.hpp"

using namespace ebb;

namespace {

/// The error that reading these bytes gives, or nothing.
std::string complaint(const std::string& bytes, const CsvOptions& options = {}) {
    static const TemporaryFolder folder;
    try {
        read_csv(folder.write("data.csv", bytes), options);
        return {};
    } catch (const Error& error) {
        return error.what();
    }
}

}  // namespace

TEST_CASE("a row of sums is refused, whatever its label") {
    const std::string rows = "name,area,price\na,51,1200.5\nb,64,2310.25\nc,78,1999\nd,NA,870\n";
    for (const char* last :
         {"Summe,193,6379.75", "合計,193,\"$6,379.75\"", ",,6379.75", "all,64.3,6379.75", "Σ,193,6380"}) {
        INFO(last);
        CHECK_THAT(complaint(rows + last),
                   ContainsSubstring("line 6 holds the sums") && EndsWith("set .footer_rows to 1, or to 0 to keep it"));
        CHECK(complaint(rows + last, {.footer_rows = 0}).empty());
    }
    CHECK_THAT(complaint(rows + "Summe,193,6379.75\nMittel,64.3,1594.94\n"), ContainsSubstring(".footer_rows to 2"));
    CHECK_THAT(complaint("a;b\nx;1.200,5\ny;-310,25\nz;77\nSaldo;967,25\n"), ContainsSubstring("line 5 holds"));
    CHECK_THAT(complaint("a,b,c\nx,50,100\ny,60,200\nz,70,300\nSumme,180,600\n"), ContainsSubstring("line 5 holds"));
}

TEST_CASE("sums of cells that are shown rounded are found") {
    Rng rng(1);
    for (int trial = 0; trial < 50; ++trial) {
        std::string file = "name,x\n";
        double total = 0;
        for (int row = 0; row < 40; ++row) {
            const double x = 100 * rng.uniform();
            total += x;
            file += fmt::format("a,{:.0f}\n", x);
        }
        CHECK_THAT(complaint(file + fmt::format("b,{:.0f}\n", total)), ContainsSubstring(".footer_rows"));
    }
}

TEST_CASE("series that add up by their nature are data") {
    for (const char* file :
         {"a,b,c,d\n1,10,2,0.5\n2,20,4,1\n3,30,6,1.5\n", "x\n0\n0\n0\n", "x\n0\n1234.56\n0\n1234.56\n",
          "x\n1\n1\n2\n4\n8\n16\n32\n64\n128\n256\n512\n1024\n2048\n", "x\n-3.25\n3.25\n0\n",
          "x\n1\n1\n2\n3\n5\n8\n13\n", "x\n1\n2\n3\n6\n", "x\ninf\n1\ninf\n"}) {
        INFO(file);
        CHECK(complaint(file).empty());
    }
}

TEST_CASE("chance seldom passes for a row of sums") {
    Rng rng(2);
    const std::vector<std::function<double()>> kinds{
        [&] { return rng.below(2); },       [&] { return rng.below(10); },
        [&] { return rng.below(20) / 19; }, [&] { return std::round(10 * rng.normal()); },
        [&] { return rng.normal(); },       [&] { return std::round(std::exp(3 + 2 * rng.normal())); }};
    int refused = 0;
    for (int trial = 0; trial < 6000; ++trial) {
        const Index columns = 1 + rng.below(8), rows = 3 + rng.below(20);
        std::string file;
        for (Index cell = -columns; cell < rows * columns; ++cell) {
            file += cell < 0 ? fmt::format("x{}", -cell) : fmt::format("{}", kinds[trial % kinds.size()]());
            file += (cell + 1) % columns == 0 ? '\n' : ',';
        }
        refused += complaint(file).empty() ? 0 : 1;
    }
    CHECK(refused <= 6);
}
