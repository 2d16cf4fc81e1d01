// These examples hold their result against the known solution, and fail if it is off.

#include "program.hpp"
#include "support/catch.hpp"

TEST_CASE("ode and pinn find the known solutions, and say when they have not") {
    const std::string name = GENERATE("ode", "pinn");
    const TemporaryFolder folder;
    const Outcome cut_short = run(folder, name, {"--steps", "1"});
    CHECK(cut_short.status == 1);
    CHECK_THAT(cut_short.err, ContainsSubstring("try more --steps"));

    const Outcome solved = run(folder, name, {"--out", "solved"});
    INFO(solved.err);
    CHECK(solved.status == 0);
    CHECK(std::filesystem::exists(folder / "solved" / (name + ".png")));
}
