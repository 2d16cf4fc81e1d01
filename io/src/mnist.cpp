#include "ebb/io/mnist.hpp"

#include <optional>

#include "ebb/core/layout.hpp"
#include "ebb/io/detail/file.hpp"
#include "idx.hpp"

namespace ebb {

namespace {

namespace fs = std::filesystem;
using detail::FileName;

constexpr const char* loader = "load_mnist";
constexpr Index side = 28, digit_count = 10;

/// Unpacking tools turn the dash before "idx" into a dot, and Kaggle's archive wraps each file in a folder.
std::optional<fs::path> find_file(const fs::path& folder, std::string_view content, std::string_view format) {
    const std::string usual = fmt::format("{}-{}", content, format), dotted = fmt::format("{}.{}", content, format);
    for (const fs::path& place : {folder, folder / usual}) {
        for (const std::string& name : {usual, dotted, usual + ".gz", dotted + ".gz"}) {
            std::error_code unreadable;
            if (fs::is_regular_file(place / name, unreadable)) return place / name;
        }
    }
    return std::nullopt;
}

FileName require_file(const fs::path& folder, std::string_view content, std::string_view format) {
    if (auto path = find_file(folder, content, format)) return {loader, *path};
    FileName{loader, folder}.fail("expected a file {0}-{1} or {0}-{1}.gz, found neither", content, format);
}

/// The folder that holds the files: `root` itself, or where torchvision puts them under it. All four come from one
/// folder, since the sets in MNIST's mould share its file names.
fs::path find_folder(const fs::path& root) {
    std::error_code error;
    const fs::directory_iterator readable(root, error);
    if (error) FileName{loader, root}.fail("expected a folder with the four MNIST files: {}", error.message());
    if (find_file(root, "train-images", "idx3-ubyte")) return root;
    for (const char* inner : {"raw", "MNIST/raw", "FashionMNIST/raw", "KMNIST/raw"}) {
        if (find_file(root / inner, "train-images", "idx3-ubyte")) return root / inner;
    }
    return root;
}

Tensor read_images(const FileName& file) {
    Tensor images = detail::read_idx_as(loader, file.path);
    if (images.dtype() != u8 || images.rank() != 3 || images.shape(1) != side || images.shape(2) != side) {
        file.fail("expected images, u8 [n, {0}, {0}], got {1} {2}", side, images.dtype(), images.shape());
    }
    if (images.size() == 0) file.fail("expected at least one image, got none");
    return images;
}

Tensor read_labels(const FileName& file) {
    const Tensor stored = detail::read_idx_as(loader, file.path);
    if (!detail::is_integral(stored.dtype()) || stored.rank() != 1) {
        file.fail("expected labels, a vector of integers, got {} {}", stored.dtype(), stored.shape());
    }
    Tensor labels = cast(stored, i64);
    Index position = 0;
    for (const std::int64_t label : labels.data<std::int64_t>()) {
        if (label < 0 || label >= digit_count) {
            file.fail("expected labels from 0 to {}, got {} at position {}", digit_count - 1, label, position);
        }
        ++position;
    }
    return labels;
}

LabelledImages read_split(const fs::path& folder, const std::string& split) {
    const FileName images = require_file(folder, split + "-images", "idx3-ubyte");
    const FileName labels = require_file(folder, split + "-labels", "idx1-ubyte");
    LabelledImages data{read_images(images), read_labels(labels)};
    if (data.images.shape(0) != data.labels.size()) {
        labels.fail("expected {} labels, one for each image of {}, got {}", data.images.shape(0),
                    images.path.filename().string(), data.labels.size());
    }
    return data;
}

}  // namespace

Index LabelledImages::size() const {
    if (images.rank() == 0 || labels.rank() == 0 || images.shape(0) != labels.shape(0)) {
        detail::fail("LabelledImages: expected as many images as labels, got {} and {}", images.shape(),
                     labels.shape());
    }
    return labels.shape(0);
}

Mnist load_mnist(const fs::path& folder) {
    const fs::path found = find_folder(folder);
    return {.train = read_split(found, "train"), .test = read_split(found, "t10k")};
}

}  // namespace ebb
