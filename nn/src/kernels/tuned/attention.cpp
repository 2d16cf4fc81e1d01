// Attention a tile of scores at a time. The softmax keeps a running maximum and total, and the backward pass computes
// each tile again. A tile has a row for each key, so each query's statistics have a lane to themselves, and keys and
// values are read where they lie. With a single query, as in generation, the lanes go along the keys instead.

#include "kernels/attention.hpp"

#include <algorithm>

#include "ebb/core/detail/kernels/gemm.hpp"
#include "ebb/core/detail/kernels/simd_math.hpp"
#include "ebb/core/detail/tensor/pool.hpp"

namespace ebb::detail::EBB_SET {
namespace {

using simd::Vec;

/// exp(x) for x <= 0. What would be subnormal is 0: it is nothing beside the largest weight, and slow to multiply.
template <class T>
EBB_INLINE Vec<T> weight_of(Vec<T> x) {
    constexpr T least = simd::by_type<T>(-87, -708);
    return where(x < least, 0, simd::Exponential<T>(at_least(x, least)).times(1));
}

template <class T>
EBB_INLINE T with_mask(T score, std::uint8_t allowed) {
    return allowed != 0 ? score : -simd::infinity<T>;
}
template <class T>
EBB_INLINE T with_mask(T score, T bias) {
    return bias == -simd::infinity<T> ? bias : score + bias;
}

/// The weighted mean of a query's adjoints of weights, which the softmax's rule subtracts. It equals y . dy.
template <class T>
EBB_INLINE T mean_adjoint(const T* y, const T* dy, Index width) {
    Vec<T> sum = 0;
    simd::for_each_part<T>(0, width, [&](auto part) { sum += part.load(y) * part.load(dy); });
    return sum_lanes(sum);
}

/// Some queries of one head, against some keys.
template <class T>
class ScoreTile {
public:
    ScoreTile(const AttentionProblem<T>& problem, Index sample, Index head, Index query_tile)
        : p_(problem),
          sample_(sample),
          head_(head),
          query_(query_tile * p_.tile_queries),
          queries_(std::min(p_.tile_queries, p_.queries - query_)) {}

    /// Moves on to the next keys of which some query sees one. Says whether there are any.
    bool next() {
        const Index end = p_.causal ? last_key_of(query_ + queries_ - 1) + 1 : p_.keys;
        do {
            key_ += keys_;
            keys_ = std::min(p_.tile_keys, end - key_);
        } while (keys_ > 0 && (is_hidden_by(p_.allowed) || is_hidden_by(p_.bias)));
        return keys_ > 0;
    }

    void score(T* scores) const {
        products(p_.k, p_.q, p_.width, p_.scale, scores);
        apply(p_.allowed, scores);
        apply(p_.bias, scores);
        for (Index row = keys_ - 1; p_.causal && row >= 0 && key_ + row > last_key_of(query_); --row) {
            simd::for_each_part<T>(0, key_ + row - last_key_of(query_),
                                   [&](auto part) { part.store(scores + row * queries_, -simd::infinity<T>); });
        }
    }

    void drop(T* tile) const {
        for (Index row = 0; row < keys_ && p_.dropout.rate != 0; ++row, tile += queries_) {
            p_.drop(p_.dropout.from(((sample_ * p_.heads + head_) * p_.keys + key_ + row) * p_.queries + query_), tile,
                    tile, 0, queries_);
        }
    }

    /// Fills `tile` with the product of each key's row and each query's.
    void products(HeadMatrices<const T> by_key, HeadMatrices<const T> by_query, Index width, T scale, T* tile) const {
        gemm_tile(Product<T>{keys_,
                             queries_,
                             width,
                             {of_keys(by_key), by_key.row_stride, 1},
                             {of_queries(by_query), 1, by_query.row_stride},
                             tile,
                             queries_,
                             nullptr,
                             0,
                             scale});
    }

