#include "ebb/prob/sample.hpp"

#include <condition_variable>
#include <mutex>
#include <thread>

#include "ebb/core/create.hpp"
#include "ebb/core/detail/base/parallel.hpp"
#include "ebb/core/threads.hpp"
#include "models/survey.hpp"
#include "samplers/crawl.hpp"
#include "samplers/kernels.hpp"
#include "samplers/progress.hpp"

namespace ebb {
namespace {

using detail::fail, detail::out, detail::Site;

using KernelMaker = detail::FunctionRef<std::unique_ptr<detail::Kernel>(detail::Hamiltonian&, Rng&)>;

constexpr int max_chains = 1024, max_tree_depth = 30;
constexpr Index max_iterations = Index{1} << 40;

/// All the chains of one call. Each writes its own rows of the results, so they share nothing but counters.
class Run {
public:
    /// A `depth_limit` of 0 stands for none.
    Run(Model model, const SampleOptions& options, int depth_limit)
        : options_(options),
          seed_(options.seed ? *options.seed : default_rng()()),
          depth_limit_(depth_limit),
          density_(std::move(model), {.start = options.start}),
          progress_(options.chains, options.warmup + options.draws) {
        if (density_.size() == 0) fail("sample: expected a model with something to sample, got no latent numbers");
        bool generates = false;
        for (const Site& site : model_sites()) {
            values_are_position_ = values_are_position_ && (site.unconstrained || site.role == Site::Role::observed);
            generates = generates || site.role == Site::Role::generated;
        }
        if (!generates) lay_out({});
        for (Tensor* statistic : statistics()) *statistic = detail::uninitialised({options.chains, options.draws}, f64);
    }

    Draws draws(KernelMaker make_kernel) && {
        run_chains(make_kernel);
        if (error_) std::rethrow_exception(error_);
        if (const Index divergences = progress_.divergences(); divergences > 0) {
            progress_.warn(fmt::format("sample: {} of {} draws were divergent, and may be biased", divergences,
                                       options_.chains * options_.draws));
        }
        return {std::move(sites_), std::move(values_), std::move(statistics_), depth_limit_, options_.warmup};
    }

private:
    const std::vector<Site>& model_sites() const { return detail::Survey::sites_of(density_); }

    /// Gives the sites their columns at the first draw, which shows the shapes of those that are generated. Throws if a
    /// later draw has others.
    void lay_out(const detail::KeptValues& draw) {
        const std::lock_guard lock(mutex_);
        if (columns_ == 0) {
            std::vector<detail::DrawnSite> sites;
            draw.for_each(model_sites(), [&](const Site& site, const Shape& shape, Index first) {
                sites.push_back({site.label(), shape, first});
            });
            const Index columns = sites.back().column + detail::element_count(sites.back().shape);
            values_ = detail::uninitialised({options_.chains, options_.draws, columns}, f64);
            sites_ = std::move(sites);
            columns_ = columns;
        }
        auto known = sites_.begin();
        draw.for_each(model_sites(), [&](const Site&, const Shape& shape, Index) {
            if (shape != known->shape) {
                fail("generate: expected site '{}' to have shape {} in every draw, got {}", known->label, known->shape,
                     shape);
            }
            ++known;
        });
    }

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
        Rng rng(seed_, stream + 1);
        default_rng() = Rng(seed_, stream + 2);
        detail::Hamiltonian system(density_);
        detail::Phase phase = system.start(rng);
        const std::unique_ptr<detail::Kernel> kernel = make_kernel(system, rng);
        detail::CrawlWatch crawl(options_.warmup, depth_limit_);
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
        if (values_are_position_) return keep_values(row, phase.position);
        detail::KeptValues kept;
        detail::Survey survey;
        survey.kept = &kept;
        if (!survey.run(density_, tensor(phase.position, f64))) fail("sample: at an accepted draw, {}", survey.fault);
        if (!kept.generated_shapes.empty()) lay_out(kept);
        keep_values(row, kept.numbers);
    }

    void keep_values(Index row, std::span<const double> numbers) {
        std::copy(numbers.begin(), numbers.end(), out<double>(values_) + row * columns_);
    }

    const SampleOptions& options_;
    std::uint64_t seed_;
    int depth_limit_;
    LogDensity density_;
    std::vector<detail::DrawnSite> sites_;
    Index columns_ = 0;
    bool values_are_position_ = true;
    Tensor values_;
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
    return Run(std::move(model), options, depth_limit).draws(make_kernel);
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
