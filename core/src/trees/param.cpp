#include "ebb/core/param.hpp"

#include "ebb/core/create.hpp"
#include "ebb/core/detail/tape/call.hpp"
#include "ebb/core/detail/tape/interceptor.hpp"
#include "ebb/core/indexing.hpp"
#include "ebb/core/math.hpp"

namespace ebb {

using namespace detail;

namespace {

/// A loss runs many times, so a write to a parameter that outlasts it would change the model at each call.
void require_assignable(const char* op, const Cell& cell) {
    if (!cell.is_state && recorder.outermost != 0 && cell.made_in != recorder.outermost) {
        fail(
            "{}: cannot write into a parameter of shape {} while a loss is being differentiated: all copies of its "
            "layer share it, so the model would change at each call. To give one copy another value, assign it a new "
            "cell: layer.weight = Param{{...}}",
            op, cell.tensor.shape());
    }
    cell.require_writable(op);
}

/// The tensor of `cell`, for a scatter that will replace it. It is moved out only if the scatter is sure to accept it.
Tensor lend(const char* op, Cell& cell, const Tensor& indices, const Tensor& values, Index axis) {
    if (thread_context.interceptor != nullptr) return read_cell(cell);
    require_assignable(op, cell);
    if (!is_outside_calls() || values.dtype() != cell.tensor.dtype()) return read_cell(cell);
    try {
        const Shape part = gather(cell.tensor, indices, axis).shape();
        if (broadcast_shapes(op, part, values.shape()) != part) return cell.tensor;
    } catch (const Error&) {
        return cell.tensor;  // The scatter will refuse it too, in its own words.
    }
    // Leaving a snapshot takes memory, which may run out.
    writable_data(cell.tensor);
    return std::move(cell.tensor);
}

template <class Scatter>
void scatter_into(const char* op, Scatter write, Cell& cell, const Tensor& indices, const Tensor& values, Index axis) {
    Tensor result = write(lend(op, cell, indices, values, axis), indices, values, axis);
    if (thread_context.interceptor != nullptr && thread_context.interceptor->write(cell, result)) return;
    require_assignable(op, cell);
    cell.tensor = std::move(result);
    cell.unused = false;
}

}  // namespace

void CellHandle::assign(const char* kind, Tensor tensor) {
    if (const Tensor old = cell_->snapshot(); tensor.shape() != old.shape() || tensor.dtype() != old.dtype()) {
        fail("{0}: expected a tensor of {1}{2}, got {3}{4}; assign a new {0} to replace the cell", kind, old.dtype(),
             old.shape(), tensor.dtype(), tensor.shape());
    }
    if (thread_context.interceptor != nullptr && thread_context.interceptor->write(*cell_, tensor)) return;
    require_assignable(kind, *cell_);
    cell_->replace(std::move(tensor));
}

void CellHandle::scatter(const Tensor& indices, const Tensor& values, Index axis) {
    scatter_into("scatter", ebb::scatter, *cell_, indices, values, axis);
}

void CellHandle::scatter_add(const Tensor& indices, const Tensor& values, Index axis) {
    scatter_into("scatter_add", ebb::scatter_add, *cell_, indices, values, axis);
}

Param::Param(Tensor initial) : CellHandle(std::move(initial)) {
    if (dtype() != bf16) require_floating("Param", cell_of(*this).tensor);
    cell_of(*this).trainable = true;
    settle(storage_of(cell_of(*this).tensor));
}

Mode::Mode() : State(ones({}, boolean)) { cell_of(*this).is_mode = true; }

void Mode::set_training(bool on) { assign("Mode", full({}, on ? 1 : 0, boolean)); }

Param& operator+=(Param& p, const Tensor& other) { return p = p.tensor() + other; }
Param& operator-=(Param& p, const Tensor& other) { return p = p.tensor() - other; }
Param& operator*=(Param& p, const Tensor& other) { return p = p.tensor() * other; }
Param& operator/=(Param& p, const Tensor& other) { return p = p.tensor() / other; }
Param& operator+=(Param& p, const Real& other) { return p = p.tensor() + other; }
Param& operator-=(Param& p, const Real& other) { return p = p.tensor() - other; }
Param& operator*=(Param& p, const Real& other) { return p = p.tensor() * other; }
Param& operator/=(Param& p, const Real& other) { return p = p.tensor() / other; }

}  // namespace ebb
