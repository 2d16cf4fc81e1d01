#include "ebb/train/fit.hpp"

#include <fmt/ranges.h>

#include <cmath>

#include "ebb/io/csv.hpp"
#include "ebb/io/detail/event_file.hpp"
#include "ebb/io/progress.hpp"
#include "ebb/train/run_folder.hpp"
#include "run_files.hpp"
#include "run_record.hpp"
#include "step.hpp"
#include "stop_signals.hpp"

namespace ebb::detail {

namespace {

std::string short_number(double x) {
    const double size = std::abs(x);
    return size != 0 && (size < 1e-3 || size >= 1e7) ? fmt::format("{:.3e}", x)
                                                     : fmt::format("{:.{}f}", x, size < 10 ? 4 : 2);
}

void add_with_prefix(std::vector<LoggedValue>& row, const std::string& prefix, const RunningMeans& means) {
    row.emplace_back(prefix + "_loss", means.loss());
    for (const auto& [name, number] : means.metrics()) row.emplace_back(fmt::format("{}_{}", prefix, name), number);
}

}  // namespace

/// One call of `fit`.
class Fitting {
public:
    Fitting(const FitCall& call, const FitOptions& options)
        : call_(call),
          options_(options),
          world_(options.world != nullptr ? *options.world : alone_),
          course_(call, options),
          cells_(call.model),
          model_(call.model.registry != nullptr ? Checkpoint{cells_} : call.saved_model) {
        if (options.stop_on_signal) signals_.emplace();
    }

    History run() {
        start();
        while ((steps() < course_.steps() && !out_of_patience()) || history_.epoch_.weight > 0) {
            const std::string label = course_.label(steps());
            if (!train_epoch(label)) return interrupt();
            close_epoch(label);
        }
        finish();
        return std::move(history_);
    }

private:
    Index steps() const { return history_.steps(); }
    bool writes() const { return !options_.out.empty(); }
    bool prints() const { return !options_.quiet && world_.is_root(); }
    void say(const std::string& line) const {
        if (prints()) print_run_line(line);
    }
    std::filesystem::path checkpoint() const { return options_.out / checkpoint_file; }

    /// Nothing in the folder moves until the checkpoint has been accepted.
    void start() {
        if (writes()) world_.on_root([&] { folder_.emplace(options_.out); });
        const std::filesystem::path resumed = file_to_resume();
        if (writes() || !resumed.empty()) data_ = DataRecord(call_, options_, course_);
        if (!resumed.empty()) resume(resumed);

        // Without patience nothing is watched, so an earlier best must not come back.
        const std::string monitor = options_.monitor.empty() ? options_.validation_name + "_loss" : options_.monitor;
        if (!options_.patience || best_.monitor != monitor || best_.maximise != options_.maximise) {
            best_ = {options_.patience ? monitor : "", options_.maximise, history_.size()};
        }
        history_.best_row_ = best_.row;

        if (!writes()) return;
        saved_ = parts(data_);
        world_.on_root([&] {
            // A run that is resumed from elsewhere is not the one in this folder.
            if (std::error_code absent; equivalent(resumed, checkpoint(), absent)) return;
            folder_->start_run(options_.outputs, {.inputs = {resumed}, .quiet = options_.quiet});
        });
        first_step_ = steps();
    }

    std::filesystem::path file_to_resume() {
        std::error_code error;
        if (const std::filesystem::path& named = options_.resume_from; !named.empty()) {
            return is_directory(named, error) ? named / checkpoint_file : named;
        }
        const bool found = options_.resume && world_.any(world_.is_root() && exists(checkpoint(), error));
        return found ? checkpoint() : std::filesystem::path();
    }

    Checkpoint parts(DataRecord& data) {
        Checkpoint all = model_;
        all.add("optimiser", call_.optimiser).add("rng", default_rng()).add("history", history_);
        return all.add("fit_data", data).add("fit_best", best_).add(options_.extras);
    }

