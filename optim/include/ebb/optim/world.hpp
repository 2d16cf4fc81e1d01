#pragma once

// Data parallelism. Every rank runs the same program on the same batches, and one line differs from a plain loop:
//
//     World world = mpi_world();     // from <ebb/mpi.hpp>; a plain `World world;` is a single process
//     auto [loss, g] = world.value_and_gradient(
//         [](const Chain& m, const Tensor& x, const Tensor& y) { return cross_entropy(m(x), y); }, model, images,
//         labels);
//     opt.step(model, g);
//     if (world.is_root()) save(path, model, opt);

#include <memory>

#include "ebb/core/detail/base/shared_batch.hpp"
#include "ebb/core/gradient.hpp"
#include "ebb/core/random.hpp"
#include "ebb/optim/communicator.hpp"

namespace ebb {

namespace detail {

class Exchange;

/// While it lives, `default_rng()` is a stream of this rank's own. The shared stream gives up one draw on every rank,
/// so shuffles stay in step and rank 0's saved generator serves them all.
class RankNoise {
public:
    explicit RankNoise(int rank) : shared_(default_rng()) {
        default_rng() = Rng(shared_(), static_cast<std::uint64_t>(rank));
    }
    RankNoise(const RankNoise&) = delete;
    RankNoise& operator=(const RankNoise&) = delete;
    ~RankNoise() { default_rng() = shared_; }

private:
    Rng shared_;
};

/// While it lives, the weighted means on this thread are over the rows of all ranks.
class RankBatch final : public SharedBatch {
public:
    RankBatch(Exchange& exchange, Index own_rows, Index all_rows)
        : exchange_(exchange), own_rows_(own_rows), all_rows_(all_rows) {}
    RankBatch(const RankBatch&) = delete;
    RankBatch& operator=(const RankBatch&) = delete;
    ~RankBatch() = default;

    WeightedSum total(WeightedSum own, Index length) override;
    double share() const override { return static_cast<double>(own_rows_) / static_cast<double>(all_rows_); }

private:
    Exchange& exchange_;
    Index own_rows_, all_rows_;
    Index means_of_parts_ = 0;  ///< Those whose first axis was not that of the rows.
    Scoped<SharedBatch*> scope_{thread_context.shared_batch, this};
};

void fill_unused(const Cell& parameter, Cell& gradient);

/// The length of the first axis of them all. Throws unless they have one, and it is not 0.
Index batch_rows(std::initializer_list<const Tensor*> batch);

/// A hash of their shapes, dtypes and elements.
std::uint64_t batch_fingerprint(std::initializer_list<const Tensor*> batch);

}  // namespace detail

/// The processes that train one model together, or a single process, where all of this costs nothing.
/// All ranks must make the same calls in the same order, except `rank`, `size`, `is_root` and `shard`. If they do not,
/// or if one leaves early, each gets an error and none hangs. It serves one thread at a time.
class World {
public:
    World();
    explicit World(std::unique_ptr<Communicator> communicator);
    World(World&& other) noexcept;
    World& operator=(World&& other) noexcept;
    ~World();

    int rank() const;
    int size() const;
    /// Whether this is rank 0, which alone should log and save.
    bool is_root() const { return rank() == 0; }

    /// The mean loss of the whole batch and its gradient, the same on every rank.
    /// `f(model, shards...)`, or `f(shards...)` for a `Params`, gives the mean over this rank's rows of each tensor of
    /// `batch`. It draws noise of its own from `default_rng()`, and is not called on a rank that has no rows.
    /// Class weights, ignored labels and `weighted_mean` are counted over the whole batch.
    /// Throws on every rank unless all were given the same `batch`.
    /// Extra terms that are doubles are averaged like the loss; others are this rank's own.
    /// The first call for a model does `broadcast`, and each does `average_state`, for the state that `model` holds.
    template <class F, detail::Tree T, std::same_as<Tensor>... Batch>
    auto value_and_gradient(F&& f, const T& model, const Tensor& first, const Batch&... rest) {
        const Index rows = detail::batch_rows({&first, &rest...});
        const auto local = [&](const auto&... shards) {
            return ebb::value_and_gradient([&](const auto&... m) { return f(m..., shards...); }, model);
        };
        if (size() == 1) return local(first, rest...);

        broadcast_once(model);
        const Index own_rows = shard_start(rows, rank() + 1) - shard_start(rows, rank());
        const auto count = static_cast<double>(own_rows);
        const detail::RankNoise noise(rank());
        detail::RankBatch part(*exchange_, own_rows, rows);
        const std::uint64_t batch = detail::batch_fingerprint({&first, &rest...});
        using Result = decltype(local(first, rest...));
        Result result = count > 0 ? local(shard(first), shard(rest)...) : no_result<Result>(model);
        if constexpr (detail::HasTerms<Result>) {
            const auto combine_all = [&](double& loss, const auto& gradients, auto&... terms) {
                loss = combine(model, gradients, loss, count, batch);
                (average_term(terms, count), ...);
            };
            std::apply(combine_all, result);
        } else {
            result.value = combine(model, result.gradient, result.value, count, batch);
        }
        return result;
    }

