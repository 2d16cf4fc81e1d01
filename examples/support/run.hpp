#pragma once

// The flags that `mlp`, `vae` and `gpt` share, and the options of `fit` that they stand for.

#include "ebb/train/fit.hpp"
#include "support/flags.hpp"

namespace examples {

/// What `--help` says of `--data`, and what it calls the rows of a batch.
struct DataHelp {
    const char *source, *rows;
};

struct RunSettings {
    std::filesystem::path data{};
    ebb::Index epochs = 1, batch = 1;
    double lr = 1e-3;
    std::uint64_t seed = 1;
    int threads = 0;
    std::string precision = "f32";
    std::filesystem::path out{};
    std::optional<std::filesystem::path> resume{};

    /// Declares the flags that set these.
    void add_to(Flags& flags, const DataHelp& help);
    /// The file that a flag such as `--resume` names; without a name, the checkpoint in `out`.
    std::filesystem::path checkpoint(const std::filesystem::path& named = {}) const;
    /// Sets the threads and the seed, and checks that `out` can be written.
    void apply(ebb::World& world) const;
};

/// Keeps a run's flags in its checkpoint, so that `--resume` needs none of them again.
class Run {
public:
    /// Applies the settings. With `--resume`, those not on the command line come from the checkpoint.
    Run(ebb::World& world, const Flags& flags, RunSettings& settings);

    /// Saves a flag with the run. A resumed run gets its `value` back, unless the command line gives another.
    template <class T>
    void carry(const std::string& flag, T& value) {
        if (settings_.resume && !flags_.given(flag)) value = saved<T>(flag);
        kept_.add(flag.substr(2), SaveOnly<T>{&value});
    }

    /// The same, but a resumed run refuses another value.
    template <class T>
    void pin(const std::string& flag, T& value) {
        carry(flag, value);
        if (!settings_.resume || value == saved<T>(flag)) return;
        throw ebb::Error(fmt::format("--resume: the run was started with {} {}, and cannot go on with {}", flag,
                                     saved<T>(flag), value));
    }

    /// Likewise for `--data`, wherever it is kept: `numbers` are i64, and tell this data set from another.
    void pin_data(const ebb::Tensor& numbers);

    /// A rate that starts at `--lr`, or where a resumed run had come to, and is multiplied by `decay` at each step.
    std::function<double(ebb::Index)> rate(const ebb::Optimiser& opt, double decay = 1) const;

    /// All but the run's length. `files` are those that flags such as `--onnx` name.
    ebb::FitOptions fit_options(const Paths& files) const;

private:
    /// A flag has been read before `fit` loads the checkpoint, which must leave it as it is.
    template <class T>
    struct SaveOnly {
        void ebb_archive(ebb::Archive& archive) {
            T copy = *value;
            archive.visit(copy);
        }
        const T* value;
    };

    /// The checkpoints of ebb 0.1 have no `--precision`.
    struct Precision {
        void ebb_archive(ebb::Archive& archive) {
            if (!archive.loading() || archive.has("name")) archive("name", name);
        }
        std::string name = "f32";
    };

    template <class T>
    T saved(const std::string& flag) const {
        return ebb::load_value<T>(settings_.checkpoint(*settings_.resume), flag.substr(2));
    }

    ebb::World& world_;
    const Flags& flags_;
    RunSettings& settings_;
    std::string data_path_;
    Precision precision_;
    ebb::Checkpoint kept_;
};

/// Ends the program, with the status of Ctrl-C, if that is what ended the run.
void exit_if_interrupted(const ebb::History& history);

}  // namespace examples
