// A row's loss is softplus(margin), where the margin is the logsumexp of the other classes' logits less the label's.
// That form stays exact for a confident row. The logsumexp is built a block of classes at a time, with a running
// maximum, and so is its derivative in x: the mean of those classes' weights under their softmax. So with a frozen
// head, no logit is computed twice.

#include "ebb/nn/linear_cross_entropy.hpp"

#include "ebb/core/create.hpp"
#include "ebb/core/detail/ops/rounding.hpp"
#include "ebb/core/detail/transforms/formula.hpp"
#include "ebb/core/indexing.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/matmul.hpp"
#include "ebb/nn/lora.hpp"
#include "losses/labels.hpp"
#include "losses/support.hpp"

namespace ebb {
namespace detail {
namespace {

/// Its inputs are x [rows, width], the weight and the bias, which has no elements if it is absent.
struct LinearCrossEntropy {
    static constexpr const char* name = "linear_cross_entropy";
    static constexpr double hidden = -std::numeric_limits<double>::infinity();

    Tensor labels;
    bool rounds = thread_context.mixed_precision != nullptr;
    std::array<Tensor, 3> kept = {};
    Tensor margins = {}, log_totals = {};  ///< [rows, 1]. The second is the logsumexp of all the logits.
    Tensor margin_derivatives = {};        ///< In x.

    Tensor result(const Tensor& x, const Tensor& weight, const Tensor& bias) {
        kept = {x, weight, bias};
        const Shape column{labels.size(), 1};
        // A finite start keeps a block of nothing but -inf from giving NaN.
        const double lowest =
            x.dtype() == f32 ? std::numeric_limits<float>::lowest() : std::numeric_limits<double>::lowest();
        Tensor largest = full(column, lowest, x.dtype()), totals = zeros_like(largest), own = zeros_like(largest);
        Tensor weighted = is_tracked(x) ? zeros_like(x) : Tensor{};
        each_block([&](Index first, const Tensor& rows, Tensor logits) {
            each_label(first, logits, [&](Index i, Index column_of_label) {
                own(i, 0) = std::as_const(logits)(i, column_of_label);
                logits(i, column_of_label) = hidden;
            });
            const Tensor shift = maximum(largest, max(logits, 1, {.keep_dims = true}));
            const Tensor fade = exp(largest - shift), shares = exp(logits - shift);
            if (is_tracked(x)) weighted = computed(weighted * fade + matmul(shares, rows));
            totals = totals * fade + sum(shares, 1, {.keep_dims = true});
            largest = shift;
        });
        margins = (largest - own) + log(totals);
        log_totals = logaddexp(largest + log(totals), own);
        // The largest term of a total is 1, unless it has none.
        if (is_tracked(x))
            margin_derivatives = computed(weighted / maximum(totals, 1) - gather(stop_gradient(weight), labels));
        return stop_gradient(reshape(computed(softplus(margins)), labels.shape()));
    }

    void backward(Backward& back, const Tensor& dy) const {
        const Tensor each = reshape(dy, margins.shape()), to_margins = strong_product(each, sigmoid(margins));
        if (back.needs(0)) back.add(0, strong_product(to_margins, margin_derivatives));
        if (!back.needs(1) && !back.needs(2)) return;

        const MixedPrecision as_forward(rounds);
        Tensor to_weight = back.needs(1) ? uninitialised(kept[1].shape(), dy.dtype()) : Tensor{};
        Tensor to_bias = back.needs(2) ? uninitialised(kept[2].shape(), dy.dtype()) : Tensor{};
        each_block([&](Index first, const Tensor& rows, const Tensor& logits) {
            Tensor to_logits = strong_product(each, exp(logits - log_totals));
            each_label(first, logits, [&](Index i, Index column) { to_logits(i, column) = -to_margins(i, 0); });
            const Index last = first + rows.shape(0);
            if (back.needs(1))
                set_slice(to_weight, 0, first, last, product(to_logits, stop_gradient(kept[0]), {.a = true}));
            if (back.needs(2)) set_slice(to_bias, 0, first, last, sum(to_logits, 0));
        });
        back.add(1, std::move(to_weight));
        back.add(2, std::move(to_bias));
    }

    void backward_in_ops(Backward& back, const Tensor& dy) const {
        backward_by_formula(back, dy, kept, [&](std::span<const Tensor> x) {
            return cross_entropy(affine(x[0], x[1], &x[2], nullptr), labels,
                                 CrossEntropyOptions<Reduction::None>{Reduction::none});
        });
    }

