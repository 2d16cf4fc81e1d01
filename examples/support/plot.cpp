#include "support/plot.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "support/axis.hpp"

namespace examples {

namespace {

constexpr std::array palette{blue, orange, green, red, purple};
constexpr double title_height = 14, label_height = 11, tick_height = 10;
constexpr double line_width = 2.2, point_width = 6, band_opacity = 0.25;
constexpr double edge = 20, legend_row = 22, swatch_width = 20;

bool is_finite(Point point) { return std::isfinite(point.x) && std::isfinite(point.y); }

/// The middle of the nearest pixel, where a thin line is sharp.
double snap(double coordinate) { return std::floor(coordinate) + 0.5; }

/// Fills between the segments a-b and c-d, which span the same columns of pixels.
void fill_between(Canvas& canvas, Point a, Point b, Point c, Point d, const Pen& pen) {
    if (!is_finite(a) || !is_finite(b) || !is_finite(c) || !is_finite(d)) return;
    const auto column_at = [&](double x) { return std::lround(std::clamp<double>(x, 0, canvas.width())); };
    for (long column = column_at(std::min(a.x, b.x)); column < column_at(std::max(a.x, b.x)); ++column) {
        const auto x = static_cast<double>(column);
        const double t = (x + 0.5 - a.x) / (b.x - a.x), one = std::lerp(a.y, b.y, t), other = std::lerp(c.y, d.y, t);
        canvas.fill({x, std::min(one, other), x + 1, std::max(one, other)}, pen.colour, pen.opacity);
    }
}

}  // namespace

/// Where everything goes.
struct Plot::Frame {
    Axis x, y;
    Box box{};
    std::vector<Tick> y_ticks{};
    std::vector<Point> legend{};

