#include "kernels/strided.hpp"

#include <algorithm>

#include "ebb/core/detail/parallel.hpp"
#include "kernels/transpose.hpp"

namespace ebb::detail {
namespace {

template <class T>
void copy_run(const T* from, Index stride, Index count, T* to) {
    if constexpr (std::is_floating_point_v<T>) {
        // Runs are often a few elements long, where one masked move beats any loop.
        if (stride == 1) return simd::for_each_part<T>(0, count, [&](auto part) { part.store(to, part.load(from)); });
        if (stride == 0) return simd::for_each_part<T>(0, count, [to, x = *from](auto part) { part.store(to, x); });
    }
    for (Index i = 0; i < count; ++i) to[i] = from[i * stride];
}

std::array<Index, Shape::max_rank> contiguous_strides(const Shape& shape) {
    std::array<Index, Shape::max_rank> strides{};
    Index stride = 1;
    for (int axis = shape.rank(); axis-- > 0; stride *= shape[axis]) strides[axis] = stride;
    return strides;
}

}  // namespace

void Strided::push(Index length, Index stride) {
    if (length == 1) return;
    if (lengths_[rank_ - 1] != 1 && strides_[rank_ - 1] != length * stride) lengths_[rank_++] = 1;
    lengths_[rank_ - 1] *= length;
    strides_[rank_ - 1] = stride;
}

Strided Strided::broadcast(const Shape& from, const Shape& to) {
    const auto strides = contiguous_strides(from);
    Strided view;
    for (int axis = 0; axis < to.rank(); ++axis) {
        const int own = axis - (to.rank() - from.rank());
        view.push(to[axis], own < 0 || from[own] == 1 ? 0 : strides[own]);
    }
    return view;
}

Strided Strided::permuted(const Shape& from, const Shape& order) {
    const auto strides = contiguous_strides(from);
    Strided view;
    for (const Index axis : order) view.push(from[axis], strides[axis]);
    return view;
}

void Strided::copy(const void* array, DType dtype, Index begin, Index count, void* to) const {
    with_type(dtype, [&]<class T>(T) {
        for_each_run(begin, count, [&](Index done, Index offset, Index run, Index stride) {
            copy_run(static_cast<const T*>(array) + offset, stride, run, static_cast<T*>(to) + done);
        });
    });
}

Tensor Strided::apply(const Tensor& x, const Shape& shape) const {
    Tensor y = uninitialised(shape, x.dtype());
    if (y.size() == 0) return y;
    if (rank_ >= 2 && strides_[rank_ - 2] == 1 && strides_[rank_ - 1] > 1 && is_floating(x.dtype())) {
        // The last two axes are a transposed matrix, which moves a square of registers at a time.
        const Index rows = lengths_[rank_ - 1], columns = lengths_[rank_ - 2], area = rows * columns;
        with_float_type(x.dtype(), [&]<class T>(T) {
            for (Index begin = 0; begin < y.size(); begin += area) {
                for_each_run(begin, 1, [&](Index, Index offset, Index, Index stride) {
                    simd::transpose(in<T>(x) + offset, stride, rows, columns, out<T>(y) + begin, rows);
                });
            }
        });
        return y;
    }
    const void* from = in<void>(x);
    parallel_for(y.size(), 0.1, [&](Index begin, Index end) {
        copy(from, x.dtype(), begin, end - begin, out<std::byte>(y) + begin * element_bytes(x.dtype()));
    });
    return y;
}

void for_each_tile(const Tensor& result, const std::array<const Tensor*, most_tile_operands>& operands,
                   double nanoseconds_each, FunctionRef<void(Index, Index, const Tiles&)> kernel) {
    Tiles arrays{};
    bool broadcasts = false;
    for (std::size_t k = 0; k < operands.size(); ++k) {
        if (operands[k] == nullptr) continue;
        arrays[k] = in<void>(*operands[k]);
        broadcasts = broadcasts || operands[k]->size() != result.size();
    }
    parallel_for(result.size(), nanoseconds_each, [&](Index first, Index end) {
        alignas(64) std::byte buffers[most_tile_operands][tile_length * sizeof(double)];
        const Index step = broadcasts ? tile_length : end - first;
        for (Index begin = first; begin < end; begin += step) {
            const Index count = std::min(step, end - begin);
            Tiles tiles{};
            for (std::size_t k = 0; k < operands.size(); ++k) {
                const Tensor* x = operands[k];
                if (x == nullptr) continue;
                if (x->size() == result.size()) {
                    tiles[k] = static_cast<const std::byte*>(arrays[k]) + begin * element_bytes(x->dtype());
                    continue;
                }
                tiles[k] = buffers[k];
                if (x->size() == 1 && begin != first) continue;  // the buffer still holds it
                Strided::broadcast(x->shape(), result.shape()).copy(arrays[k], x->dtype(), begin, count, buffers[k]);
            }
            kernel(begin, count, tiles);
        }
    });
}

}  // namespace ebb::detail
