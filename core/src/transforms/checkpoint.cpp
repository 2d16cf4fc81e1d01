#include "ebb/core/checkpoint.hpp"

#include <algorithm>
#include <optional>

#include "ebb/core/create.hpp"
#include "ebb/core/detail/ops/apply.hpp"
#include "ebb/core/detail/ops/rounding.hpp"
#include "tape/tape.hpp"
#include "transforms/sandbox.hpp"

namespace ebb::detail {
namespace {

TensorOrReal as_constant(const TensorOrReal& x) {
    return std::visit([](const auto& held) { return TensorOrReal(stop_gradient(held)); }, x);
}

/// The first run, while the gradient call is paused. It notes what each cell held when it was first touched.
/// It records on a tape of its own, which is thrown away: so the function does just what it will do in the second run,
/// and whatever it hands out on the side has an id that gives it away.
class FirstRun final : public Interceptor {
public:
    FirstRun(CellValues& touched, Call& paused, Id paused_base)
        : touched_(touched), paused_(paused), paused_base_(paused_base) {}

    /// What the function gets for `x`.
    template <class X>
    X given(const X& x) {
        return is_paused(id_of(x)) ? call_.watch(stop_gradient(x)) : x;
    }

    /// The function's result as a constant.
    TensorOrReal finish(const TensorOrReal& y) {
        // A captured value that is returned as it is has met no op.
        std::visit([](const auto& held) { operand(held); }, y);
        paused_.forbid(recorder.base, std::max(recorder.next_id, recorder.base + tape_->next_variable()));
        return as_constant(y);
    }

    Tensor read(const Cell& cell) override {
        Tensor x = Interceptor::read(cell);
        if (touched_.find(cell) == nullptr) touched_.set(cell, x);
        if (!is_paused(id_of(x)) && !paused_.differentiates(cell)) return x;
        if (recorder.tape != tape_) return stop_gradient(x);
        if (watched_.find(cell) == nullptr) watched_.set(cell, call_.watch(stop_gradient(x)));
        return *watched_.find(cell);
    }

    bool write(Cell& cell, const Tensor& tensor) override {
        read(cell);
        return Interceptor::write(cell, tensor);
    }

    void note_untracked(Id id) override {
        if (is_paused(id)) {
            fail(
                "checkpoint: the function uses a tracked value that it was not given; pass it as a Tensor or Real "
                "argument");
        }
        paused_.note_untracked(id);
        Interceptor::note_untracked(id);
    }

private:
    bool is_paused(Id id) const { return (id & ~nested_bit) - paused_base_ < slot_limit; }

    CellValues& touched_;
    Call& paused_;
    Id paused_base_;
    Call call_{"checkpoint"};
    const Tape* tape_ = recorder.tape;
    CellValues watched_;
};

/// Tells a result from a different one without keeping it, and tolerates sums that were taken in another order.
class Fingerprint {
public:
    Fingerprint() = default;
    explicit Fingerprint(const Real& y) { add(value(y), 0); }
    explicit Fingerprint(const Tensor& y) : shape_(y.shape()) {
        const Index step = 1 + y.size() / most_samples;
        with_stored_type(y.dtype(), [&]<class T>(T) {
            for (Index i = 0; i < y.size(); i += step | 1) add(static_cast<double>(in<T>(y)[i]), i);
        });
    }

    bool differs_from(const Fingerprint& other) const {
        return shape_ != other.shape_ || std::abs(projection_ - other.projection_) > tolerance * std::sqrt(squares_);
    }

private:
    static constexpr Index most_samples = 4096;
    static constexpr double tolerance = 1e-4;

    void add(double element, Index position) {
        if (!std::isfinite(element)) return;
        const auto scrambled =
            static_cast<std::int64_t>(static_cast<std::uint64_t>(position + 1) * 0x9E3779B97F4A7C15ULL);
        projection_ += element * (static_cast<double>(scrambled) * 0x1p-63);
        squares_ += element * element;
    }

    Shape shape_;
    double projection_ = 0, squares_ = 0;
};

/// A checkpoint that has run once. Its inputs are the cells, and then the tensors and `Real`s among the arguments.
template <class Y>
struct Recomputation {
    static constexpr const char* name = "checkpoint";

    Y result(Many<Value>) { return std::move(first_result); }
    void save(Needs, const Y& y, Many<Value>) { fingerprint = Fingerprint(y); }

