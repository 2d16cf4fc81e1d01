#include "ebb/io/idx.hpp"

#include <zlib.h>

#include <numeric>

#include "ebb/core/memory.hpp"
#include "ebb/io/mnist.hpp"
#include "support/catch.hpp"
#include "support/files.hpp"
#include "support/idx_bytes.hpp"

using namespace ebb;
using namespace std::string_literals;

namespace {

std::string gzipped(const std::string& bytes) {
    const TemporaryFolder folder;
    gzFile file = gzopen((folder / "file").c_str(), "wb");
    gzwrite(file, bytes.data(), static_cast<unsigned>(bytes.size()));
    gzclose(file);
    return file_bytes(folder / "file");
}

Tensor read_bytes(const std::string& bytes, IdxOptions options = {}) {
    const TemporaryFolder folder;
    return read_idx(folder.write("array.idx", bytes), options);
}

/// Four small files, named `<split>-<content><joint>idx<rank>-ubyte`.
void write_mnist(const TemporaryFolder& folder, const std::string& inner = "", const std::string& joint = "-") {
    folder.write(inner + "train-images" + joint + "idx3-ubyte", blank_digits(3));
    folder.write(inner + "train-labels" + joint + "idx1-ubyte", digit_labels(3));
    folder.write(inner + "t10k-images" + joint + "idx3-ubyte.gz", gzipped(blank_digits(2)));
    folder.write(inner + "t10k-labels" + joint + "idx1-ubyte.gz", gzipped(digit_labels(2)));
}

}  // namespace

TEST_CASE("IDX: every element type is read big-endian, plain or gzip") {
    const bool zip = GENERATE(false, true);
    const auto check = [&](std::uint8_t type, const std::string& payload, DType dtype,
                           const std::vector<double>& values) {
        const std::string bytes = idx_bytes(type, {1, 2}, payload);
        const Tensor x = read_bytes(zip ? gzipped(bytes) : bytes);
        CHECK(x.dtype() == dtype);
        CHECK(x.shape() == Shape{1, 2});
        CHECK(x.to_vector() == values);
    };
    check(0x08, "\x01\xff", u8, {1, 255});
    check(0x09, "\x7f\x80", i64, {127, -128});
    check(0x0B, "\x01\x02\xff\xfe", i64, {258, -2});
    check(0x0C, "\x00\x00\x01\x02\x80\x00\x00\x00"s, i64, {258, -2147483648.0});
    check(0x0D, "\x3f\xc0\x00\x00\xc1\x20\x00\x00"s, f32, {1.5, -10});
    check(0x0E, "\x3f\xb9\x99\x99\x99\x99\x99\x9a\xc0\x00\x00\x00\x00\x00\x00\x00"s, f64, {0.1, -2});
}

