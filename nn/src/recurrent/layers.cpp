#include "ebb/nn/recurrent.hpp"

#include "ebb/core/create.hpp"
#include "ebb/nn/detail/recurrence.hpp"
#include "kernels/gates.hpp"
#include "layer_support.hpp"

namespace ebb {

using namespace detail;

namespace {

CellKind kind_of_rnn(Activation function) {
    const std::string name = function != nullptr ? activation_label(function) : "none";
    if (name != "tanh" && name != "relu") fail("Rnn: expected the activation tanh or relu, got {}", name);
    return name == "tanh" ? CellKind::tanh : CellKind::relu;
}

/// PyTorch's name for a weight. It is made on the stack, since every gradient walks its model.
class WeightName {
public:
    WeightName(const char* field, Index position, Index directions) {
        fmt::format_to_n(text_, sizeof text_ - 1, "{}_l{}{}", field, position / directions,
                         position % directions == 1 ? "_reverse" : "");
    }
    const char* text() const { return text_; }

private:
    char text_[48] = {};
};

bool is_left_empty(const Tensor& part) { return part.rank() == 1 && part.size() == 0; }

}  // namespace

Lstm::Lstm(AnyInteger in, AnyInteger hidden, const RecurrentOptions& options)
    : Recurrent(CellKind::lstm, in.value, hidden.value, options) {}

Gru::Gru(AnyInteger in, AnyInteger hidden, const RecurrentOptions& options)
    : Recurrent(CellKind::gru, in.value, hidden.value, options) {}

Rnn::Rnn(AnyInteger in, AnyInteger hidden, const RecurrentOptions& options)
    : Recurrent(CellKind::tanh, in.value, hidden.value, options) {}

Rnn::Rnn(AnyInteger in, AnyInteger hidden, Activation function, const RecurrentOptions& options)
    : Recurrent(kind_of_rnn(function), in.value, hidden.value, options) {}

Recurrent::Recurrent(CellKind kind, Index in, Index hidden, const RecurrentOptions& options)
    : kind_(kind), in_(in), hidden_(hidden), layers_(options.layers), directions_(options.bidirectional ? 2 : 1) {
    const char* name = traits_of(kind).name;
    positive(name, "input size", in);
    positive(name, "hidden size", hidden);
    positive(name, "number of layers", layers_);
    if (!(options.dropout >= 0 && options.dropout <= 1)) {
        fail("{}: expected a dropout in [0, 1], got {}", name, options.dropout);
    }
    if (options.dropout > 0 && layers_ == 1) {
        fail("{}: .dropout acts between layers, and there is only one; put a Dropout after it, or give it more .layers",
             name);
    }
    if (options.dropout > 0) dropout.emplace(options.dropout);

    const Index rows = element_count({traits_of(kind).gates, hidden});
    const auto weight = [&](Index columns) {
        return initial_weight(name, {rows, columns}, options.dtype, options.init, options.rng);
    };
    const auto bias = [&] { return options.bias ? Param(zeros({rows}, options.dtype)) : Param(); };
    weights.reserve(element_count({layers_, directions_}));
    for (Index i = 0; i < layers_ * directions_; ++i) {
        weights.push_back({weight(inputs_of(i)), weight(hidden), bias(), bias()});
    }
}

Tensor Recurrent::operator()(const Tensor& x) const {
    require_input(x, true);
    return through_layers(x, {}, false).outputs;
}

RecurrentResult Recurrent::run(const Tensor& x, const RecurrentRunOptions& options) const {
    require_input(x, true);
    require_options(x, options);
    return through_layers(x, options, true);
}

RecurrentResult Recurrent::step(const Tensor& x, const RecurrentState& state) const {
    if (directions_ == 2) refuse("expected one direction for a single step, got two; give `run` the whole sequence");
    require_input(x, false);
    const RecurrentRunOptions options{.state = state};
    require_options(x, options);
    RecurrentResult result = through_layers(unsqueeze(x, 1), options, true);
    result.outputs = squeeze(std::move(result.outputs), 1);
    return result;
}

RecurrentResult Recurrent::through_layers(Tensor x, const RecurrentRunOptions& options, bool gives_state) const {
    const Index time = x.shape(1);
    const Tensor lengths = options.lengths.value_or(Tensor{});
    PoolVector<Tensor> last_h, last_c;
    const auto one_direction = [&](Index i) {
        const auto start = [&](const Tensor& part) { return is_left_empty(part) ? part : row(part, i); };
        const auto& [weight_ih, weight_hh, bias_ih, bias_hh] = weights[i];
        Tensor y = recurrence(
            {kind_, i % directions_ == 1, gives_state},
            {x, lengths, start(options.state.h), start(options.state.c), weight_ih, weight_hh, bias_ih, bias_hh});
        if (!gives_state) return y;
        last_h.push_back(squeeze(slice(y, 1, time, time + 1), 1));
        if (kind_ == CellKind::lstm) last_c.push_back(squeeze(slice(y, 1, time + 1, time + 2), 1));
        return slice(y, 1, 0, time);
    };
    for (Index i = 0; i < layers_ * directions_; i += directions_) {
        if (i > 0 && dropout && trains(dropout->mode, traits_of(kind_).name)) x = (*dropout)(x);
        x = directions_ == 1 ? one_direction(i) : concat({one_direction(i), one_direction(i + 1)}, 2);
    }
    const auto stacked = [](const PoolVector<Tensor>& rows) { return rows.empty() ? Tensor{} : stack(rows); };
    return {std::move(x), {stacked(last_h), stacked(last_c)}};
}

// The weights are public, so each call checks them again.
void Recurrent::require_input(const Tensor& x, bool has_time) const {
    if (std::ssize(weights) != layers_ * directions_) {
        refuse(fmt::format("expected weights.size() to be {}, got {}", layers_ * directions_, weights.size()));
    }
    const Param& first = weights[0].weight_ih;
    const Index rows = traits_of(kind_).gates * hidden_;
    for (Index i = 0; i < std::ssize(weights); ++i) {
        const auto require = [&](const char* field, const Param& cell, const Shape& shape) {
            if (cell.shape() == shape && cell.dtype() == first.dtype()) return;
            require_like(*this, WeightName(field, i, directions_).text(), cell, shape, first.dtype());
        };
        require("weight_ih", weights[i].weight_ih, {rows, inputs_of(i)});
        require("weight_hh", weights[i].weight_hh, {rows, hidden_});
        if (weights[i].bias_ih.has_value()) require("bias_ih", weights[i].bias_ih, {rows});
        if (weights[i].bias_hh.has_value()) require("bias_hh", weights[i].bias_hh, {rows});
    }
    if (x.rank() != (has_time ? 3 : 2) || x.shape(-1) != in_) {
        wrong_input_shape(label(), identity(first), fmt::format("[batch, {}{}]", has_time ? "time, " : "", in_), x);
    }
    if (x.dtype() != first.dtype()) wrong_input_dtype(label(), first, x);
}

void Recurrent::require_options(const Tensor& x, const RecurrentRunOptions& options) const {
    const auto require = [&](const char* name, const Tensor& given, DType dtype, const Shape& shape) {
        if (given.dtype() == dtype && given.shape() == shape) return;
        refuse(fmt::format("expected {} of {} {} for an input of shape {}, got {} {}", name, dtype, shape, x.shape(),
                           given.dtype(), given.shape()));
    };
    const auto& [h, c] = options.state;
    const Shape state_shape{layers_ * directions_, x.shape(0), hidden_};
    if (!is_left_empty(h)) require("a state h", h, x.dtype(), state_shape);
    if (!is_left_empty(c)) {
        if (kind_ != CellKind::lstm) refuse(fmt::format("expected a state without c, got one of shape {}", c.shape()));
        require("a state c", c, x.dtype(), state_shape);
    }
    if (!options.lengths) return;
    require("lengths", *options.lengths, i64, {x.shape(0)});
    for (Index i = 0; i < x.shape(0); ++i) {
        const Index length = in<std::int64_t>(*options.lengths)[i];
        if (length >= 0 && length <= x.shape(1)) continue;
        refuse(fmt::format("expected lengths from 0 to {} for an input of shape {}, got {} for sequence {}", x.shape(1),
                           x.shape(), length, i));
    }
}

void Recurrent::refuse(const std::string& problem) const {
    layer_failed(label(), weights.empty() ? nullptr : identity(weights[0].weight_ih), problem);
}

std::string Recurrent::label() const {
    std::string text = fmt::format("{}{{{}, {}", traits_of(kind_).name, in_, hidden_);
    if (kind_ == CellKind::relu) text += ", relu";
    if (layers_ > 1) text += fmt::format(", {} layers", layers_);
    if (directions_ == 2) text += ", bidirectional";
    if (dropout) text += fmt::format(", dropout {}", dropout->rate);
    if (!weights.empty()) text += label_options(nullptr, weights[0].bias_ih.has_value(), weights[0].weight_ih.dtype());
    return text + "}";
}

void Recurrent::ebb_walk(Visitor& visitor) {
    for (Index i = 0; i < std::ssize(weights); ++i) {
        const auto visit = [&](const char* field, auto& cell) {
            walk_child(std::string_view(WeightName(field, i, directions_).text()), cell, visitor);
        };
        visit("weight_ih", weights[i].weight_ih);
        visit("weight_hh", weights[i].weight_hh);
        visit("bias_ih", weights[i].bias_ih);
        visit("bias_hh", weights[i].bias_hh);
    }
    walk_child(std::string_view("dropout"), dropout, visitor);
}

}  // namespace ebb
