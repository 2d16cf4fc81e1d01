#pragma once

// A tree is a `Param`, a `State`, a struct with `EBB_FIELDS`, a `Chain`, a `Params`, a `Grads`, or a `std::vector`,
// `array`, `tuple`, `pair`, `optional`, `map` by string, `shared_ptr` or `unique_ptr` of trees. A `Tensor` in a tree is
// a constant. These functions treat a tied cell as one parameter.

#include "ebb/core/detail/trees/archive.hpp"
#include "ebb/core/indexing.hpp"

/// Makes a struct a tree: lists the members that hold parameters, state and constants, in order.
/// Leaving out one that holds or points to a `Param`, a `State` or a `Mode` is an error, at compile time where that can
/// be seen. Listed numbers, strings and the like are saved with the model.
#define EBB_FIELDS(...)                                   \
    auto ebb_fields() { return ::std::tie(__VA_ARGS__); } \
    static constexpr const char* ebb_field_names() { return #__VA_ARGS__; }

namespace ebb {

namespace detail {
Tensor flatten_tree(TreeRef tree);
Index count_parameters(TreeRef tree);
void require_flat_vector(TreeRef tree, const Tensor& flat);
Tensor cast_if_floating(const Tensor& x, DType dtype);
Tensor constant_copy(const Tensor& x, DType);
void blend_trees(const char* op, TreeRef to, TreeRef from, double tau);
void set_frozen(TreeRef tree, bool frozen);
void set_training(TreeRef tree, bool training);
void fill_mapped(Cell& fresh, Tensor mapped);
}  // namespace detail

/// A deep copy: the same values, ties and frozen marks, in cells of its own.
template <detail::Tree T>
[[nodiscard]] T clone(const T& tree) {
    return detail::rebuild(tree, [](const detail::Cell& old, detail::Cell& fresh) { fresh.tensor = read_cell(old); });
}

/// A deep copy that is a constant to every running gradient call.
template <detail::Tree T>
[[nodiscard]] T stop_gradient(const T& tree) {
    const auto fill = [](const detail::Cell& old, detail::Cell& fresh) {
        fresh.tensor = stop_gradient(old.tensor);
        fresh.trainable = false;
    };
    return detail::rebuild(tree, fill, {detail::constant_copy});
}

/// A deep copy with its parameters, and its floating-point state and constants, in `dtype`: f32, f64 or bf16.
template <detail::Tree T>
[[nodiscard]] T cast(const T& tree, DType dtype) requires(!std::is_base_of_v<detail::CellHandle, T>) {
    if (detail::is_integral(dtype)) detail::fail("cast: a tree is cast to f32, f64 or bf16, got {}", dtype);
    const auto fill = [&](const detail::Cell& old, detail::Cell& fresh) {
        fresh.tensor = detail::cast_if_floating(read_cell(old), dtype);
    };
    return detail::rebuild(tree, fill, {detail::cast_if_floating, dtype});
}

/// The number of elements in all parameters, frozen ones too.
template <detail::Tree T>
Index parameter_count(const T& tree) {
    return detail::count_parameters(tree);
}

/// All parameters as one vector, in order. It is differentiable. Throws if they mix f32 and f64.
template <detail::Tree T>
[[nodiscard]] Tensor flatten(const T& tree) {
    return detail::flatten_tree(tree);
}

/// A tree like `tree` of fresh cells, which hold the pieces of `flat` in its dtype. It is differentiable in `flat`.
/// Throws unless `flat` is an f32 or f64 vector of `parameter_count(tree)` elements.
template <detail::Tree T>
[[nodiscard]] T unflatten(const T& tree, const Tensor& flat) {
    Index offset = 0;
    const auto fill = [&](const detail::Cell& old, detail::Cell& fresh) {
        if (old.tensor.size() > flat.size() - offset) detail::require_flat_vector(tree, flat);
        fresh.tensor = detail::segment(flat, offset, old.tensor.shape());
        offset += old.tensor.size();
    };
    T result = detail::rebuild(tree, fill, {detail::cast_if_floating, flat.dtype()});
    if (offset != flat.size() || flat.rank() != 1 || !detail::is_floating(flat.dtype()))
        detail::require_flat_vector(tree, flat);
    return result;
}

/// A tree like `first` whose parameters are `f(tensor of first, tensors of the others...)`, place by place.
/// Throws unless the trees match. A result is marked unused where all that it came from are.
template <class F, detail::Tree T, detail::Tree... Others>
[[nodiscard]] T map_params(F&& f, const T& first, const Others&... others) {
    const std::array<detail::PoolVector<detail::Cell*>, sizeof...(Others)> cells{
        detail::matching_cells("map_params", first, others)...};
    std::size_t i = 0;
    return detail::rebuild(first, [&](const detail::Cell& old, detail::Cell& fresh) {
        std::apply(
            [&](const auto&... other) {
                detail::fill_mapped(fresh, f(read_cell(old), read_cell(*other[i])...));
                fresh.unused = (old.unused && ... && other[i]->unused);
            },
            cells);
        ++i;
    });
}

/// Writes the parameters and running state of `from` into the cells of `to`, whose mode stays.
/// Throws, with nothing written, unless the trees match, and for a cell that is in both and is not frozen.
template <detail::Tree To, detail::Tree From>
void copy_params(const To& to, const From& from) {
    detail::require_all_listed(to);
    detail::blend_trees("copy_params", to, from, 1);
}

/// Likewise, to = (1 - tau) to + tau from. Integer state is copied. Throws unless 0 <= tau <= 1.
template <detail::Tree To, detail::Tree From>
void blend_params(const To& to, const From& from, double tau) {
    detail::require_all_listed(to);
    detail::blend_trees("blend_params", to, from, tau);
}

/// Frozen cells cost no gradient work, read as unused in a gradient, and are not stepped. They may also be left out of
/// `EBB_FIELDS`. A frozen layer in train mode still updates its state.
template <detail::Tree T>
void freeze(const T& tree) {
    detail::set_frozen(tree, true);
}
template <detail::Tree T>
void unfreeze(const T& tree) {
    detail::set_frozen(tree, false);
}

/// Switch every `Mode` in the tree. Nothing else does: the mode never depends on whether a gradient is being taken.
template <detail::Tree T>
void train_mode(const T& tree) {
    detail::require_all_listed(tree);
    detail::set_training(tree, true);
}
template <detail::Tree T>
void eval_mode(const T& tree) {
    detail::require_all_listed(tree);
    detail::set_training(tree, false);
}

}  // namespace ebb
