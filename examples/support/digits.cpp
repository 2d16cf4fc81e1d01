#include "support/digits.hpp"

#include <cstdlib>
#include <map>
#include <optional>

namespace examples {

namespace {

namespace fs = std::filesystem;

fs::path from_environment(const char* name) {
    const char* value = std::getenv(name);
    return value == nullptr ? "" : value;
}

/// A download that failed leaves the folder without its files.
bool holds_mnist(const fs::path& folder) {
    std::error_code error;
    return fs::exists(folder / "train-images-idx3-ubyte.gz", error) ||
           fs::exists(folder / "train-images-idx3-ubyte", error);
}

std::optional<fs::path> cached_folder() {
    fs::path caches = from_environment("XDG_CACHE_HOME");
    if (const fs::path home = from_environment("HOME"); caches.empty() && !home.empty()) caches = home / ".cache";
    if (caches.empty() || !holds_mnist(caches / "ebb/mnist")) return std::nullopt;
    return caches / "ebb/mnist";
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
    if (const auto cached = cached_folder()) return load_and_tell(*cached, " (the cache)");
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
