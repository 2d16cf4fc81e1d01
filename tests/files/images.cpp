#include <set>

#include "ebb/io.hpp"
#include "support/files.hpp"
#include "support/gradient_check.hpp"
#include "support/thresholds.hpp"

using namespace ebb;
using testing::relative_error;
namespace fs = std::filesystem;

namespace {

const fs::path pictures = fs::path(EBB_FIXTURES) / "pictures";

const std::map<std::string, Tensor>& expected() {
    static const auto arrays = read_npz(pictures / "expected.npz");
    return arrays;
}

double largest_gap(const Tensor& a, const Tensor& b) {
    REQUIRE(a.shape() == b.shape());
    return value(max(abs(cast(a, f64) - cast(b, f64))));
}

Tensor read_bytes(const std::string& bytes, const ImageOptions& options = {}) {
    const TemporaryFolder folder;
    return read_image(folder.write("photo.jpg", bytes), 3, options);
}

std::string with_claimed_size(std::string jpeg, const std::string& height_and_width) {
    return jpeg.replace(jpeg.find("\xFF\xC2") + 5, 4, height_and_width);
}

}  // namespace

TEST_CASE("read_image gives what Pillow and torchvision do") {
    for (const std::string name :
         {"colour.jpg", "progressive.jpg", "grey.jpg", "cmyk.jpg", "alpha.png", "grey.png", "palette.png", "bits.png",
          "deep.png", "interlaced.png", "turned.png", "turned2.jpg", "turned3.jpg", "turned4.jpg", "turned5.jpg",
          "turned6.jpg", "turned7.jpg", "turned8.jpg"}) {
        for (int channels = 1; channels <= 4; ++channels) {
            INFO(name << " " << channels);
            const Tensor image = read_image(pictures / name, channels);
            CHECK(image.dtype() == u8);
            // The standard lets decoders of JPEG differ by a level.
            CHECK(largest_gap(image, expected().at(fmt::format("{} {}", name, channels))) <= name.ends_with(".jpg"));
        }
    }
    CHECK(largest_gap(read_bytes(file_bytes(pictures / "alpha.png")), expected().at("alpha.png 3")) == 0);
    CHECK_THROWS_WITH(read_image(pictures / "grey.png", 5), EndsWith("expected 1 to 4 channels, got 5"));
}

TEST_CASE("read_image names a file that is cut short, corrupt, too large, or of another kind") {
    for (const std::string name : {"colour.jpg", "progressive.jpg", "palette.png"}) {
        const std::string whole = file_bytes(pictures / name);
        const std::size_t trailer = name.ends_with(".png") ? 12 : 0;  // It holds no pixels.
        for (std::size_t length = 0; length < whole.size() - trailer; ++length) {
            CHECK_THROWS_WITH(read_bytes(whole.substr(0, length)), ContainsSubstring("photo.jpg: "));
        }
    }
    const std::string plain = file_bytes(pictures / "colour.jpg"), layered = file_bytes(pictures / "progressive.jpg");
    CHECK_THROWS_WITH(read_bytes(plain.substr(0, plain.size() - 40) + "\xFF\xD9"), ContainsSubstring("Corrupt JPEG"));
    CHECK_THROWS_WITH(read_bytes(with_claimed_size(layered, "\xF0\1\xF0\1")), ContainsSubstring("at most 268435456"));
    CHECK_THROWS_WITH(read_bytes(with_claimed_size(layered, "\x3F\1\x3F\1")), ContainsSubstring("cannot hold"));
    CHECK_THROWS_WITH(read_bytes("GIF89a"), EndsWith("expected a JPEG or PNG file, got a GIF"));

    // The first scan, made to claim full precision so that it may be repeated.
    const std::size_t first = layered.find("\xFF\xDA"), next = layered.find("\xFF\xC4", first);
    std::string scan = layered.substr(first, next - first), endless = layered.substr(0, first);
    scan[13] = 0;
    for (int i = 0; i < 101; ++i) endless += scan;
    CHECK_THROWS_WITH(read_bytes(endless + "\xFF\xD9"), EndsWith("expected at most 100 scans, got more"));
}