    /// Adds to each query's row of `to` the keys' rows of `from`, weighted by `tile`.
    void add_to_queries(HeadMatrices<T> to, const T* tile, HeadMatrices<const T> from, Index width, T scale) const {
        if (to.data == nullptr) return;
        gemm_tile(Product<T>{queries_,
                             width,
                             keys_,
                             {tile, 1, queries_},
                             {of_keys(from), from.row_stride, 1},
                             of_queries(to),
                             to.row_stride,
                             of_queries(to),
                             to.row_stride,
                             scale});
    }

    /// The same the other way.
    void add_to_keys(HeadMatrices<T> to, const T* tile, HeadMatrices<const T> from, Index width, T scale) const {
        if (to.data == nullptr) return;
        gemm_tile(Product<T>{keys_,
                             width,
                             queries_,
                             {tile, queries_, 1},
                             {of_queries(from), from.row_stride, 1},
                             of_keys(to),
                             to.row_stride,
                             of_keys(to),
                             to.row_stride,
                             scale});
    }

    void add_to_mask(HeadMatrices<T> mask, const T* tile) const {
        for (Index row = 0; row < keys_ && mask.data != nullptr; ++row, tile += queries_) {
            T* to = mask_row(mask, row);
            simd::for_each_part<T>(0, queries_, [&](auto part) {
                if (p_.mask_has_columns) return part.store(to, part.load(to) + part.load(tile));
                *to += sum_lanes(part.load(tile));
            });
        }
    }

    /// Calls `body(part, offset of the row)` over the tile. `part` also picks the queries' statistics.
    EBB_INLINE void each(auto body) const {
        const Index columns = queries_, size = keys_ * queries_;
        for (Index row = 0; row < size; row += columns) {
            simd::for_each_part<T>(
                0, columns, [=](auto part) __attribute__((always_inline)) { body(part, row); });
        }
    }

    auto* of_queries(auto matrices) const { return matrices.at(sample_, head_, query_); }
    auto* shifts_in(auto* statistics) const {
        return statistics + (sample_ * p_.heads + head_) * 2 * p_.queries + query_;
    }
    Index query_count() const { return queries_; }

private:
    Index last_key_of(Index query) const { return query + p_.keys - p_.queries; }
    auto* of_keys(auto matrices) const { return matrices.at(sample_, head_ / (p_.heads / p_.key_heads), key_); }
    auto* mask_row(auto mask, Index row) const {
        return mask.at(sample_, head_, key_ + row) + (p_.mask_has_columns ? query_ : 0);
    }

    bool is_hidden_by(auto mask) const {
        if (mask.data == nullptr) return false;
        const Index columns = p_.mask_has_columns ? queries_ : 1;
        int seen = 0;
        for (Index row = 0; row < keys_ && seen == 0; ++row) {
            const auto* entries = mask_row(mask, row);
#pragma omp simd reduction(| : seen)
            for (Index i = 0; i < columns; ++i) seen |= with_mask(T{0}, entries[i]) != -simd::infinity<T>;
        }
        return seen == 0;
    }

    void apply(auto mask, T* scores) const {
        const Index columns = queries_;
        for (Index row = 0; row < keys_ && mask.data != nullptr; ++row, scores += columns) {
            const auto *entries = mask_row(mask, row), only = *entries;
            if (p_.mask_has_columns) {
#pragma omp simd
                for (Index i = 0; i < columns; ++i) scores[i] = with_mask(scores[i], entries[i]);
            } else {
#pragma omp simd
                for (Index i = 0; i < columns; ++i) scores[i] = with_mask(scores[i], only);
            }
        }
    }

