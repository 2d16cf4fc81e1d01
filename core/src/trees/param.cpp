#include "ebb/core/param.hpp"

#include "ebb/core/create.hpp"
#include "ebb/core/detail/call.hpp"
#include "ebb/core/math.hpp"
#include "tape/intercept.hpp"

namespace ebb {

using namespace detail;

constinit thread_local Interceptor* detail::interceptor = nullptr;

void Cell::destroy() noexcept { delete this; }

void Cell::require_writable(const char* op) const {
    if (users.load(std::memory_order_acquire) >= call) {
        fail("{}: cannot write a parameter of shape {} while it is being differentiated", op, tensor.shape());
    }
}

Tensor detail::read_cell(const Cell& cell) {
    Tensor x = interceptor != nullptr ? interceptor->read(cell) : cell.tensor;
    if (recorder.call != nullptr) {
        if (const Id id = recorder.call->id_of(cell); id != 0) set_id(x, id);
    }
    return x;
}

void CellHandle::assign(const char* kind, Tensor tensor) {
    if (tensor.shape() != shape() || tensor.dtype() != dtype()) {
        fail("{0}: expected a tensor of {1}{2}, got {3}{4}; assign a new {0} to replace the cell", kind, dtype(),
             shape(), tensor.dtype(), tensor.shape());
    }
    if (interceptor != nullptr && interceptor->write(*cell_, tensor)) return;
    cell_->require_writable(kind);
    data_of(storage_of(tensor));  // threads share cells, so nothing in one may be deferred
    cell_->tensor = std::move(tensor);
    cell_->unused = false;
}

Param::Param(Tensor initial) : CellHandle(std::move(initial)) { require_floating("Param", cell_of(*this).tensor); }

Mode::Mode() : State(ones({}, boolean)) {}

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
