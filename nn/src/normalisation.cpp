#include "ebb/nn/normalisation.hpp"

#include <algorithm>
#include <mutex>

#include "ebb/core/create.hpp"
#include "layer_support.hpp"
#include "normalise.hpp"

namespace ebb {

using namespace detail;

namespace {

double checked_epsilon(const char* layer, double epsilon) {
    if (!(epsilon >= 0 && std::isfinite(epsilon))) fail("{}: expected a finite epsilon >= 0, got {}", layer, epsilon);
    return epsilon;
}

Shape checked_shape(const char* layer, const Shape& shape) {
    if (shape.empty() || *std::min_element(shape.begin(), shape.end()) < 1) {
        fail("{}: expected positive lengths to normalise over, got {}", layer, shape);
    }
    return shape;
}

std::string describe(const char* name, const Shape& shape, const OptionalParam& weight, bool bias) {
    return fmt::format("{}{{{}{}}}", name, shape.rank() == 1 ? std::to_string(shape[0]) : to_string(shape),
                       weight.has_value() ? label_options(nullptr, bias, weight.dtype()) : ", not affine");
}

/// Throws unless `x` ends in the layer's shape and has the dtype of its weight. Returns the size of that shape.
Index row_length(const char* name, const auto& layer, const Tensor& x) {
    const Shape& shape = layer.shape;
    const Index length = element_count(shape);
    if (length == 0 || x.rank() < shape.rank() ||
        !std::equal(shape.begin(), shape.end(), x.shape().end() - shape.rank())) {
        wrong_input_shape(layer.label(), layer.weight.has_value() ? identity(layer.weight) : nullptr,
                          "[..., " + to_string(shape).substr(1), x);
    }
    require_floating(name, x);
    if (layer.weight.has_value()) {
        if (x.dtype() != layer.weight.dtype()) wrong_input_dtype(layer.label(), layer.weight, x);
        require_like(layer, "weight", layer.weight, shape, x.dtype());
    }
    return length;
}

bool all_finite(const Tensor& x) {
    return with_float_type(x.dtype(), [&]<class T>(T) {
        return std::all_of(in<T>(x), in<T>(x) + x.size(), [](T element) { return std::isfinite(element); });
    });
}

/// Moves `running` towards `scale` times `measured`.
void follow(State running, const Tensor& measured, double scale, double momentum) {
    const Tensor before = running;
    Tensor next = uninitialised(measured.shape(), measured.dtype());
    with_float_type(next.dtype(), [&]<class T>(T) {
        const T *old = in<T>(before), *batch = in<T>(measured);
        T* to = out<T>(next);
        for (Index i = 0; i < next.size(); ++i)
            to[i] = static_cast<T>((1 - momentum) * old[i] + momentum * scale * batch[i]);
    });
    running = std::move(next);
}

/// Threads that train one `BatchNorm` take turns at its state, in no fixed order.
std::mutex statistics_mutex;

/// Throws unless `x` suits the layer.
void require_input(const BatchNorm& layer, const Tensor& x) {
    const State& mean = layer.running_mean;
    if (x.rank() < 2 || x.shape(1) != mean.size()) {
        wrong_input_shape(layer.label(), identity(mean), fmt::format("[batch, {}, ...]", mean.size()), x);
    }
    if (x.dtype() != mean.dtype()) wrong_input_dtype(layer.label(), mean, x);
    const Shape channels{x.shape(1)};
    require_like(layer, "running_var", layer.running_var, channels, x.dtype());
    require_like(layer, "num_batches_tracked", layer.num_batches_tracked, {}, i64);
    if (layer.weight.has_value()) require_like(layer, "weight", layer.weight, channels, x.dtype());
    if (layer.bias.has_value()) require_like(layer, "bias", layer.bias, channels, x.dtype());
}

}  // namespace

LayerNorm::LayerNorm(const Lengths& normalised, const LayerNormOptions& options)
    : shape(checked_shape("LayerNorm", normalised)), epsilon(checked_epsilon("LayerNorm", options.epsilon)) {
    if (options.affine) weight = Param(ones(shape, options.dtype));
    if (options.affine && options.bias) bias = Param(zeros(shape, options.dtype));
}

Tensor LayerNorm::operator()(const Tensor& x) const {
    const Index length = row_length("LayerNorm", *this, x);
    if (bias.has_value()) require_like(*this, "bias", bias, shape, x.dtype());
    return normalise_rows(x, length, true, epsilon, Reading(weight).get(), Reading(bias).get());
}

std::string LayerNorm::label() const { return describe("LayerNorm", shape, weight, bias.has_value()); }

RmsNorm::RmsNorm(const Lengths& normalised, const RmsNormOptions& options)
    : shape(checked_shape("RmsNorm", normalised)), epsilon(options.epsilon) {
    checked_epsilon("RmsNorm", epsilon.value_or(0));
    if (options.affine) weight = Param(ones(shape, options.dtype));
}

Tensor RmsNorm::operator()(const Tensor& x) const {
    const Index length = row_length("RmsNorm", *this, x);
    const double machine =
        x.dtype() == f32 ? std::numeric_limits<float>::epsilon() : std::numeric_limits<double>::epsilon();
    return normalise_rows(x, length, false, epsilon.value_or(machine), Reading(weight).get(), nullptr);
}

std::string RmsNorm::label() const { return describe("RmsNorm", shape, weight, true); }

BatchNorm::BatchNorm(AnyInteger channels, const BatchNormOptions& options)
    : epsilon(checked_epsilon("BatchNorm", options.epsilon)),
      momentum(options.momentum),
      running_mean(zeros({positive("BatchNorm", "number of channels", channels.value)}, options.dtype)),
      running_var(ones({channels}, options.dtype)),
      num_batches_tracked(zeros({}, i64)) {
    require_floating("BatchNorm", running_mean);
    if (!(momentum >= 0 && momentum <= 1)) fail("BatchNorm: expected a momentum in [0, 1], got {}", momentum);
    if (options.affine) {
        weight = Param(ones({channels}, options.dtype));
        bias = Param(zeros({channels}, options.dtype));
    }
}

Tensor BatchNorm::operator()(const Tensor& x) const {
    if (!trains(mode, "BatchNorm")) {
        require_input(*this, x);
        Moments running{running_mean, running_var};
        return normalise_channels(x, running, false, epsilon, Reading(weight).get(), Reading(bias).get());
    }

    require_input(*this, x);
    if (x.size() < 2 * x.shape(1)) {
        layer_failed(label(), identity(running_mean),
                     fmt::format("in train mode, expected at least two values for each channel, got the shape {}; "
                                 "drop such a batch, or call eval_mode(model)",
                                 x.shape()));
    }

    Moments batch;
    Tensor y = normalise_channels(x, batch, true, epsilon, Reading(weight).get(), Reading(bias).get());
    const double count = static_cast<double>(x.size()) / static_cast<double>(x.shape(1));
    // A step on such a batch can be skipped, and statistics that it had entered would never recover.
    if (!all_finite(batch.mean) || !all_finite(batch.variance)) return y;
    const std::lock_guard lock(statistics_mutex);
    follow(running_mean, batch.mean, 1, momentum);
    follow(running_var, batch.variance, count / (count - 1), momentum);
    State batches = num_batches_tracked;
    batches = tensor({*in<std::int64_t>(batches.tensor()) + 1}, {}, i64);
    return y;
}

std::string BatchNorm::label() const { return describe("BatchNorm", running_mean.shape(), weight, true); }

}  // namespace ebb
