#pragma once

// How each kind of data set gives its length and a batch of its rows.

#include <tuple>
#include <vector>

#include "ebb/core/create.hpp"
#include "ebb/core/indexing.hpp"
#include "ebb/core/random.hpp"

namespace ebb::detail {

using Rows = std::vector<Index>;

template <class T>
inline constexpr bool is_tuple = false;
template <class... Parts>
inline constexpr bool is_tuple<std::tuple<Parts...>> = true;
template <class First, class Second>
inline constexpr bool is_tuple<std::pair<First, Second>> = true;

template <class Data>
concept ReadsBatches = requires(Data& data, const Rows& rows) {
    data.size();
    data.batch(rows);
};

/// A `batch` whose generator has a default is called without one.
template <class Data>
concept DrawsBatches = !ReadsBatches<Data> && requires(Data & data, const Rows& rows, Rng& rng) {
    data.size();
    data.batch(rows, rng);
};

/// Whether a data set, or a part of it, is to be given a generator.
template <class Data>
constexpr bool takes_rng() {
    if constexpr (is_tuple<std::remove_const_t<Data>>) {
        return []<std::size_t... parts>(std::index_sequence<parts...>) {
            return (takes_rng<std::remove_reference_t<std::tuple_element_t<parts, Data>>>() || ...);
        }
        (std::make_index_sequence<std::tuple_size_v<Data>>{});
    } else {
        return DrawsBatches<Data>;
    }
}

template <class Data>
concept ReadsSamples = requires(Data& data, Index i) {
    data.size();
    data[i];
};

template <class Data>
concept DataSet = is_tuple<std::remove_cvref_t<Data>> || ReadsBatches<Data> || DrawsBatches<Data> || ReadsSamples<Data>;

/// A tensor is kept as a value, which costs nothing. Any other named data set may be large, and is referred to.
template <class Data>
using HeldData = std::conditional_t<std::is_same_v<std::remove_cvref_t<Data>, Tensor>, Tensor, Data>;

Index first_axis_length(const Tensor& x);
Index common_length(std::initializer_list<Index> lengths);

template <DataSet Data>
Index sample_count(Data& data) {
    using Plain = std::remove_const_t<Data>;
    if constexpr (std::is_same_v<Plain, Tensor>) {
        return first_axis_length(data);
    } else if constexpr (is_tuple<Plain>) {
        return std::apply([](auto&... part) { return common_length({sample_count(part)...}); }, data);
    } else {
        return static_cast<Index>(data.size());
    }
}

/// Throws, naming the two `rows`, if samples differ in shape or dtype.
Tensor stack_samples(const std::vector<Tensor>& samples, const Rows& rows);

template <class Sample>
auto collate(std::vector<Sample> samples, const Rows& rows);

template <std::size_t field, class Sample>
auto collate_field(std::vector<Sample>& samples, const Rows& rows) {
    std::vector<std::remove_cvref_t<std::tuple_element_t<field, Sample>>> column;
    column.reserve(samples.size());
    // A field that is a reference is copied: it belongs to the data set.
    for (Sample& sample : samples) column.push_back(std::get<field>(std::move(sample)));
    return collate(std::move(column), rows);
}

template <class Sample, std::size_t... fields>
auto collate_fields(std::vector<Sample>& samples, const Rows& rows, std::index_sequence<fields...>) {
    return std::make_tuple(collate_field<fields>(samples, rows)...);
}

/// Joins samples into a batch.
template <class Sample>
auto collate(std::vector<Sample> samples, const Rows& rows) {
    if constexpr (std::is_same_v<Sample, Tensor>) {
        return stack_samples(samples, rows);
    } else if constexpr (Stored<Sample>) {
        Tensor batch = uninitialised({samples.size()}, dtype_of<Sample>);
        std::copy(samples.begin(), samples.end(), out<Sample>(batch));
        return batch;
    } else if constexpr (std::is_arithmetic_v<Sample>) {
        return tensor(samples, std::is_integral_v<Sample> ? i64 : f64);
    } else if constexpr (is_tuple<Sample>) {
        return collate_fields(samples, rows, std::make_index_sequence<std::tuple_size_v<Sample>>{});
    } else {
        return samples;
    }
}

template <DataSet Data>
auto take_rows(Data& data, const Rows& rows, [[maybe_unused]] Rng& rng) {
    using Plain = std::remove_const_t<Data>;
    if constexpr (std::is_same_v<Plain, Tensor>) {
        return gather(data, rows);
    } else if constexpr (is_tuple<Plain>) {
        return std::apply([&](auto&... part) { return std::make_tuple(take_rows(part, rows, rng)...); }, data);
    } else if constexpr (ReadsBatches<Data>) {
        return data.batch(rows);
    } else if constexpr (DrawsBatches<Data>) {
        return data.batch(rows, rng);
    } else {
        using Given = std::remove_cvref_t<decltype(data[Index{}])>;
        std::vector<std::conditional_t<std::is_same_v<Given, std::vector<bool>::reference>, bool, Given>> samples;
        samples.reserve(rows.size());
        for (const Index i : rows) samples.push_back(data[i]);
        return collate(std::move(samples), rows);
    }
}

}  // namespace ebb::detail