TEST_CASE("read_image passes over what leaves the pixels whole") {
    const std::string plain = file_bytes(pictures / "colour.jpg");
    const std::string padded = std::string(plain).insert(plain.size() - 2, 30, '\0');
    const std::string stray = std::string(plain).insert(plain.find("\xFF\xDB"), "junk");
    for (const std::string& bytes : {stray, plain + "a video follows"}) {
        CHECK(largest_gap(read_bytes(bytes), read_bytes(plain)) == 0);
    }
    CHECK_THROWS_WITH(read_bytes(padded), EndsWith("set .allow_padding"));
    CHECK(largest_gap(read_bytes(padded, {.allow_padding = true}), read_bytes(plain)) == 0);
}

TEST_CASE("damage that ends a JPEG's scan early is an error") {
    std::string damaged = file_bytes(pictures / "colour.jpg");
    // Each block is then its mean alone, in a few bits.
    damaged.replace(damaged.find("\xFF\xDA") + 14, 8, "\x28\xA2\x8A\x00\x28\xA2\x8A\x00", 8);
    CHECK_THROWS_WITH(read_bytes(damaged), ContainsSubstring("Corrupt JPEG data") && ContainsSubstring("extraneous"));
}

TEST_CASE("an EXIF block that is broken at any byte never changes more than the way up") {
    const std::string whole = file_bytes(pictures / "turned6.jpg");
    const double total = value(sum(cast(read_bytes(whole), f64)));
    for (std::size_t at = whole.find("Exif"), end = whole.find("\xFF\xDB"); at < end; ++at) {
        CHECK(value(sum(cast(read_bytes(std::string(whole).replace(at, 1, "\xFF")), f64))) == total);
    }
}

TEST_CASE("ink on a transparent ground is seen, or is an error") {
    const TemporaryFolder folder;
    const auto read = [&](int ink, int channels, const ImageOptions& options = {}) {
        write_png(folder / "ink.png", tensor({ink, 255, ink, 51, ink, 0}, {1, 3, 2}, u8));
        return read_image(folder / "ink.png", channels, options).to_vector<int>();
    };
    CHECK(read(0, 1) == std::vector{0, 204, 255});
    CHECK(read(255, 2) == std::vector{255, 255, 255, 255, 51, 0});
    CHECK_THROWS_WITH(read(255, 3), ContainsSubstring("set .background"));
    CHECK(read(255, 1, {.background = 0}) == std::vector{255, 51, 0});
    CHECK_THROWS_WITH(read(0, 1, {.background = 256}), EndsWith("got 256"));
}

TEST_CASE("an image folder loses no class and no image unasked") {
    const TemporaryFolder root;
    for (const char* name : {"ant/a.png", "cat/a.png"}) root.write(name, file_bytes(pictures / "grey.png"));
    const auto labels = [&](const ImageFolderOptions& options) {
        return ImageFolder(root.path(), options).labels().to_vector<int>();
    };
    CHECK_THROWS_WITH(labels({.classes = {"ant", "Cat"}}), ContainsSubstring("'cat' has images, but is not among"));
    CHECK(labels({.classes = {"cat"}, .allow_skipping = true}) == std::vector{0});

    fs::create_directory(root / "bee");
    CHECK_THROWS_WITH(labels({}), ContainsSubstring("for the class 'bee', got none"));
    root.write("bee/notes.txt", "none yet");
    CHECK(labels({.classes = {"ant", "cat"}}) == std::vector{0, 1});
    root.write("bee/a.bmp", "BM");
    CHECK_THROWS_WITH(labels({}), ContainsSubstring("for the class 'bee', got none"));
    CHECK_THROWS_WITH(labels({.allow_skipping = true}), ContainsSubstring("for the class 'bee', got none"));
    CHECK(labels({.classes = {"ant", "bee", "cat"}, .allow_skipping = true}) == std::vector{0, 2});

    root.write("bee/a.png", file_bytes(pictures / "grey.png"));
    root.write("cat/b.GIF", "GIF8");
    CHECK_THROWS_WITH(labels({}), ContainsSubstring("a.bmp and 1 more; convert them, or set .allow_skipping"));
    CHECK(labels({.allow_skipping = true}) == std::vector{0, 1, 2});
}

