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

/// The single query of each head that shares a key head, against all the keys. Scores have a row for each such head.
template <class T>
class QueryGroup {
public:
    QueryGroup(const AttentionProblem<T>& problem, Index task)
        : p_(problem), size_(p_.heads / p_.key_heads), sample_(task / p_.key_heads), key_head_(task % p_.key_heads) {}

    void forward(HeadMatrices<T> y, T* statistics, T* scores) const {
        products(p_.q, p_.k, p_.width, p_.scale, scores);
        for (Index i = 0; i < size_; ++i) {
            T* row = scores + i * p_.keys;
            apply_masks(i, row);
            Vec<T> largest = -simd::infinity<T>, totals = 0;
            each_key([&](auto part) {
                const Vec<T> score = part.pad(part.load(row), largest);
                largest = where(score > largest, score, largest);
            });
            const T top = largest_lane(largest), shift = top > -simd::infinity<T> ? top : 0;
            each_key([&](auto part) {
                const Vec<T> weight = weight_of(part.load(row) - shift);
                part.store(row, weight);
                totals += part.pad(weight, 0);
            });
            const T total = sum_lanes(totals);
            statistics[2 * matrix(i)] = shift;
            statistics[2 * matrix(i) + 1] = total == 0 ? 0 : 1 / total;
            drop(i, row);
            simd::for_each_part<T>(0, p_.value_width, [&](auto part) { part.store(of_head(y, i), 0); });
        }
        add_to_queries(y, scores, p_.v, p_.value_width, 1);
        for (Index i = 0; i < size_; ++i) {
            simd::for_each_part<T>(0, p_.value_width, [&, result = of_head(y, i)](auto part) {
                part.store(result, part.load(result) * statistics[2 * matrix(i) + 1]);
            });
        }
    }

    void backward(HeadMatrices<const T> y, const T* statistics, HeadMatrices<const T> dy, const AttentionAdjoints<T>& d,
                  T* all_weights, T* all_derivatives) const {
        products(p_.q, p_.k, p_.width, p_.scale, all_weights);
        products(dy, p_.v, p_.value_width, 1, all_derivatives);
        for (Index i = 0; i < size_; ++i) {
            T *weights = all_weights + i * p_.keys, *derivatives = all_derivatives + i * p_.keys;
            apply_masks(i, weights);
            drop(i, derivatives);
            const T shift = statistics[2 * matrix(i)], share = statistics[2 * matrix(i) + 1];
            const T mean = mean_adjoint(of_head(y, i), of_head(dy, i), p_.value_width);
            each_key([&](auto part) {
                const Vec<T> weight = weight_of(part.load(weights) - shift) * share;
                part.store(weights, weight);
                part.store(derivatives, weight * (part.load(derivatives) - mean));
            });
            drop(i, weights);
            for (Index key = 0; d.bias.data != nullptr && key < p_.keys; ++key)
                of_head(d.bias, i)[key * d.bias.row_stride] += derivatives[key];
        }
        add_to_keys(d.v, all_weights, dy, p_.value_width, 1);
        add_to_keys(d.k, all_derivatives, p_.q, p_.width, p_.scale);
        add_to_queries(d.q, all_derivatives, p_.k, p_.width, p_.scale);
    }

private:
    Index matrix(Index i) const { return sample_ * p_.heads + key_head_ * size_ + i; }
    auto* of_head(auto matrices, Index i) const { return matrices.at(sample_, key_head_ * size_ + i, 0); }
    auto* of_key(auto matrices, Index key) const { return matrices.at(sample_, key_head_, key); }
    EBB_INLINE void each_key(auto body) const { simd::for_each_part<T>(0, p_.keys, body); }

    /// Calls `body(first key, count)` for runs of keys that stay in the cache while every head reads them.
    void each_run(auto body) const {
        for (Index key = 0; key < p_.keys; key += p_.tile_keys) body(key, std::min(p_.tile_keys, p_.keys - key));
    }

    void products(HeadMatrices<const T> by_query, HeadMatrices<const T> by_key, Index width, T scale, T* scores) const {
        each_run([&](Index key, Index count) {
            const Matrix<T> queries{of_head(by_query, 0), by_query.head_stride, 1};
            const Matrix<T> keys{of_key(by_key, key), 1, by_key.row_stride};
            gemm_tile(Product<T>{size_, count, width, queries, keys, scores + key, p_.keys, nullptr, 0, scale});
        });
    }

    void add_to_queries(HeadMatrices<T> to, const T* scores, HeadMatrices<const T> from, Index width, T scale) const {
        if (to.data == nullptr) return;
        each_run([&, sums = of_head(to, 0), stride = to.head_stride](Index key, Index count) {
            const Matrix<T> weights{scores + key, p_.keys, 1}, rows{of_key(from, key), from.row_stride, 1};
            gemm_tile(Product<T>{size_, width, count, weights, rows, sums, stride, sums, stride, scale});
        });
    }

    void add_to_keys(HeadMatrices<T> to, const T* scores, HeadMatrices<const T> from, Index width, T scale) const {
        if (to.data == nullptr) return;
        each_run([&, stride = to.row_stride](Index key, Index count) {
            const Matrix<T> weights{scores + key, 1, p_.keys}, rows{of_head(from, 0), from.head_stride, 1};
            T* sums = of_key(to, key);
            gemm_tile(Product<T>{count, width, size_, weights, rows, sums, stride, sums, stride, scale});
        });
    }

    void apply_masks(Index i, T* row) const {
        const auto apply = [&, keys = p_.keys](auto mask) {
            if (mask.data == nullptr) return;
            const auto* entries = of_head(mask, i);
            if (mask.row_stride == 0) {
                for (Index key = 0; key < keys; ++key) row[key] = with_mask(row[key], *entries);
                return;
            }
#pragma omp simd
            for (Index key = 0; key < keys; ++key) row[key] = with_mask(row[key], entries[key]);
        };
        apply(p_.allowed);
        apply(p_.bias);
    }

    void drop(Index i, T* row) const {
        if (p_.dropout.rate != 0) p_.drop(p_.dropout.from(matrix(i) * p_.keys), row, row, 0, p_.keys);
    }

    const AttentionProblem<T>& p_;
    Index size_, sample_, key_head_;
};

template <class T>
void attend_forward(const AttentionProblem<T>& p, HeadMatrices<T> y, T* statistics, Index begin, Index end) {
    if (p.has_one_query()) {
        const Scratch<T> scores(p.heads / p.key_heads * p.keys);
        for (Index task = begin; task < end; ++task) QueryGroup<T>(p, task).forward(y, statistics, scores.data());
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
        const Scratch<T> weights(p.heads / p.key_heads * p.keys), derivatives(p.heads / p.key_heads * p.keys);
        for (Index task = begin; task < end; ++task)
            QueryGroup<T>(p, task).backward(y, statistics, dy, d, weights.data(), derivatives.data());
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