    void backward(Backward& back, const Y& dy) const {
        PoolVector<Operand> inputs;
        std::optional<Call> call;

        {
            // Even under `jvp` the run gets a tape of its own, so that only the sweep below is recorded.
            const Pause pause;
            call.emplace(name);

            const auto input = [&]<class X>(const X& x) {
                X given = back.needs(inputs.size()) ? call->watch(stop_gradient(x)) : stop_gradient(x);
                inputs.push_back(operand(given));
                return given;
            };
            try {
                Sandbox sandbox(rng);
                const MixedPrecision precision(mixed);
                for (const auto& [cell, tensor] : cells) sandbox.set(*cell, input(tensor));
                const Y y = std::get<Y>(work->run([&](const TensorOrReal& argument) {
                    return std::visit([&](const auto& x) { return TensorOrReal(input(x)); }, argument);
                }));
                if (fingerprint.differs_from(Fingerprint(y))) {
                    fail(
                        "checkpoint: the function gave another result when it was run again; what it captures must not "
                        "change, and it must draw from default_rng()");
                }
                call->finish(y);
            } catch (...) {
                call.reset();  // a call must end before the pause around it does
                throw;
            }
        }
        const Adjoints adjoints = call->pull_back(dy);
        for (std::size_t k = 0; k < inputs.size(); ++k) {
            if (inputs[k].slot == 0 || !adjoints.reached(inputs[k])) continue;
            inputs[k].scalar ? back.add(k, adjoints.of_scalar(inputs[k].slot))
                             : back.add(k, adjoints.of_tensor(inputs[k].slot));
        }
    }

    std::unique_ptr<const Recomputable> work;
    Rng rng;
    CellValues cells;
    Y first_result;
    Fingerprint fingerprint = {};
    bool mixed = thread_context.mixed_precision != nullptr;
};

}  // namespace

Tensor pack(std::span<const TensorOrReal> values) {
    PoolVector<Tensor> parts;
    PoolVector<Real> numbers;  // a run of them makes one part
    const auto end_run = [&] {
        if (!numbers.empty()) parts.push_back(stack(std::exchange(numbers, {})));
    };
    for (const TensorOrReal& value : values) {
        if (const Real* number = std::get_if<Real>(&value)) {
            numbers.push_back(*number);
        } else if (const auto& x = std::get<Tensor>(value); is_floating(x.dtype())) {
            end_run();
            parts.push_back(reshape(x, {x.size()}));
        }
    }
    end_run();
    if (std::any_of(parts.begin(), parts.end(), [](const Tensor& part) { return part.dtype() == f64; })) {
        for (Tensor& part : parts) part = cast(part, f64);
    }
    return parts.empty() ? Tensor{} : concat(parts);
}

void unpack_into(Tensor& value, const Tensor& packed, Index& offset) {
    if (!is_floating(value.dtype())) return;
    value = cast(segment(packed, offset, value.shape()), value.dtype());
    offset += value.size();
}

TensorOrReal run_checkpointed(std::unique_ptr<const Recomputable> work) {
    const Rng rng = default_rng();
    CellValues touched;
    PoolVector<TensorOrReal> arguments;
    const auto value_of = [](const TensorOrReal& x) {
        return std::visit([](const auto& held) { return Value(held); }, x);
    };

    TensorOrReal result = [&, paused = recorder.call, base = recorder.base] {
        const Pause pause;
        FirstRun first_run(touched, *paused, base);
        return first_run.finish(work->run([&](const TensorOrReal& argument) {
            arguments.push_back(argument);
            return std::visit([&](const auto& x) { return TensorOrReal(first_run.given(x)); }, argument);
        }));
    }();
    if (const Tensor* y = std::get_if<Tensor>(&result); y != nullptr && !is_floating(y->dtype())) return result;

    CellValues cells;
    for (const auto& [cell, tensor] : touched) {
        if (cell->users.load(std::memory_order_relaxed) == Cell::reference) continue;  // the function's own, and gone
        Tensor read = tensor;
        if (const Id id = recorder.call->id_of(*cell); id != 0) set_id(read, id);
        cells.set(*cell, std::move(read));
    }
    PoolVector<Value> inputs;
    for (const auto& entry : cells) inputs.emplace_back(entry.value);
    for (const TensorOrReal& argument : arguments) inputs.push_back(value_of(argument));

    const auto record = [&]<class Y>(Y& y) -> TensorOrReal {
        return apply(Recomputation<Y>{std::move(work), rng, std::move(cells), std::move(y)}, Many<Value>{inputs});
    };
    return std::visit(record, result);
}

}  // namespace ebb::detail
