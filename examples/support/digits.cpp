#include "support/digits.hpp"

#include <map>

#include "support/cache.hpp"

namespace examples {

namespace {

namespace fs = std::filesystem;

/// A download that failed leaves the folder without its files.
bool holds_mnist(const fs::path& folder) {
    std::error_code error;
    return fs::exists(folder / "train-images-idx3-ubyte.gz", error) ||
           fs::exists(folder / "train-images-idx3-ubyte", error);
}

fs::path sample_folder() {
    std::error_code error;
    const fs::path installed = fs::read_symlink("/proc/self/exe", error).parent_path() / EBB_INSTALLED_SAMPLE_DATA;
    return !error && holds_mnist(installed) ? installed.lexically_normal() : EBB_SAMPLE_DATA;
}

ebb::Mnist load_and_tell(const fs::path& folder, std::string_view origin) {
    ebb::Mnist mnist = ebb::load_mnist(folder);
    fmt::print("data: {} training and {} test images from {}{}\n", mnist.train.size(), mnist.test.size(),
               folder.string(), origin);
    return mnist;
}

}  // namespace

ebb::Mnist load_digits(const fs::path& folder) {
    if (!folder.empty()) return load_and_tell(folder, "");
    const fs::path cache = cache_folder();
    if (!cache.empty() && holds_mnist(cache / "mnist")) return load_and_tell(cache / "mnist", " (the cache)");
    return load_and_tell(sample_folder(), " (the sample; ./run data gets all of MNIST)");
}

ebb::Tensor one_of_each(const ebb::LabelledImages& digits) {
    std::map<std::int64_t, ebb::Index> first_rows;
    ebb::Index row = 0;
    for (const std::int64_t label : digits.labels.data<std::int64_t>()) first_rows.emplace(label, row++);
    std::vector<ebb::Index> rows;
    rows.reserve(first_rows.size());
    for (const auto& [label, first] : first_rows) rows.push_back(first);
    return gather(digits.images, rows);
}

}  // namespace examples
