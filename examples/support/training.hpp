#pragma once

// What `mlp` and `vae` share around their loops: flags, data, progress, metrics, checkpoints and Ctrl-C.

#include <functional>
#include <optional>

#include "ebb/io/checkpoint.hpp"
#include "ebb/io/mnist.hpp"
#include "ebb/io/progress.hpp"
#include "ebb/optim/optimiser.hpp"
#include "ebb/optim/world.hpp"
#include "support/flags.hpp"
#include "support/history.hpp"

namespace examples {

struct TrainingOptions {
    std::filesystem::path data{};
    ebb::Index epochs = 1, batch = 1;
    double lr = 1e-3;
    std::uint64_t seed = 1;
    int threads = 0;
    std::filesystem::path out{};
    std::optional<std::filesystem::path> resume{};

    /// Declares the flags that set these.
    void add_to(Flags& flags);
    /// The file that a flag such as `--resume` names; without a name, the checkpoint in `out`.
    std::filesystem::path checkpoint(const std::filesystem::path& named = {}) const;
    /// Sets the threads and the seed, and checks that `out` can be written.
    void apply(ebb::World& world) const;
};

class Training {
public:
    /// Applies the options and loads the data. With `--resume`, options not on the command line come from the
    /// checkpoint.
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

    const ebb::Mnist& data() const { return data_; }
    const History& history() const { return history_; }

    /// Says what to save. With `--resume`, it loads them.
    template <class Model>
    void start(Model& model, ebb::Optimiser& opt) {
        start_with(ebb::Checkpoint{model}, opt);
    }

    /// Whether an epoch is still to be trained.
    bool next_epoch();
    /// Throws if the loss is not finite. After Ctrl-C it saves, and ends the program.
    void end_step(double loss);
    /// Averages `measure(images, labels)` over the test set, prints the epoch's line, and saves.
    void end_epoch(const std::function<Metrics(const ebb::Tensor&, const ebb::Tensor&)>& measure);

    /// The epochs trained, with the part of this one.
    double elapsed_epochs() const { return static_cast<double>(opt_->steps()) / static_cast<double>(epoch_steps_); }

private:
    template <class T>
    void remember(const std::string& flag, T& value) {
        const std::string name = flag.substr(2);
        if (options_.resume) value = ebb::load_value<T>(options_.checkpoint(*options_.resume), name);
        settings_.emplace_back([name, &value](ebb::Checkpoint& checkpoint) { checkpoint.add(name, value); });
    }

    /// Like `pin`, but the command line wins.
    template <class T>
    void carry(const std::string& flag, T& value);
    void start_with(ebb::Checkpoint model, ebb::Optimiser& opt);
    void require_finite(const Metric& metric) const;
    void stop_clock();
    void save();
    [[noreturn]] void stop();

    ebb::World& world_;
    const Flags& flags_;
    TrainingOptions& options_;
    std::vector<std::function<void(ebb::Checkpoint&)>> settings_;
    std::string data_folder_;
    ebb::Mnist data_;
    ebb::Index epoch_steps_ = 0;
    ebb::Optimiser* opt_ = nullptr;
    ebb::Checkpoint model_, run_;
    History history_;
    std::optional<ebb::Progress> bar_;
};

}  // namespace examples
