#pragma once

// What a tree is, and the one walk over it. Everything else on trees is a `Visitor`, and no template.

#include <array>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "ebb/core/detail/base/function_ref.hpp"
#include "ebb/core/detail/trees/parts.hpp"
#include "ebb/core/param.hpp"

namespace ebb {
class Archive;
class Rng;
}  // namespace ebb

namespace ebb::detail {

class DenseFinder;

/// Meets each leaf of a tree in order; a tied cell once for each place that it has.
class Visitor {
public:
    /// One step of the path, for as long as it lives.
    class Step {
    public:
        Step(Visitor& visitor, std::string_view name) : Step(visitor, name, 0) {}
        Step(Visitor& visitor, std::size_t index) : Step(visitor, {}, index) {}
        Step(const Step&) = delete;
        Step& operator=(const Step&) = delete;
        ~Step() { visitor_.last_ = parent_; }

    private:
        friend Visitor;
        // Out of line, or GCC warns of a dangling pointer that the destructor does take back.
        Step(Visitor& visitor, std::string_view name, std::size_t index);

        Visitor& visitor_;
        const Step* parent_;
        std::string_view name_;
        std::size_t index_;
    };

    virtual void param(Param&) {}
    virtual void state(State&) {}
    virtual void mode(Mode&) {}
    virtual void constant(Tensor&) {}
    /// A listed member that is no tree but can be saved, such as a number. The argument lists it in an archive.
    virtual void setting(FunctionRef<void(Archive&)>) {}
    /// An older file may have had the cell here in another role. If it is a `State`, what an optimiser kept for it is
    /// dropped; and with `may_be_absent` it keeps its value if the file lacks it.
    virtual void older_role(Cell&, bool /*may_be_absent*/) {}
    /// The layer here has left an option at a default that is not PyTorch's. `advice` says what to state.
    virtual void unstated_option(const char* /*advice*/) {}

    /// Where the walk is, as in "encoder.0.weight".
    std::string path() const;