    const AttentionProblem<T>& p_;
    Index sample_, head_, query_, queries_, key_ = 0, keys_ = 0;
};

// The tiled product is slow with as few rows as a group has heads. These two take up to three rows at a time.

/// The first `rows` rows of a product whose `b` has contiguous columns, from `column` on. Each vector of `b` is loaded
/// once for all the rows, and the sums of `columns` columns stay in registers.
template <Index rows, Index columns, class T>
void dot_rows(const Product<T>& given, Index column = 0) {
    const Product<T> p = given;  // so that the compiler knows that stores to c leave it alone
    for (; column + columns <= p.n; column += columns) {
        Vec<T> sums[rows][columns] = {};
        simd::for_each_part<T>(
            0, p.k, [&](auto part) __attribute__((always_inline)) {
                Vec<T> a[rows];
                EBB_UNROLL for (Index r = 0; r < rows; ++r) a[r] = part.load(p.a.from(r, 0).data);
                EBB_UNROLL for (Index j = 0; j < columns; ++j) {
                    const Vec<T> b = part.load(p.b.from(0, column + j).data);
                    EBB_UNROLL for (Index r = 0; r < rows; ++r) sums[r][j] += a[r] * b;
                }
            });
        EBB_UNROLL for (Index r = 0; r < rows; ++r) {
            EBB_UNROLL for (Index j = 0; j < columns; ++j) p.c[r * p.c_stride + column + j] =
                p.scale * sum_lanes(sums[r][j]);
        }
    }
    if constexpr (columns > 1) dot_rows<rows, 1>(p, column);
}

/// Adds the first `rows` rows of a product whose `b` has contiguous rows to `c`. Their sums stay in registers.
template <Index rows, class T>
void add_weighted_rows(const Product<T>& given) {
    const Product<T> p = given;
    const auto add = [&]<Index vectors>(std::integral_constant<Index, vectors>, auto part) {
        constexpr Index lanes = Vec<T>::lanes;
        Vec<T> sums[rows][vectors] = {};
        for (Index depth = 0; depth < p.k; ++depth) {
            EBB_UNROLL for (Index v = 0; v < vectors; ++v) {
                const Vec<T> b = part.load(p.b.from(depth, v * lanes).data);
                EBB_UNROLL for (Index r = 0; r < rows; ++r) sums[r][v] += *p.a.from(r, depth).data * b;
            }
        }
        EBB_UNROLL for (Index r = 0; r < rows; ++r) {
            EBB_UNROLL for (Index v = 0; v < vectors; ++v) {
                T* c = p.c + r * p.c_stride + v * lanes;
                part.store(c, part.load(c) + p.scale * sums[r][v]);
            }
        }
    };
    constexpr Index widest = rows == 1 ? 8 : 4;
    Index column = 0;
    for (; column + widest * Vec<T>::lanes <= p.n; column += widest * Vec<T>::lanes)
        add(std::integral_constant<Index, widest>{}, simd::Part<T, true>{column, Vec<T>::lanes});
    simd::for_each_part<T>(column, p.n, [&](auto part) { add(std::integral_constant<Index, 1>{}, part); });
}

/// The single query of each head that shares a key head, against a run of keys that stays in the cache while every
/// such head reads it. Scores have a row for each head.
template <class T>
class QueryGroup {
public:
    QueryGroup(const AttentionProblem<T>& problem, Index task)
        : p_(problem), size_(p_.heads / p_.key_heads), sample_(task / p_.key_heads), key_head_(task % p_.key_heads) {}

    /// It leaves the softmax's weights in `all_weights`. `dropped` has room for one run, if there is dropout.
    void forward(HeadMatrices<T> y, T* all_weights, T* dropped) {
        T* const weights = all_weights + matrix(0) * p_.keys;
        each_run([&] {
            products(p_.q, p_.k, p_.width, p_.scale, weights + key_, p_.keys);
            apply(p_.allowed, weights + key_);
            apply(p_.bias, weights + key_);
        });
        for (Index i = 0; i < size_; ++i) {
            softmax(weights + i * p_.keys);
            simd::for_each_part<T>(0, p_.value_width, [&](auto part) { part.store(of_head(y, i), 0); });
        }
        each_run([&] {
            add_to_queries(y, after_dropout({weights + key_, p_.keys, 1}, dropped), p_.v, p_.value_width, 1);
        });
    }

