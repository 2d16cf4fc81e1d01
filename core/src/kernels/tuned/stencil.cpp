#include "kernels/stencil.hpp"

#include <algorithm>

#include "ebb/core/detail/base/parallel.hpp"
#include "kernels/tuned/transpose.hpp"

namespace ebb::detail::EBB_SET {
namespace {

using simd::Vec;

/// With 6 rows, a tile takes three quarters of the registers.
constexpr Index widest_tile = simd::registers / 8;

/// `rows` by `vectors` of c, summed in registers. `last_lanes` is that of a lanewise product.
template <bool lanewise, Index rows, Index vectors, class T>
[[gnu::noinline]] void stencil_tile(const IndexedProduct<T>& p, Index row, Index vector, Index last_lanes) {
    constexpr Index lanes = Vec<T>::lanes;
    const T *a[rows], *b[vectors];
    EBB_UNROLL for (Index r = 0; r < rows; ++r) a[r] = p.a + p.rows[row + r];
    EBB_UNROLL for (Index v = 0; v < vectors; ++v) b[v] = p.b + p.vectors[vector + v];

    Vec<T> sums[rows][vectors] = {};
    const auto add = [&](Term term, auto part) __attribute__((always_inline)) {
        Vec<T> columns[vectors];
        EBB_UNROLL for (Index v = 0; v < vectors; ++v) columns[v] = part.load(b[v] + term.b);
        EBB_UNROLL for (Index r = 0; r < rows; ++r) {
            const Vec<T> factor = lanewise ? part.load(a[r] + term.a) : Vec<T>(a[r][term.a]);
            EBB_UNROLL for (Index v = 0; v < vectors; ++v) sums[r][v] += factor * columns[v];
        }
    };
    const bool ends_short = lanewise && last_lanes != lanes;
    const Term* const end = p.terms + p.depth - (ends_short ? 1 : 0);
    for (const Term* term = p.terms; term != end; ++term) add(*term, simd::Part<T, true>{0, lanes});
    if (ends_short) add(*end, simd::Part<T, false>{0, last_lanes});

    // Copies, so that the compiler knows that stores to c leave them alone.
    const Index stride = p.c_stride, last = std::min(lanes, p.width - (vector + vectors - 1) * lanes);
    const bool adds = lanewise || p.adds;
    const T* const bias = lanewise ? nullptr : p.bias;
    T* c = p.c + row * stride + vector * lanes;
    EBB_UNROLL for (Index r = 0; r < rows; ++r, c += stride) {
        const Vec<T> shift = bias != nullptr ? bias[row + r] : 0;
        EBB_UNROLL for (Index v = 0; v < vectors; ++v) {
            const simd::Part<T, false> part{v * lanes, lanewise || v + 1 < vectors ? lanes : last};
            part.store(c, sums[r][v] + (adds ? part.load(c) : shift));
        }
    }
}

template <bool lanewise, Index rows, class T>
constexpr auto tiles_by_width = []<int... v>(std::integer_sequence<int, v...>) {
    return std::array{stencil_tile<lanewise, rows, v + 1, T>...};
}
(std::make_integer_sequence<int, widest_tile>{});

template <bool lanewise, class T>
void multiply_in_tiles(const IndexedProduct<T>& p, Index last_lanes) {
    constexpr Index line = 64 / sizeof(T);
    const Index vectors = (p.width + Vec<T>::lanes - 1) / Vec<T>::lanes;
    const Index panels = (vectors + widest_tile - 1) / widest_tile;
    const Index share = p.upcoming_count / (panels * ((p.height + 5) / 6)) + 1;
    Index fetched = 0, wanted = 0;
    for (Index row = 0; row < p.height;) {
        // Tiles of 6 rows and of 4, and of 1 for what those leave.
        const Index left = p.height - row, rows = left >= 6 && left != 8 ? 6 : left >= 4 ? 4 : 1;
        const auto& tiles = rows == 6   ? tiles_by_width<lanewise, 6, T>
                            : rows == 4 ? tiles_by_width<lanewise, 4, T>
                                        : tiles_by_width<lanewise, 1, T>;
        for (Index vector = 0; vector < vectors;) {
            // A lone vector at the end would keep too few sums going, so the last two tiles share what is left.
            const Index rest = vectors - vector;
            const Index width = rest <= widest_tile ? rest : std::min(widest_tile, (rest + 1) / 2);
            wanted = std::min(wanted + share, p.upcoming_count);
            for (; fetched < wanted; fetched += line) __builtin_prefetch(p.upcoming + fetched, 0, 2);
            tiles[width - 1](p, row, vector, last_lanes);
            vector += width;
        }
        row += rows;
    }
}

template <class T>
void multiply_indexed(const IndexedProduct<T>& p) {
    multiply_in_tiles<false>(p, 0);
}

/// Calls `move(from, to, count)` for each run of each plane.
template <class T>
EBB_INLINE void each_run(const Runs runs, const T* from, T* to, auto move) {
    for (Index plane = 0; plane < runs.planes; ++plane, from += runs.from_stride, to += runs.to_stride) {
        for (const Run* run = runs.begin; run != runs.end; ++run) move(from + run->from, to + run->to, run->count);
    }
}

template <class T>
void gather_runs(const Runs& runs, Index step, const T* source, T* target) {
    constexpr Index lanes = Vec<T>::lanes;
    if (step == 1) {
        each_run(runs, source, target,
                 [](const T* from, T* to, Index count) { Vec<T>::load(from, count).store(to, count); });
    } else if (step == 2) {
        each_run(runs, source, target, [](const T* from, T* to, Index count) {
            const Index reach = 2 * count - 1, low = reach < lanes ? reach : lanes;
            even_lanes(Vec<T>::load(from, low), Vec<T>::load(from + low, reach - low)).store(to, count);
        });
    } else {
        each_run(runs, source, target, [step](const T* from, T* to, Index count) {
            for (Index i = 0; i < count; ++i) to[i] = from[i * step];
        });
    }
}

template <class T>
void interleave_runs(const Runs& runs, Index ways, Index distance, const T* source, T* target) {
    each_run(runs, source, target, [=](const T* from, T* to, Index count) {
        if (ways == 2) {
            return simd::for_each_part<T>(0, count, [=](auto part) {
                const simd::Part<T, false> half{part.offset / 2, Vec<T>::lanes / 2};
                part.store(to, alternate_lanes(half.load(from), half.load(from + distance)));
            });
        }
        for (Index way = 0; way < ways; ++way, from += distance) {
            for (Index i = 0; way + i * ways < count; ++i) to[way + i * ways] = from[i];
        }
    });
}

template <class T>
void add_to_channels(const T* bias, AxisSplit split, T* images) {
    const Index area = split.inner;
    parallel_for(split.outer * split.length, 0.05 * static_cast<double>(area), [=](Index begin, Index end) {
        for (Index plane = begin; plane < end; ++plane) {
            const T shift = bias[plane % split.length];
            simd::for_each_part<T>(plane * area, (plane + 1) * area,
                                   [=](auto part) { part.store(images, part.load(images) + shift); });
        }
    });
}

template <class T>
constexpr StencilKernels<T> stencil_kernels{Vec<T>::lanes,  multiply_indexed, multiply_in_tiles<true, T>,
                                            gather_runs,    interleave_runs,  simd::transpose<true, T>,
                                            add_to_channels};

}  // namespace
}  // namespace ebb::detail::EBB_SET

EBB_PROVIDE(stencil_kernels<float>)
EBB_PROVIDE(stencil_kernels<double>)
