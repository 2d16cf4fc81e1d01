// Everything with more than one right-hand side is forward substitution on a strip of columns, a few vectors wide. The
// strip is packed, so it stays in cache, and a tile of it stays in registers while the triangle streams past in place.

#include "kernels/linalg/triangular.hpp"

#include <algorithm>
#include <limits>

#include "ebb/core/detail/base/parallel.hpp"
#include "ebb/core/detail/kernels/simd.hpp"
#include "ebb/core/detail/tensor/pool.hpp"

namespace ebb::detail::EBB_SET {
namespace {

using Doubles = simd::Vec<double>;

constexpr int tile_height = simd::registers / 4, strip_vectors = simd::registers == 32 ? 2 : 3;
constexpr Index strip_width = strip_vectors * Doubles::lanes;
constexpr double multiply_add_ns = 0.04;

/// A matrix by its strides, which may be negative.
struct View {
    const double* data;
    Index down, across;

    double operator()(Index i, Index j) const { return data[i * down + j * across]; }
    View from(Index i, Index j) const { return {data + i * down + j * across, down, across}; }
};

/// Calls `body(first, height)` over [0, n), the height being a compile-time constant. The odd rows go singly and
/// first, where substitution has the least to do.
template <class Body>
void for_each_block(Index n, const Body& body) {
    Index first = 0;
    for (; first < n % tile_height; ++first) body(first, std::integral_constant<int, 1>{});
    for (; first < n; first += tile_height) body(first, std::integral_constant<int, tile_height>{});
}

/// Some rows of a strip, in registers.
template <int height>
struct Tile {
    Doubles rows[height][strip_vectors];

    EBB_INLINE explicit Tile(const double* strip) {
        EBB_UNROLL for (int i = 0; i < height; ++i) {
            EBB_UNROLL for (int v = 0; v < strip_vectors; ++v) rows[i][v] =
                Doubles::load(strip + i * strip_width + v * Doubles::lanes);
        }
    }

    EBB_INLINE void store(double* strip) const {
        EBB_UNROLL for (int i = 0; i < height; ++i) {
            EBB_UNROLL for (int v = 0; v < strip_vectors; ++v) rows[i][v].store(strip + i * strip_width +
                                                                                v * Doubles::lanes);
        }
    }

    /// Subtracts `a` [height, depth] times the first `depth` rows of a strip.
    EBB_INLINE void subtract_product(View a, const double* strip, Index depth) {
        for (Index k = 0; k < depth; ++k) {
            const Tile<1> known(strip + k * strip_width);
            EBB_UNROLL for (int i = 0; i < height; ++i) subtract(i, a(i, k), known.rows[0]);
        }
    }

    EBB_INLINE void subtract(int i, Doubles weight, const Doubles* row) {
        EBB_UNROLL for (int v = 0; v < strip_vectors; ++v) rows[i][v] -= weight * row[v];
    }