    /// `derivatives` and `dropped` have room for one run.
    void backward(HeadMatrices<const T> y, const T* all_weights, HeadMatrices<const T> dy,
                  const AttentionAdjoints<T>& d, T* derivatives, T* dropped) {
        each_run([&] {
            const Matrix<T> weights{all_weights + matrix(0) * p_.keys + key_, p_.keys, 1};
            const Matrix<T> to_scores{derivatives, keys_, 1};
            products(dy, p_.v, p_.value_width, 1, derivatives, keys_);
            after_dropout(to_scores, derivatives);
            for (Index i = 0; i < size_; ++i) {
                T* row = derivatives + i * keys_;
                const T mean = mean_adjoint(of_head(y, i), of_head(dy, i), p_.value_width);
                simd::for_each_part<T>(0, keys_, [=](auto part) {
                    part.store(row, part.load(weights.from(i, 0).data) * (part.load(row) - mean));
                });
                for (Index key = 0; d.bias.data != nullptr && key < keys_; ++key)
                    of_head(d.bias, i)[(key_ + key) * d.bias.row_stride] += row[key];
            }
            add_to_queries(d.q, to_scores, p_.k, p_.width, p_.scale);
            write_keys(d.v, after_dropout(weights, dropped), dy, p_.value_width, 1);
            write_keys(d.k, to_scores, p_.q, p_.width, p_.scale);
        });
    }

private:
    Index matrix(Index i) const { return sample_ * p_.heads + key_head_ * size_ + i; }
    auto* of_head(auto matrices, Index i) const { return matrices.at(sample_, key_head_ * size_ + i, 0); }
    auto* of_keys(auto matrices) const { return matrices.at(sample_, key_head_, key_); }

    void each_run(auto body) {
        for (key_ = 0; key_ < p_.keys; key_ += keys_) {
            keys_ = std::min(p_.tile_keys, p_.keys - key_);
            body();
        }
    }

    /// In place. If every key is hidden, all the weights are 0.
    void softmax(T* row) const {
        Vec<T> largest = -simd::infinity<T>, totals = 0;
        simd::for_each_part<T>(0, p_.keys, [&](auto part) {
            const Vec<T> score = part.pad(part.load(row), largest);
            largest = where(score > largest, score, largest);
        });
        const T top = largest_lane(largest), shift = top > -simd::infinity<T> ? top : 0;
        simd::for_each_part<T>(0, p_.keys, [&](auto part) {
            const Vec<T> weight = weight_of(part.load(row) - shift);
            part.store(row, weight);
            totals += part.pad(weight, 0);
        });
        const T total = sum_lanes(totals), share = total == 0 ? 0 : 1 / total;
        simd::for_each_part<T>(0, p_.keys, [=](auto part) { part.store(row, part.load(row) * share); });
    }

    /// Fills `scores` with the product of each head's row and each key's.
    void products(HeadMatrices<const T> by_query, HeadMatrices<const T> by_key, Index width, T scale, T* scores,
                  Index stride) const {
        for (Index i = 0; i < size_; i += 3) {
            const Matrix<T> queries{of_head(by_query, i), by_query.head_stride, 1};
            const Matrix<T> keys{of_keys(by_key), 1, by_key.row_stride};
            const Product<T> p{size_ - i, keys_, width, queries, keys, scores + i * stride, stride, nullptr, 0, scale};
            p.m == 1 ? gemm_tile(p) : p.m == 2 ? dot_rows<2, 4>(p) : dot_rows<3, 4>(p);
        }
    }

