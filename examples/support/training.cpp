#include "support/training.hpp"

#include <unistd.h>

#include <atomic>
#include <cmath>
#include <csignal>

#include "ebb/core/instruction_set.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/reduce.hpp"
#include "ebb/core/threads.hpp"
#include "support/main.hpp"
#include "support/ranks.hpp"

namespace examples {

namespace {

namespace fs = std::filesystem;
using ebb::Index;

// Atomic, since any thread may take the signal.
std::atomic<bool> stop_requested = false;

/// SIGTERM is how mpirun passes on Ctrl-C, and how a scheduler asks for its machine back.
void catch_stop_signals() {
    for (const int number : {SIGINT, SIGTERM}) std::signal(number, [](int) { stop_requested = true; });
}

/// The first save is a period away, which is late to learn that it cannot be made.
void require_replaceable(const fs::path& file) {
    if (!fs::exists(file) || (fs::is_regular_file(file) && ::access(file.c_str(), W_OK) == 0)) return;
    throw ebb::Error(fmt::format("--out: cannot replace {}", file.string()));
}

/// FNV-1a.
std::uint64_t fingerprint(const ebb::Tensor& numbers) {
    std::uint64_t hash = 0xCBF29CE484222325;
    for (const std::int64_t number : numbers.data<std::int64_t>()) hash = (hash ^ number) * 0x100000001B3;
    return hash;
}

}  // namespace

void TrainingOptions::add_to(Flags& flags, const DataHelp& help) {
    flags.add("--data", data, help.source)
        .add("--epochs", epochs, "Passes through the data, in all", {.min = 1, .max = 1e6})
        .add("--batch", batch, fmt::format("{} in a step, over all ranks", help.rows), {.min = 1, .max = 1e9})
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
    on_root(world, [&] { prepare_output(out); });
}

Training::Training(ebb::World& world, const Flags& flags, TrainingOptions& options)
    : world_(world), flags_(flags), options_(options) {
    if (!options.data.empty()) data_path_ = fs::absolute(options.data).string();
    carry("--data", data_path_);
    carry("--epochs", options.epochs);
    pin("--batch", options.batch);
    pin("--seed", options.seed);
    options.apply(world);
    on_root(world, [&] { require_replaceable(options.checkpoint()); });
    options.data = data_path_;
}

void Training::start_run(ebb::Checkpoint model, ebb::Optimiser& opt, const Course& course) {
    fmt::print("instruction set {}, threads {}\n", ebb::instruction_set(), ebb::thread_count());
    course_ = course;
    opt_ = &opt;
    run_ = model_ = std::move(model);
    run_.add("optimiser", opt).add("rng", ebb::default_rng()).add("history", history_);
    if (options_.resume) {
        const fs::path file = options_.checkpoint(*options_.resume);
        if (ebb::load_value<std::uint64_t>(file, "data_fingerprint") != fingerprint(course.data)) {
            throw ebb::Error(
                fmt::format("--resume: {} was trained on other data; name that with --data", file.string()));
        }
        load(file, run_);
        if (flags_.given("--lr")) opt.set_lr(options_.lr);
        if (elapsed() > static_cast<double>(course.length)) {
            throw ebb::Error(
                fmt::format("--{}s: the run is past {} already, at {:g}", course.unit, course.length, elapsed()));
        }
        fmt::print("resuming from {} at step {}\n", file.string(), opt.steps());
    }
    on_root(world_, [&] {
        const OutputFolder& output = output_.emplace(options_.out);
        // A run that is resumed from elsewhere is not the one in this folder.
        const fs::path resumed = options_.resume ? options_.checkpoint(*options_.resume) : fs::path();
        if (std::error_code absent; fs::equivalent(resumed, options_.checkpoint(), absent)) return;
        output.start_run(options_.more_outputs, {options_.data, resumed});
    });
    for (const auto& add_setting : settings_) add_setting(run_);
    run_.add("data_fingerprint", fingerprint(course.data));
    catch_stop_signals();
}

bool Training::next_period() {
    const Index last = course_.length * course_.unit_steps, period = course_.period * course_.unit_steps;
    if (steps() >= last) {
        on_root(world_, [&] {
            ebb::save(options_.out / "model.safetensors", model_);
            history_.write_csv(options_.out / "metrics.csv");
        });
        return false;
    }
    if (world_.any(stop_requested)) stop();
    const Index begin = steps() / period * period;
    period_end_ = std::min(begin + period, last);
    bar_.emplace(
        position(), period_end_ - begin,
        ebb::ProgressOptions{.stream = world_.is_root() ? stderr : nullptr, .keep = false, .done = steps() - begin});
    return true;
}

void Training::end_step(double loss, Index samples) {
    require_finite({"the loss", loss});
    history_.add_step(loss, samples);
    bar_->set_note(fmt::format("loss {:.4f}", history_.train_loss()));
    bar_->advance();
    // After its last step a period is closed first, so that a checkpoint never lacks a row of metrics.
    if (next_step() && world_.any(stop_requested)) stop();
}

void Training::end_period(const std::function<Metrics()>& measure) {
    stop_clock();
    const Metrics metrics = measure();
    for (const Metric& metric : metrics) require_finite(metric);
    history_.add_row({course_.unit, elapsed()}, metrics);
    save();
    fmt::print("{}  {}\n", position(), history_.last_line());
}

std::string Training::position() const {
    return fmt::format("{} {}/{}", course_.unit, period_end_ / course_.unit_steps, course_.length);
}

void Training::require_finite(const Metric& metric) const {
    if (std::isfinite(metric.value)) return;
    const std::string within = course_.unit == "step" ? "" : ", in " + position();
    throw ebb::Error(fmt::format("{} became {} at step {}{}; try an --lr below {}", metric.name,
                                 std::isnan(metric.value) ? "NaN" : "infinite", steps(), within, opt_->lr()));
}

void Training::stop_clock() {
    if (bar_) history_.add_seconds(bar_->seconds());
    bar_.reset();
}

void Training::save() {
    // A step's loss is from before its update, which may be the one that diverged.
    for (const ebb::Param& weight : weights_) require_finite({"a weight", value(max(abs(weight.tensor())))});
    on_root(world_, [&] {
        ebb::save(options_.checkpoint(), run_);
        if (history_.rows() > 0) history_.write_csv(options_.out / "metrics.csv");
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
