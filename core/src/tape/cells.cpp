// Cells as the tape sees them. The handles that users hold are in trees/.

#include <thread>

#include "ebb/core/detail/tape/call.hpp"
#include "tape/intercept.hpp"

namespace ebb::detail {
namespace {

/// It is held for a few instructions.
class CellLock {
public:
    explicit CellLock(const Cell& cell) : flag_(cell.locked) {
        while (flag_.test_and_set(std::memory_order_acquire)) std::this_thread::yield();
    }
    CellLock(const CellLock&) = delete;
    CellLock& operator=(const CellLock&) = delete;
    ~CellLock() { flag_.clear(std::memory_order_release); }

private:
    std::atomic_flag& flag_;
};

}  // namespace

constinit thread_local Interceptor* interceptor = nullptr;

void Cell::destroy() noexcept { delete this; }

Tensor Cell::locked_snapshot() const {
    const CellLock lock(*this);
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
    const CellLock lock(*this);
    std::swap(tensor, next);
    unused = false;
}

void Cell::require_writable(const char* op) const {
    if (users.load(std::memory_order_acquire) >= call) {
        fail("{}: cannot write a parameter of shape {} while it is being differentiated", op, tensor.shape());
    }
}

Tensor read_cell(const Cell& cell) {
    Tensor x = interceptor != nullptr ? interceptor->read(cell) : cell.snapshot();
    if (recorder.call != nullptr) {
        if (const Id id = recorder.call->id_of(cell); id != 0) set_id(x, id);
    } else if (cell.trainable && !recorder.paused) {
        set_id(x, cell.id_outside_calls());
    }
    return x;
}

bool is_differentiated(Id origin) { return recorder.call != nullptr && recorder.call->differentiates(origin); }

}  // namespace ebb::detail