TEST_CASE("an image folder has a class for each subfolder, whatever else lies there") {
    const TemporaryFolder root;
    const std::string jpeg = file_bytes(pictures / "colour.jpg"), png = file_bytes(pictures / "grey.png");
    for (const char* name : {"dog/b.JPG", "dog/a.Jpeg", "dog/more/c.jpg"}) root.write(name, jpeg);
    root.write("cat/z.PNG", png);
    for (const char* name : {"dog/._a.jpg", "dog/Thumbs.db", "dog/.ipynb_checkpoints/a.jpg", "__MACOSX/dog/a.jpg",
                             ".cache/a.png", "cover.jpg"}) {
        root.write(name, "stray");
    }
    fs::create_directory_symlink(root.path(), root / "dog/loop");

    const ImageFolder folder(root.path());
    CHECK(folder.classes() == std::vector<std::string>{"cat", "dog"});
    CHECK(folder.files() ==
          std::vector{root / "cat/z.PNG", root / "dog/a.Jpeg", root / "dog/b.JPG", root / "dog/more/c.jpg"});

    for (const detail::Thresholds* forced : {&testing::as_if_small, &testing::as_if_large}) {
        const auto [images, labels] = testing::under(*forced, [&] { return folder.batch({3, 0}); });
        CHECK(labels.data<std::int64_t>()[0] == 1);
        CHECK(largest_gap(images, stack({read_bytes(jpeg), read_bytes(png)})) == 0);
    }
    CHECK_THROWS_WITH(folder.batch({4}), "ImageFolder: expected a row below 4, got 4");

    CHECK(ImageFolder(root.path(), {.classes = {"dog", "bird", "cat"}}).labels().to_vector() ==
          std::vector{2., 0., 0., 0.});
    CHECK_THROWS_WITH(ImageFolder(root / "cat"), ContainsSubstring("in a subfolder for each class"));
    CHECK_THROWS_WITH(ImageFolder(root / "absent"), ContainsSubstring("absent: cannot list"));
    CHECK_THROWS_WITH(ImageFolder(root.path(), {.height = 4}), ContainsSubstring("or neither"));
    CHECK_THROWS_WITH(ImageFolder(root.path(), {.classes = {"cat", "cat"}}), EndsWith("'cat' twice"));
}

TEST_CASE("an image folder resizes, or names the images that differ or are broken") {
    const TemporaryFolder root;
    root.write("a/1.jpg", file_bytes(pictures / "grey.jpg"));
    write_png(root / "a/2.png", ones({3, 40}));
    root.write("a/3.jpg", "");
    CHECK_THROWS_WITH(ImageFolder(root.path()).batch({0, 1}), ContainsSubstring("1.jpg") && ContainsSubstring("2.png"));

    const ImageFolder folder(root.path(), {.height = 6, .width = 5, .channels = 1});
    CHECK(largest_gap(folder.batch({0, 1}).images, stack({resize_images(read_image(pictures / "grey.jpg", 1), 6, 5),
                                                          full({1, 6, 5}, 255, u8)})) == 0);
    CHECK(folder.batch({}).images.shape() == Shape{0, 1, 6, 5});
    auto loader = batches(folder, 2, {.shuffle = false, .prefetch = true});
    auto batch = loader.begin();
    CHECK((*batch).size() == 2);
    CHECK_THROWS_WITH(*++batch, ContainsSubstring("3.jpg"));
}

