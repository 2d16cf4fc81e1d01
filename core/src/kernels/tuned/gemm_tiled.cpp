// A tile of c lives in registers while rows of b stream past it, each multiplied by one broadcast element of a.
// So `a` may have any strides, and is repacked only if it is large and transposed.

#include <algorithm>

#include "ebb/core/detail/base/thresholds.hpp"
#include "ebb/core/detail/tensor/pool.hpp"
#include "kernels/products/gemm_backends.hpp"
#include "kernels/tuned/transpose.hpp"

namespace ebb::detail::EBB_SET {
namespace {

using simd::Vec;

/// The tile takes three quarters of the registers.
constexpr Index tile_rows = 6, tile_vectors = simd::registers / 8;

/// Each panel walks down all of `a` and c. If either is vast, that is done a block of rows at a time.
constexpr Index block_rows = 16 * tile_rows;

template <class T>
constexpr Index cache_line = pool_alignment / sizeof(T);

/// The part of b that will be packed next. Each step of a tile asks for a little of it, so that it has come from
/// memory by then: step i of tile t asks for `first[i * step + t * tile_step]`.
template <class T>
struct Upcoming {
    const T* first = nullptr;
    Index step = 0, tile_step = 0, tiles = 0;
};

/// Scales a vector of sums for the given place in c, and adds its addend.
template <class T, class B, class Part>
EBB_INLINE Vec<T> finished(const Product<T, T, B>& p, Index row, Part part, Vec<T> sum) {
    if (p.scale != 1) sum *= p.scale;
    return p.addend != nullptr ? sum + part.load(p.addend + row * p.addend_stride) : sum;
}

/// Computes `rows` rows at a time from `row` on, then what is left in fewer. `p.n` ends within the last vector, which
/// overlaps the one before instead of being masked. If it is the only one, the rows of b are padded to its length.
template <Index rows, Index vectors, class T>
void tiles(const Product<T>& given, Index row, Upcoming<T> upcoming) {
    const Product<T> p = given;  // so that the compiler knows that stores to c leave it alone
    constexpr Index lanes = Vec<T>::lanes;
    const auto column_of = [last = p.n - lanes](Index v) { return v == 0 || v + 1 < vectors ? v * lanes : last; };
    const auto part_of = [&](Index v) { return simd::Part<T, (vectors > 1)>{column_of(v), p.n}; };
    for (Index tile = 0; row + rows <= p.m; row += rows, ++tile) {
        Vec<T> sums[rows][vectors] = {};
        const T *a = p.a.from(row, 0).data, *b = p.b.data;
        const bool fetches = tile < upcoming.tiles;
        const T* wanted = fetches ? upcoming.first + tile * upcoming.tile_step : b;
        const Index wanted_step = fetches ? upcoming.step : 0;
        if (vectors == tile_vectors) {
            EBB_UNROLL for (Index r = 0; r < rows; ++r) {
                for (Index j = 0; j <= vectors * lanes; j += cache_line<T>)
                    __builtin_prefetch(p.c + (row + r) * p.c_stride + j, 1);
            }
        }
        for (Index depth = 0; depth < p.k; ++depth, a += p.a.column_stride, b += p.b.row_stride) {
            if (vectors == tile_vectors) __builtin_prefetch(wanted + depth * wanted_step, 0, 2);
            Vec<T> b_row[vectors];
            EBB_UNROLL for (Index v = 0; v < vectors; ++v) b_row[v] = Vec<T>::load(b + column_of(v));
            EBB_UNROLL for (Index r = 0; r < rows; ++r) {
                const Vec<T> factor = a[r * p.a.row_stride];
                EBB_UNROLL for (Index v = 0; v < vectors; ++v) sums[r][v] += factor * b_row[v];
            }
        }
        // All of the addend is read first, since it may be c itself.
        if (p.scale != 1 || p.addend != nullptr) {
            EBB_UNROLL for (Index r = 0; r < rows; ++r) {
                EBB_UNROLL for (Index v = 0; v < vectors; ++v) sums[r][v] =
                    finished(p, row + r, part_of(v), sums[r][v]);
            }
        }
        EBB_UNROLL for (Index r = 0; r < rows; ++r) {
            EBB_UNROLL for (Index v = 0; v < vectors; ++v) part_of(v).store(p.c + (row + r) * p.c_stride, sums[r][v]);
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
    tiles<2 * vectors <= tile_vectors ? 8 : tile_rows, vectors>(p, 0, upcoming);
}

/// Each row of c as a sum of rows of b, `terms` of them in a pass and then what is left in fewer. Where little is
/// reused, as for one row or an outer product, this walks memory in order and tiles would not.
template <Index terms = 4, class T>
[[gnu::noinline]] void sums_of_rows(Product<T> p) {
    for (; p.k >= terms; p = terms_of(p, terms, p.k - terms)) {
        for (Index row = 0; row < p.m; ++row) {
            Vec<T> factors[terms];
            EBB_UNROLL for (Index i = 0; i < terms; ++i) factors[i] = *p.a.from(row, i).data * p.scale;
            const auto pass = [&](auto start) __attribute__((always_inline)) {
                simd::for_each_part<T>(0, p.n, [&, c = p.c + row * p.c_stride](auto part) {
                    Vec<T> sum = start(part);
                    EBB_UNROLL for (Index i = 0; i < terms; ++i) sum += factors[i] * part.load(p.b.from(i, 0).data);
                    part.store(c, sum);
                });
            };
            if (p.addend == nullptr) {
                pass([](auto) { return Vec<T>(0); });
            } else {
                pass([addend = p.addend + row * p.addend_stride](auto part) { return part.load(addend); });
            }
        }
    }
    if constexpr (terms > 1) {
        if (p.k > 0) sums_of_rows<terms / 2>(p);
    }
}

template <class T, bool whole>
EBB_INLINE Vec<T> load_as_sums(simd::Part<T, whole> part, const T* array) {
    return part.load(array);
}
template <bool whole>
EBB_INLINE Vec<float> load_as_sums(simd::Part<float, whole> part, const BFloat16* array) {
    simd::Narrow<std::uint16_t, Vec<float>::lanes>::Floats halves{};
    std::memcpy(&halves, array + part.offset, whole ? sizeof halves : part.count * sizeof(BFloat16));
#if defined(__AVX2__) && !defined(__AVX512F__)
    const auto words = Vec<float>::Ints(_mm256_cvtepu16_epi32(__m128i(halves)));  // GCC would convert it in two parts
#else
    const auto words = __builtin_convertvector(halves, Vec<float>::Ints);
#endif
    return Vec<float>::from_bits(words << 16);
}

/// Each element as a dot product of contiguous runs, a vector of them at a time. With few rows in `a`, this beats
/// repacking a transposed `b`.
template <class T, class B>
[[gnu::noinline]] void dot_products(const Product<T, T, B>& p) {
    constexpr Index lanes = Vec<T>::lanes;
    simd::for_each_part<T>(0, p.n, [&](auto columns) {
        for (Index row = 0; row < p.m; ++row) {
            Vec<T> sums[lanes] = {};
            const T* a = p.a.from(row, 0).data;
            simd::for_each_part<T>(
                0, p.k, [&](auto part) __attribute__((always_inline)) {
                    const Vec<T> a_part = part.load(a);
                    const B* b = p.b.from(0, columns.offset).data;
                    EBB_UNROLL for (Index i = 0; i < lanes; ++i, b += p.b.column_stride) {
                        if (i >= columns.count) break;
                        sums[i] += a_part * load_as_sums(part, b);
                    }
                });
            columns.store(p.c + row * p.c_stride, finished(p, row, columns, sum_each(sums)));
        }
    });
}

/// The same for a `b` that comes from memory, as a large model's weights do. The columns that are read together lie far
/// apart, so each is part of one long stream, which the processor fetches ahead. Neighbours would be short ones.
template <class T, class B>
[[gnu::noinline]] void streamed_dot_products(const Product<T, T, B>& given) {
    const Product<T, T, B> p = given;
    constexpr Index streams = 8;
    const Index gap = p.n / streams;
    for (Index column = 0; column < gap; ++column) {
        for (Index row = 0; row < p.m; ++row) {
            Vec<T> sums[streams] = {};
            simd::for_each_part<T>(
                0, p.k, [&](auto part) __attribute__((always_inline)) {
                    const Vec<T> a_part = part.load(p.a.from(row, 0).data);
                    EBB_UNROLL for (Index i = 0; i < streams; ++i) {
                        sums[i] += a_part * load_as_sums(part, p.b.from(0, column + i * gap).data);
                    }
                });
            EBB_UNROLL for (Index i = 0; i < streams; ++i) {
                const Index at = column + i * gap;
                const T sum = p.scale * sum_lanes(sums[i]);
                p.c[row * p.c_stride + at] = p.addend != nullptr ? sum + p.addend[row * p.addend_stride + at] : sum;
            }
        }
    }
    if (streams * gap < p.n) dot_products(block_of(p, 0, p.m, streams * gap, p.n - streams * gap));
}

/// Copies b into rows that are padded to whole vectors.
template <class T>
void pack(Matrix<T> b, Index depth, Index width, T* packed, Index stride) {
    if (b.column_stride != 1 && width > 1)
        return simd::transpose<true>(b.data, b.column_stride, width, depth, packed, stride);
    for (Index row = 0; row < depth; ++row) {
        simd::for_each_part<T>(
            0, width, [&](auto part) { part.load(b.from(row, 0).data).store(packed + row * stride + part.offset); });
    }
}

/// The `width` columns that start at `b`, for a product of `p`'s height and depth.
template <class T>
Upcoming<T> upcoming_panel(Matrix<T> b, Index width, const Product<T>& p) {
    if (b.column_stride == 1) return {b.data, b.row_stride, cache_line<T>, width / cache_line<T> + 1};
    if (b.column_stride != p.k) return {};  // the columns do not follow one another
    const Index tiles = std::max<Index>(1, p.m / tile_rows),
                step = std::min(cache_line<T>, (width + tiles - 1) / tiles);
    return {b.data, step, step * p.k, (width + step - 1) / step};
}

/// How many of the `left` columns make the next panel: never so many that less than a vector remains.
template <class T>
Index panel_width(Index left) {
    constexpr Index lanes = Vec<T>::lanes, widest = tile_vectors * lanes;
    return left <= widest ? left : left < widest + lanes ? widest - lanes : widest;
}

/// Any product, a panel of b at a time.
template <class T>
[[gnu::noinline]] void by_panels(const Product<T>& p, bool transposed) {
    constexpr Index lanes = Vec<T>::lanes, widest = tile_vectors * lanes;
    // A wide b is worth packing too once enough tiles read it: its rows then lie together, and aligned.
    const bool packs = transposed || p.n < lanes || (p.n > widest && p.m > 4 * tile_rows && p.k > 8);
    // Read where it lies, a vast b comes from memory in as few streams as the prefetcher can follow.
    const Index deepest = packs || p.n <= widest || p.k * p.n < thresholds.vast_elements ? thresholds.panel_depth
                          : p.m <= tile_rows                                             ? 16
                                                                                         : 64;
    const Index panels = (p.k + deepest - 1) / deepest, depth = panels > 1 ? (p.k + panels - 1) / panels : p.k;
    const Index packed_stride = std::min(widest, (p.n + lanes - 1) / lanes * lanes);
    const Scratch<T> packed(packs ? depth * packed_stride : 0);
    for (Index start = 0; start == 0 || start < p.k; start += std::max<Index>(depth, 1)) {
        for (Index column = 0, next = 0; column < p.n; column = next) {
            next += panel_width<T>(p.n - column);
            Product<T> part = terms_of(block_of(p, 0, p.m, column, next - column), start, std::min(depth, p.k - start));
            if (packs) {
                pack(part.b, part.k, part.n, packed.data(), packed_stride);
                part.b = {packed.data(), packed_stride, 1};
            }
            const bool fetches =
                next < p.n && p.k * p.n > 256 * cache_line<T>;  // less than that is in the cache anyway
            panel(part,
                  fetches ? upcoming_panel(p.b.from(start, next), panel_width<T>(p.n - next), part) : Upcoming<T>{});
        }
    }
}

/// For a transposed `a`. Each step of a tile would read a piece of another cache line of it, so a block that fits the
/// second-level cache is turned round first.
template <class T>
[[gnu::noinline]] void by_turned_blocks(const Product<T>& p, bool transposed) {
    const auto even_part = [](Index whole, Index most) { return (whole - 1) / ((whole - 1) / most + 1) + 1; };
    const Index depth = even_part(p.k, std::min<Index>(256, thresholds.panel_depth));
    const Index height = (even_part(p.m, 1152 / sizeof(T)) + tile_rows - 1) / tile_rows * tile_rows;
    const Index stride = (((depth - 1) / cache_line<T> + 1) | 1) * cache_line<T>;  // Odd, so that rows share no set.
    const Scratch<T> block(height * stride);
    for (Index row = 0; row < p.m; row += height) {
        for (Index start = 0; start < p.k; start += depth) {
            Product<T> part =
                terms_of(block_of(p, row, std::min(height, p.m - row), 0, p.n), start, std::min(depth, p.k - start));
            simd::transpose<true>(part.a.data, part.a.column_stride, part.k, part.m, block.data(), stride);
            part.a = {block.data(), stride, 1};
            by_panels(part, transposed);
        }
    }
}

/// c = a b for one term, a few vectors wide: each vector of b stays in a register.
template <class T>
void outer_product(const Product<T>& given) {
    const Product<T> p = given;
    simd::for_each_part<T>(0, p.n, [&](auto part) {
        const Vec<T> b = part.load(p.b.data);
        for (Index row = 0; row < p.m; ++row) part.store(p.c + row * p.c_stride, p.a.data[row * p.a.row_stride] * b);
    });
}

template <class T>
[[gnu::noinline]] void by_shape(const Product<T>& p) {
    // The stride along an axis of length 1 means nothing.
    const bool transposed = p.b.column_stride != 1 && p.n > 1;
    const bool runs_are_contiguous = (p.a.column_stride == 1 && p.b.row_stride == 1) || p.k == 1;
    if (runs_are_contiguous && (transposed || p.n == 1) && p.m < 4)
        return p.n * p.k < thresholds.vast_elements ? dot_products(p) : streamed_dot_products(p);
    constexpr Index lanes = Vec<T>::lanes;
    if (!transposed && p.k > 0 && (p.k == 1 || (p.n >= 4 * lanes && (p.m == 1 || p.k == 2)))) return sums_of_rows(p);
    const bool one_panel = p.n <= tile_vectors * lanes;
    if (one_panel && !transposed && p.n >= lanes && p.k <= thresholds.panel_depth) return panel(p);
    if (p.a.row_stride == 1 && p.a.column_stride != 1 && p.n > 2 * tile_vectors * lanes &&
        p.m * p.k >= thresholds.turned_elements) {
        return by_turned_blocks(p, transposed);
    }
    if (one_panel || p.m * std::max(p.n, p.k) < thresholds.vast_elements) return by_panels(p, transposed);
    for (Index row = 0; row < p.m; row += block_rows) {
        by_panels(block_of(p, row, std::min(block_rows, p.m - row), 0, p.n), transposed);
    }
}

template <class T>
void gemm_tiled(const Product<T>& p) {
    if (p.n == 1 && p.m > 1 && p.c_stride == 1 && p.addend_stride <= 1) {
        // A single column is computed as a single row, which the kernels vectorise.
        const bool has_bias = p.addend != nullptr && p.addend_stride == 0;
        if (has_bias) std::fill_n(p.c, p.m, *p.addend);
        return by_shape<T>(
            {1, p.m, p.k, p.b.transposed(), p.a.transposed(), p.c, p.m, has_bias ? p.c : p.addend, 0, p.scale});
    }
    const bool is_outer = p.k == 1 && p.b.column_stride == 1 && p.addend == nullptr && p.scale == 1;
    is_outer&& p.n <= 4 * Vec<T>::lanes ? outer_product(p) : by_shape(p);
}

template <class T>
constexpr ProductKernels<T> product_kernels{gemm_tiled};
constexpr WideningKernels widening_kernels{streamed_dot_products};

}  // namespace
}  // namespace ebb::detail::EBB_SET

EBB_PROVIDE(product_kernels<float>)
EBB_PROVIDE(product_kernels<double>)
EBB_PROVIDE(widening_kernels)
