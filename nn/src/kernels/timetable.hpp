#pragma once

#include <algorithm>
#include <numeric>

#include "ebb/core/detail/tensor/pool.hpp"
#include "kernels/unroll.hpp"

namespace ebb::detail {

/// Where one team's sequences are at each step. They are ranked longest first, and all start at step 0 whichever way
/// they are read. So those still running are always the first few, and no work is done on padding.
/// A row is one step of one sequence. Rows are numbered by team, then by step, then by rank.
class Timetable {
public:
    Timetable(const Unrolling& plan, const std::int64_t* lengths, Index team) : plan_(plan), lengths_(lengths) {
        PoolVector<Index> order(plan.batch);
        std::iota(order.begin(), order.end(), 0);
        if (lengths != nullptr) {
            const auto key = [&](Index sequence) { return std::pair(-lengths[sequence], sequence); };
            std::sort(order.begin(), order.end(), [&](Index a, Index b) { return key(a) < key(b); });
        }
        Index row = 0;
        for (Index i = 0; i < plan.batch; ++i) {
            if (i % plan.teams < team) row += length_of(order[i]);
            if (i % plan.teams == team) sequences_.push_back(order[i]);
        }
        first_rows_.push_back(row);
        for (Index running = size(); running > 0;) {
            if (length(running - 1) > steps()) {
                first_rows_.push_back(row += running);
            } else {
                --running;
            }
        }
    }

    Index size() const { return std::ssize(sequences_); }
    Index sequence(Index rank) const { return sequences_[rank]; }
    Index length(Index rank) const { return length_of(sequence(rank)); }
    Index time(Index step, Index rank) const { return plan_.reverse ? length(rank) - 1 - step : step; }

    Index steps() const { return std::ssize(first_rows_) - 1; }
    Index first_row(Index step) const { return first_rows_[step]; }
    Index rows(Index begin, Index end) const { return first_row(end) - first_row(begin); }
    Index running(Index step) const { return rows(step, step + 1); }

    /// Calls `visit(row, step, rank)` for the steps in [begin, end), with their rows counted from 0.
    void for_each_row(Index begin, Index end, auto visit) const {
        for (Index step = begin, row = 0; step < end; ++step) {
            for (Index rank = 0; rank < running(step); ++rank) visit(row++, step, rank);
        }
    }

private:
    Index length_of(Index sequence) const { return lengths_ != nullptr ? lengths_[sequence] : plan_.time; }

    const Unrolling& plan_;
    const std::int64_t* lengths_;
    PoolVector<Index> sequences_, first_rows_;
};

}  // namespace ebb::detail
