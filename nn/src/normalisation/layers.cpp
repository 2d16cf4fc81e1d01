#include "ebb/nn/normalisation.hpp"

#include <pthread.h>

#include <algorithm>
#include <memory>
#include <mutex>

#include "ebb/core/create.hpp"
#include "ebb/core/layout.hpp"
#include "ebb/core/reduce.hpp"
#include "ebb/nn/detail/normalise.hpp"
#include "layer_support.hpp"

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

/// Threads that train one layer take turns at its state, in no fixed order.
std::mutex statistics_mutex;

// A child of fork lacks the thread that may hold it. Each statistic is replaced whole, so the child can go on.
[[maybe_unused]] const int statistics_fork_guard =
    pthread_atfork(nullptr, nullptr, [] { std::construct_at(&statistics_mutex); });

/// Throws unless `x` has the layer's channels, and the dtype of its weight and bias.
void require_input(const char* name, const auto& layer, const CellHandle& own, Index channels, const Tensor& x) {
    require_channels(layer, own, channels, x);
    if (layer.weight.has_value()) {
        if (x.dtype() != layer.weight.dtype()) wrong_input_dtype(layer.label(), layer.weight, x);
        require_like(layer, "weight", layer.weight, {channels}, x.dtype());
    }
    require_floating(name, x);
    if (layer.bias.has_value()) require_like(layer, "bias", layer.bias, {channels}, x.dtype());
}

/// Throws unless the layer's running statistics suit `x`.
void require_statistics(const auto& layer, const State& mean, const State& variance, const Tensor& x) {
    if (x.dtype() != mean.dtype()) wrong_input_dtype(layer.label(), mean, x);
    require_like(layer, "running_mean", mean, {x.shape(1)}, x.dtype());
    require_like(layer, "running_var", variance, {x.shape(1)}, x.dtype());
}

double checked_momentum(const char* layer, double momentum) {
    if (!(momentum >= 0 && momentum <= 1)) fail("{}: expected a momentum in [0, 1], got {}", layer, momentum);
    return momentum;
}

/// Gives a layer that normalises channels its weight and bias, if it is to have them.
void start_affine(const char* name, auto& layer, Index channels, const auto& options) {
    if (!is_floating(options.dtype)) not_floating(name, options.dtype);
    if (!options.affine) return;
    layer.weight = Param(ones({channels}, options.dtype));
    layer.bias = Param(zeros({channels}, options.dtype));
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
      momentum(checked_momentum("BatchNorm", options.momentum)),
      running_mean(zeros({positive("BatchNorm", "number of channels", channels.value)}, options.dtype)),
      running_var(ones({channels}, options.dtype)),
      num_batches_tracked(zeros({}, i64)) {
    start_affine("BatchNorm", *this, channels.value, options);
}

Tensor BatchNorm::operator()(const Tensor& x) const {
    const bool training = trains(mode, "BatchNorm");
    require_channels(*this, running_mean, running_mean.size(), x);
    require_statistics(*this, running_mean, running_var, x);
    require_like(*this, "num_batches_tracked", num_batches_tracked, {}, i64);
    require_input("BatchNorm", *this, running_mean, x.shape(1), x);
    if (!training) {
        Moments running{running_mean, running_var};
        return normalise_channels(x, running, false, epsilon, Reading(weight).get(), Reading(bias).get());
    }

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

GroupNorm::GroupNorm(AnyInteger group_count, AnyInteger channel_count, const GroupNormOptions& options)
    : groups(group_count.value), channels(channel_count.value), epsilon(checked_epsilon("GroupNorm", options.epsilon)) {
    require_groups("GroupNorm", channels, groups);
    start_affine("GroupNorm", *this, channels, options);
}

Tensor GroupNorm::operator()(const Tensor& x) const {
    require_groups("GroupNorm", channels, groups);
    require_input("GroupNorm", *this, weight, channels, x);
    return normalise_groups("GroupNorm", x, groups, nullptr, epsilon, Reading(weight).get(), Reading(bias).get());
}

std::string GroupNorm::label() const {
    return fmt::format("GroupNorm{{{}, {}{}}}", groups, channels,
                       weight.has_value() ? label_options(nullptr, true, weight.dtype()) : ", not affine");
}

InstanceNorm::InstanceNorm(AnyInteger channel_count, const InstanceNormOptions& options)
    : channels(positive("InstanceNorm", "number of channels", channel_count.value)),
      epsilon(checked_epsilon("InstanceNorm", options.epsilon)),
      momentum(checked_momentum("InstanceNorm", options.momentum)) {
    start_affine("InstanceNorm", *this, channels, options);
    if (!options.track_running_stats) return;
    running_mean.emplace(zeros({channels}, options.dtype));
    running_var.emplace(ones({channels}, options.dtype));
    num_batches_tracked.emplace(zeros({}, i64));
    mode.emplace();
}

Tensor InstanceNorm::operator()(const Tensor& x) const {
    require_input("InstanceNorm", *this, weight, positive("InstanceNorm", "number of channels", channels), x);
    const bool tracks = running_mean && running_var && mode;
    if (tracks) require_statistics(*this, *running_mean, *running_var, x);
    if (tracks && !trains(*mode, "InstanceNorm")) {
        Moments running{*running_mean, *running_var};
        return normalise_channels(x, running, false, epsilon, Reading(weight).get(), Reading(bias).get());
    }

    const auto count = static_cast<double>(split_at(x.shape(), 1, 2).inner);
    if (count < 2) {
        wrong_input_shape(label(), identity(weight),
                          fmt::format("[batch, {}, ...] with at least two values in each channel", channels), x);
    }
    Moments each;
    Tensor y = normalise_groups("InstanceNorm", x, channels, tracks ? &each : nullptr, epsilon, Reading(weight).get(),
                                Reading(bias).get());
    if (!tracks || x.size() == 0 || !all_finite(each.mean) || !all_finite(each.variance)) return y;
    const auto over_batch = [&](const Tensor& lines) { return mean(reshape(lines, {-1, channels}), 0); };
    const Moments batch{over_batch(each.mean), over_batch(each.variance)};
    const std::lock_guard lock(statistics_mutex);
    follow(*running_mean, batch.mean, 1, momentum);
    follow(*running_var, batch.variance, count / (count - 1), momentum);
    return y;
}

std::string InstanceNorm::label() const {
    return fmt::format("InstanceNorm{{{}{}{}}}", channels,
                       weight.has_value() ? ", affine" + label_options(nullptr, true, weight.dtype()) : "",
                       running_mean ? ", running statistics" : "");
}

}  // namespace ebb
