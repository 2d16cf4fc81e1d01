#pragma once

// What `mlp`, `vae` and `gpt` share around their loops: flags, progress, metrics, checkpoints and Ctrl-C.

#include <functional>
#include <optional>

#include "ebb/core/params.hpp"
#include "ebb/io/checkpoint.hpp"
#include "ebb/io/progress.hpp"
#include "ebb/optim/optimiser.hpp"
#include "ebb/optim/world.hpp"
#include "support/flags.hpp"
#include "support/history.hpp"
#include "support/output.hpp"

namespace examples {

/// What `--help` says of `--data`, and what it calls the rows of a batch.
struct DataHelp {
    const char *source, *rows;
};

struct TrainingOptions {
    std::filesystem::path data{};
    ebb::Index epochs = 1, batch = 1;
    double lr = 1e-3;
    std::uint64_t seed = 1;
    int threads = 0;
    std::filesystem::path out{};
    std::optional<std::filesystem::path> resume{};
    Paths more_outputs{};  ///< Files that flags name, such as `--onnx`.

    /// Declares the flags that set these.
    void add_to(Flags& flags, const DataHelp& help);
    /// The file that a flag such as `--resume` names; without a name, the checkpoint in `out`.
    std::filesystem::path checkpoint(const std::filesystem::path& named = {}) const;
    /// Sets the threads and the seed, and checks that `out` can be written.
    void apply(ebb::World& world) const;
};

/// How long a run is. It goes in periods, each of which ends with a row of metrics and a checkpoint.
struct Course {
    std::string unit;  ///< What the user counts in, such as "epoch"...
    ebb::Index unit_steps = 1;
    ebb::Index length = 0, period = 1;  ///< ...as these do.
    ebb::Tensor data{};                 ///< i64 numbers that tell this data set from another, wherever it is kept.
};

class Training {
public:
    /// Applies the options. With `--resume`, those not on the command line come from the checkpoint.
    Training(ebb::World& world, const Flags& flags, TrainingOptions& options);

    /// Makes a flag part of the run: a resumed run gets its `value` back, and refuses another.
    template <class T>
    void pin(const std::string& flag, T& value) {
        const T asked = value;
        remember(flag, value);
        if (!flags_.given(flag) || asked == value) return;
        throw ebb::Error(
            fmt::format("--resume: the run was started with {} {}, and cannot go on with {}", flag, value, asked));
    }

    /// Like `pin`, but the command line wins.
    template <class T>
    void carry(const std::string& flag, T& value) {
        const T asked = value;
        remember(flag, value);
        if (flags_.given(flag)) value = asked;
    }

    const History& history() const { return history_; }

    /// Says what to save. With `--resume`, it loads them. Any other run in `--out` is set aside.
    template <class Model>
    void start(Model& model, ebb::Optimiser& opt, const Course& course) {
        weights_ = ebb::params(model);
        start_run(ebb::Checkpoint{model}, opt, course);
    }

    /// Whether a period is still to be trained, and whether this one has a step left.
    bool next_period();
    bool next_step() const { return steps() < period_end_; }

    /// Throws if the loss is not finite. After Ctrl-C it saves, and ends the program.
    void end_step(double loss, ebb::Index samples);

    /// Stops the clock, takes the period's metrics, prints its line, and saves.
    void end_period(const std::function<Metrics()>& measure);

    /// The units trained, with the part of this one.
    double elapsed() const { return static_cast<double>(steps()) / static_cast<double>(course_.unit_steps); }

protected:
    ebb::World& world() const { return world_; }
    const TrainingOptions& options() const { return options_; }
    ebb::Index steps() const { return opt_->steps(); }

private:
    template <class T>
    void remember(const std::string& flag, T& value) {
        const std::string name = flag.substr(2);
        if (options_.resume) value = ebb::load_value<T>(options_.checkpoint(*options_.resume), name);
        settings_.emplace_back([name, &value](ebb::Checkpoint& checkpoint) { checkpoint.add(name, value); });
    }

    void start_run(ebb::Checkpoint model, ebb::Optimiser& opt, const Course& course);
    /// As in "epoch 2/5": where this period ends.
    std::string position() const;
    void require_finite(const Metric& metric) const;
    void stop_clock();
    void save();
    [[noreturn]] void stop();

    ebb::World& world_;
    const Flags& flags_;
    TrainingOptions& options_;
    std::vector<std::function<void(ebb::Checkpoint&)>> settings_;
    std::string data_path_;
    Course course_;
    ebb::Index period_end_ = 0;
    ebb::Optimiser* opt_ = nullptr;
    std::optional<OutputFolder> output_;  ///< On rank 0.
    ebb::Params weights_;
    ebb::Checkpoint model_, run_;
    History history_;
    std::optional<ebb::Progress> bar_;
};

}  // namespace examples