    void add_to_queries(HeadMatrices<T> to, Matrix<T> run, HeadMatrices<const T> from, Index width, T scale) const {
        if (to.data == nullptr) return;
        for (Index i = 0; i < size_; i += 3) {
            const Matrix<T> weights = run.from(i, 0), rows{of_keys(from), from.row_stride, 1};
            const Product<T> p{size_ - i,      width,          keys_,   weights, rows,
                               of_head(to, i), to.head_stride, nullptr, 0,       scale};
            p.m == 1 ? add_weighted_rows<1>(p) : p.m == 2 ? add_weighted_rows<2>(p) : add_weighted_rows<3>(p);
        }
    }

    void write_keys(HeadMatrices<T> to, Matrix<T> run, HeadMatrices<const T> from, Index width, T scale) const {
        if (to.data == nullptr) return;
        const Matrix<T> rows{of_head(from, 0), from.head_stride, 1};
        gemm_tile(
            Product<T>{keys_, width, size_, run.transposed(), rows, of_keys(to), to.row_stride, nullptr, 0, scale});
    }

    void apply(auto mask, T* scores) const {
        const Index keys = keys_;
        for (Index i = 0; i < size_ && mask.data != nullptr; ++i, scores += p_.keys) {
            const auto* entries = of_head(mask, i) + key_ * mask.row_stride;
            if (mask.row_stride == 0) {
                for (Index key = 0; key < keys; ++key) scores[key] = with_mask(scores[key], *entries);
            } else {
#pragma omp simd
                for (Index key = 0; key < keys; ++key) scores[key] = with_mask(scores[key], entries[key]);
            }
        }
    }

    /// `run` itself if there is no dropout, and else what is left of it, in `room`.
    Matrix<T> after_dropout(Matrix<T> run, T* room) const {
        if (p_.dropout.rate == 0) return run;
        for (Index i = 0; i < size_; ++i)
            p_.drop(p_.dropout.from(matrix(i) * p_.keys + key_), run.from(i, 0).data, room + i * keys_, 0, keys_);
        return {room, keys_, 1};
    }

