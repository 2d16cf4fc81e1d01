#include "ebb/core/detail/affine_rows.hpp"

#include <algorithm>

#include "ebb/core/detail/parallel.hpp"
#include "ebb/core/detail/pool.hpp"
#include "ebb/core/detail/track.hpp"
#include "ebb/core/layout.hpp"
#include "ebb/core/matmul.hpp"
#include "ebb/core/threads.hpp"
#include "kernels/elementwise.hpp"
#include "kernels/gemm.hpp"
#include "kernels/reduce.hpp"
#include "ops/affine.hpp"
#include "ops/elementwise.hpp"
#include "storage.hpp"

namespace ebb::detail {
namespace {

constexpr Index least_split_rows = 128;

/// Each thread has its own sums for every weight's gradient, and they must stay in its cache.
constexpr Index most_split_weights = 1 << 16;

/// The node's operands are x, and then each layer's weight and bias.
class RowSplit {
public:
    struct Stage {
        Tensor input, weight, output;
        std::optional<Function> activation;

        Index inputs() const { return weight.shape(1); }
        Index outputs() const { return weight.shape(0); }
    };

    PoolVector<Stage> stages;
    Index rows = 0;
    int threads = 1;

    template <class T>
    void forward(std::span<const AffineLayer> layers) {
        run_in_parts(threads, rows, [&](Index begin, Index end) {
            for (std::size_t i = 0; i < stages.size(); ++i) {
                Stage& stage = stages[i];
                const Index k = stage.inputs(), n = stage.outputs();
                T* y = out<T>(stage.output) + begin * n;
                gemm(Product<T>{end - begin,
                                n,
                                k,
                                {in<T>(stage.input) + begin * k, k, 1},
                                {in<T>(stage.weight), 1, k},
                                y,
                                n,
                                layers[i].bias ? in<T>(*layers[i].bias) : nullptr});
                if (stage.activation) describe(*stage.activation).kernel(dtype_of<T>)((end - begin) * n, y, y, nullptr);
            }
        });
    }

    void operator()(Backward& back, Tensor& dy) const {
        if (Backward::recording()) return backward_by_ops(back, std::move(dy));
        with_float_type(dy.dtype(), [&]<class T>(T) { backward<T>(back, dy); });
    }

private:
    void backward_by_ops(Backward& back, Tensor dy) const {
        for (std::size_t i = stages.size(); i-- > 0;) {
            const Stage& stage = stages[i];
            dy = with_shape(std::move(dy), stage.output.shape());
            if (stage.activation)
                dy = chain_through(*stage.activation, 0, std::move(dy), stage.output, stage.output, stage.output);
            if (back.needs(2 * i + 1)) back.add(2 * i + 1, product(dy, stage.input, {.a = true}));
            if (back.needs(2 * i + 2)) back.add(2 * i + 2, sum_to(dy, {stage.outputs()}));
            dy = product(dy, stage.weight);
        }
        back.add(0, std::move(dy));
    }

    template <class T>
    void backward(Backward& back, const Tensor& dy) const {
        // Slot k of part t is that thread's share of operand k's adjoint; that of x is one tensor for all.
        const std::size_t count = 2 * stages.size() + 1;
        PoolVector<Tensor> shares(threads * count);
        if (back.needs(0)) shares[0] = uninitialised(stages[0].input.shape(), dtype_of<T>);
        for (std::size_t slot = 0; slot < shares.size(); ++slot) {
            const std::size_t k = slot % count;
            if (k == 0 || !back.needs(k)) continue;
            const Stage& stage = stages[(k - 1) / 2];
            shares[slot] = uninitialised(k % 2 == 1 ? stage.weight.shape() : Shape{stage.outputs()}, dtype_of<T>);
        }
        run_in_parts(threads, threads, [&](Index first, Index last) {
            for (Index part = first; part < last; ++part) {
                const Index begin = rows * part / threads, end = rows * (part + 1) / threads;
                backward_rows<T>(begin, end - begin, in<T>(dy), shares[0], &shares[part * count]);
            }
        });
        for (std::size_t k = 0; k < count; ++k) {
            for (int part = 0; part < (k == 0 ? 1 : threads); ++part) back.add(k, std::move(shares[part * count + k]));
        }
    }

