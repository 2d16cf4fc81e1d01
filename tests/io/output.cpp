// What io writes: pictures, progress, and files in general.

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <cmath>
#include <csignal>

#include "ebb/core/create.hpp"
#include "ebb/core/random.hpp"
#include "ebb/io/image.hpp"
#include "ebb/io/png.hpp"
#include "ebb/io/progress.hpp"
#include "support/catch.hpp"
#include "support/files.hpp"
#include "support/idx_bytes.hpp"

using namespace ebb;
using namespace std::string_literals;
namespace fs = std::filesystem;

namespace {

std::string png_chunk(const std::string& kind, const std::string& data) {
    const std::string body = kind + data;
    const uLong checksum = crc32(0, reinterpret_cast<const Bytef*>(body.data()), static_cast<uInt>(body.size()));
    return big_endian(data.size()) + body + big_endian(checksum);
}

/// A PNG file put together without libpng. Each of `rows` starts with its filter byte.
std::string png_bytes(std::uint32_t width, std::uint32_t height, char depth, char colour_type, const std::string& rows,
                      const std::string& chunks = "", char interlace = 0) {
    uLongf size = compressBound(rows.size());
    std::string packed(size, '\0');
    compress(reinterpret_cast<Bytef*>(packed.data()), &size, reinterpret_cast<const Bytef*>(rows.data()), rows.size());
    return "\x89PNG\r\n\x1a\n" +
           png_chunk("IHDR", big_endian(width) + big_endian(height) + depth + colour_type + "\0\0"s + interlace) +
           chunks + png_chunk("IDAT", packed.substr(0, size)) + png_chunk("IEND", "");
}

Tensor noise(const Shape& shape) {
    Rng rng(1);
    return cast(uniform(shape, 0, 255.9, f32, rng), u8);
}

/// What `use(stream)` writes to a file.
template <class Use>
std::string written_to_file(Use use) {
    const TemporaryFolder folder;
    std::FILE* stream = std::fopen((folder / "log").c_str(), "w");
    use(stream);
    std::fclose(stream);
    return file_bytes(folder / "log");
}

/// What `use(stream)` writes to a terminal of that width.
template <class Use>
std::string written_to_terminal(unsigned short columns, Use use) {
    ::setenv("TERM", "xterm", 1);
    const int screen = ::posix_openpt(O_RDWR | O_NOCTTY);
    REQUIRE((screen >= 0 && ::grantpt(screen) == 0 && ::unlockpt(screen) == 0));
    const winsize size{24, columns, 0, 0};
    ::ioctl(screen, TIOCSWINSZ, &size);
    std::FILE* stream = ::fdopen(::open(::ptsname(screen), O_WRONLY | O_NOCTTY), "w");
    use(stream);
    std::fclose(stream);
    std::string text;
    for (char byte = 0; ::read(screen, &byte, 1) == 1;) text += byte;
    ::close(screen);
    return text;
}

}  // namespace

TEST_CASE("PNG: bytes come back as they went, with any number of channels") {
    const TemporaryFolder folder;
    for (const Shape& shape : {Shape{5, 7}, Shape{5, 7, 2}, Shape{1, 9, 3}, Shape{64, 33, 4}}) {
        write_png(folder / "image.png", noise(shape));
        const Tensor image = read_png(folder / "image.png");
        CHECK(image.shape() == shape);
        CHECK(image.to_vector() == noise(shape).to_vector());
    }
}

TEST_CASE("PNG: floating-point levels are rounded and clamped") {
    const TemporaryFolder folder;
    write_png(folder / "image.png", tensor({-1, 0.0, 0.5, 1, INFINITY}, {1, 5, 1}, GENERATE(f32, f64)));
    CHECK(read_png(folder / "image.png").to_vector() == std::vector<double>{0, 0, 128, 255, 255});
    write_png(folder / "image.png", tensor({0, 1}, {1, 2}, boolean));
    CHECK(read_png(folder / "image.png").to_vector() == std::vector<double>{0, 255});
}

TEST_CASE("PNG: palettes and other depths are read as 8 bits") {
    const TemporaryFolder folder;
    const auto levels = [&](const std::string& bytes) {
        return read_png(folder.write("image.png", bytes)).to_vector();
    };
    CHECK(levels(png_bytes(2, 1, 1, 0, "\0\x40"s)) == std::vector<double>{0, 255});
    CHECK(levels(png_bytes(1, 1, 16, 0, "\0\x80\x80"s)) == std::vector<double>{128});
    CHECK(levels(png_bytes(1, 1, 8, 3, "\0\1"s, png_chunk("PLTE", "abc\1\2\3"))) == std::vector<double>{1, 2, 3});
}

