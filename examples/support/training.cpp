#include "support/training.hpp"

#include <unistd.h>

#include <atomic>
#include <cmath>
#include <csignal>

#include "ebb/core/instruction_set.hpp"
#include "ebb/core/threads.hpp"
#include "ebb/io/batches.hpp"
#include "support/digits.hpp"
#include "support/main.hpp"
#include "support/ranks.hpp"

namespace examples {

namespace {

namespace fs = std::filesystem;
using ebb::Index;
using ebb::Tensor;

constexpr Index test_batch = 250;

// Atomic, since any thread may take the signal.
std::atomic<bool> stop_requested = false;

/// SIGTERM is how mpirun passes on Ctrl-C, and how a scheduler asks for its machine back.
void catch_stop_signals() {
    for (const int number : {SIGINT, SIGTERM}) std::signal(number, [](int) { stop_requested = true; });
}

/// The first save is an epoch away, which is late to learn that it cannot be made.
void require_replaceable(const fs::path& file) {
    if (!fs::exists(file) || (fs::is_regular_file(file) && ::access(file.c_str(), W_OK) == 0)) return;
    throw ebb::Error(fmt::format("--out: cannot replace {}", file.string()));
}

/// FNV-1a of the labels, which tells one data set from another wherever it is kept.
std::uint64_t fingerprint(const ebb::LabelledImages& data) {
    std::uint64_t hash = 0xCBF29CE484222325;
    for (const std::int64_t label : data.labels.data<std::int64_t>()) hash = (hash ^ label) * 0x100000001B3;
    return hash;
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

void TrainingOptions::add_to(Flags& flags) {
    flags.add("--data", data, "The MNIST folder; otherwise the cache of ./run data, or else a small sample")
        .add("--epochs", epochs, "Passes through the data, in all", {.min = 1, .max = 1e6})
        .add("--batch", batch, "Images in a step, over all ranks", {.min = 1, .max = 1e9})
        .add("--lr", lr, "Adam's learning rate", {.min = 1e-12})
        .add("--seed", seed, "Seeds the weights, the order and any noise")
        .add("--threads", threads, "Threads in each rank; otherwise as many as there are cores",
             {.min = 1, .max = 1024})
        .add("--out", out, "The folder for pictures, metrics and checkpoints")
        .add("--resume", resume, "Go on from the checkpoint in --out, or from this one");
}

fs::path TrainingOptions::checkpoint(const fs::path& named) const {
    std::error_code error;
    if (!named.empty() && !fs::is_directory(named, error)) return named;
    return (named.empty() ? out : named) / "checkpoint.safetensors";
}

void TrainingOptions::apply(ebb::World& world) const {
    if (threads > 0) ebb::set_threads(threads);
    ebb::seed(seed);
    fmt::print("instruction set {}, threads {}\n", ebb::instruction_set(), ebb::thread_count());
    on_root(world, [&] { prepare_output(out); });
}

template <class T>
void Training::carry(const std::string& flag, T& value) {
    const T asked = value;
    remember(flag, value);
    if (flags_.given(flag)) value = asked;
}

Training::Training(ebb::World& world, const Flags& flags, TrainingOptions& options)
    : world_(world), flags_(flags), options_(options) {
    if (!options.data.empty()) data_folder_ = fs::absolute(options.data).string();
    carry("--data", data_folder_);
    carry("--epochs", options.epochs);
    pin("--batch", options.batch);
    pin("--seed", options.seed);
    options.apply(world);
    on_root(world, [&] { require_replaceable(options.checkpoint()); });
    data_ = load_digits(data_folder_);
    epoch_steps_ = ebb::batches(data_.train, options.batch, {.shuffle = false}).size();
}

void Training::start_with(ebb::Checkpoint model, ebb::Optimiser& opt) {
    opt_ = &opt;
    run_ = model_ = std::move(model);
    run_.add("optimiser", opt).add("rng", ebb::default_rng()).add("history", history_);
    if (options_.resume) {
        const fs::path file = options_.checkpoint(*options_.resume);
        if (ebb::load_value<std::uint64_t>(file, "data_fingerprint") != fingerprint(data_.train)) {
            throw ebb::Error(
                fmt::format("--resume: {} was trained on other data; name that with --data", file.string()));
        }
        load(file, run_);
        if (flags_.given("--lr")) opt.set_lr(options_.lr);
        if (elapsed_epochs() > static_cast<double>(options_.epochs)) {
            throw ebb::Error(
                fmt::format("--epochs: the run is past {} already, at {:.4g}", options_.epochs, elapsed_epochs()));
        }
        fmt::print("resuming from {} at step {}\n", file.string(), opt.steps());
    } else if (fs::is_regular_file(options_.checkpoint())) {
        fmt::print("starting afresh: --resume would go on from {} instead\n", options_.checkpoint().string());
    }
    for (const auto& add_setting : settings_) add_setting(run_);
    run_.add("data_fingerprint", fingerprint(data_.train));
    catch_stop_signals();
}

bool Training::next_epoch() {
    if (history_.epochs() >= options_.epochs) {
        on_root(world_, [&] {
            ebb::save(options_.out / "model.safetensors", model_);
            history_.write_csv(options_.out / "metrics.csv");
        });
        return false;
    }
    if (world_.any(stop_requested)) stop();
    bar_.emplace(
        fmt::format("epoch {}/{}", history_.epochs() + 1, options_.epochs), epoch_steps_,
        ebb::ProgressOptions{
            .stream = world_.is_root() ? stderr : nullptr, .keep = false, .done = opt_->steps() % epoch_steps_});
    return true;
}

void Training::end_step(double loss) {
    require_finite({"the loss", loss});
    const Index batch = (opt_->steps() - 1) % epoch_steps_;
    history_.add_step(loss, std::min(options_.batch, data_.train.size() - batch * options_.batch));
    bar_->set_note(fmt::format("loss {:.4f}", history_.train_loss()));
    bar_->advance();
    // After its last step an epoch is closed first, so that a checkpoint never lacks a row of metrics.
    if (batch + 1 < epoch_steps_ && world_.any(stop_requested)) stop();
}

void Training::end_epoch(const std::function<Metrics(const Tensor&, const Tensor&)>& measure) {
    stop_clock();
    const Metrics metrics = test_means(world_, data_.test, options_.seed, measure);
    for (const Metric& metric : metrics) require_finite(metric);
    history_.add_epoch(metrics);
    save();
    fmt::print("epoch {}/{}  {}\n", history_.epochs(), options_.epochs, history_.last_line());
}

void Training::require_finite(const Metric& metric) const {
    if (std::isfinite(metric.value)) return;
    throw ebb::Error(fmt::format("{} became {} at step {}, in epoch {}; try an --lr below {}", metric.name,
                                 std::isnan(metric.value) ? "NaN" : "infinite", opt_->steps(), history_.epochs() + 1,
                                 opt_->lr()));
}

void Training::stop_clock() {
    if (bar_) history_.add_seconds(bar_->seconds());
    bar_.reset();
}

void Training::save() {
    on_root(world_, [&] {
        ebb::save(options_.checkpoint(), run_);
        if (history_.epochs() > 0) history_.write_csv(options_.out / "metrics.csv");
    });
}

void Training::stop() {
    stop_clock();
    save();
    fmt::print("stopped at step {} and saved {}; --resume goes on from there\n", opt_->steps(),
               options_.checkpoint().string());
    throw Exit{interrupted_status};
}

}  // namespace examples
