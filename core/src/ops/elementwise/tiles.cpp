#include "ebb/core/detail/ops/tiles.hpp"

#include "ebb/core/detail/base/parallel.hpp"
#include "kernels/layout/copy.hpp"

namespace ebb::detail {

void for_each_tile(Tensor& result, const TileOperands& operands, double nanoseconds_each,
                   FunctionRef<void(Index, void*, const Tiles&)> kernel) {
    Tiles arrays{};
    bool broadcasts = false;
    for (std::size_t k = 0; k < operands.size(); ++k) {
        if (operands[k] == nullptr) continue;
        arrays[k] = in<void>(*operands[k]);
        broadcasts = broadcasts || operands[k]->size() != result.size();
    }
    const CopyKernels& copies = tuned<CopyKernels>();
    parallel_for(result.size(), nanoseconds_each, [&](Index first, Index end) {
        alignas(64) std::byte buffers[most_tile_operands][tile_length * sizeof(double)];
        const Index step = broadcasts ? tile_length : end - first;
        for (Index begin = first; begin < end; begin += step) {
            const Index count = std::min(step, end - begin);
            Tiles tiles{};
            for (std::size_t k = 0; k < operands.size(); ++k) {
                const Tensor* x = operands[k];
                if (x == nullptr) continue;
                tiles[k] = x->size() == result.size() ? advanced(arrays[k], x->dtype(), begin) : buffers[k];
                if (x->size() == result.size()) continue;
                if (x->size() != 1) {
                    const Strided view = Strided::broadcast(x->shape(), result.shape());
                    copies.copy_range(x->dtype(), view, arrays[k], begin, count, buffers[k]);
                } else if (begin == first) {  // later tiles find it in the buffer
                    copies.fill(x->dtype(), arrays[k], count, buffers[k]);
                }
            }
            kernel(count, advanced(out<void>(result), result.dtype(), begin), tiles);
        }
    });
}

}  // namespace ebb::detail
