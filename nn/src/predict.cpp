#include "ebb/nn/predict.hpp"

#include <algorithm>

#include "layer_support.hpp"

namespace ebb::detail {
namespace {

constexpr const char* train_mode_advice = "call eval_mode(model) before predict";

/// Lets ebb's layers refuse train mode even where no walk finds them, as behind a lambda's reference.
constinit thread_local bool predicting = false;

class Predicting {
public:
    Predicting() : was_(std::exchange(predicting, true)) {}
    Predicting(const Predicting&) = delete;
    Predicting& operator=(const Predicting&) = delete;
    ~Predicting() { predicting = was_; }

private:
    bool was_;
};

struct RequireEvalMode final : Visitor {
    void mode(Mode& found) override {
        if (found.training()) fail("predict: expected eval mode, but {} is train; {}", path(), train_mode_advice);
    }
};

template <class T>
Shape run(const Served& model, std::span<const T> input, const Shape& shape, std::span<T> output) {
    if (element_count(shape) != std::ssize(input)) {
        fail("predict: expected {} inputs for the shape {}, got {}", element_count(shape), shape, input.size());
    }
    RequireEvalMode check;
    if (model.tree) model.tree->walk(check);

    // A copy, because a layer may keep its input for longer than the caller keeps the buffer.
    Tensor x = uninitialised(shape, dtype_of<T>);
    std::copy(input.begin(), input.end(), out<T>(x));
    const Predicting scope;
    const Tensor y = model.forward(x);
    if (y.size() != std::ssize(output)) {
        fail("predict: expected room for {} outputs, of shape {}, got {}", y.size(), y.shape(), output.size());
    }
    if (y.dtype() != x.dtype()) fail("predict: expected the model to give {}, got {}", x.dtype(), y.dtype());
    std::copy_n(in<T>(y), y.size(), output.begin());
    return y.shape();
}

}  // namespace

bool trains(const Mode& mode, const char* layer) {
    if (!mode.training()) return false;
    if (predicting) layer_failed(layer, nullptr, fmt::format("it is in train mode; {}", train_mode_advice));
    return true;
}

Shape predict(const Served& model, std::span<const float> input, const Shape& shape, std::span<float> output) {
    return run(model, input, shape, output);
}

Shape predict(const Served& model, std::span<const double> input, const Shape& shape, std::span<double> output) {
    return run(model, input, shape, output);
}

}  // namespace ebb::detail
