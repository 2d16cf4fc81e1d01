// A geometric single-stroke font, so that pictures need no font file or text library.

#include "support/font.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <sstream>

namespace examples {

namespace {

constexpr double capital_height = 14, letter_gap = 3.8, space_width = 2;

// Printable ASCII in order, on a grid where small letters are 10 high and capitals 14. "x y" moves the pen to a point,
// "@ x y rx ry from to" takes it round an ellipse between two angles in degrees, and "|" lifts it.
constexpr std::array<const char*, 95> outlines{
    /* space */ "",
    /* ! */ "0 14 0 4 | 0 .5 0 0",
    /* " */ "0 14 0 10 | 3 14 3 10",
    /* # */ "3.5 14 1.5 0 | 7.5 14 5.5 0 | .5 9.5 9 9.5 | 0 4.5 8.5 4.5",
    /* $ */ "@ 4.2 10.5 3.9 3.5 25 270 @ 4.2 3.5 4.2 3.5 90 -160 | 4.2 16 4.2 -2",
    /* % */ "@ 2.4 11 2.4 3 0 360 | @ 10.6 3 2.4 3 0 360 | 10.5 14 2.5 0",
    /* & */ "11 0 @ 4.5 11.3 2.7 2.7 215 -50 @ 4 3.8 4 3.8 125 320 10 6.5",
    /* ' */ "0 14 0 10",
    /* ( */ "@ 6 6 6 10.5 122 238",
    /* ) */ "@ -3.2 6 6 10.5 58 -58",
    /* * */ "3 14 3 7 | 0 12.3 6 8.7 | 0 8.7 6 12.3",
    /* + */ "0 6 8 6 | 4 10 4 2",
    /* , */ "1 .8 0 -2.5",
    /* - */ "0 5.6 5 5.6",
    /* . */ "@ .3 .3 .3 .3 0 360",
    /* / */ "0 -1.5 5.5 14.5",
    /* 0 */ "@ 4 9 4 5 0 180 @ 4 5 4 5 180 360 8 9",
    /* 1 */ "1 11.3 4.8 14 4.8 0",
    /* 2 */ "@ 4 10.2 3.8 3.8 165 -40 0 0 8 0",
    /* 3 */ "@ 3.9 10.7 3.5 3.3 160 -95 | @ 3.9 3.8 4.1 3.7 100 -160",
    /* 4 */ "6.2 0 6.2 14 0 3.8 8.4 3.8",
    /* 5 */ "7.3 14 1.3 14 @ 3.7 4.4 4.3 4.4 130 -150",
    /* 6 */ "@ 4 4.3 4 4.3 180 -180 @ 5.2 6.5 5.2 7.5 180 68",
    /* 7 */ "0 14 8 14 2.6 0",
    /* 8 */ "@ 4 10.8 3.4 3.2 0 360 | @ 4 3.8 4 3.8 0 360",
    /* 9 */ "@ 4 9.7 4 4.3 360 0 @ 2.8 7.5 5.2 7.5 0 -112",
    /* : */ "0 9.5 0 8.8 | 0 .7 0 0",
    /* ; */ "1 9.5 1 8.8 | 1 .8 0 -2.5",
    /* < */ "8 10 0 6 8 2",
    /* = */ "0 8.4 8 8.4 | 0 4.2 8 4.2",
    /* > */ "0 10 8 6 0 2",
    /* ? */ "@ 3.3 10.8 3.3 3.2 165 -55 3.3 6.3 3.3 4 | 3.3 .5 3.3 0",
    /* @ */ "@ 6.5 6 2.6 3 0 360 @ 11.1 5 2 2 180 360 @ 6.6 6 6.6 7.3 0 300",
    /* A */ "0 0 5.5 14 11 0 | 1.8 4.3 9.2 4.3",
    /* B */ "0 7.4 @ 4.5 10.7 3.4 3.3 -90 90 0 14 0 0 @ 4.9 3.7 3.7 3.7 -90 90",
    /* C */ "@ 6.2 7 6.2 7 42 318",
    /* D */ "0 0 0 14 @ 4 7 6.2 7 90 -90 0 0",
    /* E */ "8 14 0 14 0 0 8 0 | 0 7 7.2 7",
    /* F */ "7.8 14 0 14 0 0 | 0 7 7 7",
    /* G */ "@ 6.2 7 6.2 7 42 325 11.3 6.6 6.8 6.6",
    /* H */ "0 0 0 14 | 10 0 10 14 | 0 7 10 7",
    /* I */ "0 0 0 14",
    /* J */ "6.4 14 @ 3.2 3.6 3.2 3.6 0 -175",
    /* K */ "0 0 0 14 | 8.8 14 0 5 | 3 8 9.2 0",
    /* L */ "0 14 0 0 7.6 0",
    /* M */ "0 0 0 14 6.2 1.5 12.4 14 12.4 0",
    /* N */ "0 0 0 14 10 0 10 14",
    /* O */ "@ 6.1 7 6.1 7 0 360",
    /* P */ "0 0 0 14 @ 4.5 9.9 4 4.1 90 -90 0 5.8",
    /* Q */ "@ 6.1 7 6.1 7 0 360 | 7.5 3.5 12 -1.3",
    /* R */ "0 0 0 14 @ 4.5 10.1 3.9 3.9 90 -90 0 6.2 | 4.6 6.2 8.8 0",
    /* S */ "@ 4.2 10.5 3.9 3.5 25 270 @ 4.2 3.5 4.2 3.5 90 -160",
    /* T */ "0 14 10 14 | 5 14 5 0",
    /* U */ "0 14 @ 5 4.8 5 4.8 180 360 10 14",
    /* V */ "0 14 5.3 0 10.6 14",
    /* W */ "0 14 3.8 0 7.8 13.5 11.8 0 15.6 14",
    /* X */ "0 0 10 14 | 0 14 10 0",
    /* Y */ "0 14 5 6 10 14 | 5 6 5 0",
    /* Z */ ".3 14 9.3 14 0 0 9.5 0",
    /* [ */ "3 15 0 15 0 -3 3 -3",
    /* \ */ "0 14.5 5.5 -1.5",
    /* ] */ "0 15 3 15 3 -3 0 -3",
    /* ^ */ "0 8.5 3.5 14 7 8.5",
    /* _ */ "0 -2.8 8 -2.8",
    /* ` */ "0 14.5 2 12",
    /* a */ "@ 3.7 7.2 3.3 2.8 155 0 7 0 | 7 5.6 @ 3.3 2.8 3.3 2.8 90 310 7 2.4",
    /* b */ "0 14.6 0 0 | @ 4 5 4 5 0 360",
    /* c */ "@ 4.3 5 4.3 5 45 315",
    /* d */ "8 14.6 8 0 | @ 4 5 4 5 0 360",
    /* e */ "0 5.4 @ 4.1 5 4.1 5 5 322",
    /* f */ "@ 4.4 12 2.6 2.6 75 180 1.8 0 | 0 9.8 4.8 9.8",
    /* g */ "8 10 @ 4.1 -.6 3.9 3.6 0 -150 | @ 4 5.2 4 4.8 0 360",
    /* h */ "0 14.6 0 0 | @ 3.7 6.2 3.7 3.8 180 0 7.4 0",
    /* i */ "0 10 0 0 | 0 14.2 0 13.6",
    /* j */ "2 10 @ 0 -2 2 2.2 0 -95 | 2 14.2 2 13.6",
    /* k */ "0 14.6 0 0 | 6.5 10 0 3.6 | 2.4 5.8 7 0",
    /* l */ "0 14.6 0 0",
    /* m */ "0 10 0 0 | @ 3.1 6.6 3.1 3.4 180 0 6.2 0 | @ 9.3 6.6 3.1 3.4 180 0 12.4 0",
    /* n */ "0 10 0 0 | @ 3.7 6.2 3.7 3.8 180 0 7.4 0",
    /* o */ "@ 4.3 5 4.3 5 0 360",
    /* p */ "0 10 0 -4.2 | @ 4 5 4 5 0 360",
    /* q */ "8 10 8 -4.2 | @ 4 5 4 5 0 360",
    /* r */ "0 10 0 0 | @ 3.8 5.8 3.8 4.2 180 80",
    /* s */ "@ 3.4 7.5 3.1 2.5 25 265 @ 3.4 2.5 3.4 2.5 85 -160",
    /* t */ "1.7 13 @ 4 2.3 2.3 2.3 180 290 | 0 9.8 4.8 9.8",
    /* u */ "0 10 @ 3.7 3.8 3.7 3.8 180 360 | 7.4 10 7.4 0",
    /* v */ "0 10 4 0 8 10",
    /* w */ "0 10 3 0 6.2 9.6 9.4 0 12.4 10",
    /* x */ "0 0 7.4 10 | 0 10 7.4 0",
    /* y */ "0 10 4.1 0 | 8 10 3.2 -2.6 2.2 -3.9 .8 -4.2",
    /* z */ ".2 10 7 10 0 0 7.2 0",
    /* { */ "4 15 2 14 2 7.5 0 6 2 4.5 2 -2 4 -3",
    /* | */ "0 15 0 -3",
    /* } */ "0 15 2 14 2 7.5 4 6 2 4.5 2 -2 0 -3",
    /* ~ */ "@ 2 5.5 2 1.5 170 10 @ 6 6.5 2 1.5 190 350",
};

void read_arc(std::istream& outline, Stroke& stroke) {
    constexpr int steps = 24;
    Point centre{}, radius{};
    double from = 0, to = 0;
    outline >> centre.x >> centre.y >> radius.x >> radius.y >> from >> to;
    for (int step = 0; step <= steps; ++step) {
        const double angle = (from + (to - from) * step / steps) * std::numbers::pi / 180;
        stroke.push_back({centre.x + radius.x * std::cos(angle), centre.y + radius.y * std::sin(angle)});
    }
}

std::vector<Stroke> glyph(char character) {
    std::istringstream outline(outlines[(character >= ' ' && character <= '~' ? character : '?') - ' ']);
    std::vector<Stroke> strokes(1);
    for (char next = 0; outline >> next;) {
        if (next == '|') {
            strokes.emplace_back();
        } else if (next == '@') {
            read_arc(outline, strokes.back());
        } else {
            Point& point = strokes.back().emplace_back();
            outline.unget() >> point.x >> point.y;
        }
    }
    return strokes;
}

}  // namespace

Lettering letter(std::string_view text) {
    Lettering lettering;
    double start = 0;
    for (const char character : text) {
        if ((character & 0xC0) == 0x80) continue;  // The rest of a UTF-8 sequence.
        double width = character == ' ' ? space_width : character == '1' ? 7 : 0;
        for (Stroke& stroke : glyph(character)) {
            for (Point& point : stroke) {
                width = std::max(width, point.x);
                point = {(start + point.x) / capital_height, point.y / capital_height};
            }
            lettering.strokes.push_back(std::move(stroke));
        }
        lettering.width = (start + width) / capital_height;
        start += width + letter_gap;
    }
    return lettering;
}

}  // namespace examples
