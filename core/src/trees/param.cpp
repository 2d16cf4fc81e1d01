#include "ebb/core/param.hpp"

#include "ebb/core/create.hpp"
#include "ebb/core/detail/call.hpp"
#include "ebb/core/math.hpp"
#include "tape/intercept.hpp"

namespace ebb {

using namespace detail;

void CellHandle::assign(const char* kind, Tensor tensor) {
    if (const Tensor old = cell_->snapshot(); tensor.shape() != old.shape() || tensor.dtype() != old.dtype()) {
        fail("{0}: expected a tensor of {1}{2}, got {3}{4}; assign a new {0} to replace the cell", kind, old.dtype(),
             old.shape(), tensor.dtype(), tensor.shape());
    }
    if (interceptor != nullptr && interceptor->write(*cell_, tensor)) return;
    cell_->require_writable(kind);
    cell_->replace(std::move(tensor));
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
