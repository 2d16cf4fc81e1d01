#include "ebb/core/parallel_sum.hpp"

#include <algorithm>
#include <exception>
#include <thread>

#include "ebb/core/create.hpp"
#include "ebb/core/detail/base/parallel.hpp"
#include "ebb/core/detail/ops/rounding.hpp"
#include "ebb/core/detail/tape/rows.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/random.hpp"
#include "ebb/core/threads.hpp"
#include "kernels/records.hpp"
#include "tape/branch.hpp"

namespace ebb::detail {
namespace {

/// The terms after the first, in chunks that depend on their number alone. Each chunk has a generator of its own.
class Chunks {
public:
    Chunks(Index terms, FunctionRef<Real(Index, Index)> add_terms)
        : terms_(terms), count_(std::min({terms - 1, 64 + terms / 8192, Index{256}})), add_terms_(add_terms) {}
    Chunks(const Chunks&) = delete;
    Chunks& operator=(const Chunks&) = delete;
    /// The caller's generator moves on only if a term has drawn.
    ~Chunks() {
        if (has_drawn_) default_rng() = rng_after_;
    }

    Index count() const { return count_; }
    Index length() const { return (terms_ - 1) / std::max<Index>(count_, 1); }

    Real sum(Index chunk) {
        const Rng start(seed_, static_cast<std::uint64_t>(chunk));
        const Scoped rng(default_rng(), start);
        const Real total = add_terms_(first_of(chunk), first_of(chunk + 1));
        if (default_rng().state() != start.state()) has_drawn_.store(true, std::memory_order_relaxed);
        return total;
    }

private:
    Index first_of(Index chunk) const { return 1 + chunk * length() + std::min(chunk, (terms_ - 1) % count_); }

    Index terms_, count_;
    FunctionRef<Real(Index, Index)> add_terms_;
    Rng rng_after_ = default_rng();
    std::uint64_t seed_ = rng_after_();
    std::atomic<bool> has_drawn_{false};
};

/// Calls `take(run(chunk))` for each chunk. `run` is called on all threads, and `take` on one at a time, in order.
template <class Run, class Take>
void run_in_order(Index count, int threads, const Run& run, const Take& take) {
    struct Outcome {
        std::optional<decltype(run(0))> result;
        std::exception_ptr error;
    };
    PoolVector<Outcome> outcomes(count);
    std::mutex mutex;
    std::atomic<Index> started{0}, taken{0};
    std::atomic<bool> failed{false};
    const ThreadContext inherited{.serial = true, .predicting = thread_context.predicting};
    const bool mixed = thread_context.mixed_precision != nullptr;

    const auto work = [&](Index, Index) {
        for (Index chunk = 0; !failed && (chunk = started++) < count;) {
            // One slow chunk must not let the results of all the later ones pile up.
            while (chunk >= taken + 4 * Index{threads} && !failed) std::this_thread::yield();
            Outcome outcome;
            try {
                const Scoped context(thread_context, inherited);
                const MixedPrecision precision(mixed);
                outcome.result = run(chunk);
                const std::lock_guard lock(mutex);
                outcomes[chunk] = std::move(outcome);
                for (; taken < count && outcomes[taken].result; ++taken) take(std::move(*outcomes[taken].result));
            } catch (...) {
                const std::lock_guard lock(mutex);
                outcomes[chunk].error = std::current_exception();
                failed = true;
            }
        }
    };
    threads > 1 ? run_in_parts(threads, threads, work) : work(0, 1);
    // Every chunk before one that has failed was started, and so has ended too.
    for (const Outcome& outcome : outcomes) {
        if (outcome.error) std::rethrow_exception(outcome.error);
    }
}

/// A zero whose gradient in a tensor is known.
struct KnownGradient {
    Tensor gradient;

    void backward(Backward& back, const Real& dy) const {
        back.add(0, dy == 1 && !is_tracked(dy) ? gradient : strong_product(dy, gradient));
    }
};

/// A sum of scalars, whose partials are the scales of its operands.
struct ToAll {
    Index count;

    void backward(Backward& back, const Real& dy) const { back.add_elements(full({count}, dy, f64)); }
};

/// Adds up the partials that branches have found, and records them on the trunk.
class Partials {
public:
    explicit Partials(Mark fork) : fork_(fork), pages_(fork.scalar / page_slots + 1), tensors_(fork.variable) {}

