#include <ebb/core.hpp>
#include <thread>

#include "support/catch.hpp"

using namespace ebb;

TEST_CASE("a seed decides what new threads draw, and each has a stream of its own") {
    const auto draws_after = [](std::uint64_t value) {
        seed(value);
        std::array<std::uint64_t, 3> draws{default_rng()()};
        for (const int k : {1, 2}) std::thread([&] { draws[k] = default_rng()(); }).join();
        return draws;
    };
    const auto first = draws_after(1), second = draws_after(2);
    CHECK(draws_after(1) == first);
    for (const int k : {0, 1, 2}) {
        CHECK(first[k] != second[k]);
        CHECK(first[k] != first[(k + 1) % 3]);
    }
}
