#include "support/run.hpp"

#include <csignal>

#include "ebb/core/instruction_set.hpp"
#include "ebb/core/threads.hpp"
#include "support/main.hpp"

namespace examples {

namespace {

namespace fs = std::filesystem;

std::atomic<bool> stop_requested = false;

/// FNV-1a.
std::uint64_t fingerprint(const ebb::Tensor& numbers) {
    std::uint64_t hash = 0xCBF29CE484222325;
    for (const std::int64_t number : numbers.data<std::int64_t>()) hash = (hash ^ number) * 0x100000001B3;
    return hash;
}

}  // namespace

void RunSettings::add_to(Flags& flags, const DataHelp& help) {
    flags.add("--data", data, help.source)
        .add("--epochs", epochs, "Passes through the data, in all", {.min = 1, .max = 1e6})
        .add("--batch", batch, fmt::format("{} in a step, over all ranks", help.rows), {.min = 1, .max = 1e9})
        .add("--lr", lr, "Adam's learning rate", {.min = 1e-12})
        .add("--seed", seed, "Seeds the weights, the order and any noise")
        .add("--threads", threads, "Threads in each rank; otherwise as many as there are cores",
             {.min = 1, .max = 1024})
        .add("--precision", precision, "mixed rounds large products to bf16, where that is quicker", {"f32", "mixed"})
        .add("--out", out, "The folder for pictures, metrics and checkpoints")
        .add("--resume", resume, "Go on from the checkpoint in --out, or from this one");
}

fs::path RunSettings::checkpoint(const fs::path& named) const {
    std::error_code error;
    if (!named.empty() && !fs::is_directory(named, error)) return named;
    return (named.empty() ? out : named) / "checkpoint.safetensors";
}

void RunSettings::apply(ebb::World& world) const {
    if (threads > 0) ebb::set_threads(threads);
    ebb::seed(seed);
    world.on_root([&] { prepare_output(out); });
}

Run::Run(ebb::World& world, const Flags& flags, RunSettings& settings)
    : world_(world), flags_(flags), settings_(settings), precision_{settings.precision} {
    if (!settings.data.empty()) data_path_ = fs::absolute(settings.data).string();
    carry("--data", data_path_);
    carry("--epochs", settings.epochs);
    carry("--precision", precision_);
    pin("--batch", settings.batch);
    pin("--seed", settings.seed);
    settings.apply(world);
    settings.data = data_path_;
}

void Run::pin_data(const ebb::Tensor& numbers) {
    if (settings_.resume && saved<std::uint64_t>("--data_fingerprint") != fingerprint(numbers)) {
        throw ebb::Error(fmt::format("--resume: {} was trained on other data; name that with --data",
                                     settings_.checkpoint(*settings_.resume).string()));
    }
    kept_.add("data_fingerprint", fingerprint(numbers));
}

std::function<double(ebb::Index)> Run::rate(const ebb::Optimiser& opt, double decay) const {
    return [&opt, decay, lr = settings_.lr, afresh = !settings_.resume || flags_.given("--lr")](ebb::Index) mutable {
        return std::exchange(afresh, false) ? lr : decay * opt.lr();
    };
}

ebb::FitOptions Run::fit_options(const Paths& files) const {
    // In place of `.stop_on_signal`, so that Ctrl-C is safe from the moment that the program says it is starting.
    for (const int number : {SIGINT, SIGTERM}) std::signal(number, [](int) { stop_requested = true; });
    fmt::print("instruction set {}, threads {}\n", ebb::instruction_set(), ebb::thread_count());
    const bool mixed = precision_.name == "mixed";
    if (ebb::has_fast_bf16() && !mixed && !flags_.given("--precision")) {
        fmt::print("this processor has bf16 arithmetic, so --precision mixed would be quicker\n");
    }
    return {.out = settings_.out,
            .resume_from = settings_.resume ? settings_.checkpoint(*settings_.resume) : fs::path(),
            .mixed_precision = mixed,
            .world = &world_,
            .stop = &stop_requested,
            .extras = kept_,
            .outputs = with_pictures(settings_.out, files)};
}

void exit_if_interrupted(const ebb::History& history) {
    if (history.interrupted()) throw Exit{interrupted_status};
}

}  // namespace examples
