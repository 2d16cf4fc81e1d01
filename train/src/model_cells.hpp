#pragma once

#include "ebb/train/detail/batch_loss.hpp"

namespace ebb::detail {

/// The parameters, running state and modes of any model, as one type of tree, with the model's own paths.
/// For a `Params` they include the state and modes of the trees that it was made from.
class ModelCells {
public:
    explicit ModelCells(const ModelRef& model);

    void ebb_walk(Visitor& visitor);

    /// The values of the parameters and the state. They cost no memory until the model changes.
    std::vector<Tensor> snapshot() const;
    /// Throws unless `values` are a snapshot of a model like this one.
    void restore(const std::vector<Tensor>& values);

    /// An infinity or a NaN from a parameter that is not frozen, if there is one.
    std::optional<double> first_not_finite() const;

    std::vector<Param> parameters;
    std::vector<State> states;
    std::vector<Mode> modes;

private:
    struct Paths {
        std::vector<std::string> parameters, states, modes;
    };
    std::shared_ptr<const Paths> paths_;  ///< Shared, since each gradient is a copy of this tree.
};

}  // namespace ebb::detail