    void add(BranchResult result) {
        const double* partials = result.partials.data();
        for (const Slot line : result.lines) {
            PoolVector<double>& page = pages_[line * line_slots / page_slots];
            if (page.empty()) page.resize(page_slots, unreached);
            double* totals = &page[line * line_slots % page_slots];
#pragma omp simd
            for (Slot i = 0; i < line_slots; ++i) totals[i] += partials[i];  // two that are unreached add up to that
            partials += line_slots;
        }
        const Pause pause;
        for (auto& [slot, gradient] : result.tensors) {
            std::optional<Tensor>& total = tensors_[slot];
            if (!total) {
                total = std::move(gradient);
            } else if (!add_rows(*total, gradient)) {
                total = *total + gradient;
            }
        }
    }

    Link record_on_trunk() && {
        Link total = record_scalars();
        for (Slot slot = 1; slot < fork_.variable; ++slot) {
            if (!tensors_[slot]) continue;
            Real share;
            record("parallel_sum", share, std::array{Operand{slot, false, 1}},
                   KnownGradient{std::move(*tensors_[slot])});
            total = sum_of_links(total, link_of(share));
        }
        return total;
    }

private:
    Link record_scalars() {
        if (!pages_[0].empty()) pages_[0][0] = unreached;  // what went to constants
        Index count = 0;
        for (const PoolVector<double>& page : pages_)
            count += std::count_if(page.begin(), page.end(), [](double partial) { return is_reached(partial); });
        if (count == 0) return {};

        Real sum;
        Node& node = open_node("parallel_sum", sum, count, sizeof(ToAll));
        Operand* operands = node.operands().data();
        for (Slot page = 0; page < pages_.size(); ++page) {
            Slot slot = page * page_slots;
            for (const double partial : pages_[page]) {
                if (is_reached(partial)) ::new (operands++) Operand{slot, true, partial};
                ++slot;
            }
        }
        ToAll rule{count};
        give_rule<Real>(node, rule);
        return link_of(sum);
    }

    /// Those in scalars are kept in pages, since the terms may read few of a long tape's.
    static constexpr Slot page_slots = 512;

    Mark fork_;
    PoolVector<PoolVector<double>> pages_;
    PoolVector<std::optional<Tensor>> tensors_;
};

Real sum_on_branches(Chunks& chunks, int threads, const Real& first) {
    Fork fork;
    Partials partials(fork.at);
    double total = primal(first);
    const auto run = [&](Index chunk) {
        Branch branch(fork);
        const Real sum = chunks.sum(chunk);
        return std::move(branch).finish(sum);
    };
    const auto take = [&](BranchResult result) {
        total += result.value;
        partials.add(std::move(result));
    };
    try {
        run_in_order(chunks.count(), threads, run, take);
    } catch (...) {
        retire_ids(fork);
        throw;
    }
    retire_ids(fork);
    return linked(total, link_of(first + linked(0, std::move(partials).record_on_trunk())));
}

/// Each branch copies what the tape knows of its tensors, which pays only if its terms record about as much.
bool pays_to_branch(Mark before_first, Index chunk_length) {
    const Mark after = recorder.tape->mark();
    const double steps = 1.0 + (after.scalar - before_first.scalar) + 16.0 * (after.variable - before_first.variable);
    return after.variable <= 512 + steps * static_cast<double>(chunk_length);
}

}  // namespace

Real sum_in_chunks(Index count, FunctionRef<Real(Index, Index)> add_terms) {
    if (count < 0) fail("parallel_sum: expected a count of 0 or more, got {}", count);
    if (count == 0) return 0;
    const int threads = static_cast<int>(std::min<Index>(thread_count(), count - 1));
    const bool recording = recorder.call != nullptr;
    const Mark start = recording ? recorder.tape->mark() : Mark{};

    // The first term gives the tensors that it reads their blocks of slots, which all branches then share.
    // Kernels in a term never use threads, since their results may depend on how many.
    const auto serially = [](const auto& work) {
        const Scoped serial(thread_context.serial, true);
        return work();
    };
    Real total = serially([&] { return add_terms(0, 1); });

    Chunks chunks(count, add_terms);
    const bool is_watched = is_nested() || recorder.paused || is_tracing() || thread_context.interceptor != nullptr ||
                            thread_context.shared_batch != nullptr;
    if (count == 1 || is_watched || (recording && !pays_to_branch(start, chunks.length()))) {
        for (Index chunk = 0; chunk < chunks.count(); ++chunk) total += serially([&] { return chunks.sum(chunk); });
        return total;
    }
    if (recording) return sum_on_branches(chunks, threads, total);
    run_in_order(
        chunks.count(), threads, [&](Index chunk) { return chunks.sum(chunk); },
        [&](const Real& sum) { total += sum; });
    return total;
}

}  // namespace ebb::detail
