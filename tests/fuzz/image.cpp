// Any bytes give an `Error`, or an image with the channels that were asked for.

#include "ebb/io/image.hpp"

#include <cstdlib>

#include "ebb/core/memory.hpp"
#include "support/files.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): the name is libFuzzer's.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    static const TemporaryFolder folder;
    ebb::set_memory_limit(std::size_t{1} << 29);  // A few kilobytes may rightly hold a huge blank image.
    const int channels = 1 + static_cast<int>(size % 4);
    try {
        const ebb::Tensor image = ebb::read_image(folder.write("input", {data, data + size}), channels);
        if (image.rank() != 3 || image.shape(0) != channels || image.size() == 0) std::abort();
    } catch (const ebb::Error&) {
        return 0;
    }
    return 0;
}
