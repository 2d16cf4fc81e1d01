#pragma once

#include <algorithm>
#include <array>

#include "ebb/core/detail/kernels/simd.hpp"
#include "ebb/core/detail/tensor/pool.hpp"

namespace ebb::detail::EBB_SET {

/// The channels [first, last) of [outer, channels, inner], as the columns of a matrix with a row for each sample.
/// Where `inner` is short, a walk along one channel would use little of each cache line, so this sweeps whole rows.
/// It keeps a few `tables` of numbers that go by channel, spread out so that each column has its own.
template <class T>
class Columns {
public:
    using Vec = simd::Vec<T>;

    Columns(AxisSplit view, Index first, Index last, int tables)
        : view_(view), first_(first), last_(last), width_((last - first) * view.inner), tables_(tables * width_) {}

    /// Fills a table with `number(channel)`.
    EBB_INLINE void set(int table, auto number) const {
        T* to = &tables_[table * width_];
        for (Index i = first_; i < last_; ++i) to = std::fill_n(to, view_.inner, static_cast<T>(number(i)));
    }
    EBB_INLINE Vec get(int table, auto column) const { return column.load(&tables_[table * width_]); }

    /// Calls `visit(column, each)` for each vector of columns in each band of rows. `each(f)` calls `f(part)` down it.
    EBB_INLINE void sweep(auto visit) const { sweep(0, view_.outer, visit); }

    /// For each channel, calls `finish(channel, sums)` with the `n` sums of `terms_of(column)(part)`.
    template <std::size_t n>
    EBB_INLINE void sum(auto terms_of, auto finish) const {
        using Sums = std::array<double, n>;
        const Scratch<Sums> totals(last_ - first_);
        const Scratch<T> recent(n * width_);
        std::fill_n(totals.data(), last_ - first_, Sums{});
        // A few bands at a time move to the totals in double precision, so that the error does not grow with the rows.
        for (Index top = 0; top < view_.outer; top += 16 * band) {
            std::fill_n(recent.data(), n * width_, T{0});
            sweep(top, std::min(top + 16 * band, view_.outer), [&](auto column, auto each) {
                std::array<Vec, n> sums{};
                each([&, terms = terms_of(column)](auto part) {
                    const std::array<Vec, n> more = terms(part);
                    EBB_UNROLL for (std::size_t k = 0; k < n; ++k) sums[k] += more[k];
                });
                EBB_UNROLL for (std::size_t k = 0; k < n; ++k) {
                    column.store(&recent[k * width_], column.load(&recent[k * width_]) + sums[k]);
                }
            });
            const T* from = recent.data();
            for (std::size_t k = 0; k < n; ++k) {
                for (Index i = 0; i < last_ - first_; ++i) {
                    for (Index j = 0; j < view_.inner; ++j) totals[i][k] += *from++;
                }
            }
        }
        for (Index i = first_; i < last_; ++i) finish(i, totals[i - first_]);
    }

private:
    /// The rows that share the cost of reading the tables.
    static constexpr Index band = 4;

    /// The rows of a band lie far apart, so that each follows on from one of the band before, as prefetchers expect.
    EBB_INLINE void sweep(Index top, Index bottom, auto visit) const {
        const Index stride = view_.length * view_.inner, left = first_ * view_.inner, width = width_;
        const Index apart = (bottom - top + band - 1) / band;
        for (Index row = top; row < top + apart; ++row) {
            simd::for_each_part<T>(0, width, [&](auto column) {
                visit(column, [&](auto f) {
                    auto part = column;
                    part.offset += row * stride + left;
                    for (Index i = row; i < bottom; i += apart, part.offset += apart * stride) f(part);
                });
            });
        }
    }

    AxisSplit view_;
    Index first_, last_, width_;
    Scratch<T> tables_;
};

}  // namespace ebb::detail::EBB_SET
