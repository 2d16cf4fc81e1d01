#include "ebb/io/progress.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <exception>

namespace ebb {

namespace {

constexpr double redraw_seconds = 0.1;
constexpr Index widest_bar = 30, narrowest_bar = 8;
constexpr std::string_view erase_line = "\r\x1b[K";

double now() { return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count(); }

bool can_redraw(std::FILE* stream) {
    const char* kind = std::getenv("TERM");
    return stream != nullptr && ::isatty(::fileno(stream)) == 1 &&
           (kind == nullptr || std::string_view(kind) != "dumb");
}

Index terminal_columns(std::FILE* stream) {
    winsize size{};
    return ::ioctl(::fileno(stream), TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

std::string duration(double seconds) {
    if (seconds < 60) return fmt::format("{:.1f}s", seconds);
    const long long whole = std::llround(seconds);
    if (whole < 3600) return fmt::format("{}m{:02}s", whole / 60, whole % 60);
    return fmt::format("{}h{:02}m", whole / 3600, whole / 60 % 60);
}

std::string bar(double fraction, Index width) {
    const auto filled = static_cast<Index>(fraction * static_cast<double>(width));
    return fmt::format("[{:<{}}] ", std::string(filled, '='), width);
}

/// A line that wraps or breaks could not be redrawn. No character is wider than its UTF-8 bytes are many.
std::string fitted(std::string line, std::size_t columns) {
    std::replace_if(
        line.begin(), line.end(), [](unsigned char byte) { return byte < ' '; }, ' ');
    if (line.size() <= columns) return line;
    while (columns > 0 && (line[columns] & 0xC0) == 0x80) --columns;
    return line.substr(0, columns);
}

/// A display that cannot be written is no reason to stop the work.
void put(std::FILE* stream, std::string_view text) {
    std::fwrite(text.data(), 1, text.size(), stream);
    std::fflush(stream);
}

}  // namespace

Progress::Progress(std::string label, Index total, ProgressOptions options)
    : label_(std::move(label)),
      total_(total),
      done_(options.done),
      options_(options),
      terminal_(can_redraw(options.stream)),
      started_(now()) {
    if (done_ < 0 || done_ > total_) detail::fail("Progress: expected 0 <= done <= total, got {} of {}", done_, total_);
    if (terminal_) show(0);
}

double Progress::seconds() const { return now() - started_; }

void Progress::advance(Index steps) {
    done_ += std::clamp(steps, -done_, total_ - done_);
    if (options_.stream == nullptr) return;
    const double elapsed = seconds();
    if (elapsed - shown_at_ >= (terminal_ ? redraw_seconds : options_.line_seconds)) show(elapsed);
}

void Progress::show(double elapsed) {
    shown_at_ = elapsed;
    shown_done_ = done_;
    const double fraction = total_ == 0 ? 1 : static_cast<double>(done_) / static_cast<double>(total_);
    std::string status =
        fmt::format("{:3}% {}/{}  {}", static_cast<int>(100 * fraction), done_, total_, duration(elapsed));
    if (const Index taken = done_ - options_.done; taken > 0 && done_ < total_) {
        status += ", " + duration(elapsed / static_cast<double>(taken) * static_cast<double>(total_ - done_)) + " left";
    }
    if (!note_.empty()) status += "  " + note_;
    if (!terminal_) return put(options_.stream, fmt::format("{} {}\n", label_, status));

    // The bar's width does not follow the status, so that it keeps still.
    const Index columns = terminal_columns(options_.stream) - 1;
    const Index width = std::min(widest_bar, (columns - std::ssize(label_)) / 4);
    const std::string line = fmt::format("{} {}{}", label_, width < narrowest_bar ? "" : bar(fraction, width), status);
    put(options_.stream, fmt::format("{}{}", erase_line, fitted(line, columns)));
}

void Progress::finish() noexcept {
    if (options_.stream == nullptr) return;
    try {
        if (options_.keep && (terminal_ || shown_done_ != done_)) show(seconds());
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): out of memory, so the last line is left out.
    }
    if (terminal_) put(options_.stream, options_.keep ? "\n" : erase_line);
    options_.stream = nullptr;
}

}  // namespace ebb
