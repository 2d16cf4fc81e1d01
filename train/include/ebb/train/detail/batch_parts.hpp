#pragma once

// Looks inside a batch of any type, to divide it among ranks or to tell one data set from another.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ebb/core/detail/trees/unlisted.hpp"
#include "ebb/io/detail/data_set.hpp"
#include "ebb/io/mnist.hpp"

namespace ebb::detail {

struct BatchParts {
    std::vector<const Tensor*> tensors;
    std::string bytes;      ///< Of its numbers and texts.
    bool divisible = true;  ///< It holds only single numbers, and tensors that may be replaced by some of their rows.

    /// `previous`, carried on over the shapes, dtypes and contents. Checkpoints keep it, so it must never change.
    std::uint32_t checksum(std::uint32_t previous) const;
};

template <class T>
inline constexpr bool is_std_vector = false;
template <class T, class Allocator>
inline constexpr bool is_std_vector<std::vector<T, Allocator>> = true;

template <class T>
inline constexpr bool is_std_optional = false;
template <class T>
inline constexpr bool is_std_optional<std::optional<T>> = true;

template <class Derived>
struct BaseOf {
    template <class T>
    using Test = std::bool_constant<std::is_base_of_v<T, Derived> && !std::is_same_v<T, Derived>>;
};

/// How many names a structured binding of `T` takes, or 0 if that is in doubt. `member_count` also counts bases and the
/// elements of arrays, so it is trusted only if `T` has no base, and takes exactly as many empty braces.
template <class T>
constexpr std::size_t bindable_members() {
    if constexpr (!std::is_class_v<T> || !std::is_aggregate_v<T> || requires { std::tuple_size<T>::value; }) {
        return 0;
    } else if constexpr (members_that_are<BaseOf<T>::template Test, T>() > 0) {
        return 0;
    } else {
        constexpr std::array<bool, 8> takes{true, requires {T{{}};
    }
    , requires { T{{}, {}}; }
    , requires { T{{}, {}, {}}; }
    , requires { T{{}, {}, {}, {}}; }
    , requires { T{{}, {}, {}, {}, {}}; }
    , requires { T{{}, {}, {}, {}, {}, {}}; }
    , requires { T{{}, {}, {}, {}, {}, {}, {}}; }
};
constexpr std::size_t count = member_count<T>();
return count + 1 < takes.size() && takes[count] && !takes[count + 1] ? count : 0;
}  // namespace ebb::detail
}

/// Calls `visit(members...)` for a plain struct.
template <std::size_t count, class T, class Visit>
void with_members(T& x, const Visit& visit) {
    if constexpr (count == 1) {
        auto& [a] = x;
        visit(a);
    } else if constexpr (count == 2) {
        auto& [a, b] = x;
        visit(a, b);
    } else if constexpr (count == 3) {
        auto& [a, b, c] = x;
        visit(a, b, c);
    } else if constexpr (count == 4) {
        auto& [a, b, c, d] = x;
        visit(a, b, c, d);
    } else if constexpr (count == 5) {
        auto& [a, b, c, d, e] = x;
        visit(a, b, c, d, e);
    } else {
        auto& [a, b, c, d, e, f] = x;
        visit(a, b, c, d, e, f);
    }
}

/// Finds tensors, numbers and texts, through tuples, vectors, optionals and plain structs of up to six members.
template <class T>
void collect_parts(T& x, BatchParts& parts) {
    using Plain = std::remove_const_t<T>;
    [[maybe_unused]] const auto collect_all = [&](auto&... members) { (collect_parts(members, parts), ...); };
    if constexpr (std::is_same_v<Plain, Tensor>) {
        parts.tensors.push_back(&x);
        parts.divisible &= !std::is_const_v<T>;
    } else if constexpr (std::is_arithmetic_v<Plain>) {
        const auto wide = static_cast<std::conditional_t<std::is_integral_v<Plain>, std::int64_t, double>>(x);
        parts.bytes.append(reinterpret_cast<const char*>(&wide), sizeof wide);
    } else if constexpr (is_tuple<Plain>) {
        std::apply(collect_all, x);
    } else if constexpr (is_std_optional<Plain>) {
        if (x) collect_parts(*x, parts);
    } else if constexpr (std::is_same_v<Plain, std::string>) {
        parts.bytes.append(x).push_back('\0');
        parts.divisible = false;
    } else if constexpr (is_std_vector<Plain>) {
        for (const typename Plain::value_type& element : std::as_const(x)) collect_parts(element, parts);
        parts.divisible = false;
    } else if constexpr (constexpr std::size_t count = bindable_members<Plain>(); count > 0) {
        with_members<count>(x, collect_all);
    } else {
        parts.divisible = false;
    }
}

template <class T>
BatchParts parts_of_batch(T& batch) {
    BatchParts parts;
    collect_parts(batch, parts);
    return parts;
}

/// Up to 1,024 of `samples` rows, evenly spread, in small batches.
std::vector<Rows> rows_to_check(Index samples);

/// `previous`, carried on over a data set: all of one that lies in memory, and some rows of one that makes its batches.
template <class Data>
std::uint32_t data_checksum(Data& data, std::uint32_t previous) {
    using Plain = std::remove_const_t<Data>;
    if constexpr (is_tuple<Plain>) {
        std::apply([&](auto&... part) { ((previous = data_checksum(part, previous)), ...); }, data);
    } else if constexpr (std::is_same_v<Plain, Tensor> || std::is_same_v<Plain, LabelledImages>) {
        previous = parts_of_batch(data).checksum(previous);
    } else if constexpr (is_std_vector<Plain>) {
        for (const typename Plain::value_type& x : std::as_const(data)) previous = parts_of_batch(x).checksum(previous);
    } else {
        Rng rng;
        for (const Rows& rows : rows_to_check(sample_count(data))) {
            auto batch = take_rows(data, rows, rng);
            previous = parts_of_batch(batch).checksum(previous);
        }
    }
    return previous;
}

}  // namespace ebb::detail
