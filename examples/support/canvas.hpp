#pragma once

// Anti-aliased drawing. Coordinates are in pixels, from the top left corner.

#include <filesystem>
#include <string_view>
#include <vector>

namespace examples {

struct Colour {
    float red, green, blue;
};

constexpr Colour rgb(unsigned hex) {
    const auto channel = [=](int shift) { return static_cast<float>(hex >> shift & 0xFF) / 255; };
    return {channel(16), channel(8), channel(0)};
}

inline constexpr Colour paper = rgb(0xFFFFFF), mist = rgb(0xE8ECF1), grey = rgb(0x66707F), ink = rgb(0x1B2638),
                        blue = rgb(0x2269C4), orange = rgb(0xEB7D1E), green = rgb(0x1E9E74), red = rgb(0xD1404A),
                        purple = rgb(0x8659C2);

struct Point {
    double x, y;
};

/// Points joined by straight lines. One point alone is a dot.
using Stroke = std::vector<Point>;

struct Box {
    double left, top, right, bottom;
};

struct Pen {
    Colour colour = ink;
    double width = 1, opacity = 1;
};

struct TextStyle {
    double height = 10;  ///< Of a capital letter.
    Colour colour = ink;
    double anchor = 0;    ///< Which part of the text is at the given point: 0 its start, 0.5 its middle, 1 its end.
    bool upward = false;  ///< Read from bottom to top.
};

class Canvas {
public:
    Canvas(int width, int height);

    int width() const { return width_; }
    int height() const { return height_; }

    /// Confines what is drawn from now on.
    void clip(const Box& box);
    void unclip();

    /// Mixes `colour` into one pixel.
    void blend(int x, int y, Colour colour, double opacity);
    void fill(const Box& box, Colour colour, double opacity = 1);
    /// Where the strokes of one call overlap, they do not darken each other.
    void stroke(const std::vector<Stroke>& strokes, const Pen& pen);
    /// `at` is halfway up the capitals.
    void text(Point at, std::string_view text, const TextStyle& style);
    void paste(const Canvas& other, int left, int top);

    void save(const std::filesystem::path& path) const;

private:
    /// Calls `visit(x, y)` on each pixel that `box` touches, within the clip.
    template <class Visit>
    void for_pixels(const Box& box, Visit visit) const;

    int width_, height_;
    Box clip_{};
    std::vector<Colour> pixels_;
    std::vector<float> coverage_;
};

double text_width(std::string_view text, double height);

}  // namespace examples
