#pragma once

// Shuffled mini-batches.
//
//     a data set is                                              and a batch of it is
//     a Tensor                                                   some positions of its first axis
//     a tuple or pair of data sets of one length                 a tuple of their batches
//     a type with size() and batch(const std::vector<Index>&)    what `batch` returns
//     a type with size() and batch(rows, Rng&)                   the same; each batch gets a generator of its own
//     a type with size() and operator[], such as a vector        the samples, joined
//
// Tensors are joined along a new first axis, numbers into a vector, and tuples and pairs field by field. Samples of any
// other type come as a `std::vector`.

#include <algorithm>
#include <cstdint>
#include <functional>
#include <iterator>
#include <memory>
#include <optional>

#include "ebb/io/detail/data_set.hpp"

namespace ebb {

struct BatchOptions {
    bool shuffle = true;
    bool drop_last = false;               ///< Leave out a last batch that is short.
    std::optional<std::uint64_t> seed{};  ///< Fixes every pass's order. Unless given, drawn from `default_rng()`.
    /// Make the next batch on another thread, with the same order and draws. The data set is then read one batch
    /// ahead: the loop's body must not change it, and a batch must not share memory that the next one overwrites.
    /// In a child that is forked inside the loop, the next batch throws.
    bool prefetch = false;
};

namespace detail {

/// The rows of one pass, in order, and how far it has come.
struct BatchPass {
    Rows rows() const;

    template <class Data>
    auto take(Data& data) const {
        Rng rng(draw_seed, batch);
        return take_rows(data, rows(), rng);
    }

    Tensor order;
    Index batch_size = 1, batch = 0, batch_count = 0;
    std::uint64_t draw_seed = 0;
    std::shared_ptr<bool> prefetch{};  ///< Null unless asked for. All passes share it, so that it is given up once.
};

/// A thread that is one batch ahead. Its end waits for that batch.
class Prefetcher;
using BatchMaker = std::function<std::shared_ptr<void>(const BatchPass&)>;
std::shared_ptr<Prefetcher> make_prefetcher(BatchMaker make);
std::shared_ptr<void> take_prefetched(Prefetcher& prefetcher, const BatchPass& pass);

/// An order depends on nothing but the seed and the number of the pass, so a step count is all the state there is.
class BatchSchedule {
public:
    /// `draws` says that the data set takes a generator, and so needs a seed even if it is not shuffled.
    BatchSchedule(Index samples, Index batch_size, const BatchOptions& options, bool draws);

    Index size() const { return batch_count_; }
    void seek(Index step);
    BatchPass next_pass();

    Index samples() const { return samples_; }
    Index batch_size() const { return batch_size_; }
    /// The rows of a batch, whose number counts over all passes.
    Index rows_of(Index number) const { return std::min(batch_size_, samples_ - number % batch_count_ * batch_size_); }
    /// The number of the pass that the next loop will make.
    Index pass() const { return pass_; }
    bool shuffles() const { return shuffle_; }
    std::uint64_t seed() const { return seed_; }
    void set_seed(std::uint64_t seed) { seed_ = seed; }

private:
    Index samples_, batch_size_, batch_count_ = 0, pass_ = 0, first_batch_ = 0;
    bool shuffle_;
    std::uint64_t seed_ = 0;
    std::shared_ptr<bool> prefetch_;
};

}  // namespace detail

/// What `batches` gives. Each loop over it is one pass through the data, in a new order.
template <class Data>
class Batches {
    using Source = std::remove_reference_t<Data>;
    using Batch = decltype(std::declval<const detail::BatchPass&>().take(std::declval<Source&>()));

public:
    class Iterator {
    public:
        Batch operator*() const {
            if constexpr (std::is_move_constructible_v<Batch>) {
                if (ahead_) return std::move(*static_cast<Batch*>(detail::take_prefetched(*ahead_, pass_).get()));
            }
            return pass_.take(*data_);
        }
        Iterator& operator++() {
            ++pass_.batch;
            return *this;
        }
        bool operator==(std::default_sentinel_t) const { return pass_.batch >= pass_.batch_count; }

    private:
        friend Batches;
        Iterator(Source& data, detail::BatchPass pass) : data_(&data), pass_(std::move(pass)) {
            if constexpr (std::is_move_constructible_v<Batch>) {
                if (!pass_.prefetch) return;
                ahead_ = detail::make_prefetcher(
                    [&data](const detail::BatchPass& at) { return std::make_shared<Batch>(at.take(data)); });
            }
        }

        Source* data_;
        detail::BatchPass pass_;
        std::shared_ptr<detail::Prefetcher> ahead_;
    };

    Batches(Data data, Index batch_size, const BatchOptions& options)
        : data_(std::forward<Data>(data)),
          schedule_(detail::sample_count(std::get<0>(data_)), batch_size, options, detail::takes_rng<Source>()) {}

    /// The number of batches in a whole pass.
    Index size() const { return schedule_.size(); }

    /// Makes the next loop start where `step` batches, counted over all passes, would have left off: for resuming.
    /// It reads no data. Throws if `step` is negative.
    void seek(Index step) { schedule_.seek(step); }

    Iterator begin() { return {std::get<0>(data_), schedule_.next_pass()}; }
    std::default_sentinel_t end() const { return {}; }

private:
    // For `fit`, which saves the order in its checkpoint, and tells one data set from another.
    friend detail::BatchSchedule& schedule_of(Batches& batches) { return batches.schedule_; }
    friend Source& data_of(Batches& batches) { return std::get<0>(batches.data_); }

    std::tuple<Data> data_;  // With a bare reference here, GCC warns falsely that a loop over a temporary dangles.
    detail::BatchSchedule schedule_;
};

/// `for (auto batch : batches(data, 128))`. A named data set other than a tensor is not copied, and must outlive the
/// result and keep its length. Throws unless `batch_size` is positive, and if the parts of `data` differ in length.
template <detail::DataSet Data>
Batches<detail::HeldData<Data>> batches(Data&& data, Index batch_size, const BatchOptions& options = {}) {
    return {std::forward<Data>(data), batch_size, options};
}

/// `for (auto [x, y] : batches(inputs, targets, 128))`.
template <detail::DataSet Inputs, detail::DataSet Targets>
auto batches(Inputs&& inputs, Targets&& targets, Index batch_size, const BatchOptions& options = {}) {
    using Both = std::tuple<detail::HeldData<Inputs>, detail::HeldData<Targets>>;
    return batches(Both(std::forward<Inputs>(inputs), std::forward<Targets>(targets)), batch_size, options);
}

}  // namespace ebb
