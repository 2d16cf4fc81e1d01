#include "kernels/images/direct_tiles.hpp"

#include <algorithm>
#include <array>

#include "kernels/tuned/transpose.hpp"
#include "kernels/tuned/winograd.hpp"

namespace ebb::detail::EBB_SET {
namespace {

using simd::Vec;

/// With 6 rows, a tile takes three quarters of the registers.
constexpr Index widest_tile = simd::registers / 8;

/// The vectors that this many terms read stay in the first-level cache, while the tiles of all rows use them.
constexpr Index deepest_pass = 192;

/// Asks for a product's upcoming images a few lines at a time, since a burst would stall the arithmetic.
template <class T>
class Fetcher {
public:
    static constexpr Index terms_between = 16;

    /// For a product whose tiles sum that many terms in all.
    Fetcher(const UpcomingImage<T> (&images)[2], Index terms) : left_{images[0], images[1]} {
        for (int i = 0; i < 2; ++i) shares_[i] = std::min(images[i].count * terms_between / (terms + 1) + 1, 4 * line);
    }

    EBB_INLINE void fetch_some() {
        EBB_UNROLL for (int i = 0; i < 2; ++i) {
            UpcomingImage<T>& left = left_[i];
            for (owed_[i] += shares_[i]; owed_[i] >= line && left.count >= line; owed_[i] -= line) {
                __builtin_prefetch(left.begin, 0, 2);
                left = {left.begin + line, left.count - line};
            }
        }
    }

private:
    static constexpr Index line = 64 / sizeof(T);

    UpcomingImage<T> left_[2];
    Index shares_[2]{}, owed_[2]{};
};

/// `rows` by `vectors` of c, summed in registers. `last_lanes` is that of a lanewise product.
template <bool lanewise, Index rows, Index vectors, class T>
[[gnu::noinline]] void direct_tile(const IndexedProduct<T>& p, Index row, Index vector, Index last_lanes,
                                   Fetcher<T>& fetcher) {
    constexpr Index lanes = Vec<T>::lanes;
    const T *a[rows], *b[vectors];
    EBB_UNROLL for (Index r = 0; r < rows; ++r) a[r] = p.a + p.rows[row + r];
    EBB_UNROLL for (Index v = 0; v < vectors; ++v) b[v] = p.b + p.vectors[vector + v];

    Vec<T> sums[rows][vectors] = {};
    const auto add = [&](TermOffsets term, auto part) __attribute__((always_inline)) {
        Vec<T> columns[vectors];
        EBB_UNROLL for (Index v = 0; v < vectors; ++v) columns[v] = part.load(b[v] + term.b);
        EBB_UNROLL for (Index r = 0; r < rows; ++r) {
            const Vec<T> factor = lanewise ? part.load(a[r] + term.a) : Vec<T>(a[r][term.a]);
            EBB_UNROLL for (Index v = 0; v < vectors; ++v) sums[r][v] += factor * columns[v];
        }
    };
    const bool ends_short = lanewise && last_lanes != lanes;
    const TermOffsets* const end = p.terms + p.depth - (ends_short ? 1 : 0);
    for (const TermOffsets* term = p.terms; term != end;) {
        fetcher.fetch_some();
        const TermOffsets* const pause = term + std::min(end - term, Index{Fetcher<T>::terms_between});
        for (; term != pause; ++term) add(*term, simd::Part<T, true>{0, lanes});
    }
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
    return std::array{direct_tile<lanewise, rows, v + 1, T>...};
}
(std::make_integer_sequence<int, widest_tile>{});

/// Calls `body(first row, tiles by width)` down a product: with tiles of 6 rows, and lower ones for what those leave.
template <bool lanewise, class T>
EBB_INLINE void each_tile_row(Index height, auto body) {
    for (Index row = 0; row < height;) {
        const Index left = height - row, rows = left >= 9 || left == 6 ? 6 : left >= 4 ? 4 : left == 3 ? 3 : 1;
        body(row, rows == 6   ? tiles_by_width<lanewise, 6, T>
                  : rows == 4 ? tiles_by_width<lanewise, 4, T>
                  : rows == 3 ? tiles_by_width<lanewise, 3, T>
                              : tiles_by_width<lanewise, 1, T>);
        row += rows;
    }
}

/// Calls `body(first vector, vectors)` across a product. A lone vector at the end would keep too few sums going, so the
/// last two tiles share what is left.
template <class T>
EBB_INLINE void each_tile_column(Index width, auto body) {
    for (Index vector = 0, vectors = (width - 1) / Vec<T>::lanes + 1; vector < vectors;) {
        const Index left = vectors - vector, count = left <= widest_tile ? left : std::min(widest_tile, (left + 1) / 2);
        body(vector, count);
        vector += count;
    }
}

template <class T>
Fetcher<T> fetcher_for(const IndexedProduct<T>& p) {
    return {p.upcoming, ((p.height + 5) / 6) * ((p.width - 1) / (widest_tile * Vec<T>::lanes) + 1) * p.depth};
}

template <class T>
void multiply_indexed(const IndexedProduct<T>& p) {
    Fetcher<T> fetcher = fetcher_for(p);
    const Index passes = (p.depth - 1) / deepest_pass + 1, depth = (p.depth + passes - 1) / passes;
    each_tile_column<T>(p.width, [&](Index vector, Index count) {
        IndexedProduct<T> pass = p;
        for (Index i = 0; i < passes; ++i, pass.terms += pass.depth, pass.adds = true) {
            pass.depth = std::min(depth, p.depth - i * depth);
            each_tile_row<false, T>(
                p.height, [&](Index row, const auto& tiles) { tiles[count - 1](pass, row, vector, 0, fetcher); });
        }
    });
}

/// Here `a` is the larger part of what a tile reads, so it is what stays in the cache.
template <class T>
void multiply_lanewise(const IndexedProduct<T>& p, Index last_lanes) {
    Fetcher<T> fetcher = fetcher_for(p);
    each_tile_row<true, T>(p.height, [&](Index row, const auto& tiles) {
        each_tile_column<T>(p.width,
                            [&](Index vector, Index count) { tiles[count - 1](p, row, vector, last_lanes, fetcher); });
    });
}

/// Calls `move(from, to, count)` for each run of each plane.
template <class T>
EBB_INLINE void each_run(const CopyRuns runs, const T* from, T* to, auto move) {
    for (Index plane = 0; plane < runs.planes; ++plane, from += runs.from_stride, to += runs.to_stride) {
        for (const CopyRun* run = runs.begin; run != runs.end; ++run) move(from + run->from, to + run->to, run->count);
    }
}

template <class T>
void gather_runs(const CopyRuns& runs, Index step, const T* source, T* target) {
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
void interleave_runs(const CopyRuns& runs, Index ways, Index distance, const T* source, T* target) {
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
void add_to_planes(const T* bias, Index count, Index area, T* planes) {
    for (Index i = 0; i < count; ++i, planes += area) {
        const T shift = bias[i];
        simd::for_each_part<T>(0, area, [=](auto part) { part.store(planes, part.load(planes) + shift); });
    }
}

template <class T>
constexpr DirectKernels<T> direct_kernels{Vec<T>::lanes,   multiply_indexed,         multiply_lanewise, gather_runs,
                                          interleave_runs, simd::transpose<true, T>, add_to_planes,     winograd_bands};

}  // namespace
}  // namespace ebb::detail::EBB_SET

EBB_PROVIDE(direct_kernels<float>)
EBB_PROVIDE(direct_kernels<double>)
