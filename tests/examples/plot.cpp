#include "support/plot.hpp"

#include <cmath>

#include "ebb/core/create.hpp"
#include "ebb/io/png.hpp"
#include "support/axis.hpp"
#include "support/catch.hpp"
#include "support/files.hpp"
#include "support/font.hpp"

using namespace examples;

namespace {

using Labels = std::vector<std::string>;

Labels tick_labels(const std::vector<double>& values, bool logarithmic = false) {
    Labels labels;
    for (const Tick& tick : Axis(values, std::nullopt, logarithmic).ticks(6)) labels.push_back(tick.label);
    return labels;
}

/// How many pixels of the plot are pure red.
int red_pixels(const Plot& plot) {
    const TemporaryFolder folder;
    plot.save(folder / "plot.png");
    const auto levels = ebb::read_png(folder / "plot.png").to_vector<int>();
    int count = 0;
    for (std::size_t i = 0; i < levels.size(); i += 3) count += levels[i] == 255 && levels[i + 1] == 0 ? 1 : 0;
    return count;
}

}  // namespace

TEST_CASE("ticks are round numbers") {
    CHECK(tick_labels({0.01, 0.99}) == Labels{"0.0", "0.2", "0.4", "0.6", "0.8", "1.0"});
    CHECK(tick_labels({1, 2, 3}) == Labels{"1", "2", "3"});
    CHECK(tick_labels({-100, NAN, 100, INFINITY}) == Labels{"-100", "-50", "0", "50", "100"});
    CHECK(tick_labels({0, 0.001, 10}, true) == Labels{"0.001", "0.01", "0.1", "1", "10"});
    for (const double only : {0.0, 1e-320, 5.0, -1e299}) CHECK_FALSE(tick_labels({only}).empty());
}

TEST_CASE("a line is drawn within its axes, and broken where it has no value") {
    const auto drawn = [](const Values& y) {
        Plot plot{{.x_range = Interval{0, 3}, .y_range = Interval{0, 1}, .width = 300, .height = 200}};
        return red_pixels(plot.line({0, 1, 2, 3}, y, {.colour = rgb(0xFF0000), .size = 2}));
    };
    const int whole = drawn({0.5, 0.5, 0.5, 0.5});
    CHECK(whole > 600);
    CHECK_THAT(drawn({0.5, 0.5, NAN, 0.5}), WithinRel(whole / 3.0, 0.1));
    CHECK(drawn({2, 1e200, 2, 2}) == 0);
    CHECK(red_pixels(Plot{}) == 0);
}

TEST_CASE("bad plots are refused") {
    CHECK_THROWS_WITH(Plot{}.line({1, 2}, {1, 2, 3}), "Plot: expected 2 y values, got 3");
    CHECK_THROWS_AS(Plot({.y_range = Interval{1, 1}}).draw(), ebb::Error);
    CHECK_THROWS_WITH(save_grid("unwritten.png", ebb::zeros({4, 784})), EndsWith("got [4, 784]"));
}

TEST_CASE("every glyph lies within its line") {
    for (char character = '!'; character <= '~'; ++character) {
        INFO(character);
        const Lettering lettering = letter({&character, 1});
        for (const Stroke& stroke : lettering.strokes) {
            CHECK(stroke.size() >= 2);
            CHECK(std::all_of(stroke.begin(), stroke.end(),
                              [](Point p) { return p.x > -0.05 && p.y > -0.35 && p.y < 1.2; }));
        }
    }
    CHECK(letter("σ").width == letter("?").width);
}
