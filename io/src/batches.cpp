#include "ebb/io/batches.hpp"

#include "ebb/core/random.hpp"

namespace ebb::detail {

Index first_axis_length(const Tensor& x) {
    if (x.rank() == 0) fail("batches: expected a tensor with its samples along the first axis, got one with no axes");
    return x.shape(0);
}

Index common_length(std::initializer_list<Index> lengths) {
    const Index first = lengths.size() == 0 ? 0 : *lengths.begin();
    for (const Index length : lengths) {
        if (length != first) fail("batches: expected data sets of one length, got {} and {} samples", first, length);
    }
    return first;
}

Tensor stack_samples(const std::vector<Tensor>& samples, const Rows& rows) {
    const Tensor& first = samples.front();
    for (std::size_t i = 1; i < samples.size(); ++i) {
        if (samples[i].shape() == first.shape() && samples[i].dtype() == first.dtype()) continue;
        fail("batches: expected samples of one shape and dtype, got {} {} as sample {} and {} {} as sample {}",
             first.dtype(), first.shape(), rows.front(), samples[i].dtype(), samples[i].shape(), rows[i]);
    }
    return stack(samples);
}

Rows BatchPass::rows() const {
    const auto rest = order.data<std::int64_t>().subspan(batch * batch_size);
    return {rest.begin(), rest.begin() + std::min(batch_size, std::ssize(rest))};
}

BatchSchedule::BatchSchedule(Index samples, Index batch_size, const BatchOptions& options, bool draws)
    : samples_(samples), batch_size_(batch_size), shuffle_(options.shuffle) {
    if (batch_size <= 0) fail("batches: expected a positive batch size, got {}", batch_size);
    if (samples < 0) fail("batches: expected a data set of zero or more samples, got {}", samples);
    batch_count_ = samples / batch_size + (samples % batch_size != 0 && !options.drop_last ? 1 : 0);
    if (shuffle_ || draws) seed_ = options.seed ? *options.seed : default_rng()();
    if (options.prefetch) prefetch_ = std::make_shared<bool>(true);
}

void BatchSchedule::seek(Index step) {
    if (step < 0) fail("Batches::seek: expected a step of zero or more, got {}", step);
    if (batch_count_ == 0) return;
    pass_ = step / batch_count_;
    first_batch_ = step % batch_count_;
}

BatchPass BatchSchedule::next_pass() {
    // Streams count down from the last, so that none repeats the draws of a program that uses one seed for everything.
    Rng rng(seed_, ~static_cast<std::uint64_t>(pass_++));
    return {.order = shuffle_ ? permutation(samples_, rng) : arange(samples_),
            .batch_size = batch_size_,
            .batch = std::exchange(first_batch_, 0),
            .batch_count = batch_count_,
            .draw_seed = rng(),
            .prefetch = prefetch_};
}

}  // namespace ebb::detail