TEST_CASE("PNG: the stored numbers can be had, whatever the file says of their display") {
    const TemporaryFolder folder;
    using Numbers = std::vector<double>;
    const auto stored = [&](const std::string& bytes) { return read_png_stored(folder.write("image.png", bytes)); };
    const std::string linear = png_chunk("gAMA", big_endian(100'000)), palette = png_chunk("PLTE", "abcdefghi");

    CHECK(stored(png_bytes(4, 1, 8, 0, "\0\0\1\2\3"s, linear)).to_vector() == Numbers{0, 1, 2, 3});
    CHECK(read_png(folder / "image.png").to_vector() == Numbers{0, 21, 28, 34});
    CHECK(stored(png_bytes(1, 1, 8, 6, "\0\1\2\3\0"s, linear)).to_vector() == Numbers{1, 2, 3, 0});
    CHECK(stored(png_bytes(3, 1, 2, 0, "\0\x1B"s)).to_vector() == Numbers{0, 1, 2});
    CHECK(stored(png_bytes(2, 1, 16, 0, "\0\x01\x02\xFF\xFF"s)).to_vector() == Numbers{258, 65535});

    CHECK(stored(png_bytes(2, 2, 8, 0, "\0\1\0\2\0\3\4"s, "", 1)).to_vector() == Numbers{1, 2, 3, 4});

    const Tensor mask = stored(png_bytes(2, 2, 4, 3, "\0\x21\0\x02"s, palette + png_chunk("tRNS", "\0"s)));
    CHECK((mask.shape() == Shape{2, 2} && mask.dtype() == u8));
    CHECK(mask.to_vector() == Numbers{2, 1, 0, 2});

    write_png(folder / "image.png", noise({9, 20, 3}));
    CHECK(read_png_stored(folder / "image.png").to_vector() == noise({9, 20, 3}).to_vector());
    const std::string whole = file_bytes(folder / "image.png");
    CHECK_THROWS_WITH(stored(whole.substr(0, whole.size() / 2)), ContainsSubstring("expected a whole PNG file"));
    CHECK_THROWS_WITH(stored("GIF89a and so on"), ContainsSubstring("Not a PNG"));
    CHECK_THROWS_WITH(stored(png_bytes(300, 300, 16, 6, "few")), EndsWith("cannot hold 300 by 300 pixels"));
}

TEST_CASE("PNG: 16-bit levels are not flattened unasked") {
    const TemporaryFolder folder;
    const fs::path twelve = folder.write("twelve.png", png_bytes(4, 1, 16, 0, "\0\0\0\0\1\0\x64\x0F\xFF"s));
    CHECK(read_png_stored(twelve).to_vector<int>() == std::vector{0, 1, 100, 4095});
    CHECK_THROWS_WITH(read_png(twelve), EndsWith("from 0 to 4095; use read_png_stored"));
    CHECK_THROWS_WITH(read_image(twelve), ContainsSubstring("from 0 to 4095; set .white_level"));
    CHECK_THROWS_WITH(read_image(twelve, 1, {.white_level = 1023}), ContainsSubstring("set .white_level"));
    CHECK(read_image(twelve, 1, {.white_level = 4095}).to_vector<int>() == std::vector{0, 0, 6, 255});

    // Alpha keeps its own scale.
    const fs::path clear = folder.write("clear.png", png_bytes(1, 1, 16, 4, "\0\x0F\xFF\x80\0"s));
    CHECK(read_image(clear, 2, {.white_level = 4095}).to_vector<int>() == std::vector{255, 128});
}

TEST_CASE("PNG: an interlaced file of 16 bits gives its pixels") {
    constexpr int side = 9;
    constexpr std::array<std::array<int, 4>, 7> passes{
        {{0, 8, 0, 8}, {0, 8, 4, 8}, {4, 8, 0, 4}, {0, 4, 2, 4}, {2, 4, 0, 2}, {0, 2, 1, 2}, {1, 2, 0, 1}}};
    std::string rows;
    for (const auto& [top, down, left, across] : passes) {
        for (int y = top; y < side; y += down) {
            rows += '\0';
            for (int x = left; x < side; x += across) rows += big_endian(257 * 3 * (y * side + x) + 100).substr(2);
        }
    }
    const TemporaryFolder folder;
    const Tensor image = read_png(folder.write("image.png", png_bytes(side, side, 16, 0, rows, "", 1)));
    for (int i = 0; i < side * side; ++i) CHECK(image.data<std::uint8_t>()[i] == 3 * i);
}

TEST_CASE("PNG: bad images and bad files") {
    const TemporaryFolder folder;
    const fs::path path = folder / "image.png";
    CHECK_THROWS_WITH(write_png(path, zeros({3, 28, 28})), EndsWith("1 to 4 channels], got [3, 28, 28]"));
    CHECK_THROWS_WITH(write_png(path, zeros({4})), EndsWith("got [4]"));
    CHECK_THROWS_WITH(write_png(path, zeros({0, 4})), EndsWith("got 0 by 4"));
    CHECK_THROWS_WITH(write_png(path, zeros({2, 2}, i64)), EndsWith("got i64"));
    CHECK_THROWS_WITH(write_png(path, tensor({0, 0, NAN, 0}, {2, 2})), EndsWith("NaN in row 1"));
    CHECK(fs::is_empty(folder.path()));

    write_png(path, noise({20, 20}));
    const std::string whole = file_bytes(path);
    const auto read_bytes = [&](const std::string& bytes) { return read_png(folder.write("image.png", bytes)); };
    CHECK_THROWS_WITH(read_bytes(whole.substr(0, whole.size() / 2)), ContainsSubstring("expected a whole PNG file"));
    CHECK_THROWS_WITH(read_bytes("GIF89a and so on"), ContainsSubstring("Not a PNG"));
    CHECK_THROWS_WITH(read_bytes(png_bytes(9000, 9000, 8, 6, "few")), EndsWith("cannot hold 9000 by 9000 pixels"));
    CHECK_THROWS_WITH(read_bytes(png_bytes(90000, 90000, 8, 6, "few")), ContainsSubstring("at most 268435456 pixels"));
}

TEST_CASE("files: a write that fails half-way leaves the previous file, and nothing else") {
    const TemporaryFolder folder;
    const fs::path path = folder.write("image.png", "previous");
    const Tensor image = noise({400, 400});

    rlimit limit{};
    ::getrlimit(RLIMIT_FSIZE, &limit);
    const rlimit small{1000, limit.rlim_max};
    const auto handler = std::signal(SIGXFSZ, SIG_IGN);
    ::setrlimit(RLIMIT_FSIZE, &small);
    std::string message;
    try {
        write_png(path, image);
    } catch (const Error& error) {
        message = error.what();
    }
    ::setrlimit(RLIMIT_FSIZE, &limit);
    std::signal(SIGXFSZ, handler);

    CHECK_THAT(message, ContainsSubstring("image.png: cannot write"));
    CHECK(file_bytes(path) == "previous");
    CHECK(std::distance(fs::directory_iterator(folder.path()), {}) == 1);
}

TEST_CASE("files: replacing keeps permissions, links and pipes") {
    const TemporaryFolder folder;
    const fs::path real = folder.write("inner/real.png", "previous");
    fs::permissions(real, fs::perms::owner_read | fs::perms::owner_write);
    fs::create_symlink("inner/real.png", folder / "link.png");
    write_png(folder / "link.png", zeros({2, 3}));
    CHECK(fs::is_symlink(folder / "link.png"));
    CHECK(read_png(real).shape() == Shape{2, 3});
    CHECK(fs::status(real).permissions() == (fs::perms::owner_read | fs::perms::owner_write));

    REQUIRE(::mkfifo((folder / "pipe").c_str(), 0600) == 0);
    const int reader = ::open((folder / "pipe").c_str(), O_RDONLY | O_NONBLOCK);
    write_png(folder / "pipe", zeros({2, 3}));
    std::string start(4, '\0');
    CHECK(::read(reader, start.data(), start.size()) == 4);
    ::close(reader);
    CHECK(start == "\x89PNG");
}

TEST_CASE("files: a place that cannot be written is named") {
    const TemporaryFolder folder;
    fs::create_symlink("loop", folder / "loop");
    for (const fs::path& path : {folder / "absent/image.png", folder.path(), folder / "loop", fs::path()}) {
        CHECK_THROWS_WITH(write_png(path, zeros({1, 1})), StartsWith("write_png: " + path.string() + ": cannot write"));
    }
}

TEST_CASE("Progress: plain lines off a terminal") {
    const std::string log = written_to_file([](std::FILE* stream) {
        Progress bar("epoch {1}", 2, {.stream = stream, .line_seconds = 0});
        bar.advance();
        bar.set_note("loss 0.5");
        bar.advance(5);
    });
    CHECK_THAT(log, StartsWith("epoch {1}  50% 1/2") && ContainsSubstring("left\nepoch {1} 100% 2/2") &&
                        EndsWith("loss 0.5\n"));
    CHECK(std::count(log.begin(), log.end(), '\n') == 2);
    CHECK(log.find_first_of("\r\x1b") == std::string::npos);
}

TEST_CASE("Progress: a quick loop leaves one line, or none") {
    const bool keep = GENERATE(true, false);
    const std::string log = written_to_file([&](std::FILE* stream) {
        Progress bar("work", 1000, {.stream = stream, .line_seconds = INFINITY, .keep = keep, .done = 100});
        for (int step = 0; step < 900; ++step) bar.advance();
        bar.finish();
        bar.advance();
    });
    CHECK(std::count(log.begin(), log.end(), '\n') == (keep ? 1 : 0));
    if (keep) CHECK_THAT(log, StartsWith("work 100% 1000/1000"));
    CHECK_THROWS_WITH(Progress("work", -1), EndsWith("got 0 of -1"));
}

TEST_CASE("Progress: on a terminal it is redrawn in place, within the width") {
    const auto half_done = [](bool keep) {
        return [=](std::FILE* stream) {
            Progress bar("work", 4, {.stream = stream, .keep = keep});
            bar.set_note("one\ntwo " + std::string(99, 'x'));
            bar.advance(2);
        };
    };
    const std::string text = written_to_terminal(61, half_done(true));
    const std::string last = text.substr(text.rfind("\x1b[K") + 3);
    CHECK_THAT(last, StartsWith("work [=======       ]  50% 2/4") && ContainsSubstring("one two") && EndsWith("x\r\n"));
    CHECK(last.size() == 60 + 2);
    CHECK_THAT(written_to_terminal(61, half_done(false)), EndsWith("\r\x1b[K"));
}