    EBB_INLINE void scale(int i, Doubles factor) {
        EBB_UNROLL for (int v = 0; v < strip_vectors; ++v) rows[i][v] *= factor;
    }
};

/// Overwrites the n rows of `strip` with the solution of `lower` x = strip.
void substitute(View lower, Index n, double* strip, bool unit_diagonal = false) {
    for_each_block(n, [=]<int height>(Index first, std::integral_constant<int, height>) {
        Tile<height> tile(strip + first * strip_width);
        tile.subtract_product(lower.from(first, 0), strip, first);
        const View corner = lower.from(first, first);
        EBB_UNROLL for (int k = 0; k < height; ++k) {
            if (!unit_diagonal) tile.scale(k, 1 / corner(k, k));
            EBB_UNROLL for (int i = k + 1; i < height; ++i) tile.subtract(i, corner(i, k), tile.rows[k]);
        }
        tile.store(strip + first * strip_width);
    });
}

/// Copy up to a strip's width of numbers into one of its rows, padding with zeros, and out again.
void pack_row(const double* from, Index count, double* row) {
    for (Index j = 0; j < strip_width; j += Doubles::lanes)
        Doubles::load(from + j, std::clamp<Index>(count - j, 0, Doubles::lanes)).store(row + j);
}
void unpack_row(const double* row, Index count, double* to) {
    for (Index j = 0; j < count; j += Doubles::lanes)
        Doubles::load(row + j).store(to + j, std::min(count - j, Doubles::lanes));
}

/// Copies `count` columns of `n` rows of a strip into rows of a matrix. `step` leads from one row to the next.
void unpack_transposed(const double* strip, Index step, Index n, Index count, double* to, Index stride) {
    for (Index j = 0; j < count; ++j) {
        for (Index i = 0; i < n; ++i) to[j * stride + i] = strip[i * step + j];
    }
}

Index strips_in(Index columns) { return (columns + strip_width - 1) / strip_width; }

/// Whether the last unknown is the first to be found.
bool runs_backwards(const Triangle& triangle) { return triangle.upper != triangle.transposed; }

/// The triangle as a lower one: with its rows and columns reversed, if it runs backwards.
View as_lower(const Triangle& triangle) {
    const Index n = triangle.n;
    const View view = triangle.transposed ? View{triangle.data, 1, n} : View{triangle.data, n, 1};
    return runs_backwards(triangle) ? View{triangle.data + n * n - 1, -view.down, -view.across} : view;
}

void solve_columns(const Triangle& triangle, const double* b, double* x, Index columns) {
    const Index n = triangle.n;
    const auto place = [&](Index i) { return (runs_backwards(triangle) ? n - 1 - i : i) * columns; };
    const double strip_ns = 0.5 * multiply_add_ns * static_cast<double>(n * n * strip_width);
    parallel_for(strips_in(columns), strip_ns, [&](Index begin, Index end) {
        const Scratch<double> strip(n * strip_width);
        for (Index left = begin * strip_width; left < end * strip_width; left += strip_width) {
            const Index count = std::min(strip_width, columns - left);
            for (Index i = 0; i < n; ++i) pack_row(b + place(i) + left, count, &strip[i * strip_width]);
            substitute(as_lower(triangle), n, strip.data(), triangle.unit_diagonal);
            for (Index i = 0; i < n; ++i) unpack_row(&strip[i * strip_width], count, x + place(i) + left);
        }
    });
}

/// One right-hand side is bound by reading the triangle, so both forms read it once, along its rows. A block of rows
/// takes inner products with the known part of `x`, or, transposed, is subtracted from the part still unknown.
template <bool upper, bool transposed>
void solve_vector(const double* a, Index n, bool unit_diagonal, double* x) {
    constexpr bool backwards = upper != transposed;
    for_each_block(n, [=]<int height>(Index done, std::integral_constant<int, height>) {
        const Index top = backwards ? n - done - height : done;
        const double* rows = a + top * n;
        const Index begin = upper ? top + height : 0, end = upper ? n : top;

        double block[height];
        EBB_UNROLL for (int i = 0; i < height; ++i) block[i] = x[top + i];
        if constexpr (!transposed) {
            Doubles sums[height];
            EBB_UNROLL for (Doubles& sum : sums) sum = 0;
            simd::for_each_part<double>(
                begin, end, [&](auto part) __attribute__((always_inline)) {
                    const Doubles known = part.load(x);
                    EBB_UNROLL for (int i = 0; i < height; ++i) sums[i] += part.load(rows + i * n) * known;
                });
            EBB_UNROLL for (int i = 0; i < height; ++i) block[i] -= sum_lanes(sums[i]);
        }

        const View corner = transposed ? View{rows + top, 1, n} : View{rows + top, n, 1};
        const auto nth = [&](int step) { return backwards ? height - 1 - step : step; };
        EBB_UNROLL for (int step = 0; step < height; ++step) {
            const int k = nth(step);
            if (!unit_diagonal) block[k] *= 1 / corner(k, k);
            EBB_UNROLL for (int later = step + 1; later < height; ++later) block[nth(later)] -=
                corner(nth(later), k) * block[k];
            x[top + k] = block[k];
        }

        if constexpr (transposed) {
            simd::for_each_part<double>(
                begin, end, [&](auto part) __attribute__((always_inline)) {
                    Doubles rest = part.load(x);
                    EBB_UNROLL for (int i = 0; i < height; ++i) rest -= part.load(rows + i * n) * block[i];
                    part.store(x, rest);
                });
        }
    });
}

/// Factorises the [count, count] block in a strip as U^T U, in place. `original` views that block of the matrix,
/// against whose diagonal a pivot is judged. Returns the number of rows done.
Index factorise_corner(double* corner, Index count, View original, double tolerance) {
    for (Index i = 0; i < count; ++i) {
        double* row = corner + i * strip_width;
        Tile<1> tile(row);
        tile.subtract_product({corner + i, 1, strip_width}, corner, i);
        tile.store(row);
        const double pivot = row[i];
        if (!(pivot > 0 && pivot > tolerance * original(i, i))) return i;
        const double root = std::sqrt(pivot);
        tile.scale(0, 1 / root);
        tile.store(row);
        row[i] = root;
    }
    return count;
}

void solve_triangular(const Triangle& triangle, const double* b, double* x, Index columns) {
    const auto [a, n, upper, transposed, unit_diagonal] = triangle;
    if (n == 0) return;
    if (columns != 1) return solve_columns(triangle, b, x, columns);
    if (x != b) std::copy_n(b, n, x);
    const auto solve = upper ? (transposed ? solve_vector<true, true> : solve_vector<true, false>)
                             : (transposed ? solve_vector<false, true> : solve_vector<false, false>);
    solve(a, n, unit_diagonal, x);
}

// Each strip of rows of L is the solution of a system in the part of L above it, and then a small corner.
Index cholesky(const double* a, double* factor, Index n, bool& symmetric) {
    constexpr int trailing_bits = 42;
    const double tolerance = static_cast<double>(n) * std::numeric_limits<double>::epsilon();
    const Scratch<double> strip(n * strip_width);
    for (Index left = 0; left < n; left += strip_width) {
        const Index count = std::min(strip_width, n - left), rows = left + count;
        std::uint64_t differences = 0;
        for (Index i = 0; i < rows; ++i) {
            double* row = &strip[i * strip_width];
            pack_row(a + i * n + left, count, row);
            for (Index j = 0; j < count; ++j) {
                const double mirrored = a[(left + j) * n + i];
                differences |= __builtin_bit_cast(std::uint64_t, row[j]) ^ __builtin_bit_cast(std::uint64_t, mirrored);
                row[j] = 0.5 * row[j] + 0.5 * mirrored;
            }
        }
        if (differences >> trailing_bits != 0) symmetric = false;
        substitute({factor, n, 1}, left, strip.data());

        double* corner = &strip[left * strip_width];
        for_each_block(count, [&]<int height>(Index first, std::integral_constant<int, height>) {
            Tile<height> tile(corner + first * strip_width);
            tile.subtract_product({&strip[first], 1, strip_width}, strip.data(), left);
            tile.store(corner + first * strip_width);
        });
        const Index done = factorise_corner(corner, count, View{a, n, 1}.from(left, left), tolerance);
        if (done < count) return left + done;

        unpack_transposed(strip.data(), strip_width, rows, count, factor + left * n, n);
        for (Index i = left; i < rows; ++i) std::fill(factor + i * n + i + 1, factor + (i + 1) * n, 0.0);
    }
    return n;
}

// From the diagonal down, a strip of the inverse involves only the part of L below and to the right of its corner.
void inverse_from_cholesky(const double* factor, double* inverse, Index n) {
    const View reversed = n > 0 ? as_lower({.data = factor, .n = n, .transposed = true}) : View{};
    const Index strips = strips_in(n);
    const double strip_ns = multiply_add_ns * static_cast<double>(n * n * strip_width) / 3;
    parallel_for(strips, strip_ns, [&](Index begin, Index end) {
        const Scratch<double> strip(n * strip_width);
        for (Index turn = begin; turn < end; ++turn) {
            // Long and short strips alternate, so that threads get even shares.
            const Index left = (turn % 2 == 0 ? turn / 2 : strips - 1 - turn / 2) * strip_width;
            const Index rows = n - left, count = std::min(strip_width, rows);
            const auto row = [&](Index i) { return &strip[i * strip_width]; };
            std::fill(row(0), row(rows), 0.0);
            for (Index j = 0; j < count; ++j) row(j)[j] = 1;

            substitute(View{factor, n, 1}.from(left, left), rows, row(0));
            for (Index i = 0; i < rows / 2; ++i) std::swap_ranges(row(i), row(i) + strip_width, row(rows - 1 - i));
            substitute(reversed, rows, row(0));

            double* corner = inverse + left * n + left;
            unpack_transposed(row(rows - 1), -strip_width, rows, count, corner, n);
            for (Index i = 0; i < rows; ++i) unpack_row(row(rows - 1 - i), std::min(count, i), corner + i * n);
        }
    });
}

constexpr TriangularKernels triangular_kernels{solve_triangular, cholesky, inverse_from_cholesky};

}  // namespace
}  // namespace ebb::detail::EBB_SET

EBB_PROVIDE(triangular_kernels)