TEST_CASE("resize_images and center_crop are PyTorch's") {
    const Tensor x = expected().at("x"), bytes = cast(255 * x, u8);
    int compared = 0;
    for (const auto& [name, y] : expected()) {
        if (!name.starts_with("resized") && !name.starts_with("cropped")) continue;
        INFO(name);
        const auto change = name.starts_with("resized") ? resize_images : center_crop;
        const Index height = y.shape(2), width = y.shape(3);
        CHECK(relative_error(change(x, height, width), y) < 1e-14);
        CHECK(relative_error(change(row(row(x, 0), 1), height, width), row(row(y, 0), 1)) < 1e-14);
        CHECK(change(bytes, height, width).dtype() == u8);
        CHECK(largest_gap(change(bytes, height, width), change(cast(bytes, f64), height, width)) < 0.501);
        ++compared;
    }
    CHECK(compared == 7);
    CHECK(resize_images(zeros({0, 3, 4, 4}), 2, 2).shape() == Shape{0, 3, 2, 2});
    CHECK_THROWS_WITH(resize_images(x, 0, 3), "resize_images: expected a positive size, got 0 by 3");
    CHECK_THROWS_WITH(center_crop(x, 12, 3), ContainsSubstring("to 11 by 14"));
}

TEST_CASE("random_crop and random_flip draw for each image, and reach every outcome") {
    const Tensor image = reshape(cast(arange(24), u8), {2, 3, 4}), images = broadcast_to(image, {200, 2, 3, 4});
    Rng rng(1), same(1);
    const Tensor crops = random_crop(images, 2, 2, rng), flips = random_flip(images);
    CHECK(largest_gap(crops, random_crop(images, 2, 2, same)) == 0);
    std::set<Index> corners;
    int flipped = 0;
    for (Index i = 0; i < 200; ++i) {
        const auto corner = static_cast<Index>(value(crops(i, 0, 0, 0)));
        corners.insert(corner);
        const Index top = corner / 4, left = corner % 4;
        CHECK(largest_gap(row(crops, i), slice(slice(image, 1, top, top + 2), 2, left, left + 2)) == 0);
        const bool mirrored = flips(i, 0, 0, 0) != 0;
        flipped += mirrored ? 1 : 0;
        CHECK(largest_gap(row(flips, i), mirrored ? flip(image, 2) : image) == 0);
    }
    CHECK(corners == std::set<Index>{0, 1, 2, 4, 5, 6});
    CHECK(std::abs(flipped - 100) < 30);
    CHECK_THROWS_WITH(random_flip(image), ContainsSubstring("[n, channels, height, width]"));
}

TEST_CASE("normalize_images scales bytes, and treats each channel apart") {
    const Tensor bytes = tensor({0, 255, 51, 102}, {1, 2, 1, 2}, u8), y = tensor({-1, 1, 0, 2}, {1, 2, 1, 2});
    CHECK(normalize_images(bytes, {0.5}, {0.5}).dtype() == f32);
    CHECK(relative_error(normalize_images(bytes, {0.5, 0.2}, {0.5, 0.1}), y) < 1e-6);
    CHECK(relative_error(normalize_images(cast(bytes, f64) / 255, {0.5, 0.2}, {0.5, 0.1}), y) < 1e-14);
    CHECK_THROWS_WITH(normalize_images(bytes, {0, 0, 0}, {1}), ContainsSubstring("each of the 2 channels"));
    CHECK_THROWS_WITH(normalize_images(bytes, {0}, {0}), ContainsSubstring("deviation above 0"));
}

TEST_CASE("images are differentiated through their preparation") {
    check_op([](const Tensor& x) { return resize_images(x, 2, 5); }, {{1, 7, 3}});
    check_op(
        [](const Tensor& x) {
            Rng rng(3);
            return normalize_images(random_flip(random_crop(x, 2, 2, rng), rng), {0.1}, {2});
        },
        {{3, 1, 3, 3}});
}
