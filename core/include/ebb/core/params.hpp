#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "ebb/core/tree.hpp"

namespace ebb {

class Grads;
class Params;

namespace detail {
Params collect_params(std::initializer_list<TreeRef> trees, CopyWatcher& watcher);
/// Walks the running state and the modes of the trees that `parameters` was made from, under their paths.
void walk_state_of(const Params& parameters, Visitor& visitor);
Grads make_grads(const Params& parameters, FillParam fill);
/// The cell that holds the gradient of `parameter`, or null.
inline Cell* find_gradient(const Grads& grads, const Cell& parameter);
}  // namespace detail

/// An ordered, named view of the cells of some trees, each once. It is a tree itself.
/// It keeps the cells that it was made with: after a layer is replaced or added, call `params` again.
class Params {
public:
    std::size_t size() const { return params_.size(); }
    bool empty() const { return params_.empty(); }
    auto begin() const { return params_.begin(); }
    auto end() const { return params_.end(); }
    auto begin() { return params_.begin(); }
    auto end() { return params_.end(); }

    /// By position, or by a path such as "encoder.0.weight". These throw if there is none.
    Param operator[](std::integral auto position) const { return at(static_cast<std::size_t>(position)); }
    Param operator[](std::string_view name) const;

    /// The paths, in order. A tied cell goes by its first.
    const std::vector<std::string>& names() const { return names_; }

    /// Each path with its cell: `for (auto& [name, p] : params(model).named())`.
    std::vector<std::pair<std::string, Param>> named() const;

    bool contains(const Param& param) const;

    /// Those whose paths `keep` accepts, in order:
    /// `params(model).filter([](std::string_view name) { return name.ends_with("bias"); })`.
    [[nodiscard]] Params filter(const std::function<bool(std::string_view)>& keep) const;

    void ebb_walk(detail::Visitor& visitor);

private:
    friend Params detail::collect_params(std::initializer_list<detail::TreeRef> trees, detail::CopyWatcher& watcher);
    friend void detail::walk_state_of(const Params& parameters, detail::Visitor& visitor);
    Param at(std::size_t position) const;

    std::vector<Param> params_;
    std::vector<std::string> names_;
    /// No part of this tree. It lets `fit` switch to eval mode, and save running statistics, in the implicit style.
    struct Untrained;
    std::shared_ptr<Untrained> untrained_;
};

/// The parameters of trees and `Param`s. With several arguments, each path starts with its argument's position.
template <detail::Tree... Trees>
Params params(const Trees&... trees) {
    detail::CopyWatcher watcher;
    (watcher.note_cells_of(trees), ...);
    return detail::collect_params({detail::TreeRef(trees)...}, watcher);
}

/// The gradients of a `Params`, looked up by parameter. It is a tree too, in the same order.
class Grads {
public:
    /// The gradient of `param`: zeros if the loss did not use it. Throws if it was not in the `Params`.
    Tensor operator[](const Param& param) const { return at(param); }

    /// The cell that holds that gradient, to assign to or to ask whether it is `unused()`.
    Param at(const Param& param) const;

    bool contains(const Param& param) const { return entries_.find(&cell_of(param)) != nullptr; }
    std::size_t size() const { return entries_.size(); }

    void ebb_walk(detail::Visitor& visitor);

private:
    friend Grads detail::make_grads(const Params& parameters, detail::FillParam fill);
    friend detail::Cell* detail::find_gradient(const Grads& grads, const detail::Cell& parameter);

    /// Keeps a parameter's address from being reused, without counting as a part of the tree.
    struct Key : detail::CellHandle {
        explicit Key(const Param& param) : CellHandle(param) {}
    };
    struct Entry {
        explicit Entry(const Param& param) : key(param) {}

        Key key;
        Param gradient;
    };
    detail::CellMap<Entry> entries_;
};

inline detail::Cell* detail::find_gradient(const Grads& grads, const Cell& parameter) {
    const Grads::Entry* entry = grads.entries_.find(&parameter);
    return entry != nullptr ? &cell_of(entry->gradient) : nullptr;
}

}  // namespace ebb
