#include "kernels/layout/remap.hpp"

#include <cstring>

#include "ebb/core/detail/base/parallel.hpp"

namespace ebb::detail::EBB_SET {
namespace {

/// Each mover has `run(source, step, result, count)` for elements that have a source, and `blank` for the others.
/// `one(block, source, result)` is either of those for one element, whose source counts from the start of its block.
template <class T>
struct Copier {
    const T* source;
    T* result;
    T filler;

    void run(Index from, Index step, Index to, Index count) const {
        const T* __restrict read = source + from;
        T* __restrict written = result + to;
        if (step == 1) {
            std::memcpy(written, read, static_cast<std::size_t>(count) * sizeof(T));
        } else if (step == 0) {
            Copier{source, result, *read}.blank(to, count);
        } else {
#pragma omp simd
            for (Index i = 0; i < count; ++i) written[i] = read[-i];
        }
    }
    void blank(Index to, Index count) const {
        T* const written = result + to;
        const T element = filler;
#pragma omp simd
        for (Index i = 0; i < count; ++i) written[i] = element;
    }
    void one(Index block, Index from, Index to) const {
        result[to] = from == Stretch::blank ? filler : source[block + from];
    }
};

template <class T>
struct Adder {
    T* source;
    const T* result;

    void run(Index from, Index step, Index to, Index count) const {
        T* __restrict sums = source + from;
        const T* __restrict terms = result + to;
        if (step == 1) {
#pragma omp simd
            for (Index i = 0; i < count; ++i) sums[i] += terms[i];
        } else if (step == 0) {
            for (Index i = 0; i < count; ++i) *sums += terms[i];
        } else {
#pragma omp simd
            for (Index i = 0; i < count; ++i) sums[-i] += terms[i];
        }
    }
    void blank(Index, Index) const {}
    void one(Index block, Index from, Index to) const {
        if (from != Stretch::blank) source[block + from] += result[to];
    }
};

/// Writes down where each element comes from.
struct Lister {
    Index* sources;

    void run(Index from, Index step, Index to, Index count) const {
        for (Index i = 0; i < count; ++i) sources[to + i] = from + i * step;
    }
    void blank(Index to, Index count) const { run(Stretch::blank, 0, to, count); }
};

template <class Mover>
void move_along(const Mover& mover, const AxisMap* axis, const AxisMap* last, Index from, Index to) {
    for (const Stretch& stretch : axis->stretches) {
        if (stretch.count == 0) continue;
        const Index start = from + stretch.first * axis->source_stride, size = stretch.count * axis->stride;
        if (stretch.first == Stretch::blank) {
            mover.blank(to, size);
        } else if (axis == last && (stretch.step == 1 || axis->stride == 1)) {
            mover.run(start, stretch.step, to, size);
        } else {
            for (Index i = 0; i < stretch.count; ++i) {
                const Index source = start + i * stretch.step * axis->source_stride, result = to + i * axis->stride;
                axis == last ? mover.run(source, 1, result, axis->stride)
                             : move_along(mover, axis + 1, last, source, result);
            }
        }
        to += size;
    }
}

template <class Mover>
void move_blocks(const Mover& mover, const Remapping& map) {
    // A short block would cost more to walk than to move, so it is walked once for all.
    if (constexpr Index longest_listed = 16; map.block <= longest_listed) {
        Index sources[longest_listed];
        move_along(Lister{sources}, map.axes, map.axes + map.rank - 1, 0, 0);
        return parallel_for(map.blocks, 0.5 * static_cast<double>(map.block), [&](Index begin, Index end) {
            const Mover own = mover;
            for (Index i = begin, block = map.block, source_block = map.source_block; i < end; ++i) {
                for (Index j = 0; j < block; ++j) own.one(i * source_block, sources[j], i * block + j);
            }
        });
    }
    parallel_for(map.blocks, 0.2 * static_cast<double>(map.block), [&](Index begin, Index end) {
        for (Index i = begin; i < end; ++i) {
            move_along(mover, map.axes, map.axes + map.rank - 1, i * map.source_block, i * map.block);
        }
    });
}

void copy_remapped(DType dtype, const Remapping& map, const void* source, const void* filler, void* result) {
    with_stored_type(dtype == boolean ? u8 : dtype, [&]<class T>(T) {
        move_blocks(Copier<T>{static_cast<const T*>(source), static_cast<T*>(result), *static_cast<const T*>(filler)},
                    map);
    });
}

void add_remapped(DType dtype, const Remapping& map, const void* result, void* source) {
    with_float_type(dtype, [&]<class T>(T) {
        move_blocks(Adder<T>{static_cast<T*>(source), static_cast<const T*>(result)}, map);
    });
}

constexpr RemapKernels remap_kernels{copy_remapped, add_remapped};

}  // namespace
}  // namespace ebb::detail::EBB_SET

EBB_PROVIDE(remap_kernels)
