#pragma once

//     auto loss = [](const Chain& m, const Tensor& x, const Tensor& y) { return cross_entropy(m(x), y); };
//     History history = fit(model, opt, loss, batches(x, y, 128), batches(test_x, test_y, 500),
//                           {.epochs = 10, .out = "out/mlp", .resume = true, .patience = 3});

#include <atomic>
#include <filesystem>
#include <functional>

#include "ebb/io/checkpoint.hpp"
#include "ebb/optim/optimiser.hpp"
#include "ebb/train/evaluate.hpp"
#include "ebb/train/history.hpp"

namespace ebb {

struct FitOptions {
    /// The length of the run, with what came before a resume. Give one of the two; with neither, it is one epoch.
    std::optional<Index> epochs{}, steps{};
    /// The steps between two rows of the history. Unless given, an epoch is one pass through the data.
    std::optional<Index> epoch_steps{};

    /// The folder for `checkpoint.safetensors`, `model.safetensors`, `metrics.csv` and the TensorBoard log.
    /// An earlier run there moves into a numbered subfolder. Without it, nothing is written.
    std::filesystem::path out{};
    /// Go on from the checkpoint in `out`, if there is one.
    bool resume = false;
    /// Go on from this checkpoint, or from the one in this folder. It must exist.
    std::filesystem::path resume_from{};
    /// Save the checkpoint every so many steps, as well as after each epoch.
    std::optional<Index> save_every{};

    /// Stop after this many epochs in a row without improvement. Stopped or not, the run ends with the best weights.
    std::optional<Index> patience{};
    std::string monitor{};  ///< The column that should improve. Unless given, the validation loss.
    bool maximise = false;
    double min_delta = 0;  ///< An improvement is more than this.

    /// The optimiser's rate for each step, counted from 0.
    std::function<double(Index step)> schedule{};
    /// The most that the norm of a step's gradient may be.
    std::optional<double> clip_norm{};
    /// The batches in one step. Their gradients are averaged, by weight. The last step of a pass may have fewer.
    Index accumulate = 1;
    /// Train under `mixed_precision`. Validation stays exact.
    bool mixed_precision = false;
    /// Its ranks divide each batch. All must make the same call, and rank 0 alone prints and writes.
    World* world = nullptr;

    /// Runs on every rank once an epoch has its row, and before the checkpoint is saved.
    std::function<void(const History&)> after_epoch{};
    /// Once this is true, the run ends after the step in hand, with a checkpoint.
    const std::atomic<bool>* stop = nullptr;
    /// SIGINT and SIGTERM do the same. Their handlers are put back afterwards.
    bool stop_on_signal = false;

    bool quiet = false;                          ///< Print nothing.
    std::string validation_name = "validation";  ///< How the names of its columns start.
    /// Further parts to save and resume, as in `Checkpoint{}.add("plateau", plateau)`.
    Checkpoint extras{};
    /// Other files that the program writes for this run. Those of an earlier run are set aside with it.
    std::vector<std::filesystem::path> outputs{};
    /// Resume although the contents of the data have changed. Its length must still be the same.
    bool allow_other_data = false;
};

namespace detail {

struct FitCall {
    ModelRef model;
    Checkpoint saved_model;
    Optimiser& optimiser;
    BatchLoss& training;
    BatchLoss* validation = nullptr;
    std::function<LossWithMetrics()> validate{};  ///< In place of `validation`.
};

History run_fit(const FitCall& call, const FitOptions& options);

}  // namespace detail

/// Trains `model`, a tree or a `Params`, in the modes that its layers are in. loss.hpp says how `loss` is called.
/// `training` comes from `batches`, or is a function from the number of a batch to that batch.
///
/// A resumed run ends bit for bit as an unbroken one. Throws, before any step, for options that do not fit, and for a
/// checkpoint of other data or another batch size. Throws if a loss, a weight or a gradient to clip is not finite, and
/// the last checkpoint then stays as it was.
template <detail::Tree Model, class Loss, detail::BatchSource Training>
History fit(Model&& model, Optimiser& opt, Loss&& loss, Training&& training, const FitOptions& options = {}) {
    detail::BatchLossOf batch_loss(std::as_const(model), loss, training);
    return detail::run_fit({detail::ModelRef(model), Checkpoint{model}, opt, batch_loss}, options);
}

/// The same, and after each epoch it does `evaluate` on the batches of `validation`.
template <detail::Tree Model, class Loss, detail::BatchSource Training, detail::BatchesOfData Validation>
History fit(Model&& model, Optimiser& opt, Loss&& loss, Training&& training, Validation&& validation,
            const FitOptions& options = {}) {
    detail::BatchLossOf batch_loss(std::as_const(model), loss, training);
    detail::BatchLossOf held_out(std::as_const(model), loss, validation);
    return detail::run_fit({detail::ModelRef(model), Checkpoint{model}, opt, batch_loss, &held_out}, options);
}

/// The same with a function, which returns what a loss does. It runs in eval mode on every rank, and rank 0's counts.
template <detail::Tree Model, class Loss, detail::BatchSource Training, std::invocable Validate>
History fit(Model&& model, Optimiser& opt, Loss&& loss, Training&& training, Validate&& validate,
            const FitOptions& options = {}) {
    detail::BatchLossOf batch_loss(std::as_const(model), loss, training);
    const auto measure = [&] { return detail::with_metrics(validate()); };
    return detail::run_fit({detail::ModelRef(model), Checkpoint{model}, opt, batch_loss, nullptr, measure}, options);
}

}  // namespace ebb
