#include "solvers/sensitivity.hpp"

#include <algorithm>
#include <string_view>

#include "ebb/core/detail/base/thresholds.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/reduce.hpp"

namespace ebb::detail {
namespace {

/// An infinite partial, as of a square root at zero, is left out. The gradient shows it if it matters, and no step
/// would be short enough to follow it.
double finite_or_zero(double term) { return std::isfinite(term) ? term : 0; }

double finite_dot(const Tensor& a, const Tensor& b) {
    return with_float_type(a.dtype(), [&]<class T>(T) {
        const T *left = in<T>(a), *right = in<T>(b);
        double total = 0;
        for (Index i = 0; i < a.size(); ++i) total += finite_or_zero(left[i] * right[i]);
        return total;
    });
}

}  // namespace

// An excerpt has only the nodes and the records, so no second derivatives may be kept beside them.
Sensitivity::Sensitivity()
    : first_order_records_(recorder.second_order, false),
      orders_(recorder.call != nullptr ? recorder.call->depth() : 0) {}

TensorJet Sensitivity::start(const Tensor& y0) const {
    TensorJet jet{y0, PoolVector<Tensor>(orders_)};
    for (Tensor& derivative : jet.derivatives) derivative = zeros_like(y0);
    if (is_tracked(y0)) {
        jet.derivatives.front() = irregular(y0.shape(), y0.dtype(), slot_limit);
        renew_id(jet.value);
    }
    return jet;
}

RealJet Sensitivity::start(const Reals& y0) const {
    RealJet jet{y0, PoolVector<double>(orders_ == 0 ? 0 : y0.size())};
    for (std::size_t i = 0; i < jet.derivatives.size(); ++i) {
        if (is_tracked(y0[i])) jet.derivatives[i] = irregular(slot_limit + i);
    }
    return jet;
}

// The first read of a captured tensor's elements gives them slots. A first call that is thrown away does that, so
// that all the others find the same inputs.

TensorJet Sensitivity::slope(Dynamics<Tensor> f, double t, const TensorJet& y) {
    if (orders_ == 0) return {f(t, y.value)};
    if (!std::exchange(has_called_, true)) f(t, stop_gradient(y.value));

    data_of(storage_of(y.value));  // or a fused sum could reach past the state
    const Mark begin = recorder.tape->mark();
    TensorJet result{f(t, y.value)};
    first_ = begin.scalar;
    seeds_.clear();
    result.derivatives.reserve(orders_);
    for (int k = 0; k < orders_; ++k) {
        // Each derivative but the last is recorded, and the next is the derivative of that.
        const Tensor& lower = k == 0 ? result.value : result.derivatives[k - 1];
        const bool recorded = k + 1 < orders_;
        seeds_.emplace_back(operand(k == 0 ? y.value : y.derivatives[k - 1]).slot, &y.derivatives[k]);
        std::optional<Tensor> quick = orders_ == 1 ? through_elements(begin, lower) : std::nullopt;
        result.derivatives.push_back(quick ? std::move(*quick) : through_excerpt(begin, lower, recorded));
    }
    return result;
}

/// The state with a slot for each element that no other element and no capture has, and its derivative in that slot.
/// The stepper's last sum has usually made such slots.
[[gnu::always_inline]] inline const Reals& Sensitivity::seeded(const RealJet& y) {
    first_ = after_call_;
    make_room(next_slot() + static_cast<Slot>(y.value.size()));
    const Reals* state = &y.value;
    Slot untaken = first_;
    for (std::size_t i = 0; i < y.value.size(); ++i) {
        Operand element = operand(y.value[i]);
        if (element.slot == 0) continue;
        if (element.slot < untaken || element.scale != 1) [[unlikely]] {
            if (state != &input_) state = &(input_ = y.value);
            input_[i] = linked(primal(input_[i]), {1, push_record(ScalarRecord::of_one(element.slot, element.scale))});
            element = operand(input_[i]);
        }
        scalars_[element.slot - first_] = y.derivatives[i];
        untaken = element.slot + 1;
    }
    return *state;
}

[[gnu::always_inline]] inline void Sensitivity::read_derivatives(RealJet& result) const {
    for (std::size_t i = 0; i < result.value.size(); ++i) {
        const Operand element = operand(result.value[i]);
        result.derivatives[i] = finite_or_zero(element.scale * of_scalar(element.slot));
    }
}

/// For a function that only appends scalar records. It leaves their run open: a run for each call would slow the sweep.
[[gnu::always_inline]] inline bool Sensitivity::through_one_run(Dynamics<Reals> f, double t, const Reals& state,
                                                                RealJet& result) {
    ScalarRecord *const records = recorder.next, *const limit = recorder.limit;
    const Slot first = next_slot(), variables = recorder.tape->next_variable();
    result.value = f(t, state);
    if (recorder.limit != limit) return false;  // The records go on in another chunk.
    const Slot count = next_slot() - first;
    make_room(first + count);
    Slot next = first;
    is_one_run_ = recorder.next == records + count && recorder.tape->next_variable() == variables &&
                  run_records({records, first, count, nullptr}, next);
    if (is_one_run_) read_derivatives(result);
    return is_one_run_;
}

void Sensitivity::through_entries(Dynamics<Reals> f, double t, const Reals& state, RealJet& result) {
    Tape& tape = *recorder.tape;
    const Mark begin = tape.mark();
    result.value = f(t, state);
    const Mark end = tape.mark();
    make_room(end.scalar);
    bool only_records = true;
    Slot next = begin.scalar;
    for (std::size_t position = begin.entry; position < end.entry && only_records; ++position) {
        only_records = tape.entry(position).node == nullptr && run_records(tape.entry(position), next);
    }
    if (only_records && next == end.scalar) return read_derivatives(result);
    seeds_.clear();
    const Tensor derivative = through_excerpt(begin, stack(result.value), false);
    std::copy_n(in<double>(derivative), state.size(), result.derivatives.begin());
}

RealJet Sensitivity::slope(Dynamics<Reals> f, double t, const RealJet& y) {
    if (orders_ == 0) return {f(t, y.value)};
    if (!std::exchange(has_called_, true)) {
        f(t, y.value);
        after_call_ = next_slot();
    }
    const Reals& state = seeded(y);
    RealJet result{{}, PoolVector<double>(state.size())};
    if (!is_one_run_ || !through_one_run(f, t, state, result)) through_entries(f, t, state, result);
    after_call_ = next_slot();
    return result;
}

/// Runs records forwards from the slot `next`, which it moves on. False if they do not start there.
bool Sensitivity::run_records(const Tape::Entry& entry, Slot& next) {
    if (entry.count != 0 && entry.first_slot != next) return false;
    double* derivative = scalars_.data() + (next - first_);
    for (const ScalarRecord& record : std::span(entry.records, entry.count)) {
        const double from_a = record.da * of_scalar(record.a), from_b = record.db * of_scalar(record.b);
        const double total = from_a + from_b;
        *derivative++ = std::isfinite(total) ? total : finite_or_zero(from_a) + finite_or_zero(from_b);
    }
    next += entry.count;
    return true;
}

/// The derivative of a slope that reads the state's elements, works on them as `Real`s and stacks the results, which
/// is how small systems are written. Nothing if it is made in another way.
std::optional<Tensor> Sensitivity::through_elements(Mark begin, const Tensor& result) {
    Tape& tape = *recorder.tape;
    const Slot output = operand(result).slot;
    const Mark end = tape.mark();
    const auto [state, state_derivative] = seeds_.front();
    if (result.dtype() != f64 || state_derivative->dtype() != f64) return std::nullopt;
    make_room(end.scalar);
    Slot next = begin.scalar;
    for (std::size_t position = begin.entry; position < end.entry; ++position) {
        const Tape::Entry& entry = tape.entry(position);
        if (!run_records(entry, next)) break;
        if (entry.node == nullptr) continue;
        const Node& node = *entry.node;
        const std::span<const Operand> operands = node.operands();
        if (node.kind == Node::Kind::elements && operands[0].slot == state && node.output == next) {
            std::copy_n(in<double>(*state_derivative), result.size(), &scalars_[next - first_]);
            next += static_cast<Slot>(result.size());
            continue;
        }
        const bool stacks_result = node.kind == Node::Kind::tensor && node.output == output &&
                                   node.name == std::string_view("stack") && operands[0].scalar;
        if (!stacks_result || next != end.scalar || position + 1 != end.entry) break;
        Tensor derivative = uninitialised_like(result, f64);
        std::transform(operands.begin(), operands.end(), out<double>(derivative),
                       [&](const Operand& element) { return finite_or_zero(element.scale * of_scalar(element.slot)); });
        return derivative;
    }
    return std::nullopt;
}

Tensor Sensitivity::through_excerpt(Mark begin, const Tensor& result, bool recorded) {
    // A slope that is not finite has its step rejected anyway.
    if (!is_tracked(result) || std::isnan(in_tolerances(result, result, result, {}))) return zeros_like(result);
    const Excerpt steps(begin, result);
    if (recorded) {
        const Tensor derivative = by_transposing(steps, result);
        return where(isfinite(derivative), derivative, 0);
    }
    const Pause pause;
    if (result.size() > thresholds.states_swept_singly) {
        try {
            if (Tensor derivative = by_transposing(steps, result); all_true(isfinite(derivative))) return derivative;
        } catch (const Error&) {
            // Some rule cannot be transposed. Any other error comes again below.
        }
    }
    return by_rows(steps, result);
}

const Tensor& Sensitivity::of_variable(const Excerpt& steps, Slot slot) {
    for (const auto& [state, derivative] : seeds_) {
        if (state == slot) return *derivative;
    }
    const auto [place, is_new] = directions_.try_emplace(slot);
    if (is_new) place->second = irregular(steps.original(slot).shape, steps.original(slot).dtype, slot);
    return place->second;
}

Tensor Sensitivity::by_rows(const Excerpt& steps, const Tensor& result) {
    Tensor derivative = uninitialised_like(result, result.dtype());
    Index row = 0;
    steps.call().pull_back_basis([&](const Adjoints& adjoints) {
        double total = 0;
        for (const auto& [original, slot] : steps.inputs()) {
            if (!adjoints.reached({slot, original.scalar})) continue;
            total += original.scalar ? finite_or_zero(value(adjoints.of_scalar(slot)) * of_scalar(original.slot))
                                     : finite_dot(adjoints.of_tensor(slot), of_variable(steps, original.slot));
        }
        write_element(derivative, row++, total);
    });
    return derivative;
}

/// As `jvp` does it: a sweep is linear in its seed, so its gradient in the seed is the derivative along the direction.
Tensor Sensitivity::by_transposing(const Excerpt& steps, const Tensor& result) {
    Call transposed("solve_ode");
    const Tensor seed = transposed.watch(zeros_like(result));
    const Slot seed_slot = operand(seed).slot;
    const Adjoints adjoints = steps.call().pull_back(seed);
    Real total = 0;
    for (const auto& [original, slot] : steps.inputs()) {
        if (!adjoints.reached({slot, original.scalar})) continue;
        if (original.scalar) {
            total += adjoints.of_scalar(slot) * of_scalar(original.slot);
        } else {
            const Tensor& direction = of_variable(steps, original.slot);
            total += sum(reshape(adjoints.of_tensor(slot), direction.shape()) * direction);
        }
    }
    transposed.finish(total);
    return transposed.gradient().of_tensor(seed_slot);
}

}  // namespace ebb::detail
