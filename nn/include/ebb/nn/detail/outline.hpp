#pragma once

#include <iosfwd>
#include <string>
#include <typeinfo>
#include <vector>

#include "ebb/nn/layer.hpp"

namespace ebb::detail {

/// One line of a model's summary, and those under it.
struct Outline {
    std::string name, label;
    Index parameters = 0, frozen = 0;
    std::vector<const Cell*> cells;  ///< Of all the parameters under it, by which ties are found.
    std::vector<Outline> parts;

    void count(TreeRef tree);
    void add(std::string part_name, Outline part);
};

/// As a user would write it, without namespaces and template arguments.
std::string type_name(const std::type_info& type);
std::string leaf_label(const char* kind, const Shape& shape);
std::string activation_label(Activation activation);

std::string to_table(const Outline& outline);
std::ostream& write(std::ostream& stream, const std::string& text);

template <class T>
Outline outline_of(const T& tree);

template <class T>
void add_part(Outline& outline, std::string_view name, const T& part) {
    if constexpr (requires { part.has_value(); }) {
        if (!part.has_value()) return;
    } else if constexpr (IsTree<T>::value && Pointer<T>) {
        if (!part) return;
    }
    if constexpr (IsTree<T>::value || std::derived_from<T, BuiltInLayer>) {
        outline.add(std::string(name), outline_of(part));
    }
}

template <class T>
void add_parts(Outline& outline, const T& tree) {
    [[maybe_unused]] std::size_t i = 0;
    if constexpr (requires { tree.ebb_outline(outline); }) {
        tree.ebb_outline(outline);
    } else if constexpr (std::derived_from<T, BuiltInLayer> || WalksItself<T> || !IsTree<T>::value) {
        // Its label says it all.
    } else if constexpr (HasFields<T>) {
        const auto fields = const_cast<T&>(tree).ebb_fields();
        const auto names = split_names<std::tuple_size_v<decltype(fields)>>(T::ebb_field_names());
        std::apply([&](const auto&... field) { (add_part(outline, names[i++], field), ...); }, fields);
    } else if constexpr (requires { typename T::mapped_type; }) {
        for (const auto& [name, part] : tree) add_part(outline, name, part);
    } else if constexpr (requires { tree.begin(); }) {
        for (const auto& part : tree) add_part(outline, std::to_string(i++), part);
    } else {
        std::apply([&](const auto&... part) { (add_part(outline, std::to_string(i++), part), ...); }, tree);
    }
}

template <class T>
Outline outline_of(const T& tree) {
    Outline outline;
    if constexpr (std::is_same_v<T, Activation>) {
        outline.label = activation_label(tree);
    } else if constexpr (std::is_same_v<T, Mode>) {
        outline.label = tree.training() ? "train" : "eval";
    } else if constexpr (std::derived_from<T, CellHandle>) {
        outline.label = leaf_label(std::derived_from<T, Param> ? "Param" : "State", tree.shape());
    } else if constexpr (std::is_same_v<T, Tensor>) {
        outline.label = leaf_label("Tensor", tree.shape());
    } else if constexpr (IsTree<T>::value && (Pointer<T> || requires { tree.value_or(*tree); })) {
        if (tree) return outline_of(*tree);
    } else {
        if constexpr (requires { outline.label = tree.label(); }) {
            outline.label = tree.label();
        } else {
            outline.label = type_name(typeid(T));
        }
        add_parts(outline, tree);
    }
    if constexpr (IsTree<T>::value) outline.count(tree);
    return outline;
}

}  // namespace ebb::detail
