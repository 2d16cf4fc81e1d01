#include "exchange.hpp"

#include <algorithm>
#include <tuple>

#include "ebb/core/create.hpp"
#include "ebb/core/detail/base/thresholds.hpp"
#include "ebb/core/detail/tape/rows.hpp"
#include "ebb/core/log.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/rearrange.hpp"

namespace ebb::detail {

namespace {

const char* name_of(Greeting::Call call) {
    constexpr std::array names{
        "~World",        "broadcast", "value_and_gradient", "average_gradients", "average_state", "mean", "sum", "any",
        "weighted_mean", "gather"};
    return names.at(static_cast<std::size_t>(call));
}

template <class T>
void scale(const T* from, T* to, Index count, T weight) {
    for (Index i = 0; i < count; ++i) to[i] = weight == 0 ? 0 : weight * from[i];
}

}  // namespace

Exchange::Exchange(std::unique_ptr<Communicator> communicator)
    : communicator_(std::move(communicator)),
      rank_(communicator_->rank()),
      greetings_(static_cast<std::size_t>(communicator_->size())) {}

Exchange::~Exchange() {
    if (process_ != ::getpid()) {
        std::ignore = communicator_.release();  // Ending the transport would wait for the other ranks.
        return;
    }
    if (departed_ >= 0) return;
    try {
        const Greeting farewell{Greeting::Call::leave};
        communicator_->gather(&farewell, greetings_.data(), sizeof farewell);
    } catch (const std::exception& error) {
        write_log(LogLevel::error, error.what());
    }
}

bool Exchange::at_weighted_mean() const {
    bool any = false;
    for (const Greeting& greeting : greetings_) {
        if (greeting.sits_out()) continue;
        if (greeting.call != Greeting::Call::weighted_mean) return false;
        any = true;
    }
    return any;
}

std::span<const Greeting> Exchange::greet(const Greeting& mine) {
    if (process_ != ::getpid())
        fail("World::{}: a child of fork is not a rank; leave this call to its parent", name_of(mine.call));
    while (departed_ < 0) {
        communicator_->gather(&mine, greetings_.data(), sizeof mine);
        for (int other = size(); other-- > 0;) {
            if (greetings_[other].call == Greeting::Call::leave) departed_ = other;
        }
        if (!at_weighted_mean()) break;
        if (!mine.sits_out()) return greetings_;
    }
    if (departed_ >= 0) fail("World::{}: rank {} has left the job", name_of(mine.call), departed_);
    for (int other = 0; other < size(); ++other) {
        if (greetings_[other].call == mine.call) continue;
        fail("World::{}: expected every rank to make this call, but rank {} called {}", name_of(mine.call), other,
             name_of(greetings_[other].call));
    }
    return greetings_;
}

std::vector<std::string> Exchange::gather_text(const std::string& mine) {
    const std::uint64_t length = mine.size();
    std::vector<std::uint64_t> lengths(greetings_.size());
    communicator_->gather(&length, lengths.data(), sizeof length);

    std::string padded = mine;
    padded.resize(*std::max_element(lengths.begin(), lengths.end()));
    std::string all(padded.size() * lengths.size(), '\0');
    communicator_->gather(padded.data(), all.data(), padded.size());

    std::vector<std::string> texts(lengths.size());
    for (std::size_t i = 0; i < texts.size(); ++i) texts[i] = all.substr(i * padded.size(), lengths[i]);
    return texts;
}

void Exchange::broadcast(Tensor& tensor) {
    if (tensor.size() == 0) return;
    broadcast(writable_data(tensor), static_cast<std::size_t>(tensor.size()) * element_bytes(tensor.dtype()));
}

void Exchange::weighted_sum(std::span<Tensor* const> tensors, double weight) {
    weighted_sum_of<float>(tensors, weight);
    weighted_sum_of<double>(tensors, weight);
}

void Exchange::weighted_sum_of_rows(Tensor& table, double weight) {
    const Index width = table.shape(1);
    const TableRows none{zeros({0}, i64), zeros({0, width}, table.dtype())};
    const TableRows mine = weight != 0 ? rows_of(table).value_or(none) : none;
    const Index count = mine.positions.size();
    PoolVector<Index> counts(greetings_.size());
    communicator_->gather(&count, counts.data(), sizeof count);

    // Messages are all of one size, so the shorter are made up with rows that are left out.
    const Index missing = *std::max_element(counts.begin(), counts.end()) - count;
    const auto from_all = [&](const Tensor& own) {
        Shape shape = own.shape();
        shape[0] *= size();
        Tensor all = uninitialised(shape, own.dtype());
        if (own.size() != 0) communicator_->gather(in<void>(own), out<void>(all), byte_count(storage_of(own)));
        return all;
    };
    table = table_of(table.shape(), {from_all(pad(mine.positions, {{0, missing}}, {.value = -1})),
                                     from_all(pad(mine.values * weight, {{0, missing}, {0, 0}}))});
}

template <class T>
void Exchange::weighted_sum_of(std::span<Tensor* const> tensors, double weight) {
    const Index capacity = thresholds.message_bytes / Index{sizeof(T)};
    const auto sum = [&](T* data, Index count) {
        communicator_->sum(data, static_cast<std::size_t>(count), dtype_of<T>);
    };

    const Scratch<T> bucket(capacity);
    PoolVector<std::span<T>> packed;
    Index filled = 0;
    const auto send_bucket = [&] {
        if (filled == 0) return;
        sum(bucket.data(), std::exchange(filled, 0));
        const T* from = bucket.data();
        for (const std::span<T> piece : packed) {
            std::copy_n(from, piece.size(), piece.data());
            from += piece.size();
        }
        packed.clear();
    };

    for (Tensor* tensor : tensors) {
        const Index count = tensor->size();
        if (tensor->dtype() != dtype_of<T> || count == 0) continue;
        T* const data = static_cast<T*>(writable_data(*tensor));
        if (count > capacity) {  // A message of its own, with no copy.
            scale(data, data, count, T(weight));
            sum(data, count);
            continue;
        }
        if (filled + count > capacity) send_bucket();
        scale(data, bucket.data() + filled, count, T(weight));
        packed.emplace_back(data, static_cast<std::size_t>(count));
        filled += count;
    }
    send_bucket();
}

}  // namespace ebb::detail
