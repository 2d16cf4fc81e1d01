#include "ebb/prob/sample.hpp"

#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <mutex>
#include <thread>

#include "ebb/core/create.hpp"
#include "ebb/core/detail/base/parallel.hpp"
#include "ebb/core/log.hpp"
#include "ebb/core/threads.hpp"
#include "models/survey.hpp"
#include "samplers/kernels.hpp"

namespace ebb {
namespace {

using detail::fail, detail::out, detail::Site;
using namespace std::chrono_literals;

using KernelMaker = detail::FunctionRef<std::unique_ptr<detail::Kernel>(detail::Hamiltonian&, Rng&)>;

constexpr int max_chains = 1024, max_tree_depth = 30;
constexpr Index max_iterations = Index{1} << 40;

/// One line that is redrawn on a terminal, and a plain line now and then anywhere else.
class ProgressLine {
public:
    std::chrono::milliseconds interval() const { return terminal_ ? 200ms : 5s; }

    void show(Index done, Index total, Index divergences) {
        shown_ = true;
        const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
        const std::string line =
            fmt::format("{}sampling: {:3}% of {} iterations, {} divergent, {:.1f} s{}", terminal_ ? "\r" : "",
                        100 * done / total, total, divergences, seconds, terminal_ ? "" : "\n");
        static_cast<void>(std::fputs(line.c_str(), stderr));
    }

    void finish(Index done, Index total, Index divergences) {
        if (!shown_) return;
        show(done, total, divergences);
        if (terminal_) static_cast<void>(std::fputc('\n', stderr));
    }

private:
    std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
    bool terminal_ = isatty(STDERR_FILENO) != 0, shown_ = false;
};

/// All the chains of one call. Each writes its own rows of the results, so they share nothing but counters.
class Run {
public:
    Run(Model model, const SampleOptions& options)
        : options_(options), density_(std::move(model), {.start = options.start}) {
        if (density_.size() == 0) fail("sample: expected a model with something to sample, got no latent numbers");
        for (const Site& site : detail::Survey::sites_of(density_)) {
            if (site.role == Site::Role::observed) continue;
            sites_.push_back({site.label(), site.shape, columns_});
            columns_ += site.size;
            values_are_position_ = values_are_position_ && site.unconstrained;
        }
        values_ = detail::uninitialised({options.chains, options.draws, columns_}, f64);
        for (Tensor* statistic : statistics()) *statistic = detail::uninitialised({options.chains, options.draws}, f64);
    }

    Draws draws(KernelMaker make_kernel, int depth_limit) && {
        run_chains(make_kernel);
        if (error_) std::rethrow_exception(error_);
        if (divergences_ > 0) {
            detail::write_log(LogLevel::warning, fmt::format("sample: {} of {} draws were divergent, and may be biased",
                                                             divergences_.load(), options_.chains * options_.draws));
        }
        return {std::move(sites_), std::move(values_), std::move(statistics_), depth_limit, options_.warmup};
    }

private:
    std::array<Tensor*, 7> statistics() {
        auto& [log_density, acceptance, step_size, tree_depth, steps, divergent, energy] = statistics_;
        return {&log_density, &acceptance, &step_size, &tree_depth, &steps, &divergent, &energy};
    }

    void run_chains(KernelMaker make_kernel) {
        const int count = std::min(options_.chains, thread_count());
        std::vector<std::thread> workers;
        guarded([&] {
            while (std::ssize(workers) < count) workers.emplace_back([&] { work(make_kernel); });
        });
        guarded([&] {
            if (options_.progress) watch(workers.size());
        });
        for (std::thread& worker : workers) worker.join();
    }

    void watch(std::size_t workers) {
        const Index total = options_.chains * (options_.warmup + options_.draws);
        ProgressLine line;
        std::unique_lock lock(mutex_);
        while (!finished_.wait_for(lock, line.interval(), [&] { return finished_workers_ == workers; })) {
            line.show(iterations_, total, divergences_);
        }
        line.finish(iterations_, total, divergences_);
    }

    /// Keeps the first error for the caller, and stops the chains.
    void guarded(const auto& body) noexcept {
        try {
            body();
        } catch (...) {
            if (!failed_.exchange(true)) error_ = std::current_exception();
        }
    }

