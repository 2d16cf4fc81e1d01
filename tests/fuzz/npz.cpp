// Any bytes give an `Error`, or arrays that stay within the limit.

#include "ebb/io/npz.hpp"

#include <cstdlib>

#include "support/files.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): the name is libFuzzer's.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    static const TemporaryFolder folder;
    constexpr ebb::Index limit = 1 << 20;
    ebb::Index elements = 0;
    try {
        const auto arrays = ebb::read_npz(folder.write("input", {data, data + size}), {.max_bytes = limit});
        for (const auto& [name, array] : arrays) elements += array.size();
    } catch (const ebb::OutOfMemory&) {
        std::abort();
    } catch (const ebb::Error&) {
        return 0;
    }
    if (elements > limit) std::abort();
    return 0;
}
