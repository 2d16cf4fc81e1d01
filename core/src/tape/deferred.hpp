#pragma once

#include <memory>
#include <mutex>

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
        publish_data(storage, out<void>(whole));
    }

protected:
    /// Runs once, under the lock.
    virtual Tensor expand(const Shape& shape) = 0;

    std::mutex mutex;
    Tensor whole;
};

template <std::derived_from<Deferred> Kind>
Tensor deferred(std::unique_ptr<Kind> pending, const Shape& shape, DType dtype) {
    return adopt(new_pending(shape, dtype, Kind::form, Owner::outside, std::move(pending)));
}

/// Null unless `x` was made in the form that `Kind` stands for.
template <std::derived_from<Deferred> Kind>
Kind* form_of(const Tensor& x) {
    return storage_of(x).form == Kind::form ? static_cast<Kind*>(storage_of(x).pending) : nullptr;
}

}  // namespace ebb::detail
