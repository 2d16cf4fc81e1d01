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

void locate(LayerError& error, TreeRef tree) {
    const std::optional<std::string> path = path_of(error.cell(), tree);
    if (!path) return;
    const std::size_t last_dot = path->rfind('.');
    if (last_dot != std::string::npos) error.set_path(path->substr(0, last_dot));
}

}  // namespace ebb::detail
