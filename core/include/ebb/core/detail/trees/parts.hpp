#pragma once

// What a type holds, as far as the compiler can tell, and how a tree with a `unique_ptr` in it is copied.

#include <algorithm>
#include <array>
#include <memory>
#include <tuple>
#include <typeinfo>

#include "ebb/core/detail/trees/unlisted.hpp"

namespace ebb::detail {

template <class T>
concept HasFields = requires(T& tree) {
    tree.ebb_fields();
};

template <class T>
concept Complete = requires {
    sizeof(T);
};

/// What a pointer of any kind refers to, and else void.
template <class T>
struct Pointee : std::type_identity<void> {};
template <class T>
struct Pointee<T*> : std::remove_cv<T> {};
template <class T>
struct Pointee<std::shared_ptr<T>> : std::remove_cv<T> {};
template <class T, class Deleter>
struct Pointee<std::unique_ptr<T, Deleter>> : std::remove_cv<T> {};
template <class T>
struct Pointee<std::reference_wrapper<T>> : std::remove_cv<T> {};

template <class T>
concept Pointer = std::is_class_v<typename Pointee<T>::type>;

template <class T>
struct IsUnique : std::false_type {};
template <class T>
struct IsUnique<std::unique_ptr<T>> : std::true_type {};

template <class... Ts>
struct Types {};

template <template <class...> class Tuple, class... Ts>
constexpr Types<std::remove_cvref_t<Ts>...> elements_of(std::type_identity<Tuple<Ts...>>) {
    return {};
}

/// The types one level down: listed fields, elements, or a pointee.
template <class T>
constexpr auto parts_of() {
    if constexpr (HasFields<T>) {
        return elements_of(std::type_identity<decltype(std::declval<T&>().ebb_fields())>{});
    } else if constexpr (Pointer<T>) {
        return Types<typename Pointee<T>::type>{};
    } else if constexpr (requires { typename T::value_type; }) {
        return Types<std::remove_cv_t<typename T::value_type>>{};
    } else if constexpr (requires { std::tuple_size<T>::value, elements_of(std::type_identity<T>{}); }) {
        return elements_of(std::type_identity<T>{});
    } else {
        return Types<>{};
    }
}

/// `Around` ends the search in a recursive type.
template <template <class> class Kind, bool shared_too, class T, class... Around>
constexpr bool has_part() {
    if constexpr (!std::is_class_v<T> && !Pointer<T>) {
        return false;
    } else if constexpr ((std::is_same_v<T, Around> || ...) || !Complete<T>) {
        return false;
    } else if constexpr (Kind<T>::value) {
        return true;
    } else if constexpr (Pointer<T> && !IsUnique<T>::value && !shared_too) {
        return false;
    } else {
        return []<class... Parts>(Types<Parts...>) {
            return (has_part<Kind, shared_too, Parts, T, Around...>() || ...);
        }(parts_of<T>());
    }
}

/// Whether `T`, or a part of it at any depth, is of some kind. The second also looks behind pointers that a copy
/// shares.
template <template <class> class Kind, class T>
inline constexpr bool owns = has_part<Kind, false, std::remove_cv_t<T>>();
template <template <class> class Kind, class T>
inline constexpr bool reaches = has_part<Kind, true, std::remove_cv_t<T>>();

/// Whether a struct can be made from its listed fields with nothing left out.
template <class T, class... Fields>
constexpr bool is_made_of(Types<Fields...>) {
    return std::is_aggregate_v<T> && member_count<T>() == sizeof...(Fields) && requires {
        T{std::declval<Fields>()...};
    };
}

template <class T>
struct ResistsCopying : std::bool_constant<!owns<IsUnique, T> && !std::is_copy_constructible_v<T>> {};
template <HasFields T>
requires(owns<IsUnique, T>) struct ResistsCopying<T> : std::bool_constant<!is_made_of<T>(parts_of<T>())> {
};

/// Whether `copy_of` is sure to compile. The standard trait says yes to a vector of `unique_ptr`s.
template <class T>
concept Copyable = !owns<ResistsCopying, T>;

[[noreturn]] void bad_pointee(const char* problem);

/// Throws for a pointee that a copy would slice, and a walk would see only a part of.
template <class T>
void require_own_class([[maybe_unused]] const T& pointee) {
    if constexpr (std::is_polymorphic_v<T>) {
        if (typeid(pointee) != typeid(T)) bad_pointee("of a derived class, whose fields cannot be seen");
    }
}

template <class T>
T copy_of(const T& tree);

template <class T, class... Fields>
T copy_by_fields(Fields&... fields) {
    T copy{copy_of<std::remove_const_t<Fields>>(fields)...};
    // The braces fill the members in the order of their declarations, which the list need not have.
    const std::array<const void*, sizeof...(Fields)> places{std::addressof(fields)...};
    if (!std::is_sorted(places.begin(), places.end(), std::less<>{})) {
        const auto refill = [&](Fields&... own) {
            ((const_cast<std::remove_const_t<Fields>&>(own) = copy_of<std::remove_const_t<Fields>>(fields)), ...);
        };
        std::apply(refill, copy.ebb_fields());
    }
    return copy;
}

/// A copy as the copy constructor makes it, sharing its cells, in which a `unique_ptr` gets a copy of its pointee.
template <class T>
T copy_of(const T& tree) {
    constexpr bool by_parts = owns<IsUnique, T> && !ResistsCopying<T>::value;
    if constexpr (!by_parts && std::is_copy_constructible_v<T>) {
        return tree;
    } else if constexpr (!by_parts) {
        static_assert(by_parts,
                      "to be copied, a struct with a unique_ptr needs a copy constructor, or else no constructor and "
                      "every member in EBB_FIELDS; a layer held by value needs neither");
        __builtin_unreachable();
    } else if constexpr (IsUnique<T>::value) {
        using Held = typename Pointee<T>::type;
        if (tree) require_own_class(*tree);
        return tree ? std::make_unique<Held>(copy_of<Held>(*tree)) : nullptr;
    } else if constexpr (HasFields<T>) {
        return std::apply([](auto&... fields) { return copy_by_fields<T>(fields...); },
                          const_cast<T&>(tree).ebb_fields());
    } else if constexpr (requires { tree.has_value(); }) {
        return tree ? T(copy_of(*tree)) : T();
    } else if constexpr (requires { std::tuple_size<T>::value; }) {
        return std::apply([](const auto&... parts) { return T{copy_of(parts)...}; }, tree);
    } else {
        T copy;
        for (const auto& part : tree) copy.insert(copy.end(), copy_of(part));
        return copy;
    }
}

/// What to construct a copy from: `tree` itself where that will do, which spares a second copy.
template <class T>
decltype(auto) copy_source(const T& tree) {
    if constexpr (owns<IsUnique, T>) {
        return copy_of(tree);
    } else {
        return tree;
    }
}

}  // namespace ebb::detail