    const AttentionProblem<T>& p_;
    Index size_, sample_, key_head_, key_ = 0, keys_ = 0;
};

template <class T>
void attend_forward(const AttentionProblem<T>& p, HeadMatrices<T> y, T* statistics, Index begin, Index end) {
    if (p.has_one_query()) {
        const Scratch<T> dropped(p.heads / p.key_heads * p.tile_keys);
        for (Index task = begin; task < end; ++task) QueryGroup<T>(p, task).forward(y, statistics, dropped.data());
        return;
    }
    const Scratch<T> tile_space(p.tile_keys * p.tile_queries), shift_space(p.tile_queries), total_space(p.tile_queries),
        largest_space(p.tile_queries), factor_space(p.tile_queries);
    T *scores = tile_space.data(), *shifts = shift_space.data(), *totals = total_space.data(),
      *largest = largest_space.data(), *factors = factor_space.data();
    const Index tiles = p.query_tiles();
    for (Index task = begin; task < end; ++task) {
        // Early and late tiles alternate, so that a causal mask leaves every thread as much to do.
        const Index turn = task % tiles, matrix = task / tiles;
        ScoreTile<T> tile(p, matrix / p.heads, matrix % p.heads, turn % 2 == 0 ? turn / 2 : tiles - 1 - turn / 2);
        const auto each_query = [&](auto body) { simd::for_each_part<T>(0, tile.query_count(), body); };
        const auto each_result = [&, width = p.value_width](auto change) {
            T* row = tile.of_queries(y);
            for (Index i = 0; i < tile.query_count(); ++i, row += y.row_stride) {
                simd::for_each_part<T>(0, width, [=](auto part) { part.store(row, change(part.load(row), i)); });
            }
        };
        const auto rescale_results = [&] { each_result([=](Vec<T> sum, Index i) { return sum * factors[i]; }); };

        each_result([](Vec<T>, Index) { return Vec<T>(0); });
        each_query([=](auto part) {
            part.store(largest, -simd::infinity<T>);
            part.store(shifts, 0);
            part.store(totals, 0);
        });
        for (bool first = true; tile.next(); first = false) {
            tile.score(scores);
            each_query([=](auto part) { part.store(factors, part.load(largest)); });
            tile.each([=](auto part, Index row) {
                const Vec<T> score = part.load(scores + row), before = part.load(largest);
                part.store(largest, where(score > before, score, before));
            });
            each_query([=](auto part) {
                const Vec<T> shift = where(part.load(largest) > -simd::infinity<T>, part.load(largest), 0);
                const Vec<T> fade = weight_of(part.load(factors) - shift);
                part.store(shifts, shift);
                part.store(factors, fade);
                part.store(totals, part.load(totals) * fade);
            });
            tile.each([=](auto part, Index row) {
                const Vec<T> weight = weight_of(part.load(scores + row) - part.load(shifts));
                part.store(scores + row, weight);
                part.store(totals, part.load(totals) + weight);
            });
            tile.drop(scores);
            if (!first) rescale_results();
            tile.add_to_queries(y, scores, p.v, p.value_width, 1);
        }
        each_query([&](auto part) {
            const Vec<T> share = where(part.load(totals) == 0, 0, 1 / part.load(totals));
            part.store(factors, share);
            part.store(tile.shifts_in(statistics), part.load(shifts));
            part.store(tile.shifts_in(statistics) + p.queries, share);
        });
        rescale_results();
    }
}

template <class T>
void attend_backward(const AttentionProblem<T>& p, HeadMatrices<const T> y, const T* statistics,
                     HeadMatrices<const T> dy, const AttentionAdjoints<T>& d, Index begin, Index end) {
    if (p.has_one_query()) {
        const Index run = p.heads / p.key_heads * p.tile_keys;
        const Scratch<T> derivatives(run), dropped(run);
        for (Index task = begin; task < end; ++task)
            QueryGroup<T>(p, task).backward(y, statistics, dy, d, derivatives.data(), dropped.data());
        return;
    }
    const Scratch<T> weight_space(p.tile_keys * p.tile_queries), derivative_space(p.tile_keys * p.tile_queries),
        mean_space(p.tile_queries);
    T *weights = weight_space.data(), *derivatives = derivative_space.data(), *means = mean_space.data();
    const Index tiles = p.query_tiles(), each_task = p.heads / p.key_heads * tiles;
    for (Index step = begin * each_task; step < end * each_task; ++step) {
        ScoreTile<T> tile(p, step / tiles / p.heads, step / tiles % p.heads, step % tiles);
        for (Index i = 0; i < tile.query_count(); ++i) {
            means[i] = mean_adjoint(tile.of_queries(y) + i * y.row_stride, tile.of_queries(dy) + i * dy.row_stride,
                                    p.value_width);
        }
        const T *shifts = tile.shifts_in(statistics), *shares = shifts + p.queries;
        while (tile.next()) {
            tile.score(weights);
            tile.products(p.v, dy, p.value_width, 1, derivatives);
            tile.drop(derivatives);
            tile.each([=](auto part, Index row) {
                const Vec<T> weight = weight_of(part.load(weights + row) - part.load(shifts)) * part.load(shares);
                part.store(weights + row, weight);
                part.store(derivatives + row, weight * (part.load(derivatives + row) - part.load(means)));
            });
            tile.drop(weights);
            tile.add_to_keys(d.v, weights, dy, p.value_width, 1);
            tile.add_to_keys(d.k, derivatives, p.q, p.width, p.scale);
            tile.add_to_queries(d.q, derivatives, p.k, p.width, p.scale);
            tile.add_to_mask(d.bias, derivatives);
        }
    }
}

template <class T>
constexpr AttentionKernels<T> attention_kernels{attend_forward, attend_backward};

}  // namespace
}  // namespace ebb::detail::EBB_SET

EBB_PROVIDE(attention_kernels<float>)
EBB_PROVIDE(attention_kernels<double>)
