#include "ebb/prob/sample.hpp"

#include <condition_variable>
#include <mutex>
#include <thread>

#include "ebb/core/create.hpp"
#include "ebb/core/detail/base/parallel.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/threads.hpp"
#include "models/survey.hpp"
#include "samplers/crawl.hpp"
#include "samplers/draw_table.hpp"
#include "samplers/kernels.hpp"
#include "samplers/pareto.hpp"
#include "samplers/progress.hpp"

namespace ebb {
namespace {

using detail::fail, detail::out, detail::require_within, detail::Site;

constexpr int max_chains = 1024, max_tree_depth = 30;
constexpr Index longest_chain = Index{1} << 40;

/// All the chains of one call. Each writes its own rows of the results, so they share nothing but counters.
class Run {
public:
    Run(const LogDensity& density, const SampleOptions& options, std::uint64_t seed, const detail::Method& method)
        : options_(options),
          seed_(seed),
          method_(method),
          density_(density),
          table_(model_sites(), options.chains, options.draws),
          progress_(options.chains, options.warmup + options.draws) {
        for (const Site& site : model_sites()) {
            values_are_position_ = values_are_position_ && (site.unconstrained || site.role == Site::Role::observed);
        }
        for (Tensor* statistic : statistics()) *statistic = detail::uninitialised({options.chains, options.draws}, f64);
    }

    Draws draws() && {
        run_chains();
        if (error_) std::rethrow_exception(error_);
        if (const Index divergences = progress_.divergences(); divergences > 0) {
            progress_.warn(fmt::format("sample: {} of {} draws were divergent, and may be biased", divergences,
                                       options_.chains * options_.draws));
        }
        std::optional<double> k;
        if (method_.is_approximation) {
            k = pareto_k(statistics_.log_density + statistics_.energy);
            const auto doubt = detail::doubt_of_approximation(*k, options_.chains * options_.draws);
            if (doubt) progress_.warn("sample: " + *doubt);
        }
        return {table_.sites(), table_.values(), std::move(statistics_), method_.depth_limit, options_.warmup, k};
    }

private:
    const std::vector<Site>& model_sites() const { return detail::Survey::sites_of(density_); }

    std::array<Tensor*, 7> statistics() {
        auto& [log_density, acceptance, step_size, tree_depth, steps, divergent, energy] = statistics_;
        return {&log_density, &acceptance, &step_size, &tree_depth, &steps, &divergent, &energy};
    }

    void run_chains() {
        const int count = std::min(options_.chains, thread_count());
        std::vector<std::thread> workers;
        guarded([&] {
            while (std::ssize(workers) < count) workers.emplace_back([&] { work(); });
        });
        guarded([&] {
            if (options_.progress) watch(workers.size());
        });
        for (std::thread& worker : workers) worker.join();
    }

    void watch(std::size_t workers) {
        std::unique_lock lock(mutex_);
        while (!finished_.wait_for(lock, progress_.interval(), [&] { return finished_workers_ == workers; })) {
            progress_.show();
        }
        progress_.finish();
    }

    /// Keeps the first error for the caller, and stops the chains.
    void guarded(const auto& body) noexcept {
        try {
            body();
        } catch (...) {
            if (!failed_.exchange(true)) error_ = std::current_exception();
        }
    }

    void work() {
        const detail::Scoped serial(detail::thread_context.serial, true);
        guarded([&] {
            detail::run_on(cores_);
            for (int chain = 0; !failed_ && (chain = next_chain_++) < options_.chains;) run_chain(chain);
        });
        const std::lock_guard lock(mutex_);
        ++finished_workers_;
        finished_.notify_one();
    }

    void run_chain(int chain) {
        // Stream 0 is left to `seed`, from which the user's data may have come. A model may draw too, for what it
        // records.
        const auto stream = 2 * static_cast<std::uint64_t>(chain);
        Rng rng(seed_, stream + 1);
        default_rng() = Rng(seed_, stream + 2);
        detail::Hamiltonian system(density_);
        detail::Phase phase = system.start(rng);
        const std::unique_ptr<detail::Kernel> kernel = method_.make_kernel(system, rng);
        detail::CrawlWatch crawl(options_.warmup, method_.depth_limit);
        for (Index draw = -options_.warmup; draw < options_.draws && !failed_; ++draw) {
            const detail::Transition transition = kernel->advance(phase);
            progress_.note(chain, transition, draw >= 0);
            if (draw >= 0) {
                keep(chain * options_.draws + draw, phase, transition);
            } else if (const std::optional<std::string> report = crawl.see(transition)) {
                progress_.warn(fmt::format("sample: chain {} {}", chain + 1, *report));
            }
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
        if (values_are_position_) return table_.keep(row, phase.position);
        detail::KeptValues kept;
        detail::Survey survey;
        survey.kept = &kept;
        if (!survey.run(density_, tensor(phase.position, f64))) fail("sample: at an accepted draw, {}", survey.fault);
        table_.keep(row, kept);
    }

    const SampleOptions& options_;
    std::uint64_t seed_;
    detail::Method method_;
    const LogDensity& density_;
    detail::DrawTable table_;
    bool values_are_position_ = true;
    SamplerStatistics statistics_;

    detail::SamplingProgress progress_;
    std::atomic<int> next_chain_ = 0;
    std::atomic<bool> failed_ = false;
    std::exception_ptr error_;
    const std::vector<int> cores_ = detail::allowed_cores();
    std::mutex mutex_;
    std::condition_variable finished_;
    std::size_t finished_workers_ = 0;
};

template <class Sampler>
Draws run(Model model, const Sampler& sampler, const SampleOptions& options, int depth_limit) {
    const LogDensity density = detail::density_to_sample(std::move(model), options);
    const auto make_kernel = [&](detail::Hamiltonian& system, Rng& rng) {
        return detail::make_kernel(sampler, system, rng, options.warmup);
    };
    return detail::run_chains(density, options, detail::seed_from(options.seed), {make_kernel, depth_limit});
}

}  // namespace

void detail::require_within(const char* owner, const char* name, Index given, Index least, Index most) {
    if (given < least || given > most) fail("{}: expected {} from {} to {}, got {}", owner, name, least, most, given);
}

LogDensity detail::density_to_sample(Model model, const SampleOptions& options) {
    require_within("sample", "draws", options.draws, 1, longest_chain);
    require_within("sample", "warmup", options.warmup, 0, longest_chain);
    require_within("sample", "chains", options.chains, 1, max_chains);
    LogDensity density(std::move(model), {.start = options.start});
    if (density.size() == 0) fail("sample: expected a model with something to sample, got no latent numbers");
    return density;
}

Draws detail::run_chains(const LogDensity& density, const SampleOptions& options, std::uint64_t seed,
                         const Method& method) {
    return Run(density, options, seed, method).draws();
}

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
