#pragma once

// What the layers' sources share.

#include "ebb/nn/any_layer.hpp"
#include "ebb/nn/initialisers.hpp"

namespace ebb::detail {

/// Throws a `LayerError` that reads "label: problem". `cell` is one of the layer's own, or null.
[[noreturn]] void layer_failed(const std::string& label, const void* cell, const std::string& problem);

/// The same for an input of the wrong shape. `expected` reads as in "[..., 784]".
[[noreturn]] void wrong_input_shape(const std::string& label, const void* cell, const std::string& expected,
                                    const Tensor& x);

/// The same for an input whose dtype is not that of `own`.
[[noreturn]] void wrong_input_dtype(const std::string& label, const CellHandle& own, const Tensor& x);

/// Throws unless `field`, a cell of `layer` that a user may have replaced, has this shape and dtype.
void require_like(const auto& layer, const char* name, const auto& field, const Shape& shape, DType dtype) {
    if (field.shape() == shape && field.dtype() == dtype) return;
    layer_failed(
        layer.label(), identity(field),
        fmt::format("expected its {} to be {} {}, got {} {}", name, dtype, shape, field.dtype(), field.shape()));
}

/// Throws unless `x` is [batch, channels, ...]. `own` is a cell of `layer`.
void require_channels(const auto& layer, const CellHandle& own, Index channels, const Tensor& x) {
    if (x.rank() >= 2 && x.shape(1) == channels) return;
    wrong_input_shape(layer.label(), identity(own), fmt::format("[batch, {}, ...]", channels), x);
}

/// Inside a handler: rethrows, with `name` and the way down through `layer` added to an `Error`'s path.
[[noreturn]] void rethrow_from(const std::string& name, const AnyLayer& layer);

/// `count`, if it is positive. Throws otherwise, naming the layer and what is counted.
Index positive(const char* layer, const char* what, Index count);

/// Throws unless there are channels, and they divide into `groups`.
void require_groups(const char* layer, Index channels, Index groups);

/// A new weight. Throws unless `init` gives the shape and dtype that were asked for.
Param initial_weight(const char* layer, const Shape& shape, DType dtype, Initialiser init, Rng* rng);

/// The end of a label: ", relu, no bias, f64", each part only where it is not the default.
std::string label_options(Activation activation, bool bias, DType dtype);

/// Whether a layer should behave as in training. Throws if it would do so inside `predict`.
bool trains(const Mode& mode, const char* layer);

/// A parameter's value for the length of one forward pass, or null if the layer lacks it.
class Reading {
public:
    explicit Reading(const Param& param) : borrowed_(is_outside_calls()), tensor_(read(cell_of(param))) {}
    Reading(const Reading&) = delete;
    Reading& operator=(const Reading&) = delete;
    ~Reading() {
        if (borrowed_) std::construct_at(&tensor_);
    }

    const Tensor* get() const { return tensor_.size() != 0 ? &tensor_ : nullptr; }
    const Tensor& operator*() const { return tensor_; }

private:
    /// Outside a gradient call no reference is taken, so that threads serving one model write to no shared line.
    Tensor read(const Cell& cell) const {
        if (cell.tensor.size() == 0) return {};
        return borrowed_ ? adopt(&storage_of(cell.tensor), cell.id_outside_calls()) : read_cell(cell);
    }

    bool borrowed_;
    Tensor tensor_;
};

}  // namespace ebb::detail