    /// The same without the value.
    template <class F, detail::Tree T, std::same_as<Tensor>... Batch>
    auto gradient(F&& f, const T& model, const Tensor& first, const Batch&... rest) {
        return value_and_gradient(f, model, first, rest...).gradient;
    }

    // The steps of that call, for a loop of another shape.

    /// Gives every rank the parameters, state, constants and `default_rng()` of rank 0.
    /// Throws on every rank, naming the first difference, unless their trees have the same paths, shapes and dtypes.
    template <detail::Tree T>
    void broadcast(T&& tree) {
        broadcast_tree(tree, !std::is_const_v<std::remove_reference_t<T>>);
    }

    /// This rank's rows of `batch`. Shards differ by at most one row, and may be empty.
    [[nodiscard]] Tensor shard(const Tensor& batch) const;

    /// Replaces the gradients of a mean over `count` samples by those of the mean over all ranks' samples.
    /// For a weighted mean, `count` is the sum of this rank's weights. A parameter stays unused only if no rank used
    /// it.
    template <detail::Tree T>
    void average_gradients(const T& gradients, double count) {
        average_gradient_tree(gradients, count);
    }

    /// Likewise for running statistics: floating-point `State`s are averaged, and others come from rank 0.
    template <detail::Tree T>
    void average_state(const T& tree, double count) {
        average_state_tree(tree, count);
    }

    /// The mean of a metric over all samples, from its mean over this rank's `count`. With no samples it is ignored.
    [[nodiscard]] double mean(double local_mean, double count);
    [[nodiscard]] double sum(double local);
    /// Whether any rank says yes: so that all stop together. It also waits for all to arrive.
    bool any(bool local);
    /// The texts of all ranks, in the order of the ranks. They must hold no null character.
    [[nodiscard]] std::vector<std::string> gather(const std::vector<std::string>& local);

    /// Does `work`, such as a save, on rank 0 alone. If it throws, so does every rank.
    void on_root(detail::FunctionRef<void()> work);

private:
    template <class T>
    static auto no_gradient(const T& model) {
        const auto fill = [](const detail::Cell& old, detail::Cell& fresh) { detail::fill_unused(old, fresh); };
        if constexpr (std::is_same_v<T, Params>) {
            return detail::make_grads(model, fill);
        } else {
            return detail::rebuild(model, fill);
        }
    }

    template <class Result, class T>
    static Result no_result(const T& model) {
        if constexpr (detail::HasTerms<Result>) {
            return [&]<class Gradient, class... Terms>(std::tuple<double, Gradient, Terms...>*) {
                return Result(0.0, no_gradient(model), Terms{}...);
            }(static_cast<Result*>(nullptr));
        } else {
            return {0, no_gradient(model)};
        }
    }

    template <class Term>
    void average_term([[maybe_unused]] Term& term, [[maybe_unused]] double count) {
        if constexpr (std::is_same_v<Term, double>) term = mean(term, count);
    }

    Index shard_start(Index rows, int of_rank) const {
        return rows / size() * of_rank + std::min<Index>(of_rank, rows % size());
    }
    void broadcast_tree(detail::TreeRef tree, bool with_constants);
    void broadcast_once(detail::TreeRef tree);
    void average_gradient_tree(detail::TreeRef gradients, double count);
    void average_state_tree(detail::TreeRef tree, double count);
    double combine(detail::TreeRef model, detail::TreeRef gradients, double loss, double count, std::uint64_t batch);

    std::unique_ptr<detail::Exchange> exchange_;  ///< Null for a single process.
};

}  // namespace ebb
