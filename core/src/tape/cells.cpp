// Cells as the tape sees them. The handles that users hold are in trees/.

#include <mutex>

#include "base/spin_lock.hpp"
#include "ebb/core/detail/tape/call.hpp"
#include "ebb/core/detail/tape/interceptor.hpp"

namespace ebb::detail {

void Cell::destroy() noexcept { delete this; }

Tensor Cell::locked_snapshot() const {
    const std::lock_guard lock(lock_of(this));
    return tensor;
}

Id Cell::new_origin() const {
    static constinit std::atomic<Id> count{0};
    const Id fresh = 1 + count.fetch_add(1, std::memory_order_relaxed) % (first_tape_id - 1);
    Id known = 0;
    return given_origin.compare_exchange_strong(known, fresh, std::memory_order_relaxed) ? fresh : known;
}

void Cell::replace(Tensor next) {
    if (is_origin(id_of(next))) set_id(next, 0);  // a write copies values, and ties nothing to their source
    settle(storage_of(next));
    const std::lock_guard lock(lock_of(this));
    std::swap(tensor, next);
    unused = false;
}

void Cell::require_writable(const char* op) const {
    if (users.load(std::memory_order_acquire) >= call) {
        fail("{}: cannot write a parameter of shape {} while it is being differentiated", op, tensor.shape());
    }
}

Tensor read_cell(const Cell& cell) {
    Interceptor* const interceptor = thread_context.interceptor;
    Tensor x = interceptor != nullptr ? interceptor->read(cell) : cell.snapshot();
    if (recorder.call != nullptr) {
        if (const Id id = recorder.call->id_of(cell); id != 0) {
            set_id(x, id);
            // For `param[i]` in a loop. `x` may outlive a branch, and so must not have a block that was made on it.
            const auto slot = static_cast<Slot>(id - recorder.base);
            if (recorder.variables[slot].first != 0) shortcut_of(x).first = recorder.call->original(slot).first;
        }
    } else if (cell.trainable && !recorder.paused) {
        set_id(x, cell.id_outside_calls());
    }
    return x;
}

bool is_differentiated(Id origin) { return recorder.call != nullptr && recorder.call->differentiates(origin); }

}  // namespace ebb::detail
