#pragma once

// All that depends on the types of a user's model, loss and data. The rest of `fit` is compiled once, in the library.

#include "ebb/core/gradient.hpp"
#include "ebb/io/batches.hpp"
#include "ebb/train/detail/batch_parts.hpp"
#include "ebb/train/loss.hpp"

namespace ebb::detail {

/// A user's model.
struct ModelRef {
    template <Tree Model>
    explicit ModelRef(const Model& model) : tree(model) {
        require_all_listed(model);
        if constexpr (std::is_same_v<Model, Params>) registry = &model;
    }

    TreeRef tree;
    const Params* registry = nullptr;  ///< The same, in the implicit style.
};

/// A loss on numbered batches, of which it holds one at a time.
class BatchLoss {
public:
    /// Of the `Batches`. Null for a function that makes batches.
    virtual BatchSchedule* schedule() = 0;
    virtual std::uint32_t checksum() = 0;

    /// `number` counts over all passes.
    virtual void read(Index number) = 0;
    virtual BatchParts parts() = 0;
    virtual LossWithMetrics loss() = 0;

protected:
    ~BatchLoss() = default;
};

template <class T>
concept BatchesOfData = requires(T& batches) {
    schedule_of(batches);
};

template <class T>
concept BatchSource = BatchesOfData<T> || std::is_invocable_v<T&, Index>;

template <class Result>
LossWithMetrics with_metrics(Result result) {
    static_assert(!HasTerms<Result>, "further numbers need names: return a LossWithMetrics, not a tuple");
    if constexpr (std::is_same_v<Result, LossWithMetrics>) {
        return result;
    } else if constexpr (Scalar<Result>) {
        return {result};
    } else {
        return {only_element("the loss", result)};
    }
}

template <class Loss, class Batch, class... Model>
LossWithMetrics call_loss(Loss& loss, const Batch& batch, const Model&... model) {
    constexpr bool spreads = [] {
        if constexpr (is_tuple<Batch>) {
            using ModelAndParts =
                decltype(std::tuple_cat(std::tie(std::declval<const Model&>()...), std::declval<Batch>()));
            return is_applicable<Loss, ModelAndParts>;
        } else {
            return false;
        }
    }();
    if constexpr (spreads) {
        return with_metrics(std::apply([&](const auto&... part) { return loss(model..., part...); }, batch));
    } else {
        static_assert(std::is_invocable_v<Loss&, const Model&..., const Batch&>,
                      "the loss must take the model by const reference, unless that is a Params, and then a batch");
        return with_metrics(loss(model..., batch));
    }
}

/// Reads the batches of a function.
template <class Source>
struct BatchReader {
    BatchSchedule* schedule() const { return nullptr; }
    auto read(Index number) { return source(number); }
    std::uint32_t checksum() {
        auto first = source(Index{0});
        return parts_of_batch(first).checksum(0);
    }

    Source& source;
};

/// Keeps one pass open for as long as it is read forwards, so that prefetching works.
template <BatchesOfData Source>
struct BatchReader<Source> {
    BatchSchedule* schedule() const { return &schedule_of(source); }
    auto read(Index number) {
        if (!place || number <= place_number || number / source.size() != place_number / source.size()) {
            place.reset();
            source.seek(place_number = number);
            place.emplace(source.begin());
        }
        for (; place_number < number; ++place_number) ++*place;
        return **place;
    }
    std::uint32_t checksum() { return data_checksum(data_of(source), 0); }

    Source& source;
    std::optional<typename Source::Iterator> place{};
    Index place_number = 0;
};

template <class Model, class Loss, class Source>
class BatchLossOf final : public BatchLoss {
public:
    BatchLossOf(const Model& model, Loss& loss, Source& source) : model_(model), loss_(loss), reader_{source} {}

    BatchSchedule* schedule() override { return reader_.schedule(); }
    std::uint32_t checksum() override { return reader_.checksum(); }

    void read(Index number) override {
        batch_.reset();
        batch_.emplace(reader_.read(number));
    }
    BatchParts parts() override { return parts_of_batch(batch_.value()); }
    LossWithMetrics loss() override {
        if constexpr (std::is_same_v<Model, Params>) {
            return call_loss(loss_, batch_.value());
        } else {
            return call_loss(loss_, batch_.value(), model_);
        }
    }

private:
    const Model& model_;
    Loss& loss_;
    BatchReader<Source> reader_;
    std::optional<decltype(std::declval<BatchReader<Source>&>().read(0))> batch_;
};

}  // namespace ebb::detail
