#pragma once

#include <memory>
#include <mutex>
#include <typeinfo>

#include "ebb/core/tensor.hpp"

namespace ebb::detail {

/// A tensor in a cheaper form, which some ops can use as it is. Anything else that reads it gets its elements.
/// They are read-only, so that the form stays true, and what those ops do never depends on who has read them.
class Deferred : public Pending {
public:
    void compute(Storage& storage) final {
        const std::lock_guard lock(mutex);
        if (!is_pending(storage)) return;
        whole = expand(storage.shape);
        storage.data.store(out<void>(whole), std::memory_order_release);
    }

protected:
    /// Runs once, under the lock.
    virtual Tensor expand(const Shape& shape) = 0;

    std::mutex mutex;
    Tensor whole;
};

inline Tensor deferred(std::unique_ptr<Deferred> form, const Shape& shape, DType dtype) {
    Tensor x = adopt(new_header(shape, element_count(shape), dtype));
    storage_of(x).read_only = true;
    storage_of(x).pending = form.release();
    return x;
}

/// Null unless `x` was made in this form.
template <class Form>
Form* form_of(const Tensor& x) {
    Pending* pending = storage_of(x).pending;
    return pending != nullptr && typeid(*pending) == typeid(Form) ? static_cast<Form*>(pending) : nullptr;
}

}  // namespace ebb::detail
