// Any text gives an `Error`, or what plain loops give. The first byte picks the shapes.

#include <cstdlib>
#include <set>

#include "ops/einsum_case.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): the name is libFuzzer's.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    // More letters or operands would only make the loops long, and their sums inexact.
    if (size == 0 || size > 32 || std::set(data + 1, data + size).size() > 11) return 0;
    const ebb::testing::EinsumCase given({data + 1, data + size}, ebb::Rng(data[0]));
    ebb::Tensor y;
    try {
        y = ebb::einsum(given.equation, given.operands);
    } catch (const ebb::Error& error) {
        if (!std::string_view(error.what()).starts_with("einsum")) std::abort();
        return 0;
    }
    const ebb::Tensor expected = given.by_loops();
    if (y.shape() != expected.shape() || y.to_vector() != expected.to_vector()) std::abort();
    return 0;
}
