#pragma once

// Counts an aggregate's members of some kind without naming them, by asking which brace initialisers compile.
// Where the answer is unclear it counts too few, never too many.

#include <cstddef>
#include <type_traits>
#include <utility>

namespace ebb::detail {

template <template <class> class Kind>
struct ConvertsTo {
    template <class T>
    requires Kind<T>::value operator T() const;
};

template <class>
struct Anything : std::true_type {};
template <class>
struct Nothing : std::false_type {};

/// Whether `T{any, ..., Probe, ..., any}` compiles, with the probe at `position`.
template <class T, class Probe, std::size_t position, std::size_t... all>
constexpr bool accepts(std::index_sequence<all...>) {
    return requires { T{std::conditional_t<all == position, Probe, ConvertsTo<Anything>>{}...}; };
}

template <class T, std::size_t count = 0>
constexpr std::size_t member_count() {
    constexpr std::size_t limit = 24;
    if constexpr (count < limit && accepts<T, void, limit>(std::make_index_sequence<count + 1>{})) {
        return member_count<T, count + 1>();
    } else {
        return count;
    }
}

template <template <class> class Kind, class T>
constexpr int members_that_are() {
    if constexpr (std::is_aggregate_v<T>) {
        return []<std::size_t... position>([[maybe_unused]] std::index_sequence<position...> all) {
            // A member such as std::any accepts whatever it is given, which proves nothing.
            return (0 + ... +
                    (accepts<T, ConvertsTo<Kind>, position>(decltype(all){}) &&
                     !accepts<T, ConvertsTo<Nothing>, position>(decltype(all){})));
        }
        (std::make_index_sequence<member_count<T>()>{});
    } else {
        return 0;
    }
}

}  // namespace ebb::detail
