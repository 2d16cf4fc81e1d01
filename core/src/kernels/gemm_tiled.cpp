// A tile of c lives in registers while rows of b stream past it, each multiplied by one broadcast element of a.
// So `a` may have any strides, and only `b` is ever repacked.

#include <algorithm>

#include "ebb/core/detail/pool.hpp"
#include "kernels/gemm_backends.hpp"
#include "kernels/transpose.hpp"

namespace ebb::detail {
namespace {

using simd::Vec;

/// The tile takes three quarters of the registers.
constexpr Index tile_rows = 6, tile_vectors = simd::registers / 8;

/// How many rows of b make a panel, which stays in the cache while every tile of its columns is computed.
constexpr Index panel_depth = 1024;

template <class T>
constexpr Index line = pool_alignment / sizeof(T);

/// The part of b that will be packed next. Each step of a tile asks for a little of it, so that it has come from
/// memory by then: step i of tile t asks for `first[i * step + t * tile_step]`.
template <class T>
struct Upcoming {
    const T* first = nullptr;
    Index step = 0, tile_step = 0, tiles = 0;
};

template <class T>
EBB_INLINE void finish(const Product<T>& p, Index row, Index column, Index count, Vec<T> sum) {
    if (p.scale != 1) sum *= p.scale;
    if (p.addend != nullptr) sum += Vec<T>::load(p.addend + row * p.addend_stride + column, count);
    sum.store(p.c + row * p.c_stride + column, count);
}

/// Computes `rows` rows at a time from `row` on, then what is left in fewer. `p.n` ends within the last vector.
template <Index rows, Index vectors, class T>
void tiles(const Product<T>& given, Index row, Upcoming<T> upcoming) {
    const Product<T> p = given;  // so that the compiler knows that stores to c leave it alone
    constexpr Index lanes = Vec<T>::lanes;
    const Index tail = p.n - (vectors - 1) * lanes;
    for (; row + rows <= p.m; row += rows) {
        Vec<T> sums[rows][vectors] = {};
        const T *a = p.a.from(row, 0).data, *b = p.b.data;
        const bool fetches = row / rows < upcoming.tiles;
        const T* wanted = fetches ? upcoming.first + row / rows * upcoming.tile_step : b;
        const Index wanted_step = fetches ? upcoming.step : 0;
        if (vectors == tile_vectors) {
            for (Index r = 0; r < rows; ++r) {
                for (Index j = 0; j <= p.n; j += line<T>) __builtin_prefetch(p.c + (row + r) * p.c_stride + j, 1);
            }
        }
        for (Index depth = 0; depth < p.k; ++depth, a += p.a.column_stride, b += p.b.row_stride) {
            if (vectors == tile_vectors) __builtin_prefetch(wanted + depth * wanted_step, 0, 2);
            Vec<T> b_row[vectors];
#pragma GCC unroll 4
            for (Index v = 0; v < vectors; ++v) {
                b_row[v] = v + 1 < vectors ? Vec<T>::load(b + v * lanes) : Vec<T>::load(b + v * lanes, tail);
            }
#pragma GCC unroll 8
            for (Index r = 0; r < rows; ++r) {
                const Vec<T> factor = a[r * p.a.row_stride];
#pragma GCC unroll 4
                for (Index v = 0; v < vectors; ++v) sums[r][v] += factor * b_row[v];
            }
        }
#pragma GCC unroll 8
        for (Index r = 0; r < rows; ++r) {
#pragma GCC unroll 4
            for (Index v = 0; v < vectors; ++v)
                finish(p, row + r, v * lanes, v + 1 < vectors ? lanes : tail, sums[r][v]);
        }
    }
    if constexpr (rows > 1) {
        if (row < p.m) tiles<rows == 6 ? 4 : rows / 2, vectors>(p, row, {});
    }
}

/// A product no wider than a tile.
template <Index vectors = tile_vectors, class T>
void panel(const Product<T>& p, const Upcoming<T>& upcoming = {}) {
    if constexpr (vectors > 1) {
        if (p.n <= (vectors - 1) * Vec<T>::lanes) return panel<vectors - 1>(p);
    }
    tiles<vectors <= 2 && simd::registers == 32 ? 8 : tile_rows, vectors>(p, 0, upcoming);
}

/// Each element as a dot product of contiguous runs, a vector of them at a time. With few rows in `a`, this beats
/// repacking a transposed `b`.
template <class T>
[[gnu::noinline]] void dot_products(const Product<T>& p) {
    constexpr Index lanes = Vec<T>::lanes;
    for (Index column = 0; column < p.n; column += lanes) {
        const Index count = std::min(lanes, p.n - column);
        for (Index row = 0; row < p.m; ++row) {
            Vec<T> sums[lanes] = {};
            const T* a = p.a.from(row, 0).data;
            simd::for_each_part<T>(
                0, p.k, [&](auto part) __attribute__((always_inline)) {
                    const Vec<T> a_part = part.load(a);
                    const T* b = p.b.from(0, column).data;
#pragma GCC unroll 16
                    for (Index i = 0; i < lanes; ++i, b += p.b.column_stride) {
                        if (i >= count) break;
                        sums[i] += a_part * part.load(b);
                    }
                });
            finish(p, row, column, count, sum_each(sums));
        }
    }
}

template <class T>
void pack(Matrix<T> b, Index depth, Index width, T* packed, Index stride) {
    if (b.column_stride != 1 && width > 1)
        return simd::transpose(b.data, b.column_stride, width, depth, packed, stride);
    for (Index row = 0; row < depth; ++row) {
        simd::for_each_part<T>(0, width,
                               [&](auto part) { part.store(packed + row * stride, part.load(b.from(row, 0).data)); });
    }
}

/// The `width` columns that start at `b`, for a product of `p`'s height and depth.
template <class T>
Upcoming<T> upcoming_panel(Matrix<T> b, Index width, const Product<T>& p) {
    if (b.column_stride == 1) return {b.data, b.row_stride, line<T>, width / line<T> + 1};
    if (b.column_stride != p.k) return {};  // the columns do not follow one another
    const Index tiles = std::max<Index>(1, p.m / tile_rows), step = std::min(line<T>, (width + tiles - 1) / tiles);
    return {b.data, step, step * p.k, (width + step - 1) / step};
}

/// Any product, a panel of b at a time.
template <class T>
[[gnu::noinline]] void by_panels(const Product<T>& p, bool transposed) {
    constexpr Index lanes = Vec<T>::lanes, width = tile_vectors * lanes;
    // A wide b is worth packing too once enough tiles read it: its rows then lie together, and aligned.
    const bool packs = transposed || (p.n > width && p.m > 4 * tile_rows && p.k > 8);
    const Index panels = std::max<Index>(1, (p.k + panel_depth - 1) / panel_depth), depth = (p.k + panels - 1) / panels;
    const Index packed_stride = std::min(width, (p.n + lanes - 1) / lanes * lanes);
    const Scratch<T> packed(packs ? depth * packed_stride : 0);
    for (Index start = 0; start == 0 || start < p.k; start += std::max<Index>(depth, 1)) {
        for (Index column = 0; column < p.n; column += width) {
            Product<T> part = p;
            part.n = std::min(width, p.n - column);
            part.k = std::min(depth, p.k - start);
            part.a = p.a.from(0, start);
            part.b = p.b.from(start, column);
            part.c += column;
            if (start > 0) {
                part.addend = part.c;
                part.addend_stride = p.c_stride;
            } else if (p.addend != nullptr) {
                part.addend += column;
            }
            if (packs) {
                pack(part.b, part.k, part.n, packed.data(), packed_stride);
                part.b = {packed.data(), packed_stride, 1};
            }
            const Index next = column + width;
            panel(part, next < p.n ? upcoming_panel(p.b.from(start, next), std::min(width, p.n - next), part)
                                   : Upcoming<T>{});
        }
    }
}

}  // namespace

template <class T>
void gemm_tiled(const Product<T>& p) {
    // The stride along an axis of length 1 means nothing.
    const bool transposed = p.b.column_stride != 1 && p.n > 1;
    const bool runs_are_contiguous = (p.a.column_stride == 1 && p.b.row_stride == 1) || p.k == 1;
    if (runs_are_contiguous && (transposed || p.n == 1) && p.m < 4) return dot_products(p);
    p.n <= tile_vectors* Vec<T>::lanes && !transposed && p.k <= panel_depth ? panel(p) : by_panels(p, transposed);
}

template void gemm_tiled(const Product<float>&);
template void gemm_tiled(const Product<double>&);

}  // namespace ebb::detail