    double column(double value) const { return box.left + x.fraction(value) * (box.right - box.left); }
    double row(double value) const { return box.bottom - y.fraction(value) * (box.bottom - box.top); }
    Point at(double x_value, double y_value) const { return {column(x_value), row(y_value)}; }
};

Plot& Plot::add(Mark mark, const Values& x, const Values& y, const Values& y_high, Style style) {
    for (const std::size_t count : {y.size(), y_high.size()}) {
        if (count != x.size()) throw ebb::Error(fmt::format("Plot: expected {} y values, got {}", x.size(), count));
    }
    const Pen pen{.colour = style.colour ? *style.colour : palette[colours_used_++ % palette.size()],
                  .width = style.size * (mark == Mark::points ? point_width : line_width),
                  .opacity = style.opacity * (mark == Mark::band ? band_opacity : 1)};
    series_.push_back({mark, x, y, y_high, std::move(style.label), pen});
    return *this;
}

Plot& Plot::line(const Values& x, const Values& y, Style style) { return add(Mark::line, x, y, y, std::move(style)); }

Plot& Plot::points(const Values& x, const Values& y, Style style) {
    return add(Mark::points, x, y, y, std::move(style));
}

Plot& Plot::band(const Values& x, const Values& low, const Values& high, Style style) {
    return add(Mark::band, x, low, high, std::move(style));
}

Plot& Plot::histogram(const Values& samples, int bins, Style style) {
    if (bins < 1) throw ebb::Error(fmt::format("Plot: expected at least one bin, got {}", bins));
    Values sorted = samples;
    std::erase_if(sorted, [](double sample) { return !std::isfinite(sample); });
    if (sorted.empty()) return *this;
    std::sort(sorted.begin(), sorted.end());

    const double low = sorted.front(), step = (sorted.back() > low ? sorted.back() - low : 1) / bins;
    Values x, density;
    auto first = sorted.begin();
    for (int bin = 1; bin <= bins; ++bin) {
        const auto last = bin == bins ? sorted.end() : std::lower_bound(first, sorted.end(), low + bin * step);
        x.insert(x.end(), {low + (bin - 1) * step, low + bin * step});
        density.insert(density.end(), 2, static_cast<double>(last - first) / static_cast<double>(sorted.size()) / step);
        first = last;
    }
    style.opacity *= 2;
    return band(x, std::vector<double>(x.size()), density, std::move(style));
}

Plot::Frame Plot::frame() const {
    std::vector<double> xs, ys;
    for (const Series& series : series_) {
        xs.insert(xs.end(), series.x.begin(), series.x.end());
        ys.insert(ys.end(), series.y.begin(), series.y.end());
        ys.insert(ys.end(), series.y_high.begin(), series.y_high.end());
    }
    Frame frame{Axis(xs, options_.x_range, false), Axis(ys, options_.y_range, options_.log_y)};
    frame.y_ticks = frame.y.ticks(std::max(options_.height / 55, 3));
    double widest_tick = 0;
    for (const Tick& tick : frame.y_ticks) widest_tick = std::max(widest_tick, text_width(tick.label, tick_height));

    Box& box = frame.box;
    box.left = std::round(edge + (options_.y_label.empty() ? 0 : 24) + widest_tick + 8);
    box.right = options_.width - edge - 4;
    box.top = edge + (options_.title.empty() ? 0 : 28);
    box.bottom = options_.height - edge - (options_.x_label.empty() ? 18 : 40);

    // The legend runs above the data, so that it never hides any.
    double next = box.right;
    for (const Series& series : series_) {
        if (series.label.empty()) continue;
        const double width = swatch_width + 8 + text_width(series.label, label_height);
        if (next + width > box.right) {
            next = box.left;
            box.top += legend_row;
        }
        frame.legend.push_back({next, box.top - legend_row + 6});
        next += width + 22;
    }
    return frame;
}

void Plot::draw_axes(Canvas& canvas, const Frame& frame) const {
    const Box& box = frame.box;
    for (const Tick& tick : frame.y_ticks) {
        const double y = snap(frame.row(tick.value));
        canvas.stroke({{{box.left, y}, {box.right, y}}}, {.colour = mist});
        canvas.text({box.left - 8, y}, tick.label, {.height = tick_height, .colour = grey, .anchor = 1});
    }
    for (const Tick& tick : frame.x.ticks(std::max(options_.width / 70, 3))) {
        const double x = snap(frame.column(tick.value));
        canvas.stroke({{{x, box.top}, {x, box.bottom}}}, {.colour = mist});
        canvas.stroke({{{x, box.bottom}, {x, box.bottom + 4}}}, {.colour = grey});
        canvas.text({x, box.bottom + 15.5}, tick.label, {.height = tick_height, .colour = grey, .anchor = 0.5});
    }
    canvas.stroke({{{box.left, snap(box.bottom)}, {box.right, snap(box.bottom)}}}, {.colour = grey});
    canvas.text({box.left, edge + 4}, options_.title, {.height = title_height});
    canvas.text({(box.left + box.right) / 2, box.bottom + 38}, options_.x_label,
                {.height = label_height, .anchor = 0.5});
    canvas.text({edge + 3, (box.top + box.bottom) / 2}, options_.y_label,
                {.height = label_height, .anchor = 0.5, .upward = true});
}

void Plot::draw_legend(Canvas& canvas, const Frame& frame) const {
    auto place = frame.legend.begin();
    for (const Series& series : series_) {
        if (series.label.empty()) continue;
        const auto [x, y] = *place++;
        const Pen solid{.colour = series.pen.colour, .width = series.pen.width};
        switch (series.mark) {
            case Mark::line: canvas.stroke({{{x, y}, {x + swatch_width, y}}}, series.pen); break;
            case Mark::points: canvas.stroke({{{x + swatch_width / 2, y}}}, solid); break;
            case Mark::band: canvas.fill({x, y - 6, x + swatch_width, y + 6}, solid.colour, series.pen.opacity); break;
        }
        canvas.text({x + swatch_width + 8, y}, series.label, {.height = label_height});
    }
}

void Plot::draw_series(Canvas& canvas, const Frame& frame, const Series& series) {
    const auto point = [&](std::size_t i) { return frame.at(series.x[i], series.y[i]); };
    const auto high = [&](std::size_t i) { return frame.at(series.x[i], series.y_high[i]); };
    std::vector<Stroke> line(1);
    for (std::size_t i = 0; i < series.x.size(); ++i) {
        if (!is_finite(point(i))) {
            line.emplace_back();
        } else if (series.mark == Mark::line) {
            line.back().push_back(point(i));
        } else if (series.mark == Mark::points) {
            canvas.stroke({{point(i)}}, series.pen);
        } else if (i > 0) {
            fill_between(canvas, point(i - 1), point(i), high(i - 1), high(i), series.pen);
        }
    }
    canvas.stroke(line, series.pen);
}

Canvas Plot::draw() const {
    const Frame layout = frame();
    Canvas canvas(options_.width, options_.height);
    draw_axes(canvas, layout);
    draw_legend(canvas, layout);
    canvas.clip(layout.box);
    for (const Series& series : series_) draw_series(canvas, layout, series);
    canvas.unclip();
    return canvas;
}

void save_plots(const std::filesystem::path& path, const std::vector<Plot>& plots, int columns) {
    const auto count = static_cast<int>(plots.size());
    if (count == 0 || columns < 1) throw ebb::Error("save_plots: expected at least one plot and one column");
    std::vector<Canvas> panels;
    int width = 0, height = 0;
    for (const Plot& plot : plots) {
        const Canvas& panel = panels.emplace_back(plot.draw());
        width = std::max(width, panel.width());
        height = std::max(height, panel.height());
    }
    Canvas sheet(width * std::min(columns, count), height * ((count + columns - 1) / columns));
    for (int i = 0; i < count; ++i) sheet.paste(panels[i], i % columns * width, i / columns * height);
    sheet.save(path);
}

}  // namespace examples
