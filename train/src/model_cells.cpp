#include "model_cells.hpp"

#include <cmath>

#include "ebb/core/math.hpp"
#include "ebb/core/reduce.hpp"

namespace ebb::detail {

ModelCells::ModelCells(const ModelRef& model) {
    struct Gatherer final : Visitor {
        explicit Gatherer(ModelCells& owner) : cells(owner) {}
        void param(Param& found) override {
            cells.parameters.push_back(found);
            paths.parameters.push_back(path());
        }
        void state(State& found) override {
            cells.states.push_back(found);
            paths.states.push_back(path());
        }
        void mode(Mode& found) override {
            cells.modes.push_back(found);
            paths.modes.push_back(path());
        }

        ModelCells& cells;
        Paths paths;
    } gatherer(*this);
    model.tree.walk(gatherer);
    if (model.registry != nullptr) walk_state_of(*model.registry, gatherer);
    paths_ = std::make_shared<Paths>(std::move(gatherer.paths));
}

void ModelCells::ebb_walk(Visitor& visitor) {
    const auto walk_all = [&](auto& cells, const std::vector<std::string>& paths) {
        for (std::size_t i = 0; i < cells.size(); ++i) walk_child(std::string_view(paths[i]), cells[i], visitor);
    };
    walk_all(parameters, paths_->parameters);
    walk_all(states, paths_->states);
    walk_all(modes, paths_->modes);
}

std::vector<Tensor> ModelCells::snapshot() const {
    std::vector<Tensor> values;
    values.reserve(parameters.size() + states.size());
    for (const Param& parameter : parameters) values.push_back(cell_of(parameter).snapshot());
    for (const State& state : states) values.push_back(cell_of(state).snapshot());
    return values;
}

void ModelCells::restore(const std::vector<Tensor>& values) {
    if (values.size() != parameters.size() + states.size()) {
        fail("fit: the best weights are {} tensors, and the model now has {}", values.size(),
             parameters.size() + states.size());
    }
    auto next = values.begin();
    for (Param& parameter : parameters) parameter = *next++;
    for (State& state : states) state = *next++;
}

std::optional<double> ModelCells::first_not_finite() const {
    for (const Param& parameter : parameters) {
        if (parameter.frozen() || parameter.size() == 0) continue;
        if (const double largest = value(max(abs(parameter.tensor()))); !std::isfinite(largest)) return largest;
    }
    return std::nullopt;
}

}  // namespace ebb::detail