    void resume(const std::filesystem::path& file) {
        DataRecord saved;
        History earlier;
        load(file, Checkpoint{}.add("fit_data", saved).add("history", earlier));
        if (saved.known) data_.require_same(saved, file, options_.allow_other_data);
        if (earlier.steps() > course_.steps()) {
            fail("fit: {}: the run is past {} already, at {} {:g}", file.string(), course_.length(), course_.unit(),
                 course_.in_units(earlier.steps()));
        }
        load(file, parts(saved));
        // The order of the batches may have been seeded by a draw that this program has not repeated.
        if (BatchSchedule* schedule = call_.training.schedule(); schedule != nullptr && saved.known) {
            schedule->set_seed(data_.seed = saved.seed);
            course_.start_at_pass(data_.first_pass = saved.first_pass);
        }
        const std::string rate =
            options_.schedule ? "" : fmt::format(", at its saved rate of {}", call_.optimiser.lr());
        say(fmt::format("resuming from {} at step {}{}", file.string(), steps(), rate));
    }

    /// False if a stop request came first. A request during the last step waits for the epoch's row.
    bool train_epoch(const std::string& label) {
        constexpr double note_seconds = 0.05;
        const auto [begin, end] = course_.epoch_of(steps());
        Progress bar(label, end - begin,
                     {.stream = prints() ? stderr : nullptr, .keep = false, .done = steps() - begin});
        const double earlier_seconds = history_.epoch_seconds_;
        double next_note = 0;
        while (steps() < end) {
            if (stop_requested()) return false;
            take_step();
            const double seconds = bar.seconds();
            history_.epoch_seconds_ = earlier_seconds + seconds;
            if (seconds >= next_note) {
                bar.set_note("loss " + short_number(history_.epoch_.loss()));
                next_note = seconds + note_seconds;
            }
            bar.advance();
            if (options_.save_every && steps() % *options_.save_every == 0 && steps() < end) save_run();
        }
        return true;
    }

    bool stop_requested() {
        if (options_.stop == nullptr && !signals_) return false;
        return world_.any((options_.stop != nullptr && *options_.stop) || (signals_ && StopSignals::caught()));
    }

    void take_step() {
        if (options_.schedule) call_.optimiser.set_lr(options_.schedule(steps()));
        TrainingStep step{call_, options_, world_, cells_, history_.epoch_};
        if (const auto problem = step.take(course_.batches_of(steps()))) diverged(*problem, steps() + 1);
        history_.step_losses_.push_back(static_cast<float>(step.loss));
    }

    [[noreturn]] void diverged(const NotFinite& problem, Index step) const {
        const std::string within = options_.steps ? "" : ", in " + course_.label(step - 1);
        fail("fit: {} became {} at step {}{}; check the data, or try a lower lr than {}", problem.what,
             std::isnan(problem.number) ? "NaN" : "infinite", step, within, call_.optimiser.lr());
    }

    /// A step's loss is from before its update, which may be the one that diverged.
    void require_finite_weights() const {
        if (const auto number = cells_.first_not_finite()) diverged({"a weight", *number}, steps());
    }

    void close_epoch(const std::string& label) {
        std::vector<LoggedValue> metrics;
        add_with_prefix(metrics, "train", std::exchange(history_.epoch_, {}));
        if (const auto means = validate()) add_with_prefix(metrics, options_.validation_name, *means);
        const double seconds = std::exchange(history_.epoch_seconds_, 0);

        std::vector<LoggedValue> row{{course_.unit(), course_.in_units(steps())}};
        row.insert(row.end(), metrics.begin(), metrics.end());
        row.emplace_back("seconds", seconds);
        history_.add_row(row);
        if (options_.patience) watch_best();
        if (options_.after_epoch) {
            options_.after_epoch(history_);
            cells_ = ModelCells(call_.model);  // It may have replaced a layer.
        }
        save_run(metrics);

        if (!prints()) return;
        std::string line = label;
        for (const auto& [name, number] : metrics) line += fmt::format("  {} {}", name, short_number(number));
        say(fmt::format("{}  {:.2f} s", line, seconds));
    }

