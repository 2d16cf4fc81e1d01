#include "ebb/nn/detail/recurrence.hpp"

#include "ebb/core/create.hpp"
#include "ebb/core/detail/kernels/gemm.hpp"
#include "ebb/core/detail/ops/apply.hpp"
#include "ebb/core/detail/ops/rounding.hpp"
#include "ebb/core/detail/transforms/formula.hpp"
#include "ebb/core/indexing.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/matmul.hpp"
#include "kernels/unroll.hpp"

namespace ebb::detail {
namespace {

/// The state after one step, from the inputs' share of the gates, `u`, and the state's, `v`.
std::array<Tensor, 2> next_state(CellKind cell, const Tensor& u, const Tensor& v, const Tensor& h, const Tensor& c) {
    const auto gate = [width = h.shape(1)](const Tensor& all, Index i) {
        return slice(all, 1, i * width, (i + 1) * width);
    };
    const Tensor both = u + v;
    if (cell == CellKind::lstm) {
        const Tensor next_c = sigmoid(gate(both, 1)) * c + sigmoid(gate(both, 0)) * tanh(gate(both, 2));
        return {sigmoid(gate(both, 3)) * tanh(next_c), next_c};
    }
    if (cell == CellKind::gru) {
        const Tensor z = sigmoid(gate(both, 1)), n = tanh(gate(u, 2) + sigmoid(gate(both, 0)) * gate(v, 2));
        return {(1 - z) * n + z * h, c};
    }
    return {cell == CellKind::tanh ? tanh(both) : relu(both), c};
}

struct Recurrence {
    enum Input : unsigned char { x, lengths, first_h, first_c, weight_ih, weight_hh, bias_ih, bias_hh };

    const char* name;
    RecurrenceKind kind;
    Unrolling plan = {};
    std::array<Tensor, 8> saved = {};
    Tensor y = {}, records = {};

    void list(Attributes& attributes) const {
        attributes.add("reverse", Index{kind.reverse}).add("gives_state", Index{kind.gives_state});
        if (traits_of(kind.cell).gates == 1) attributes.add("relu", Index{kind.cell == CellKind::relu});
    }

    Tensor result(const Many<Tensor>& inputs) {
        const std::span<const Tensor> all = inputs.all;
        const CellTraits cell = traits_of(kind.cell);
        const Index batch = all[x].shape(0), time = all[x].shape(1), hidden = all[weight_hh].shape(1);
        plan = {kind.cell, kind.reverse, kind.gives_state ? cell.states : 0, batch, time, all[x].shape(2), hidden};
        plan.teams = teams_for(plan);
        plan.rounds = is_mixed(all[x].dtype()) && gains_from_bf16(batch / plan.teams, cell.gates * hidden, hidden);
        Tensor outputs = uninitialised({batch, time + plan.last_states, hidden}, all[x].dtype());
        if (std::any_of(all.begin(), all.end(), [](const Tensor& input) { return is_tracked(input); })) {
            records = uninitialised({step_count(plan, array<std::int64_t>(all[lengths])), cell.recorded, hidden},
                                    outputs.dtype());
        }
        with_float_type(outputs.dtype(), [&]<class T>(T) {
            unroll(plan, array<std::int64_t>(all[lengths]), arrays<T>(all), out<T>(outputs),
                   records.size() != 0 ? out<T>(records) : nullptr);
        });
        return outputs;
    }

    void save(Needs, const Tensor& outputs, const Many<Tensor>& inputs) {
        std::copy(inputs.all.begin(), inputs.all.end(), saved.begin());
        y = outputs;
    }

    void backward(Backward& back, const Tensor& dy) const {
        // An absent input may be tracked too, and has no room for an adjoint.
        const auto is_wanted = [&](std::size_t k) { return back.needs(k) && saved[k].size() != 0; };
        std::array<Tensor, 8> adjoints;
        with_float_type(dy.dtype(), [&]<class T>(T) {
            const auto room = [&](Input k) { return is_wanted(k) ? out<T>(adjoints[k] = back.blank(k)) : nullptr; };
            unroll_back(plan, array<std::int64_t>(saved[lengths]), arrays<T>(saved), in<T>(y), array<T>(records),
                        in<T>(dy), by_name<T>(room));
        });
        for (std::size_t k = 0; k < adjoints.size(); ++k) {
            if (is_wanted(k)) back.add(k, std::move(adjoints[k]));
        }
    }

    void backward_in_ops(Backward& back, const Tensor& dy) const {
        backward_by_formula(back, dy, saved, [&](std::span<const Tensor> all) { return in_ops(all); });
    }

    Tensor in_ops(std::span<const Tensor> all) const {
        const Index batch = all[x].shape(0), time = all[x].shape(1);
        const Tensor nothing = zeros({batch, all[weight_hh].shape(1)}, all[x].dtype());
        const auto given = [&](Input k) { return all[k].size() != 0 ? &all[k] : nullptr; };
        const auto start = [&](Input k) { return given(k) != nullptr ? all[k] : nothing; };
        const auto up_to_length = [&](Index t, const Tensor& within, const Tensor& past) {
            return given(lengths) != nullptr ? where(unsqueeze(all[lengths], 1) > t, within, past) : within;
        };

        std::array<Tensor, 2> state{start(first_h), start(first_c)};
        PoolVector<Tensor> outputs(time);
        for (Index step = 0; step < time; ++step) {
            const Index t = kind.reverse ? time - 1 - step : step;
            // The padding may be NaN, so it must not reach a product.
            const Tensor input = up_to_length(t, squeeze(slice(all[x], 1, t, t + 1), 1), zeros({}, all[x].dtype()));
            const auto next = next_state(kind.cell, affine(input, all[weight_ih], given(bias_ih), nullptr),
                                         affine(state[0], all[weight_hh], given(bias_hh), nullptr), state[0], state[1]);
            for (Index i = 0; i < traits_of(kind.cell).states; ++i) state[i] = up_to_length(t, next[i], state[i]);
            outputs[t] = up_to_length(t, next[0], nothing);
        }
        if (kind.gives_state) outputs.insert(outputs.end(), state.begin(), state.begin() + traits_of(kind.cell).states);
        return outputs.empty() ? zeros({batch, 0, nothing.shape(1)}, nothing.dtype()) : stack(outputs, 1);
    }

    template <class T>
    static const T* array(const Tensor& input) {
        return input.size() != 0 ? in<T>(input) : nullptr;
    }
    template <class T>
    static RecurrentArrays<T> by_name(auto at) {
        return {at(x), at(first_h), at(first_c), at(weight_ih), at(weight_hh), at(bias_ih), at(bias_hh)};
    }
    template <class T>
    static RecurrentArrays<const T> arrays(std::span<const Tensor> all) {
        return by_name<const T>([&](Input k) { return array<T>(all[k]); });
    }
};

}  // namespace

Tensor recurrence(RecurrenceKind kind, const std::array<Tensor, 8>& inputs) {
    return detail::apply(Recurrence{traits_of(kind.cell).name, kind}, Many<Tensor>{inputs});
}

}  // namespace ebb::detail