    /// Calls `body(first class, its block of the weight, the block's logits)`, with constants.
    void each_block(auto body) const {
        const Tensor x = stop_gradient(kept[0]), weight = stop_gradient(kept[1]), bias = stop_gradient(kept[2]);
        for (Index first = 0; first < weight.shape(0); first += thresholds.block_classes) {
            const Index last = std::min(first + thresholds.block_classes, weight.shape(0));
            const Tensor rows = slice(weight, 0, first, last);
            const Tensor offsets = bias.size() != 0 ? slice(bias, 0, first, last) : Tensor{};
            body(first, rows, affine(x, rows, &offsets, nullptr));
        }
    }

    /// Calls `body(row, column)` for each label that falls in a block of logits.
    void each_label(Index first, const Tensor& logits, auto body) const {
        for (Index i = 0; i < labels.size(); ++i) {
            const Index column = in<std::int64_t>(labels)[i] - first;
            if (column >= 0 && column < logits.shape(1)) body(i, column);
        }
    }

    /// A result that waits to be fused would keep its operands alive.
    static Tensor computed(Tensor x) {
        data_of(storage_of(x));
        return x;
    }
};

void require_head(const Tensor& x, const Dense& head, const Tensor& labels) {
    constexpr const char* name = LinearCrossEntropy::name;
    if (head.activation != nullptr) fail("{}: expected a layer that gives logits, got {}", name, head.label());
    if (x.rank() == 0 || head.weight.rank() != 2 || x.shape(-1) != head.weight.shape(1))
        fail("{}: expected an input of shape [..., in] for {}, got {}", name, head.label(), x.shape());
    // On no rows the layer checks its fields and the dtype, and computes nothing.
    const Index classes = head(zeros({0, x.shape(-1)}, x.dtype())).shape(1);
    if (classes < 2) fail("{}: expected two classes or more, got {}", name, head.label());
    if (const Shape rows = sub_shape(x.shape(), 0, x.rank() - 1);
        labels.shape() != rows || !is_integral(labels.dtype())) {
        fail("{}: expected integer labels of shape {} for an input of shape {}, got {} {}", name, rows, x.shape(),
             labels.dtype(), labels.shape());
    }
}

/// Each row's loss in the shape of `labels`, and how many rows count.
std::pair<Tensor, Index> row_losses(const Tensor& x, const Dense& head, const Tensor& labels,
                                    std::optional<Index> ignored) {
    require_head(x, head, labels);
    const Tensor all = reshape(cast(labels, i64), {labels.size()});
    const Tensor counts = ignored ? all != tensor({*ignored}, Shape{}, i64) : ones(all.shape(), boolean);
    require_classes(LinearCrossEntropy::name, where(counts, all, 0), head.weight.shape(0));
    const Tensor counted = masked_select(arange(all.size()), counts);
    const Tensor rows = gather(reshape(computable(x), {all.size(), x.shape(-1)}), counted);
    const Tensor bias = head.bias.has_value() ? computable(head.bias) : Tensor{};
    const Tensor losses = apply(LinearCrossEntropy{gather(all, counted)}, rows, adapted_weight(head), bias);
    return {reshape(scatter(zeros(all.shape(), losses.dtype()), counted, losses), labels.shape()), counted.size()};
}

}  // namespace
}  // namespace detail

Real linear_cross_entropy(const Tensor& x, const Dense& head, const Tensor& labels,
                          const LinearCrossEntropyOptions<>& options) {
    const auto [losses, count] = detail::row_losses(x, head, labels, options.ignore_label);
    if (!options.ignore_label || options.reduction.kind == Reduction::sum)
        return detail::reduced(losses, options.reduction);
    return detail::mean_by_weight(losses, static_cast<double>(count));
}

template <class>
Tensor linear_cross_entropy(const Tensor& x, const Dense& head, const Tensor& labels,
                            const LinearCrossEntropyOptions<Reduction::None>& options) {
    return detail::row_losses(x, head, labels, options.ignore_label).first;
}
template Tensor linear_cross_entropy<void>(const Tensor&, const Dense&, const Tensor&,
                                           const LinearCrossEntropyOptions<Reduction::None>&);

}  // namespace ebb
