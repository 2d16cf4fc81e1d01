// ONNX puts time first, has the directions along an axis of each weight, and orders the gates otherwise.

#include "ebb/nn/detail/recurrence.hpp"
#include "operators/operators.hpp"

namespace ebb::detail::onnx {
namespace {

/// Which of ONNX's gates each of ebb's is.
Ints gate_order(CellKind cell) {
    return cell == CellKind::lstm ? Ints{0, 2, 3, 1} : cell == CellKind::gru ? Ints{1, 0, 2} : Ints{0};
}

/// A GRU that resets its state before the product, which ebb's own does not. It takes and gives what `recurrence` does.
Tensor reset_first(RecurrenceKind kind, const std::array<Tensor, 8>& all) {
    const auto& [x, lengths, first, no_cell, weight_ih, weight_hh, bias_ih, bias_hh] = all;
    const Index batch = x.shape(0), time = x.shape(1), hidden = weight_hh.shape(1);
    const Tensor bias = bias_ih + bias_hh, inputs = affine(x, weight_ih, &bias, nullptr);
    const std::vector<Tensor> weights = split(weight_hh, 3);
    Tensor h = first.size() != 0 ? first : zeros({batch, hidden}, x.dtype());
    PoolVector<Tensor> outputs(time);
    for (Index step = 0; step < time; ++step) {
        const Index t = kind.reverse ? time - 1 - step : step;
        const std::vector<Tensor> u = split(squeeze(slice(inputs, 1, t, t + 1), 1), 3, 1);
        const auto gate = [&](int k, const Tensor& state) {
            return u[k] + affine(state, weights[k], nullptr, nullptr);
        };
        const Tensor z = sigmoid(gate(1, h)), next = (1 - z) * tanh(gate(2, sigmoid(gate(0, h)) * h)) + z * h;
        const Tensor within = lengths.size() != 0 ? unsqueeze(lengths, 1) > t : ones({}, boolean);
        h = where(within, next, h);
        outputs[t] = where(within, next, 0);
    }
    if (kind.gives_state) outputs.push_back(h);
    return stack(outputs, 1);
}

Tensor lengths_of(const Run& x, Index batch, Index time) {
    if (!x.has(4)) return {};
    const Tensor& lengths = x[4];
    const auto in_range = [&](Index length) { return length >= 0 && length <= time; };
    if (lengths.dtype() != i64 || lengths.shape() != Shape{batch} ||
        !std::all_of(in<std::int64_t>(lengths), in<std::int64_t>(lengths) + batch, in_range)) {
        fail("expected {} lengths from 0 to {}, got {}", batch, time, lengths);
    }
    return lengths;
}

Tensor run_recurrent(const Run& x, CellKind cell) {
    if (x.floating(0).rank() != 3 || x[2].rank() != 3 || x[0].size() == 0 || x[2].size() == 0) {
        fail("expected an input and weights of three axes, none empty, got {} and {}", x[0].shape(), x[2].shape());
    }
    const bool batch_first = x.flag("layout");
    const Tensor input = batch_first ? x[0] : transpose(x[0], 0, 1);
    const std::string_view direction = x.choice("direction", {"forward", "reverse", "bidirectional"});
    const Ints order = gate_order(cell);
    const Index batch = input.shape(0), time = input.shape(1), hidden = x[2].shape(2), gates = std::ssize(order);
    const Index directions = direction == "bidirectional" ? 2 : 1, rows = gates * hidden;
    const Tensor lengths = lengths_of(x, batch, time);

    PoolVector<Tensor> outputs, last_h, last_c;
    for (Index d = 0; d < directions; ++d) {
        const auto reordered = [&](const Tensor& by_gate) {
            return reshape(gather(reshape(by_gate, {gates, -1}), tensor(order, i64)), by_gate.shape());
        };
        const auto weight = [&](std::size_t k, Index columns) {
            return reordered(row(x.shaped(k, {directions, rows, columns}), d));
        };
        const auto bias = [&](Index half) {
            return x.has(3) ? reordered(row(reshape(x.shaped(3, {directions, 2 * rows}), {-1, rows}), 2 * d + half))
                            : Tensor{};
        };
        const auto state = [&](std::size_t k) {
            if (!x.has(k)) return Tensor{};
            return row(batch_first ? transpose(x.shaped(k, {batch, directions, hidden}), 0, 1)
                                   : x.shaped(k, {directions, batch, hidden}),
                       d);
        };
        const RecurrenceKind kind{cell, d == 1 || direction == "reverse", x.wants(1) || x.wants(2)};
        const Tensor y = (cell == CellKind::gru && !x.flag("linear_before_reset") ? reset_first : recurrence)(
            kind, {input, lengths, state(5), cell == CellKind::lstm ? state(6) : Tensor{}, weight(1, input.shape(2)),
                   weight(2, hidden), bias(0), bias(1)});
        outputs.push_back(unsqueeze(kind.gives_state ? slice(y, 1, 0, time) : y, 2));
        if (x.wants(1)) last_h.push_back(slice(y, 1, time, time + 1));
        if (x.wants(2)) last_c.push_back(slice(y, 1, time + 1, time + 2));
    }
    const auto across = [&](const PoolVector<Tensor>& parts, Index axis) {
        return directions == 1 ? parts[0] : concat(parts, axis);
    };
    if (x.wants(1)) x.give(1, batch_first ? across(last_h, 1) : transpose(across(last_h, 1), 0, 1));
    if (x.wants(2)) x.give(2, batch_first ? across(last_c, 1) : transpose(across(last_c, 1), 0, 1));
    return batch_first ? across(outputs, 2) : permute(across(outputs, 2), {1, 2, 0, 3});
}

Wire write_recurrence(const Applied& x, const char* op, CellKind cell) {
    enum Input : unsigned char { input, lengths, first_h, first_c, weight_ih, weight_hh, bias_ih, bias_hh };
    const Ints order = gate_order(cell);
    Ints inverse(order.size());
    for (std::size_t k = 0; k < order.size(); ++k) inverse[order[k]] = static_cast<Index>(k);
    const Index hidden = x.shape(weight_hh)[1], rows = x.shape(weight_hh)[0];
    const auto reordered = [&](const Wire& by_gate, const Shape& shape) {
        return with_shape(
            order.size() == 1 ? by_gate : node("Gather", {with_shape(by_gate, {order.size(), -1}), inverse}), shape);
    };
    const auto bias = [&](Input k) { return x[k] ? reordered(x[k], {1, rows}) : zeros({1, rows}, x.dtype); };
    const auto state = [&](Input k) { return x[k] ? with_shape(x[k], {1, -1, hidden}) : Wire{}; };

    NodeAttributes attributes{{"hidden_size", hidden}, {"direction", x.flag("reverse") ? "reverse" : "forward"}};
    if (cell == CellKind::gru) attributes["linear_before_reset"] = 1;
    if (cell == CellKind::relu) attributes["activations"] = "Relu";
    const Wire all = node(
        op,
        {permuted(x[input], {1, 0, 2}), reordered(x[weight_ih], {1, rows, -1}),
         reordered(x[weight_hh], {1, rows, hidden}),
         x[bias_ih] || x[bias_hh] ? joined({bias(bias_ih), bias(bias_hh)}, 1) : Wire{},
         x[lengths] ? node("Cast", {x[lengths]}, {{"to", element::int32}}) : Wire{}, state(first_h), state(first_c)},
        std::move(attributes));
    std::vector<Wire> steps{node("Squeeze", {all, Shape{1}})};
    for (const Input k : {first_h, first_c}) {
        if (!x.flag("gives_state") || (k == first_c && cell != CellKind::lstm)) break;
        const Wire last = all.output(k == first_h ? 1 : 2, x.dtype);
        // Runtimes give zeros for a sequence of no steps, where ebb keeps its state.
        steps.push_back(x[lengths] && x[k] ? chosen(with_shape(x[lengths], {-1, 1}) < 1, state(k), last) : last);
    }
    return permuted(steps.size() == 1 ? steps[0] : joined(steps, 0), {1, 0, 2});
}

}  // namespace

Family recurrent_family() {
    return {"recurrent",
            {{"LSTM", 7,
              "activations=Sigmoid,Tanh,Tanh|Sigmoid,Tanh,Tanh,Sigmoid,Tanh,Tanh direction hidden_size input_forget=0 "
              "layout",
              [](const Run& x) { return run_recurrent(x, CellKind::lstm); }, from_input(4), 7},
             {"GRU", 7,
              "activations=Sigmoid,Tanh|Sigmoid,Tanh,Sigmoid,Tanh direction hidden_size layout linear_before_reset",
              [](const Run& x) { return run_recurrent(x, CellKind::gru); }, from_input(4)},
             {"RNN", 7, "activations=Tanh|Tanh,Tanh|Relu|Relu,Relu direction hidden_size layout",
              [](const Run& x) {
                  return run_recurrent(x,
                                       x.text("activations", "").starts_with("Relu") ? CellKind::relu : CellKind::tanh);
              },
              from_input(4)}},
            {{"Lstm", [](const Applied& x) { return write_recurrence(x, "LSTM", CellKind::lstm); }},
             {"Gru", [](const Applied& x) { return write_recurrence(x, "GRU", CellKind::gru); }},
             {"Rnn", [](const Applied& x) {
                  return write_recurrence(x, "RNN", x.flag("relu") ? CellKind::relu : CellKind::tanh);
              }}}};
}

}  // namespace ebb::detail::onnx
