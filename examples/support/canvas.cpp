#include "support/canvas.hpp"

#include <algorithm>
#include <cmath>

#include "ebb/core/create.hpp"
#include "ebb/io/png.hpp"
#include "support/font.hpp"

namespace examples {

namespace {

double distance_to_segment(Point p, Point a, Point b) {
    const double dx = b.x - a.x, dy = b.y - a.y, length_squared = dx * dx + dy * dy;
    const double along = length_squared > 0 ? ((p.x - a.x) * dx + (p.y - a.y) * dy) / length_squared : 0;
    const double t = std::clamp(along, 0.0, 1.0), x = a.x + t * dx - p.x, y = a.y + t * dy - p.y;
    return std::sqrt(x * x + y * y);
}

/// How much of the pixel that starts at `pixel` lies between `low` and `high`.
double overlap(int pixel, double low, double high) {
    return std::max(0.0, std::min<double>(pixel + 1, high) - std::max<double>(pixel, low));
}

}  // namespace

Canvas::Canvas(int width, int height)
    : width_(width),
      height_(height),
      pixels_(static_cast<std::size_t>(width) * height, paper),
      coverage_(pixels_.size()) {
    unclip();
}

void Canvas::clip(const Box& box) {
    clip_ = {std::max(box.left, 0.0), std::max(box.top, 0.0), std::min<double>(box.right, width_),
             std::min<double>(box.bottom, height_)};
}

void Canvas::unclip() { clip_ = {0, 0, static_cast<double>(width_), static_cast<double>(height_)}; }

template <class Visit>
void Canvas::for_pixels(const Box& box, Visit visit) const {
    const double left = std::max(box.left, clip_.left), right = std::min(box.right, clip_.right);
    const double top = std::max(box.top, clip_.top), bottom = std::min(box.bottom, clip_.bottom);
    if (!(left < right && top < bottom)) return;
    for (auto y = static_cast<int>(top); y < bottom; ++y) {
        for (auto x = static_cast<int>(left); x < right; ++x) visit(x, y);
    }
}

void Canvas::blend(int x, int y, Colour colour, double opacity) {
    Colour& pixel = pixels_.at(y * width_ + x);
    const auto share = static_cast<float>(opacity);
    pixel.red += share * (colour.red - pixel.red);
    pixel.green += share * (colour.green - pixel.green);
    pixel.blue += share * (colour.blue - pixel.blue);
}

void Canvas::fill(const Box& box, Colour colour, double opacity) {
    for_pixels(box, [&](int x, int y) {
        blend(x, y, colour, opacity * overlap(x, box.left, box.right) * overlap(y, box.top, box.bottom));
    });
}

void Canvas::stroke(const std::vector<Stroke>& strokes, const Pen& pen) {
    const double reach = pen.width / 2 + 0.5;
    std::vector<int> touched;
    for (const Stroke& points : strokes) {
        for (std::size_t i = 0; i < points.size(); ++i) {
            const Point a = points[i == 0 ? 0 : i - 1], b = points[i];
            const Box around{std::min(a.x, b.x) - reach, std::min(a.y, b.y) - reach, std::max(a.x, b.x) + reach,
                             std::max(a.y, b.y) + reach};
            for_pixels(around, [&](int x, int y) {
                const auto cover = static_cast<float>(reach - distance_to_segment({x + 0.5, y + 0.5}, a, b));
                float& most = coverage_[y * width_ + x];
                if (!(cover > most)) return;
                if (most == 0) touched.push_back(y * width_ + x);
                most = std::min(cover, 1.0F);
            });
        }
    }
    for (const int i : touched) blend(i % width_, i / width_, pen.colour, pen.opacity * std::exchange(coverage_[i], 0));
}

void Canvas::text(Point at, std::string_view text, const TextStyle& style) {
    Lettering lettering = letter(text);
    for (Stroke& points : lettering.strokes) {
        for (Point& point : points) {
            const double along = (point.x - style.anchor * lettering.width) * style.height;
            const double up = (point.y - 0.5) * style.height;
            point = style.upward ? Point{at.x - up, at.y - along} : Point{at.x + along, at.y - up};
        }
    }
    stroke(lettering.strokes, {.colour = style.colour, .width = style.height / 8});
}

void Canvas::paste(const Canvas& other, int left, int top) {
    other.for_pixels(other.clip_,
                     [&](int x, int y) { blend(left + x, top + y, other.pixels_[y * other.width_ + x], 1); });
}

void Canvas::save(const std::filesystem::path& path) const {
    std::vector<float> levels;
    levels.reserve(3 * pixels_.size());
    for (const Colour& pixel : pixels_) levels.insert(levels.end(), {pixel.red, pixel.green, pixel.blue});
    ebb::write_png(path, ebb::tensor(levels, {height_, width_, 3}));
}

double text_width(std::string_view text, double height) { return letter(text).width * height; }

}  // namespace examples
