#pragma once

#include "ebb/nn/detail/cell_kind.hpp"
#include "ebb/nn/dropout.hpp"
#include "ebb/nn/initialisers.hpp"

namespace ebb {

struct RecurrentOptions {
    Index layers = 1;            ///< Each reads the outputs of the one before.
    bool bidirectional = false;  ///< Each layer also reads from the end back, and doubles its outputs' width.
    double dropout = 0;          ///< In train mode, on the outputs of every layer but the last, so it needs two.
    bool bias = true;
    DType dtype = f32;
    Initialiser init = glorot_uniform;  ///< For the weights. The biases start at zero.
    Rng* rng = nullptr;                 ///< Null draws from this thread's generator.
};

/// What a recurrent layer carries from step to step. A part that is left empty stands for zeros.
struct RecurrentState {
    Tensor h{};  ///< [layers * directions, batch, hidden]
    Tensor c{};  ///< Likewise. Only an `Lstm` has it.
    EBB_FIELDS(h, c)
};

struct RecurrentRunOptions {
    /// i64 [batch], each from 0 to the time axis's length. Inputs past a length are never read, and outputs are zero.
    std::optional<Tensor> lengths{};
    RecurrentState state{};  ///< Before the first step.
};

/// What a recurrent layer's `run` and `step` return.
struct RecurrentResult {
    Tensor outputs;
    RecurrentState state;  ///< After each sequence's last step.
};

namespace detail {

/// All of `Lstm`, `Gru` and `Rnn` but their constructors.
class Recurrent : public BuiltInLayer {
public:
    /// One direction of one layer, with the rows of its gates one after another.
    struct Weights {
        Param weight_ih;                 ///< [gates * hidden, the layer's inputs]
        Param weight_hh;                 ///< [gates * hidden, hidden]
        OptionalParam bias_ih, bias_hh;  ///< [gates * hidden]
    };

    /// From [batch, time, in] to the last layer's h at every step: [batch, time, directions * hidden].
    /// Throws, naming the layer and both shapes, unless `x` is such a tensor in the weights' dtype.
    Tensor operator()(const Tensor& x) const;

    /// The same with lengths and states, which are differentiable. Throws for ones that do not fit `x`.
    [[nodiscard]] RecurrentResult run(const Tensor& x, const RecurrentRunOptions& options = {}) const;

    /// One step of `run`, from [batch, in] to [batch, hidden]. Throws for a bidirectional layer.
    [[nodiscard]] RecurrentResult step(const Tensor& x, const RecurrentState& state = {}) const;

    std::string label() const;

    /// Under PyTorch's names, such as `weight_ih_l0` and `bias_hh_l1_reverse`.
    void ebb_walk(Visitor& visitor);

    PoolVector<Weights> weights;     ///< By layer, and within a layer by direction: the order of a state's rows.
    std::optional<Dropout> dropout;  ///< Only where it has an effect, so that other layers have no mode.

protected:
    Recurrent(CellKind kind, Index in, Index hidden, const RecurrentOptions& options);

private:
    void require_input(const Tensor& x, bool has_time) const;
    void require_options(const Tensor& x, const RecurrentRunOptions& options) const;
    [[noreturn]] void refuse(const std::string& problem) const;
    RecurrentResult through_layers(Tensor x, const RecurrentRunOptions& options, bool gives_state) const;
    Index inputs_of(Index position) const { return position < directions_ ? in_ : directions_ * hidden_; }

    CellKind kind_;
    Index in_, hidden_, layers_, directions_;
};

}  // namespace detail

// In these formulas each gate is a function of its own rows of u = x weight_ih^T + bias_ih and
// v = h weight_hh^T + bias_hh. The constructors throw unless the sizes are positive and 0 <= dropout <= 1.

/// With the gates i, f, g and o of u + v: c' = sigmoid(f) c + sigmoid(i) tanh(g), and h' = sigmoid(o) tanh(c').
class Lstm : public detail::Recurrent {
public:
    Lstm(detail::AnyInteger in, detail::AnyInteger hidden, const RecurrentOptions& options = {});
};

/// With the gates r = sigmoid(u + v), z = sigmoid(u + v) and n = tanh(u + r v): h' = (1 - z) n + z h.
class Gru : public detail::Recurrent {
public:
    Gru(detail::AnyInteger in, detail::AnyInteger hidden, const RecurrentOptions& options = {});
};

/// h' = function(u + v).
class Rnn : public detail::Recurrent {
public:
    /// The function is `tanh` unless it is given. Throws for any but that and `relu`.
    Rnn(detail::AnyInteger in, detail::AnyInteger hidden, const RecurrentOptions& options = {});
    Rnn(detail::AnyInteger in, detail::AnyInteger hidden, Activation function, const RecurrentOptions& options = {});
};

}  // namespace ebb
