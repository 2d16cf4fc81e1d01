#pragma once

// What `add_lora` gives a `Dense`.

#include <memory>

#include "ebb/nn/layer.hpp"

namespace ebb {

/// A change of scale b a to a weight [out, in].
struct Lora {
    Param a;  ///< [rank, in]
    Param b;  ///< [out, rank]
    double scale = 1;
    EBB_FIELDS(a, b, scale)
};

/// A `Lora` that a layer may lack. It is copied as a `std::optional` is, but takes one word.
class OptionalLora {
public:
    OptionalLora() = default;
    OptionalLora(const Lora& lora) : held_(copy(lora)) {}
    OptionalLora(const OptionalLora& other) : held_(other.held_ != nullptr ? copy(*other.held_) : nullptr) {}
    OptionalLora& operator=(OptionalLora other) noexcept {
        held_.swap(other.held_);
        return *this;
    }

    bool has_value() const { return held_ != nullptr; }
    const Lora& operator*() const { return *held_; }
    const Lora* operator->() const { return held_.get(); }
    Lora* operator->() { return held_.get(); }

    bool ebb_is_skipped_by(const detail::Visitor& visitor) const {
        return held_ == nullptr && visitor.dense_finder == nullptr;
    }
    void ebb_walk(detail::Visitor& visitor);

private:
    // These are out of line, so that a layer without an adapter pays only for a test of the pointer.
    struct Delete {
        [[gnu::cold]] void operator()(Lora* lora) const noexcept;
    };
    [[gnu::cold]] static Lora* copy(const Lora& lora);

    std::unique_ptr<Lora, Delete> held_;
};

}  // namespace ebb
