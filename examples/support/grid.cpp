#include <algorithm>
#include <cmath>

#include "support/plot.hpp"

namespace examples {

namespace {

constexpr int edge = 20, title_room = 32, caption_room = 22;
constexpr double title_height = 14, caption_height = 10;

struct Image {
    const float* levels;
    int height, width;

    /// Interpolated between the four nearest pixels.
    double at(double y, double x) const {
        const auto level = [&](double row, double column) -> double {
            return levels[std::clamp(static_cast<int>(row), 0, height - 1) * width +
                          std::clamp(static_cast<int>(column), 0, width - 1)];
        };
        const double top = std::floor(y), left = std::floor(x);
        const auto across = [&](double row) { return std::lerp(level(row, left), level(row, left + 1), x - left); };
        return std::lerp(across(top), across(top + 1), y - top);
    }
};

void draw_image(Canvas& canvas, const Image& image, int left, int top, int scale) {
    for (int y = 0; y < image.height * scale; ++y) {
        for (int x = 0; x < image.width * scale; ++x) {
            const double level = image.at((y + 0.5) / scale - 0.5, (x + 0.5) / scale - 0.5);
            canvas.blend(left + x, top + y, mist, 0.6);
            canvas.blend(left + x, top + y, ink, std::clamp(level, 0.0, 1.0));
        }
    }
}

double widest(const std::vector<std::string>& texts) {
    double width = 0;
    for (const std::string& text : texts) width = std::max(width, text_width(text, caption_height));
    return width;
}

}  // namespace

void save_grid(const std::filesystem::path& path, const ebb::Tensor& images, const GridOptions& options) {
    if (images.rank() != 3) {
        throw ebb::Error(fmt::format("save_grid: expected [count, height, width], got {}", images.shape()));
    }
    if (options.columns < 1 || options.scale < 1 || options.gap < 0) {
        throw ebb::Error("save_grid: expected positive columns and scale, and no negative gap");
    }
    const auto count = static_cast<int>(images.shape(0));
    const auto height = static_cast<int>(images.shape(1)), width = static_cast<int>(images.shape(2));
    const int tile_width = width * options.scale, tile_height = height * options.scale;
    const int step_x = std::max(tile_width, static_cast<int>(widest(options.captions)) + 6) + options.gap;
    const int step_y = tile_height + (options.captions.empty() ? 0 : caption_room) + options.gap;
    const int left = edge + (options.row_labels.empty() ? 0 : static_cast<int>(widest(options.row_labels)) + 12);
    const int top = edge + (options.title.empty() ? 0 : title_room);
    const int rows = (count + options.columns - 1) / options.columns;
    const int sheet_width = std::max(std::min(count, options.columns) * step_x - options.gap,
                                     static_cast<int>(text_width(options.title, title_height)));

    Canvas canvas(left + sheet_width + edge, top + rows * step_y - (rows > 0 ? options.gap : 0) + edge);
    canvas.text({left + 1.0, edge + 6}, options.title, {.height = title_height});
    const std::vector<float> levels = images.to_vector<float>();
    for (int i = 0; i < count; ++i) {
        const int row = i / options.columns, x = left + i % options.columns * step_x, y = top + row * step_y;
        draw_image(canvas, {levels.data() + ebb::Index{i} * height * width, height, width}, x, y, options.scale);
        if (i < std::ssize(options.captions)) {
            canvas.text({x + tile_width / 2.0, y + tile_height + 10.5}, options.captions[i],
                        {.height = caption_height, .anchor = 0.5});
        }
        if (x == left && row < std::ssize(options.row_labels)) {
            canvas.text({left - 10.0, y + tile_height / 2.0 + 0.5}, options.row_labels[row],
                        {.height = caption_height, .colour = grey, .anchor = 1});
        }
    }
    canvas.save(path);
}

}  // namespace examples
