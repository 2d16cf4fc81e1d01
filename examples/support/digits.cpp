#include "support/digits.hpp"

#include <map>

#include "ebb/io/batches.hpp"
#include "support/cache.hpp"

namespace examples {

namespace {

namespace fs = std::filesystem;
using ebb::Tensor;

constexpr ebb::Index test_batch = 250;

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

ebb::Mnist load_digits(const fs::path& folder) {
    if (!folder.empty()) return load_and_tell(folder, "");
    const fs::path cache = cache_folder();
    if (!cache.empty() && holds_mnist(cache / "mnist")) return load_and_tell(cache / "mnist", " (the cache)");
    return load_and_tell(sample_folder(), " (the sample; ./run data gets all of MNIST)");
}

/// Each rank takes its share of each batch. Any noise is the same at every epoch, and leaves training's draws alone.
Metrics test_means(ebb::World& world, const ebb::LabelledImages& test, std::uint64_t seed,
                   const std::function<Metrics(const Tensor&, const Tensor&)>& measure) {
    const ebb::Rng training_rng = std::exchange(ebb::default_rng(), ebb::Rng(seed, 1 + world.rank()));
    Metrics totals;
    for (const auto& [images, labels] : ebb::batches(test, test_batch, {.shuffle = false})) {
        const Tensor own_labels = world.shard(labels);
        // A rank with no rows measures the whole batch at no weight, to learn the names.
        const Metrics means =
            own_labels.size() > 0 ? measure(world.shard(images), own_labels) : measure(images, labels);
        totals.resize(means.size());
        for (std::size_t i = 0; i < means.size(); ++i) {
            totals[i] = {means[i].name, totals[i].value + means[i].value * static_cast<double>(own_labels.size())};
        }
    }
    ebb::default_rng() = training_rng;
    for (Metric& total : totals) total.value = world.sum(total.value) / static_cast<double>(test.size());
    return totals;
}

}  // namespace

DigitTraining::DigitTraining(ebb::World& world, const Flags& flags, TrainingOptions& options)
    : Training(world, flags, options), data_(load_digits(options.data)) {}

Course DigitTraining::course() const {
    const ebb::Index steps = (data_.train.size() + options().batch - 1) / options().batch;
    return {.unit = "epoch", .unit_steps = steps, .length = options().epochs, .period = 1, .data = data_.train.labels};
}

void DigitTraining::end_step(double loss) {
    const ebb::Index done = (steps() - 1) % course().unit_steps * options().batch;
    Training::end_step(loss, std::min(options().batch, data_.train.size() - done));
}

void DigitTraining::end_epoch(const std::function<Metrics(const Tensor&, const Tensor&)>& measure) {
    end_period([&] { return test_means(world(), data_.test, options().seed, measure); });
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
