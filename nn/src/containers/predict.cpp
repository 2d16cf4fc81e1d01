#include "ebb/nn/predict.hpp"

#include <cstring>

#include "layer_support.hpp"

namespace ebb::detail {
namespace {

constexpr const char* train_mode_advice = "call eval_mode(model) before predict";

struct RequireEvalMode final : Visitor {
    void mode(Mode& found) override {
        if (found.training()) fail("predict: expected eval mode, but {} is train; {}", path(), train_mode_advice);
    }
};

void copy_elements(void* to, const void* from, const Tensor& like) {
    if (like.size() != 0) std::memcpy(to, from, like.size() * element_bytes(like.dtype()));
}

}  // namespace

bool trains(const Mode& mode, const char* layer) {
    if (!mode.training()) return false;
    if (thread_context.predicting) {
        layer_failed(layer, nullptr,
                     fmt::format("it is in train mode; {}, or give fit and evaluate a model that holds this layer",
                                 train_mode_advice));
    }
    return true;
}

Shape serve(const Served& model, Buffer<const void> input, const Shape& shape, Buffer<void> output) {
    if (element_count(shape) != input.size) {
        fail("predict: expected {} inputs for the shape {}, got {}", element_count(shape), shape, input.size);
    }
    RequireEvalMode check;
    if (model.tree) model.tree->walk(check);

    // A copy, because a layer may keep its input for longer than the caller keeps the buffer.
    Tensor x = uninitialised(shape, input.dtype);
    copy_elements(out<void>(x), input.data, x);
    // This lets ebb's layers refuse train mode even where no walk finds them, as behind a lambda's reference.
    const Scoped predicting(thread_context.predicting, true);
    const Tensor y = model.forward(x);
    if (y.size() != output.size || y.dtype() != output.dtype) {
        fail("predict: expected an output buffer of {} {} for a result of shape {}, got {} {}", y.size(), y.dtype(),
             y.shape(), output.size, output.dtype);
    }
    copy_elements(output.data, in<void>(y), y);
    return y.shape();
}

}  // namespace ebb::detail
