// The layout on which CmdStan's readers rely. tools/check_readers.py tries those readers themselves.

#include "ebb/core.hpp"
#include "ebb/prob.hpp"
#include "support/catch.hpp"
#include "support/files.hpp"
#include "support/warnings.hpp"

using namespace ebb;

TEST_CASE("in CmdStan's CSV a variable's columns are adjacent, whole and column-major") {
    const auto model = [](Trace& m) {
        m.sample("z", Normal{0, 1});
        m.record("t", tensor({10, 20, 30, 40, 50, 60}, {2, 3}, f64));
        for (int i = 1; i >= 0; --i) {
            m.record({"v", i}, tensor({1, 2}, f64) + 10 * i);
            m.record({"gap", i + 1}, i);
        }
        m.record("draw", 7);
    };
    const TemporaryFolder folder;
    const Draws draws = sample(model, Nuts{.max_depth = 7}, {.draws = 3, .warmup = 10, .chains = 1, .progress = false});
    const std::string text = file_bytes(draws.save_csv(folder / "draws").at(0));
    CHECK_THAT(text, ContainsSubstring(" num_warmup = 10\n"));
    CHECK_THAT(text, StartsWith("# model = ebb\n# method = sample\n") && ContainsSubstring(" max_depth = 7\n"));
    CHECK_THAT(text,
               ContainsSubstring(",z,t.1.1,t.2.1,t.1.2,t.2.2,t.1.3,t.2.3,v.1.1,v.2.1,v.1.2,v.2.2,gap_1,gap_2,draw_2\n"
                                 "# Adaptation terminated\n"));
    CHECK_THAT(text, ContainsSubstring(",10,40,20,50,30,60,1,11,2,12,0,1,7\n# \n#  Elapsed Time"));
}

TEST_CASE("saved draws set aside all the chains of an earlier run, and no other file") {
    const TemporaryFolder folder;
    const auto save = [&](int chains) {
        const auto model = [](Trace& m) { m.sample("z", Normal{0, 1}); };
        const Draws draws = sample(model, Nuts{}, {.draws = 3, .warmup = 10, .chains = chains, .progress = false});
        const testing::Warnings warnings;
        draws.save_csv(folder / "draws");
        return warnings.all;
    };
    folder.write("draws_2024.csv", "mine");
    CHECK(save(3).empty());
    const std::string first = file_bytes(folder / "draws_1.csv"), third = file_bytes(folder / "draws_3.csv");
    const std::vector<std::string> lines = save(2);
    REQUIRE(lines.size() == 1);
    CHECK_THAT(lines[0], EndsWith("/earlier-1"));
    CHECK(file_bytes(folder / "earlier-1/draws_1.csv") == first);
    CHECK(file_bytes(folder / "earlier-1/draws_3.csv") == third);
    CHECK(!std::filesystem::exists(folder / "draws_3.csv"));
    CHECK(file_bytes(folder / "draws_2024.csv") == "mine");
}
