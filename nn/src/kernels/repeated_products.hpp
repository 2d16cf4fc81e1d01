#pragma once

// The products of a recurrent layer, which meet the same weights at every step.

#include <algorithm>
#include <optional>

#include "ebb/core/detail/base/flush_subnormals.hpp"
#include "ebb/core/detail/base/parallel.hpp"
#include "ebb/core/detail/kernels/gemm.hpp"
#include "ebb/core/detail/tensor/pool.hpp"
#include "kernels/gates.hpp"

namespace ebb::detail {

inline constexpr double multiply_add_ns = 0.02;

/// `parallel_for`, without subnormal numbers.
inline void parallel_flushed(Index count, double nanoseconds_each, FunctionRef<void(Index, Index)> body) {
    parallel_for(count, nanoseconds_each, [&](Index begin, Index end) {
        const FlushSubnormals flush;
        body(begin, end);
    });
}

/// Working space for a matrix. Its rows lie an odd number of cache lines apart, or a column would crowd into a few
/// sets of the cache.
template <class T>
class Sheet {
public:
    static constexpr Index line = pool_alignment / sizeof(T);

    Sheet(Index rows, Index columns) : stride(((columns + line - 1) / line | 1) * line), elements_(rows * stride) {}

    T* operator[](Index row) const { return elements_.data() + row * stride; }
    Matrix<T> from(Index row) const { return {(*this)[row], stride, 1}; }

    const Index stride;

private:
    Scratch<T> elements_;
};

/// The right-hand side of products. For more than one step it is laid out once, in the panels that they read.
template <class T>
class Factor {
public:
    /// `rows` bounds the products' height. A single row fills no tile, and is quicker along wide panels.
    Factor(Matrix<T> b, Index depth, Index columns, Index steps, Index rows, bool rounds)
        : b_(b),
          depth_(depth),
          columns_(columns),
          width_(std::min(columns, tuned<GateKernels<T>>().panel_width * (rows == 1 ? 8 : 1))),
          packs_(steps > 1 && !rounds),
          packed_(packs_ ? panels() * depth * width_ : 0) {
        if constexpr (std::is_same_v<T, float>) {
            if (rounds && steps > 0) rounded_.emplace(b, depth, columns);
        }
        parallel_for(packs_ ? panels() : 0, static_cast<double>(depth * width_), [&](Index begin, Index end) {
            for (Index i = begin; i < end; ++i) pack(b.from(0, i * width_), width_of(i), panel(i));
        });
    }

    /// The first `rows` rows of c = a b + addend, with the addend as in a `Product`.
    void multiply(Index rows, Matrix<T> a, const Sheet<T>& c, const T* addend, Index addend_stride) const {
        if constexpr (std::is_same_v<T, float>) {
            if (rounded_) {
                return gemm(Product<T, BFloat16>{rows, columns_, depth_, ConvertedMatrix<BFloat16>(a, rows, depth_),
                                                 *rounded_, c[0], c.stride, addend, addend_stride});
            }
        }
        parallel_flushed(panels(), multiply_add_ns * static_cast<double>(rows * depth_ * width_),
                         [&](Index begin, Index end) {
                             for (Index i = begin, column = begin * width_; i < end; ++i, column += width_) {
                                 const Matrix<T> b = packs_ ? Matrix<T>{panel(i), width_, 1} : b_.from(0, column);
                                 gemm_tile(Product<T>{rows, width_of(i), depth_, a, b, c[0] + column, c.stride,
                                                      addend != nullptr ? addend + column : nullptr, addend_stride});
                             }
                         });
    }

private:
    Index panels() const { return (columns_ + width_ - 1) / width_; }
    Index width_of(Index i) const { return std::min(width_, columns_ - i * width_); }
    T* panel(Index i) const { return packed_.data() + i * depth_ * width_; }

    void pack(Matrix<T> b, Index width, T* to) const {
        if (b.column_stride == 1) {
            for (Index row = 0; row < depth_; ++row) std::copy_n(b.from(row, 0).data, width, to + row * width_);
            return;
        }
        // A few columns at a time, or the lines being read would evict one another.
        for (Index first = 0; first < width; first += 8) {
            const Index count = std::min<Index>(8, width - first);
            for (Index row = 0; row < depth_; ++row) {
                for (Index j = first; j < first + count; ++j) to[row * width_ + j] = *b.from(row, j).data;
            }
        }
    }

    Matrix<T> b_;
    Index depth_, columns_, width_;
    bool packs_;
    Scratch<T> packed_;
    std::optional<ConvertedMatrix<BFloat16>> rounded_;
};

/// The adjoints of a weight and its bias. Each team but the first sums into copies of its own.
template <class T>
class Tally {
public:
    Tally(T* weight, T* bias, Index gates, Index depth, Index teams, bool rounds)
        : rounds_(rounds),
          gates_(gates),
          depth_(depth),
          teams_(teams),
          weight_(weight),
          bias_(bias),
          copies_((teams - 1) * size()) {}

    void clear(Index team) const {
        if (weight_ != nullptr) std::fill_n(weight_of(team), gates_ * depth_, 0);
        if (bias_ != nullptr) std::fill_n(bias_of(team), gates_, 0);
    }

    /// Adds the share of some rows, whose gates were `inputs` weight^T + bias and have the adjoints `d`.
    void add(Index team, Index rows, const Sheet<T>& d, const Sheet<T>& inputs) const {
        parallel_flushed(gates_, multiply_add_ns * static_cast<double>(rows * depth_), [&](Index begin, Index end) {
            if (bias_ != nullptr) add_rows_(d[0] + begin, d.stride, rows, end - begin, bias_of(team) + begin);
            if (weight_ == nullptr || rounds_) return;
            T* sums = weight_of(team) + begin * depth_;
            const Matrix<T> columns = d.from(0).transposed().from(begin, 0);
            gemm_tile(Product<T>{end - begin, depth_, rows, columns, inputs.from(0), sums, depth_, sums, depth_});
        });
        if constexpr (std::is_same_v<T, float>) {
            if (weight_ == nullptr || !rounds_) return;
            gemm(Product<T, BFloat16>{gates_, depth_, rows,
                                      ConvertedMatrix<BFloat16>(d.from(0).transposed(), gates_, rows),
                                      ConvertedMatrix<BFloat16>(inputs.from(0), rows, depth_), weight_of(team), depth_,
                                      weight_of(team), depth_});
        }
    }

    void add_up_teams() const {
        if (teams_ == 1) return;
        if (weight_ != nullptr) add_rows_(weight_of(1), size(), teams_ - 1, gates_ * depth_, weight_);
        if (bias_ != nullptr) add_rows_(bias_of(1), size(), teams_ - 1, gates_, bias_);
    }

private:
    Index size() const { return gates_ * (depth_ + 1); }
    T* weight_of(Index team) const { return team == 0 ? weight_ : &copies_[(team - 1) * size()]; }
    T* bias_of(Index team) const { return team == 0 ? bias_ : weight_of(team) + gates_ * depth_; }

    decltype(GateKernels<T>::add_rows) add_rows_ = tuned<GateKernels<T>>().add_rows;
    bool rounds_;
    Index gates_, depth_, teams_;
    T *weight_, *bias_;
    Scratch<T> copies_;
};

}  // namespace ebb::detail
