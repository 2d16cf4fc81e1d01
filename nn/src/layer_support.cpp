#include "layer_support.hpp"

#include "ebb/core/detail/ops/postponed.hpp"
#include "ebb/nn/branches.hpp"

namespace ebb::detail {
namespace {

/// Finds a cell that a layer holds itself, rather than through a part.
struct OwnCell final : Visitor {
    void param(Param& handle) override { consider(handle); }
    void state(State& handle) override { consider(handle); }
    void consider(const CellHandle& handle) {
        if (cell == nullptr && path().find('.') == std::string::npos) cell = identity(handle);
    }
    const void* cell = nullptr;
};

}  // namespace

void layer_failed(const std::string& label, const void* cell, const std::string& problem) {
    throw LayerError(label + ": " + problem, cell);
}

void wrong_input_shape(const std::string& label, const void* cell, const std::string& expected, const Tensor& x) {
    layer_failed(label, cell, fmt::format("expected an input of shape {}, got {}", expected, x.shape()));
}

void wrong_input_dtype(const std::string& label, const CellHandle& own, const Tensor& x) {
    layer_failed(label, identity(own),
                 fmt::format("expected an input of dtype {}, got {}; cast the input or the model", own.tensor().dtype(),
                             x.dtype()));
}

void rethrow_from(const std::string& name, const AnyLayer& layer) {
    const bool has_own_path = layer.get_if<Chain>() || layer.get_if<Parallel>() || layer.get_if<SkipConnection>();
    try {
        throw;
    } catch (LayerError& error) {
        // A user's struct does not name the field that threw, but the field's cell gives it away.
        const auto path = has_own_path || error.cell() == nullptr ? std::nullopt : path_of(error.cell(), layer);
        if (path && path->find('.') != std::string::npos) error.set_path(path->substr(0, path->rfind('.')));
        error.nest_in(name);
        throw;
    } catch (const Error& error) {
        if (typeid(error) != typeid(Error)) throw;  // Someone may be waiting to catch it by its own type.
        OwnCell own;
        TreeRef(layer).walk(own);
        LayerError located(error.what(), own.cell);
        located.nest_in(name);
        throw LayerError(located);
    }
}

Index positive(const char* layer, const char* what, Index count) {
    if (count <= 0) fail("{}: expected a positive {}, got {}", layer, what, count);
    return count;
}

void require_groups(const char* layer, Index channels, Index groups) {
    if (positive(layer, "number of channels", channels) % positive(layer, "number of groups", groups) != 0) {
        fail("{}: expected channels that divide into {} groups, got {}", layer, groups, channels);
    }
}

Param initial_weight(const char* layer, const Shape& shape, DType dtype, Initialiser init, Rng* rng) {
    if (!is_floating(dtype)) fail("{}: expected the dtype f32 or f64, got {}", layer, dtype);
    if (init == nullptr) fail("{}: expected an initialiser, got a null pointer", layer);
    const auto draw = [=](Rng& from) {
        Tensor weight = init(shape, dtype, from);
        if (weight.shape() != shape || weight.dtype() != dtype) {
            fail("{}: expected the initialiser to give {} {}, got {} {}", layer, dtype, shape, weight.dtype(),
                 weight.shape());
        }
        return weight;
    };
    Rng& source = rng != nullptr ? *rng : default_rng();
    if (!thread_context.lazy_weights) return Param(draw(source));
    // Each weight has a generator of its own, so its numbers do not depend on which others are read, or when.
    return Param(postponed(shape, dtype, [draw, own = Rng(source())]() mutable { return draw(own); }));
}

std::string label_options(Activation activation, bool bias, DType dtype) {
    std::string text;
    if (activation != nullptr) text += ", " + activation_label(activation);
    if (!bias) text += ", no bias";
    if (dtype != f32) text += ", " + to_string(dtype);
    return text;
}

}  // namespace ebb::detail
