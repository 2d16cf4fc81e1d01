// Any bytes give a tensor within the limit, or an `Error`. A plain file never gives more elements than it has bytes.

#include "ebb/io/idx.hpp"

#include <cstdlib>

#include "support/files.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): the name is libFuzzer's.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    constexpr std::uint64_t max_bytes = 1 << 26;
    static const TemporaryFolder folder;
    try {
        const ebb::Tensor x = ebb::read_idx(folder.write("input", {data, data + size}), {.max_bytes = max_bytes});
        const std::size_t count = x.to_vector().size();
        const bool plain = data[0] == 0;
        if (count * ebb::detail::element_bytes(x.dtype()) > max_bytes || (plain && count > size)) std::abort();
    } catch (const ebb::OutOfMemory&) {
        std::abort();
    } catch (const ebb::Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer.
    }
    return 0;
}
