#include "ebb/core/params.hpp"

#include <algorithm>

#include "trees/leaves.hpp"

namespace ebb {

using namespace detail;

struct Params::Untrained {
    std::vector<std::pair<std::string, State>> states;
    std::vector<std::pair<std::string, Mode>> modes;
};

Params detail::collect_params(std::initializer_list<TreeRef> trees, CopyWatcher& watcher) {
    Params result;
    std::size_t position = 0;
    for (const TreeRef tree : trees) {
        const std::string prefix = trees.size() > 1 ? std::to_string(position++) : "";
        const auto add = [&](CellHandle& handle, LeafKind kind, const Visitor& where) {
            if (!watcher.note_listed(cell_of(handle))) return;
            const std::string path = where.path();
            std::string name = prefix.empty() || path.empty() ? prefix + path : prefix + "." + path;
            if (kind == LeafKind::param) {
                result.names_.push_back(std::move(name));
                result.params_.push_back(static_cast<Param&>(handle));
                return;
            }
            if (!result.untrained_) result.untrained_ = std::make_shared<Params::Untrained>();
            if (kind == LeafKind::mode) {
                result.untrained_->modes.emplace_back(std::move(name), static_cast<Mode&>(handle));
            } else {
                result.untrained_->states.emplace_back(std::move(name), static_cast<State&>(handle));
            }
        };
        for_each_cell(tree, add, &watcher);
    }
    watcher.require_all_listed();
    return result;
}

void detail::walk_state_of(const Params& parameters, Visitor& visitor) {
    if (!parameters.untrained_) return;
    for (auto& [name, state] : parameters.untrained_->states) walk_child(std::string_view(name), state, visitor);
    for (auto& [name, mode] : parameters.untrained_->modes) walk_child(std::string_view(name), mode, visitor);
}

Param Params::at(std::size_t position) const {
    if (position >= size()) fail("Params: expected a position below {}, got {}", size(), static_cast<Index>(position));
    return params_[position];
}

Param Params::operator[](std::string_view name) const {
    const auto found = std::find(names_.begin(), names_.end(), name);
    if (found == names_.end()) fail("Params: none of the {} parameters is named \"{}\"", size(), name);
    return params_[found - names_.begin()];
}

std::vector<std::pair<std::string, Param>> Params::named() const {
    std::vector<std::pair<std::string, Param>> pairs;
    pairs.reserve(size());
    for (std::size_t i = 0; i < size(); ++i) pairs.emplace_back(names_[i], params_[i]);
    return pairs;
}

bool Params::contains(const Param& param) const {
    return std::any_of(begin(), end(), [&](const Param& held) { return same_cell(held, param); });
}

Params Params::filter(const std::function<bool(std::string_view)>& keep) const {
    Params kept;
    kept.untrained_ = untrained_;
    for (std::size_t i = 0; i < size(); ++i) {
        if (!keep(names_[i])) continue;
        kept.params_.push_back(params_[i]);
        kept.names_.push_back(names_[i]);
    }
    return kept;
}

void Params::ebb_walk(Visitor& visitor) {
    for (std::size_t i = 0; i < size(); ++i) walk_child(std::string_view(names_[i]), params_[i], visitor);
}

Grads detail::make_grads(const Params& parameters, FillParam fill) {
    Grads grads;
    for (const Param& param : parameters) {
        if (grads.contains(param)) continue;
        Grads::Entry& entry = grads.entries_.insert(&cell_of(param), param);
        fill(cell_of(param), cell_of(entry.gradient));
    }
    return grads;
}

Param Grads::at(const Param& param) const {
    const Entry* entry = entries_.find(&cell_of(param));
    if (entry == nullptr) {
        fail("Grads: this Param, of shape {}, is not in the Params that the gradient was taken in", param.shape());
    }
    return entry->gradient;
}

void Grads::ebb_walk(Visitor& visitor) {
    std::size_t position = 0;
    for (auto& entry : entries_) walk_child(position++, entry.value.gradient, visitor);
}

}  // namespace ebb