    /// An empty tensor among `dx` and `shares` is not wanted.
    template <class T>
    void backward_rows(Index begin, Index count, const T* dy, Tensor& dx, Tensor* shares) const {
        Index widest = 0;
        for (const Stage& stage : stages) widest = std::max(widest, stage.outputs());
        const Scratch<T> first(count * widest), second(count * widest);
        T *current = first.data(), *next = second.data();
        const T* dz = dy + begin * stages.back().outputs();
        for (std::size_t i = stages.size(); i-- > 0; std::swap(current, next)) {
            const Stage& stage = stages[i];
            const Index k = stage.inputs(), n = stage.outputs();
            if (stage.activation) {
                const AdjointKernel kernel = describe(*stage.activation).derivatives[0].kernel(dtype_of<T>);
                kernel(count * n, {current, nullptr, dz, nullptr, nullptr, in<T>(stage.output) + begin * n});
                dz = current;
            }
            const Matrix<T> adjoint{dz, n, 1};
            if (Tensor& dw = shares[2 * i + 1]; dw.size() != 0) {
                gemm(Product<T>{
                    n, k, count, adjoint.transposed(), {in<T>(stage.input) + begin * k, k, 1}, out<T>(dw), k});
            }
            if (Tensor& db = shares[2 * i + 2]; db.size() != 0) sum_middle(dz, {1, count, n}, 1, out<T>(db));
            if (i == 0 && dx.size() == 0) return;
            gemm(Product<T>{
                count, k, n, adjoint, {in<T>(stage.weight), k, 1}, i == 0 ? out<T>(dx) + begin * k : next, k});
            dz = next;
        }
    }
};

/// How many threads the layers are worth; 1 if they cannot or should not be split.
int threads_for_rows(const Tensor& x, std::span<const AffineLayer> layers) {
    const Index rows = x.size() / x.shape(-1);
    Index width = x.shape(-1), weights = 0;
    for (const auto& [weight, bias, activation] : layers) {
        if (weight.rank() != 2 || weight.size() == 0 || weight.shape(1) != width || weight.dtype() != x.dtype())
            return 1;
        if (rows < 2 * std::max(width, weight.shape(0))) return 1;
        width = weight.shape(0);
        if (bias && (bias->shape() != Shape{width} || bias->dtype() != x.dtype())) return 1;
        if (activation != nullptr && !fusable_row(activation)) return 1;
        weights += weight.size();
    }
    if (weights > most_split_weights) return 1;
    const int threads = threads_for(static_cast<double>(rows * weights * element_bytes(x.dtype())) / 200);
    return static_cast<int>(std::min<Index>(threads, rows / (least_split_rows / 2)));
}

}  // namespace

bool may_split_rows(const Tensor& x) {
    return x.rank() >= 2 && x.size() != 0 && x.size() >= least_split_rows * x.shape(-1) && !is_nested() &&
           !nan_check_on.load(std::memory_order_relaxed) && thread_count() > 1;
}

std::optional<Tensor> affine_by_rows(const Tensor& x, std::span<const AffineLayer> layers) {
    RowSplit split{{}, x.size() / x.shape(-1), threads_for_rows(x, layers)};
    if (split.threads < 2) return std::nullopt;

    PoolVector<Operand> operands{operand(x)};
    Tensor y = stop_gradient(with_shape(x, {split.rows, x.shape(-1)}));
    for (const auto& [weight, bias, activation] : layers) {
        operands.push_back(operand(weight));
        operands.push_back(bias ? operand(*bias) : Operand{});
        Tensor output = uninitialised({split.rows, weight.shape(0)}, x.dtype());
        split.stages.push_back({y, stop_gradient(weight), output, fusable_row(activation)});
        y = std::move(output);
    }
    with_float_type(x.dtype(), [&]<class T>(T) { split.forward<T>(layers); });

    Shape shape = x.shape();
    shape[-1] = y.shape(1);
    y = with_shape(std::move(y), shape);
    if (auto node = track_all("Dense", y, operands)) node.rule(std::move(split));
    return y;
}

}  // namespace ebb::detail
