#include "ebb/core/detail/tape/rows.hpp"

#include <algorithm>
#include <bit>

#include "ebb/core/detail/kernels/elementwise.hpp"
#include "kernels/layout/copy.hpp"
#include "tape/deferred.hpp"

namespace ebb::detail {
namespace {

/// Numbers positions in the order in which they first come.
class Numbering {
public:
    explicit Numbering(Index most)
        : bits_(static_cast<int>(std::bit_width(2 * static_cast<std::size_t>(most) + 1))),
          buckets_(std::size_t{1} << bits_, vacant) {
        positions.reserve(static_cast<std::size_t>(most));
    }

    Index number_of(std::int64_t position) {
        std::size_t bucket = static_cast<std::uint64_t>(position) * 0x9E3779B97F4A7C15 >> (64 - bits_);
        while (buckets_[bucket] != vacant) {
            if (positions[buckets_[bucket]] == position) return buckets_[bucket];
            bucket = (bucket + 1) & (buckets_.size() - 1);
        }
        positions.push_back(position);
        return buckets_[bucket] = std::ssize(positions) - 1;
    }

    PoolVector<std::int64_t> positions;

private:
    static constexpr Index vacant = -1;

    int bits_;
    PoolVector<Index> buckets_;
};

Tensor zero_matrix(const Shape& shape, DType dtype) {
    Tensor zeros = uninitialised(shape, dtype);
    with_float_type(dtype, [&]<class T>(T) { fill(out<T>(zeros), zeros.size(), T{0}); });
    return zeros;
}

/// Adds each row of `values` to the row of `matrix` that `targets` names, unless that is negative.
void add_into(Tensor& matrix, const std::int64_t* targets, const Tensor& values) {
    const DType dtype = values.dtype();
    const ValueKernel add = kernels_of(Function::add_2, dtype).value;
    const Index count = values.shape(0), width = values.shape(1);
    for (Index i = 0; i < count; ++i) {
        if (targets[i] < 0) continue;
        void* target = advanced(out<void>(matrix), dtype, targets[i] * width);
        add(width, target, target, advanced(in<void>(values), dtype, i * width));
    }
}

/// Adds up repeated rows in the order in which they came, as a dense adjoint would have.
TableRows merged(std::span<const TableRows> pieces) {
    Index count = 0;
    for (const TableRows& piece : pieces) count += piece.positions.size();
    Numbering numbering(count);
    const Scratch<std::int64_t> numbers(count);
    std::int64_t* next = numbers.data();
    for (const TableRows& piece : pieces) {
        for (const std::int64_t position : piece.positions.data<std::int64_t>()) {
            *next++ = position < 0 ? position : numbering.number_of(position);
        }
    }
    const Index distinct = std::ssize(numbering.positions);
    if (pieces.size() == 1 && distinct == count) return pieces[0];

    const Tensor& like = pieces[0].values;
    TableRows sums{uninitialised({distinct}, i64), zero_matrix({distinct, like.shape(1)}, like.dtype())};
    std::copy_n(numbering.positions.data(), distinct, out<std::int64_t>(sums.positions));
    next = numbers.data();
    for (const TableRows& piece : pieces) {
        add_into(sums.values, next, piece.values);
        next += piece.positions.size();
    }
    return sums;
}

/// Pieces are merged only when they are asked for, so a table that is read at every turn of a loop costs each once.
class RowSum final : public Deferred {
public:
    static constexpr Form form = Form::rows;

    /// Only while nobody else holds the tensor, and it has no elements.
    void append(TableRows piece) {
        appended_ += piece.positions.size();
        pieces_.push_back(std::move(piece));
        is_merged_ = false;
    }

    /// The rows that have come since the last merge.
    Index appended() const { return appended_; }

    TableRows rows() {
        const std::lock_guard lock(mutex);
        if (!is_merged_) pieces_ = {merged(pieces_)};
        is_merged_ = true;
        appended_ = 0;
        return pieces_[0];
    }

private:
    Tensor expand(const Shape& shape) override {
        Tensor table = zero_matrix(shape, pieces_[0].values.dtype());
        for (const TableRows& piece : pieces_) add_into(table, in<std::int64_t>(piece.positions), piece.values);
        return table;
    }

    PoolVector<TableRows> pieces_;
    Index appended_ = 0;
    bool is_merged_ = false;
};

RowSum* row_sum_of(const Tensor& table) {
    RowSum* sum = form_of<RowSum>(table);
    return sum != nullptr && !is_tracked(table) ? sum : nullptr;
}

}  // namespace

Tensor table_of(const Shape& shape, TableRows rows) {
    const DType dtype = rows.values.dtype();
    auto sum = std::make_unique<RowSum>();
    sum->append(std::move(rows));
    return deferred(std::move(sum), shape, dtype);
}

std::optional<TableRows> rows_of(const Tensor& table) {
    RowSum* sum = row_sum_of(table);
    return sum != nullptr ? std::optional(sum->rows()) : std::nullopt;
}

[[gnu::noinline]] bool add_rows(Tensor& total, const Tensor& more) {
    RowSum *ours = row_sum_of(total), *theirs = row_sum_of(more);
    if (ours == nullptr || theirs == nullptr || total.shape() != more.shape()) return false;
    TableRows piece = theirs->rows();
    const Storage& storage = storage_of(total);
    if (storage.references.load(std::memory_order_acquire) != 1 || !is_pending(storage)) {
        total = table_of(total.shape(), ours->rows());
    }
    RowSum& sum = *form_of<RowSum>(total);
    sum.append(std::move(piece));
    if (sum.appended() > total.shape(0)) sum.rows();  // or a long sum would outgrow the table
    return true;
}

}  // namespace ebb::detail
