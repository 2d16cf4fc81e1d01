#include "ebb/train/detail/batch_parts.hpp"

#include <zlib.h>

namespace ebb::detail {

std::uint32_t BatchParts::checksum(std::uint32_t previous) const {
    const auto add = [&](std::string_view text) {
        if (!text.empty()) previous = crc32_z(previous, reinterpret_cast<const Bytef*>(text.data()), text.size());
    };
    for (const Tensor* x : tensors) {
        add(fmt::format("{} {}", x->dtype(), x->shape()));
        if (x->size() > 0) add({in<char>(*x), static_cast<std::size_t>(x->size()) * element_bytes(x->dtype())});
    }
    add(bytes);
    return previous;
}

std::vector<Rows> rows_to_check(Index samples) {
    constexpr Index most = 1024, at_a_time = 16;
    const Index count = std::min(samples, most);
    std::vector<Rows> batches;
    for (Index i = 0; i < count; ++i) {
        if (i % at_a_time == 0) batches.emplace_back();
        batches.back().push_back(count == 1 ? 0 : i * (samples - 1) / (count - 1));
    }
    return batches;
}

}  // namespace ebb::detail