    void work(KernelMaker make_kernel) {
        const detail::SerialScope serial;
        guarded([&] {
            detail::run_on(cores_);
            for (int chain = 0; !failed_ && (chain = next_chain_++) < options_.chains;) run_chain(chain, make_kernel);
        });
        const std::lock_guard lock(mutex_);
        ++finished_workers_;
        finished_.notify_one();
    }

    void run_chain(int chain, KernelMaker make_kernel) {
        // Stream 0 is left to `seed`, from which the user's data may have come. A model may draw too, for what it
        // records.
        const auto stream = 2 * static_cast<std::uint64_t>(chain);
        Rng rng(options_.seed, stream + 1);
        default_rng() = Rng(options_.seed, stream + 2);
        detail::Hamiltonian system(density_);
        detail::Phase phase = system.start(rng);
        const std::unique_ptr<detail::Kernel> kernel = make_kernel(system, rng);
        for (Index draw = -options_.warmup; draw < options_.draws && !failed_; ++draw) {
            const detail::Transition transition = kernel->advance(phase);
            if (draw >= 0) keep(chain * options_.draws + draw, phase, transition);
            if (options_.progress) iterations_.fetch_add(1, std::memory_order_relaxed);
        }
    }

    void keep(Index row, const detail::Phase& phase, const detail::Transition& transition) {
        const std::array<double, 7> figures{phase.log_density,
                                            transition.acceptance,
                                            transition.step_size,
                                            static_cast<double>(transition.tree_depth),
                                            static_cast<double>(transition.steps),
                                            transition.divergent ? 1.0 : 0.0,
                                            transition.energy};
        for (std::size_t k = 0; k < figures.size(); ++k) out<double>(*statistics()[k])[row] = figures[k];
        if (transition.divergent) ++divergences_;
        double* values = out<double>(values_) + row * columns_;
        if (values_are_position_) {
            std::copy(phase.position.begin(), phase.position.end(), values);
            return;
        }
        detail::Survey survey;
        survey.row = values;
        if (!survey.run(density_, tensor(phase.position, f64))) fail("sample: at an accepted draw, {}", survey.fault);
    }

    const SampleOptions& options_;
    LogDensity density_;
    std::vector<detail::DrawnSite> sites_;
    Index columns_ = 0;
    bool values_are_position_ = true;
    Tensor values_;
    SamplerStatistics statistics_;

    std::atomic<int> next_chain_ = 0;
    std::atomic<Index> iterations_ = 0, divergences_ = 0;
    std::atomic<bool> failed_ = false;
    std::exception_ptr error_;
    const std::vector<int> cores_ = detail::allowed_cores();
    std::mutex mutex_;
    std::condition_variable finished_;
    std::size_t finished_workers_ = 0;
};

void require_within(const char* owner, const char* name, Index given, Index least, Index most) {
    if (given < least || given > most) fail("{}: expected {} from {} to {}, got {}", owner, name, least, most, given);
}

template <class Sampler>
Draws run(Model model, const Sampler& sampler, const SampleOptions& options, int depth_limit) {
    require_within("sample", "draws", options.draws, 1, max_iterations);
    require_within("sample", "warmup", options.warmup, 0, max_iterations);
    require_within("sample", "chains", options.chains, 1, max_chains);
    const auto make_kernel = [&](detail::Hamiltonian& system, Rng& rng) {
        return detail::make_kernel(sampler, system, rng, options.warmup);
    };
    return Run(std::move(model), options).draws(make_kernel, depth_limit);
}

}  // namespace

Draws sample(Model model, const Nuts& sampler, const SampleOptions& options) {
    if (!(sampler.target_acceptance > 0 && sampler.target_acceptance < 1)) {
        fail("Nuts: expected target_acceptance between 0 and 1, got {}", sampler.target_acceptance);
    }
    require_within("Nuts", "max_depth", sampler.max_depth, 1, max_tree_depth);
    return run(std::move(model), sampler, options, sampler.max_depth);
}

Draws sample(Model model, const Hmc& sampler, const SampleOptions& options) {
    detail::require("Hmc", "step_size", detail::Domain::positive, sampler.step_size);
    require_within("Hmc", "steps", sampler.steps, 1, 1 << max_tree_depth);
    return run(std::move(model), sampler, options, 0);
}

}  // namespace ebb