TEST_CASE("IDX: a long array keeps its order through widening") {
    std::vector<double> values(100'000);
    std::iota(values.begin(), values.end(), -50'000);
    std::string payload;
    for (const double number : values) payload += big_endian(static_cast<std::int32_t>(number));
    CHECK(read_bytes(gzipped(idx_bytes(0x0C, {100'000}, payload))).to_vector() == values);
}

TEST_CASE("IDX: no axes, no elements, and eight axes") {
    CHECK(value(read_bytes(idx_bytes(0x08, {}, "\x05"))) == 5);
    CHECK(read_bytes(idx_bytes(0x0D, {0, 3}, "")).shape() == Shape{0, 3});
    CHECK(read_bytes(idx_bytes(0x08, std::vector<std::uint32_t>(8, 1), "a")).rank() == 8);
    CHECK_THROWS_WITH(read_bytes(idx_bytes(0x08, std::vector<std::uint32_t>(9, 1), "a")),
                      EndsWith("expected at most 8 axes, got 9"));
}

TEST_CASE("IDX: gzip in several members, or padded") {
    const std::string bytes = idx_bytes(0x08, {3}, "\x01\x00\x03"s);
    const std::vector<double> values{1, 0, 3};
    CHECK(read_bytes(gzipped(bytes.substr(0, 6)) + gzipped(bytes.substr(6))).to_vector() == values);
    CHECK(read_bytes(gzipped(bytes) + std::string(100, '\0')).to_vector() == values);
    CHECK_THROWS_WITH(read_bytes(gzipped(bytes) + "rubbish"), ContainsSubstring("damaged gzip data"));
}

TEST_CASE("IDX: a file cut at any byte is refused") {
    const std::string plain = idx_bytes(0x0B, {2, 3}, "abcdefghijkl");
    for (const std::string& bytes : {plain, gzipped(plain)}) {
        for (std::size_t length = 1; length < bytes.size(); ++length) {
            CHECK_THROWS_WITH(read_bytes(bytes.substr(0, length)), ContainsSubstring("array.idx: truncated"));
        }
    }
    CHECK_THROWS_WITH(read_bytes(plain + "x"), EndsWith("expected 24 bytes for shape [2, 3], got more"));
    CHECK_THROWS_WITH(read_bytes(gzipped(plain + "x")), EndsWith("got more"));
}

TEST_CASE("IDX: a changed byte of gzip data never changes the values") {
    const std::string bytes = gzipped(idx_bytes(0x08, {4}, "abcd"));
    constexpr std::size_t gzip_header = 10;
    for (std::size_t i = gzip_header; i < bytes.size(); ++i) {
        std::string damaged = bytes;
        damaged[i] ^= 1;
        CHECK_THROWS_AS(read_bytes(damaged), Error);
    }
}

TEST_CASE("IDX: a header's sizes are checked before anything is allocated") {
    const std::string gigabyte = idx_bytes(0x08, {1024, 1024, 1024}, "few");
    std::string false_trailer = gzipped(gigabyte);
    false_trailer.replace(false_trailer.size() - 4, 4, "\x10\x00\x00\x40"s);
    reset_peak_memory();
    CHECK_THROWS_WITH(read_bytes(gigabyte), EndsWith("expected 1073741840 bytes for shape [1024, 1024, 1024], got 19"));
    CHECK_THROWS_WITH(read_bytes(gzipped(gigabyte)), ContainsSubstring("truncated"));
    CHECK_THROWS_AS(read_bytes(false_trailer), Error);
    CHECK(memory_stats().peak < 100'000'000);

    CHECK_THROWS_WITH(read_bytes(idx_bytes(0x0E, {~0U, ~0U, ~0U, 0}, "")),
                      ContainsSubstring("at most 4294967296 bytes"));
    CHECK(read_bytes(idx_bytes(0x09, {2}, "ab"), {.max_bytes = 16}).size() == 2);
    CHECK_THROWS_WITH(read_bytes(idx_bytes(0x09, {2}, "ab"), {.max_bytes = 15}), ContainsSubstring("at most 15 bytes"));
}

TEST_CASE("IDX: other kinds of file are named as such") {
    const TemporaryFolder folder;
    CHECK_THROWS_WITH(read_bytes("<html>Not found</html>"), EndsWith("starts with \"<htm\""));
    CHECK_THROWS_WITH(read_bytes(idx_bytes(0x0A, {1}, "a")), EndsWith("starts with \"\\x00\\x00\\x0a\\x01\""));
    CHECK_THROWS_WITH(read_bytes(""), EndsWith("got an empty one"));
    CHECK_THROWS_WITH(read_idx(folder.path()), EndsWith("expected a file, got a folder"));
    CHECK_THROWS_WITH(read_idx(folder / "absent"),
                      StartsWith("read_idx: ") && ContainsSubstring("absent: cannot read"));
}

TEST_CASE("MNIST: the sample holds each class evenly") {
    const Mnist mnist = load_mnist(EBB_SAMPLE_DATA);
    CHECK(mnist.train.images.shape() == Shape{4000, 28, 28});
    CHECK(mnist.test.images.shape() == Shape{1000, 28, 28});
    CHECK(mnist.train.images.dtype() == u8);
    std::vector<int> counts(10);
    for (const std::int64_t label : mnist.test.labels.data<std::int64_t>()) ++counts[label];
    CHECK(counts == std::vector<int>(10, 100));
}

TEST_CASE("MNIST: the names of the mirrors, torchvision and Kaggle") {
    const TemporaryFolder folder;
    SECTION("mirrors") { write_mnist(folder); }
    SECTION("unpacked with a dot") { write_mnist(folder, "", "."); }
    SECTION("torchvision's root") { write_mnist(folder, "MNIST/raw/"); }
    SECTION("torchvision's folder") { write_mnist(folder, "raw/"); }
    SECTION("a folder around a file") {
        write_mnist(folder);
        std::filesystem::remove(folder / "train-images-idx3-ubyte");
        folder.write("train-images-idx3-ubyte/train-images.idx3-ubyte", blank_digits(3));
    }
    const Mnist mnist = load_mnist(folder.path());
    CHECK(mnist.train.labels.to_vector() == std::vector<double>{7, 7, 7});
    CHECK(mnist.test.images.shape() == Shape{2, 28, 28});
}

TEST_CASE("MNIST: a wrong file is named, with what was expected") {
    const TemporaryFolder folder;
    write_mnist(folder);
    const auto refuses = [&](const std::string& name, const std::string& bytes, const std::string& problem) {
        const std::string before = file_bytes(folder / name);
        folder.write(name, bytes);
        CHECK_THROWS_WITH(load_mnist(folder.path()),
                          StartsWith("load_mnist: ") && ContainsSubstring(name + ": " + problem));
        folder.write(name, before);
    };
    refuses("train-images-idx3-ubyte", digit_labels(3), "expected images, u8 [n, 28, 28], got u8 [3]");
    refuses("train-images-idx3-ubyte", idx_bytes(0x08, {3, 1, 1}, "abc"), "expected images");
    refuses("train-images-idx3-ubyte", blank_digits(0), "expected at least one image");
    refuses("train-images-idx3-ubyte", blank_digits(3).substr(0, 99), "truncated");
    refuses("train-labels-idx1-ubyte", blank_digits(3), "expected labels, a vector of integers, got u8 [3, 28, 28]");
    refuses("train-labels-idx1-ubyte", digit_labels(4), "expected 3 labels, one for each image");
    refuses("t10k-labels-idx1-ubyte.gz", digit_labels(2, 10), "expected labels from 0 to 9, got 10 at position 0");

    std::filesystem::remove(folder / "t10k-labels-idx1-ubyte.gz");
    CHECK_THROWS_WITH(load_mnist(folder.path()), ContainsSubstring("expected a file t10k-labels-idx1-ubyte or"));
    CHECK_THROWS_WITH(load_mnist(folder / "absent"), ContainsSubstring("absent: expected a folder"));
}