    std::optional<RunningMeans> validate() {
        LossWithMetrics result;
        if (call_.validation != nullptr) {
            result = evaluate_batches(call_.model, *call_.validation, &world_);
        } else if (call_.validate) {
            const EvalScope eval(cells_);
            result = call_.validate();
        } else {
            return std::nullopt;
        }
        // Every rank takes the numbers of rank 0, so that all stop together.
        RunningMeans means;
        if (world_.is_root()) means.add(value(result.loss), result.metrics, 1);
        means = pooled(world_, means);
        if (!std::isfinite(means.loss())) diverged({"the validation loss", means.loss()}, steps());
        return means;
    }

    void watch_best() {
        if (!history_.contains(best_.monitor)) {
            fail("fit: expected .monitor to be one of {}, got '{}'", fmt::join(history_.names(), ", "), best_.monitor);
        }
        const double number = history_[best_.monitor].back();
        const double gain = best_.maximise ? number - best_.number : best_.number - number;
        if (best_.row ? !(gain > options_.min_delta) : std::isnan(number)) return;
        history_.best_row_ = best_.row = history_.size() - 1;
        best_.number = number;
        best_.weights = cells_.snapshot();
    }

    bool out_of_patience() const {
        return options_.patience &&
               history_.size() - (best_.row ? *best_.row + 1 : best_.first_row) >= *options_.patience;
    }

    /// The log gets `metrics` first: a resume makes TensorBoard forget what came after the checkpoint.
    void save_run(const std::vector<LoggedValue>& metrics = {}) {
        if (!writes()) return;
        require_finite_weights();
        world_.on_root([&] {
            if (!metrics.empty()) {
                if (!events_)
                    events_.emplace(options_.out, first_step_ > 0 ? std::optional(first_step_) : std::nullopt);
                events_->add(steps(), metrics);
            }
            save(checkpoint(), saved_);
            if (!metrics.empty()) write_history();
        });
    }

    void write_history() const {
        Table table;
        for (const std::string& name : history_.names()) table.add(name, history_[name]);
        write_csv(options_.out / history_file, table);
    }

    History interrupt() {
        save_run();
        const std::string saved = fmt::format(" and saved {}; resuming goes on from there", checkpoint().string());
        say(fmt::format("stopped at step {}{}", steps(), writes() ? saved : ""));
        history_.interrupted_ = true;
        return std::move(history_);
    }

    /// The checkpoint keeps the last weights, so that the run can go on. The model gets the best.
    void finish() {
        // A run that had ended elsewhere, and took no step here, has yet to be saved.
        std::error_code error;
        if (writes() && world_.any(world_.is_root() && !exists(checkpoint(), error))) save_run();
        if (steps() < course_.steps())
            say(fmt::format("stopping early: the patience of {} is used up", *options_.patience));
        if (best_.row && *best_.row + 1 < history_.size()) {
            cells_.restore(best_.weights);
            const double position = history_[history_.names().front()][*best_.row];
            say(fmt::format("keeping the weights of {} {}, where {} was {}", history_.names().front(), position,
                            best_.monitor, short_number(best_.number)));
        }
        require_finite_weights();
        if (!writes()) return;
        world_.on_root([&] {
            save(options_.out / weights_file, model_);
            write_history();
        });
    }

    const FitCall& call_;
    const FitOptions& options_;
    World alone_;
    World& world_;
    Course course_;
    ModelCells cells_;
    Checkpoint model_, saved_;
    DataRecord data_;
    BestEpoch best_;
    History history_;
    Index first_step_ = 0;
    std::optional<StopSignals> signals_;
    std::optional<RunFolder> folder_;  ///< On rank 0, as is the log.
    std::optional<EventFile> events_;
};

History run_fit(const FitCall& call, const FitOptions& options) { return Fitting(call, options).run(); }

}  // namespace ebb::detail