    /// Copying a tree stops at its `shared_ptr`s. If this is set, the walk copies their pointees under this watcher.
    CopyWatcher* watcher = nullptr;
    /// The tree is a copy, whose `shared_ptr`s are to take those pointees in place of the original's.
    bool detaches = false;
    /// If this is set, it is shown each place for an adapter, filled or not.
    DenseFinder* dense_finder = nullptr;

protected:
    ~Visitor() = default;

private:
    const Step* last_ = nullptr;
};

/// A container that walks itself, through `void ebb_walk(detail::Visitor&)`.
template <class T>
concept WalksItself = requires(T& tree, Visitor& visitor) {
    tree.ebb_walk(visitor);
};

template <class T>
struct IsTree : std::bool_constant<std::is_base_of_v<CellHandle, T> || std::is_same_v<T, Tensor> || HasFields<T> ||
                                   WalksItself<T>> {};
template <class T, class Allocator>
struct IsTree<std::vector<T, Allocator>> : IsTree<T> {};
template <class T, std::size_t size>
struct IsTree<std::array<T, size>> : IsTree<T> {};
template <class T>
struct IsTree<std::optional<T>> : IsTree<T> {};
template <class T, class Order, class Allocator>
struct IsTree<std::map<std::string, T, Order, Allocator>> : IsTree<T> {};
template <class... Ts>
struct IsTree<std::tuple<Ts...>> : std::disjunction<IsTree<std::remove_cvref_t<Ts>>...> {};
template <class A, class B>
struct IsTree<std::pair<A, B>> : IsTree<std::tuple<A, B>> {};

/// A tree other than a bare tensor.
template <class T>
concept Tree = IsTree<std::remove_cvref_t<T>>::value && !std::is_same_v<std::remove_cvref_t<T>, Tensor>;

template <Complete T>
struct IsTree<std::shared_ptr<T>> : std::bool_constant<Tree<T>> {};
template <Complete T>
struct IsTree<std::unique_ptr<T>> : std::bool_constant<Tree<T>> {};

template <class T>
concept ArchivesItself = requires(T& object, Archive& archive) {
    object.ebb_archive(archive);
};

template <class T>
struct IsArchivable
    : std::bool_constant<std::is_arithmetic_v<T> || std::is_enum_v<T> || std::is_same_v<T, std::string> ||
                         std::is_same_v<T, Rng> || IsTree<T>::value || ArchivesItself<T>> {};
template <class T>
struct IsArchivable<std::vector<T>> : IsArchivable<T> {};
template <class T>
struct IsArchivable<std::optional<T>> : IsArchivable<T> {};

template <class T>
concept Archivable = IsArchivable<std::remove_cvref_t<T>>::value;

/// The types that are sure to be, or to be meant to hold, a `Param`.
template <class T>
struct IsTrainable : std::bool_constant<std::is_same_v<T, Param> || WalksItself<T>> {};
template <HasFields T>
struct IsTrainable<T> : IsTrainable<decltype(std::declval<T&>().ebb_fields())> {};
template <class T>
struct IsTrainable<std::optional<T>> : IsTrainable<T> {};
template <class... Ts>
struct IsTrainable<std::tuple<Ts...>> : std::disjunction<IsTrainable<std::remove_cvref_t<Ts>>...> {};

/// A cell, a container of layers, or the base class of layers that are called through it.
template <class T>
struct MayHoldCells : std::bool_constant<std::is_base_of_v<CellHandle, T> || WalksItself<T> ||
                                         (std::is_polymorphic_v<T> && std::is_invocable_v<T&, const Tensor&>)> {};
template <class T>
struct IsPointerToParams : std::bool_constant<Pointer<T> && reaches<MayHoldCells, T>> {};
template <class T>
struct PointsToParams : std::bool_constant<owns<IsPointerToParams, T>> {};

/// A listed field that may account for a trainable member, as a pointer may not.
template <class T>
concept HeldTree = IsTree<T>::value &&(!PointsToParams<T>::value || HasFields<T> || std::is_aggregate_v<T>);

/// `fields` are those of the struct with the pointer, or null.
void refuse_pointer(const char* fields);

/// Throws if `T` has a pointer to cells that a walk over `Fields` does not follow. Copying a
/// pointer copies no `Param`, so no `CopyWatcher` would see it.
template <class T, class... Fields>
void check_pointers([[maybe_unused]] const char* fields) {
    constexpr int followed = (0 + ... + (PointsToParams<Fields>::value && IsTree<std::remove_const_t<Fields>>::value));
    constexpr int listed = (0 + ... + PointsToParams<Fields>::value);
    if constexpr (followed < std::max(listed, members_that_are<PointsToParams, T>()) || IsPointerToParams<T>::value) {
        refuse_pointer(fields);
    }
}

/// Splits "a, b, c".
template <std::size_t count>
constexpr std::array<std::string_view, count> split_names(std::string_view list) {
    std::array<std::string_view, count> names{};
    for (std::string_view& name : names) {
        list.remove_prefix(list.find_first_not_of(", "));
        name = list.substr(0, list.find_first_of(", "));
        list.remove_prefix(name.size());
    }
    return names;
}

template <class T>
void walk(T& tree, Visitor& visitor);

template <class Key, class T>
void walk_child(Key key, T& child, Visitor& visitor) {
    // A part that is seldom there, such as an adapter, then costs no step.
    if constexpr (requires { child.ebb_is_skipped_by(visitor); }) {
        if (child.ebb_is_skipped_by(visitor)) return;
    }
    if constexpr (IsTree<std::remove_const_t<T>>::value) {
        const Visitor::Step step(visitor, key);
        walk(const_cast<std::remove_const_t<T>&>(child), visitor);
    } else if constexpr (Archivable<T> && !std::is_const_v<T>) {
        const Visitor::Step step(visitor, key);
        visitor.setting([&](auto& archive) -> void { archive.visit(child); });
    } else if constexpr (requires { *child; }) {
        static_assert(!Tree<decltype(*child)>,
                      "a tree holds its parts by value, shared_ptr or unique_ptr: copies of a layer share its weights");
    }
}

template <HasFields T, class... Fields>
void walk_fields(std::tuple<Fields&...> fields, Visitor& visitor) {
    static_assert(members_that_are<IsTrainable, T>() <= (0 + ... + HeldTree<std::remove_const_t<Fields>>),
                  "a member of this struct holds a Param but is missing from EBB_FIELDS");
    check_pointers<T, Fields...>(T::ebb_field_names());
    static constexpr auto names = split_names<sizeof...(Fields)>(T::ebb_field_names());
    [[maybe_unused]] std::size_t i = 0;
    std::apply([&](auto&... field) { (walk_child(names[i++], field, visitor), ...); }, fields);
}

template <class T>
void walk_pointee(T& pointer, Visitor& visitor) {
    using Held = typename Pointee<T>::type;
    require_own_class(*pointer);
    if constexpr (!IsUnique<T>::value && Copyable<Held>) {
        if (visitor.watcher != nullptr) {
            const Scoped watching(thread_context.copy_watcher, visitor.watcher);
            T copy = std::make_shared<Held>(copy_of<Held>(*pointer));
            if (visitor.detaches) pointer = std::move(copy);
        }
    } else if constexpr (!IsUnique<T>::value) {
        if (visitor.detaches) bad_pointee("that cannot be copied");
    }
    walk(const_cast<Held&>(*pointer), visitor);
}

template <class T>
void walk(T& tree, Visitor& visitor) {
    if constexpr (std::is_same_v<T, Param>) {
        visitor.param(tree);
    } else if constexpr (std::is_same_v<T, Mode>) {
        visitor.mode(tree);
    } else if constexpr (std::is_same_v<T, State>) {
        visitor.state(tree);
    } else if constexpr (std::is_same_v<T, Tensor>) {
        visitor.constant(tree);
    } else if constexpr (WalksItself<T>) {
        tree.ebb_walk(visitor);
    } else if constexpr (HasFields<T>) {
        walk_fields<T>(tree.ebb_fields(), visitor);
    } else if constexpr (Pointer<T>) {
        if (tree) walk_pointee(tree, visitor);
    } else if constexpr (requires { tree.has_value(); }) {
        if (tree) walk(*tree, visitor);
    } else if constexpr (requires { typename T::mapped_type; }) {
        for (auto& [name, child] : tree) walk_child(std::string_view(name), child, visitor);
    } else if constexpr (requires { tree.begin(); }) {
        for (std::size_t i = 0; i < tree.size(); ++i) walk_child(i, tree[i], visitor);
    } else {
        std::size_t i = 0;
        std::apply([&](auto&... child) { (walk_child(i++, child, visitor), ...); }, tree);
    }
}

/// Any tree, by reference. A visitor may write into the cells of a const tree, but must not replace its leaves.
class TreeRef {
public:
    template <class T>
    requires IsTree<T>::value TreeRef(const T& tree)
        : tree_(const_cast<T*>(&tree)),
          walk_([](void* object, Visitor& visitor) { detail::walk(*static_cast<T*>(object), visitor); }) {}

    void walk(Visitor& visitor) const { walk_(tree_, visitor); }

private:
    void* tree_;
    void (*walk_)(void*, Visitor&);
};

}  // namespace ebb::detail
