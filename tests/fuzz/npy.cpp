// Any bytes give an `Error`, or a tensor with no more elements than there were bytes, which is written and read again.

#include "ebb/io/npy.hpp"

#include <cstdlib>

#include "support/files.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): the name is libFuzzer's.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    static const TemporaryFolder folder;
    ebb::Tensor x;
    try {
        x = ebb::read_npy(folder.write("input", {data, data + size}));
    } catch (const ebb::OutOfMemory&) {
        std::abort();
    } catch (const ebb::Error&) {
        return 0;
    }
    ebb::write_npy(folder / "copy", x);
    const ebb::Tensor copy = ebb::read_npy(folder / "copy");
    if (x.to_vector().size() > size || copy.shape() != x.shape() || copy.dtype() != x.dtype()) std::abort();
    return 0;
}
