#pragma once

// Charts and sheets of images, as PNG files.
//
//     Plot plot{{.title = "Fit", .x_label = "t", .y_label = "y"}};
//     plot.band(t, low, high, {.label = "90% interval"}).line(t, fit, {.label = "mean", .colour = blue});
//     plot.points(t, y, {.label = "data", .colour = ink}).save(folder / "fit.png");

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "ebb/core/tensor.hpp"
#include "support/canvas.hpp"

namespace examples {

/// Numbers to draw: a vector, a braced list, or the elements of a tensor.
struct Values : std::vector<double> {
    Values() = default;
    Values(std::vector<double> values) : std::vector<double>(std::move(values)) {}
    Values(std::initializer_list<double> values) : std::vector<double>(values) {}
    Values(const ebb::Tensor& values) : std::vector<double>(values.to_vector()) {}
};

struct Interval {
    double low, high;
};

struct PlotOptions {
    std::string title{}, x_label{}, y_label{};
    std::optional<Interval> x_range{}, y_range{};  ///< Unless given, whatever holds the data.
    bool log_y = false;
    int width = 720, height = 450;
};

struct Style {
    std::string label{};             ///< With a label, a series is listed in the legend.
    std::optional<Colour> colour{};  ///< Unless given, the next of blue, orange, green, red and purple.
    double size = 1;                 ///< Scales the width of a line, or of a point.
    double opacity = 1;
};

/// Series are drawn in the order given. Values that are not finite leave gaps. Vectors of unequal length throw.
class Plot {
public:
    explicit Plot(PlotOptions options = {}) : options_(std::move(options)) {}

    Plot& line(const Values& x, const Values& y, Style style = {});
    Plot& points(const Values& x, const Values& y, Style style = {});
    /// Shades the area between two curves.
    Plot& band(const Values& x, const Values& low, const Values& high, Style style = {});
    /// The density of `samples`, in `bins` equal steps.
    Plot& histogram(const Values& samples, int bins = 40, Style style = {});

    Canvas draw() const;
    void save(const std::filesystem::path& path) const { draw().save(path); }

private:
    enum class Mark { line, points, band };
    struct Series {
        Mark mark;
        Values x, y, y_high;
        std::string label;
        Pen pen;
    };
    struct Frame;

    Plot& add(Mark mark, const Values& x, const Values& y, const Values& y_high, Style style);
    Frame frame() const;
    void draw_axes(Canvas& canvas, const Frame& frame) const;
    void draw_legend(Canvas& canvas, const Frame& frame) const;
    static void draw_series(Canvas& canvas, const Frame& frame, const Series& series);

    PlotOptions options_;
    std::vector<Series> series_;
    std::size_t colours_used_ = 0;
};

/// Several plots in one picture, `columns` to a row.
void save_plots(const std::filesystem::path& path, const std::vector<Plot>& plots, int columns = 2);

struct GridOptions {
    std::string title{};
    int columns = 10;
    int scale = 2;
    int gap = 4;
    std::vector<std::string> captions{};    ///< Under each image.
    std::vector<std::string> row_labels{};  ///< Left of each row.
};

/// A sheet of `images`, [count, height, width], in which 0 is paper and 1 is ink.
void save_grid(const std::filesystem::path& path, const ebb::Tensor& images, const GridOptions& options = {});

}  // namespace examples
