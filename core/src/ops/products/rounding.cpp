#include "ebb/core/detail/ops/rounding.hpp"

#include <cstdlib>
#include <string_view>

#include "ebb/core/detail/base/thresholds.hpp"
#include "ebb/core/instruction_set.hpp"
#include "kernels/layout/copy.hpp"

namespace ebb::detail {
namespace {

bool environment_forces_bf16() {
    const char* given = std::getenv("EBB_FORCE_BF16");
    const std::string_view setting = given != nullptr ? given : "";
    if (!setting.empty() && setting != "0" && setting != "1")
        fail("EBB_FORCE_BF16: expected 0 or 1, got '{}'", setting);
    return setting == "1";
}

Tensor rounded_copy(const Tensor& x) {
    Tensor copy = uninitialised_like(x, bf16);
    convert(f32, in<float>(x), x.size(), bf16, out<void>(copy));
    return copy;
}

}  // namespace

bool rounds_to_bf16() {
    static const bool always = environment_forces_bf16() || has_fast_bf16();
    return always || thresholds.forces_bf16;
}

Tensor MixedPrecision::rounded(const Tensor& x) {
    // Holding the source keeps it from changing in place. Once nobody else holds it, it cannot be asked for again.
    std::erase_if(copies_, [](const Copy& copy) {
        return storage_of(copy.source).references.load(std::memory_order_acquire) == 1;
    });

    for (const Copy& copy : copies_) {
        if (&storage_of(copy.source) == &storage_of(x)) return copy.rounded;
    }
    return copies_.emplace_back(Copy{stop_gradient(x), rounded_copy(x)}).rounded;
}

Tensor rounded_operand(const Tensor& x) {
    if (x.dtype() == bf16) return stop_gradient(x);
    MixedPrecision* const running = thread_context.mixed_precision;
    return running != nullptr ? running->rounded(x) : rounded_copy(x);
}

}  // namespace ebb::detail
