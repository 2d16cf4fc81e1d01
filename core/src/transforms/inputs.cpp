#include "ebb/core/detail/transforms/inputs.hpp"

namespace ebb::detail {

void watch_tree(Call& call, TreeRef tree) {
    struct Binder final : Visitor {
        explicit Binder(Call& given) : owner(given) {}
        void param(Param& param) override {
            owner.watch(cell_of(param));
            found = true;
        }
        Call& owner;
        bool found = false;
    } binder(call);
    tree.walk(binder);
    if (!binder.found) {
        fail("{}: expected a tree with a Param, got one with none; a Tensor in a tree is a constant", call.name());
    }
}

void check_unread_params(const Call& call, TreeRef tree, bool is_registry) {
    for (const Cell* cell : param_cells(tree)) {
        if (!call.left_unread(*cell)) continue;
        const auto described = [&] {
            const std::string path = path_of(cell, tree).value_or("");
            return path.empty() ? fmt::format("of shape {}", cell->tensor.shape()) : fmt::format("\"{}\"", path);
        };
        if (call.used_value_of(*cell)) {
            fail(
                "{}: the loss uses a value that was computed from the parameter {} before the call, so that gradient "
                "would be zero. Compute it inside the loss; if it is meant as a constant, take stop_gradient of it, or "
                "freeze the parameter",
                call.name(), described());
        }
        if (is_registry && call.missed_a_param()) {
            fail(
                "{}: the loss did not use the parameter {}, and read a trainable Param that is not in the Params. If a "
                "layer was replaced, call params again; if either is not to be trained, freeze it",
                call.name(), described());
        }
    }
}

void locate(LayerError& error, TreeRef tree) {
    const std::optional<std::string> path = path_of(error.cell(), tree);
    if (!path) return;
    const std::size_t last_dot = path->rfind('.');
    if (last_dot != std::string::npos) error.set_path(path->substr(0, last_dot));
}

}  // namespace ebb::detail
