#include "attention/attend.hpp"
#include "ebb/core/create.hpp"
#include "ebb/core/detail/base/parallel.hpp"
#include "ebb/core/detail/ops/apply.hpp"
#include "ebb/core/detail/transforms/formula.hpp"
#include "ebb/core/indexing.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/matmul.hpp"
#include "ebb/core/reduce.hpp"

namespace ebb {
namespace detail {
namespace {

/// Its inputs are three tensors, of which those that the layout does not name have no elements, and a mask. That has
/// none either, or broadcasts to [batch, heads, keys, queries] and has four axes.
struct Attend : AttentionSizes {
    static constexpr const char* name = "attention";
    static constexpr std::size_t query = 0, key = 1, value = 2, mask = 3;
    using Inputs = std::span<const Tensor>;

    AttentionLayout layout;
    bool causal;
    double scale;
    HashedMask dropout;
    Tensor statistics = {}, y = {};
    std::array<Tensor, 4> kept = {};

    void list(Attributes& attributes) const {
        attributes.add("sizes", Shape{batch, heads, key_heads, queries, keys, width, value_width})
            .add("side_by_side", layout.side_by_side)
            .add("tensors", Shape{layout.tensor[query], layout.tensor[key], layout.tensor[value]})
            .add("columns", Shape{layout.column[query], layout.column[key], layout.column[value]})
            .add("causal", causal)
            .add_number("scale", scale)
            .add_number("dropout", dropout.rate);
    }

    Tensor result(Many<Tensor> inputs) {
        const DType dtype = inputs.all[query].dtype();
        Tensor made = uninitialised(layout.side_by_side ? Shape{batch, queries, heads * value_width}
                                                        : Shape{batch, heads, queries, value_width},
                                    dtype);
        if (made.size() == 0) return made;
        statistics = uninitialised({batch, heads, has_one_query() ? keys : 2 * queries}, dtype);
        with_float_type(dtype, [&]<class T>(T) {
            const AttentionProblem<T> p = problem<T>(inputs.all);
            const HeadMatrices<T> to = matrices(out<T>(made), made.shape(), value_width);
            const Index tasks = p.forward_tasks();
            parallel_for(tasks, nanoseconds() / static_cast<double>(tasks), [&](Index begin, Index end) {
                tuned<AttentionKernels<T>>().forward(p, to, out<T>(statistics), begin, end);
            });
        });
        return made;
    }

    void save(Needs, const Tensor& made, Many<Tensor> inputs) {
        y = made;
        std::copy(inputs.all.begin(), inputs.all.end(), kept.begin());
    }

    void backward(Backward& back, const Tensor& dy) const {
        const Index tasks = dy.size() == 0 ? 0 : batch * key_heads;
        const Index parts = std::min<Index>(tasks, threads_for(2.5 * nanoseconds()));
        std::array<Tensor, 4> d;
        for (const std::size_t k : {query, key, value}) {
            if (!back.needs(k)) continue;
            d[k] = tasks != 0 && is_overwritten(k) ? uninitialised_like(kept[k], dy.dtype()) : zeros_like(kept[k]);
        }
        // Heads and samples may share the mask, so each thread sums its adjoint apart.
        if (back.needs(mask)) d[mask] = zeros({parts, kept[mask].size()}, dy.dtype());
        with_float_type(dy.dtype(), [&]<class T>(T) {
            const AttentionProblem<T> p = problem<T>(kept);
            const auto of_result = [&](const Tensor& x) { return matrices(in<T>(x), y.shape(), value_width); };
            const auto adjoint = [&](std::size_t role) {
                const std::size_t k = layout.tensor[role];
                return back.needs(k) ? part_of(out<T>(d[k]), kept, role) : HeadMatrices<T>{};
            };
            parallel_for(parts, 2.5 * nanoseconds(), [&](Index first, Index last) {
                AttentionAdjoints<T> to{adjoint(query), adjoint(key), adjoint(value), {}};
                if (back.needs(mask)) to.bias = broadcast(out<T>(d[mask]) + first * kept[mask].size(), kept[mask]);
                tuned<AttentionKernels<T>>().backward(p, of_result(y), in<T>(statistics), of_result(dy), to,
                                                      tasks * first / parts, tasks * last / parts);
            });
        });
        if (back.needs(mask)) d[mask] = sum(d[mask], 0);
        for (std::size_t k = 0; k < d.size(); ++k) back.add(k, std::move(d[k]));
    }

    void backward_in_ops(Backward& back, const Tensor& dy) const {
        if (dy.size() != 0 && keys != 0) backward_by_formula(back, dy, kept, [&](Inputs x) { return in_ops(x); });
    }

    /// Whether the backward kernel writes all of the adjoint of input `k`.
    bool is_overwritten(std::size_t k) const {
        const Index written = (layout.tensor[key] == k ? width : 0) + (layout.tensor[value] == k ? value_width : 0);
        return has_one_query() && kept[k].size() == batch * key_heads * keys * written;
    }

    double nanoseconds() const {
        const double scores = static_cast<double>(batch * heads * queries) * static_cast<double>(keys);
        return scores * (0.3 + static_cast<double>(width + value_width) / 50);
    }

    template <class T>
    HeadMatrices<T> matrices(T* data, const Shape& shape, Index head_width) const {
        if (layout.side_by_side) return {data, shape[1] * shape[2], head_width, shape[2]};
        return {data, shape[1] * shape[2] * head_width, shape[2] * head_width, head_width};
    }

    /// The queries, keys or values within `data`, an array like the input that holds them.
    template <class T>
    HeadMatrices<T> part_of(T* data, Inputs inputs, std::size_t role) const {
        return matrices(data + layout.column[role], inputs[layout.tensor[role]].shape(),
                        role == value ? value_width : width);
    }

    template <class T>
    static HeadMatrices<T> broadcast(T* data, const Tensor& like) {
        const auto stride = [&](int axis) {
            return like.shape(axis) == 1 ? 0 : split_at(like.shape(), axis, axis + 1).inner;
        };
        return {data, stride(0), stride(1), stride(2)};
    }

    template <class T>
    AttentionProblem<T> problem(Inputs inputs) const {
        const auto read = [&](std::size_t role) { return part_of(in<T>(inputs[layout.tensor[role]]), inputs, role); };
        const Tensor& given = inputs[mask];
        const bool masked = given.size() != 0, additive = given.dtype() != boolean;
        return {*this,
                read(query),
                read(key),
                read(value),
                masked && !additive ? broadcast(in<std::uint8_t>(given), given) : HeadMatrices<const std::uint8_t>{},
                masked && additive ? broadcast(in<T>(given), given) : HeadMatrices<const T>{},
                masked && given.shape(3) != 1,
                causal,
                static_cast<T>(scale),
                dropout,
                tuned<DropoutKernels<T>>().apply};
    }

    /// The queries, keys or values as [batch, heads, length, width], with each key head repeated for its queries.
    Tensor unpacked(Inputs inputs, std::size_t role) const {
        const Index own = role == query ? heads : key_heads, length = role == query ? queries : keys;
        const Index each = role == value ? value_width : width, column = layout.column[role];
        Tensor x = inputs[layout.tensor[role]];
        if (layout.side_by_side) {
            x = slice(slice(x, 1, 0, length), 2, column, column + own * each);
            x = transpose(reshape(x, {batch, length, own, each}), 1, 2);
        }
        return reshape(broadcast_to(unsqueeze(x, 2), {batch, own, heads / own, length, each}),
                       {batch, heads, length, each});
    }

    Tensor in_ops(Inputs inputs) const {
        constexpr double hidden = -std::numeric_limits<double>::infinity();
        Tensor scores = scale * product(unpacked(inputs, key), unpacked(inputs, query), {.b = true});
        if (const Tensor& given = inputs[mask]; given.size() != 0) {
            scores = given.dtype() == boolean ? where(given, scores, hidden)
                                              : where(given == hidden, hidden, scores + given);
        }
        if (causal) scores = where(unsqueeze(arange(keys), 1) <= arange(queries) + (keys - queries), scores, hidden);
        const Tensor blind = max(stop_gradient(scores), 2, {.keep_dims = true}) == hidden;
        Tensor weights = where(blind, 0, softmax(where(blind, 0, scores), 2));
        if (dropout.rate != 0) {
            Tensor factors = ones_like(weights);
            with_float_type(factors.dtype(), [&]<class T>(T) {
                tuned<DropoutKernels<T>>().apply(dropout, in<T>(factors), out<T>(factors), 0, factors.size());
            });
            weights *= factors;
        }
        const Tensor by_head = product(weights, unpacked(inputs, value), {.a = true});
        return reshape(layout.side_by_side ? transpose(by_head, 1, 2) : by_head, y.shape());
    }
};

/// Both masks as the one that `Attend` takes.
Tensor joined_masks(const AttentionOptions& options) {
    if (!options.key_mask) return options.mask ? transpose(with_four_axes(*options.mask, 0)) : Tensor{};
    const Tensor real = with_four_axes(*options.key_mask, options.key_mask->rank() - 1);
    if (!options.mask) return transpose(real);
    if (options.mask->dtype() == boolean) return transpose(real & *options.mask);
    return transpose(where(real, *options.mask, -std::numeric_limits<double>::infinity()));
}

}  // namespace

std::string mask_problem(const AttentionOptions& options, const Shape& scores, bool batched, DType dtype) {
    if (const std::optional<Tensor>& real = options.key_mask) {
        const Shape expected = batched ? Shape{scores[0], scores[-1]} : Shape{scores[-1]};
        if (real->dtype() != boolean || real->shape() != expected) {
            return fmt::format("expected a {} .key_mask of shape {} = {}, true at real tokens, got {} {}", boolean,
                               batched ? "[batch, keys]" : "[keys]", expected, real->dtype(), real->shape());
        }
    }
    if (!options.mask) return "";
    const Tensor& mask = *options.mask;
    if (mask.dtype() != boolean && mask.dtype() != dtype) {
        return fmt::format("expected a mask of dtype {} or {}, got {}", boolean, dtype, mask.dtype());
    }
    // Broadcasting fewer axes would take [batch, keys] for [queries, keys] whenever the lengths happen to agree.
    bool fits = mask.rank() == scores.rank();
    for (int axis = 0; fits && axis < mask.rank(); ++axis)
        fits = mask.shape(axis) == 1 || mask.shape(axis) == scores[axis];
    if (fits) return "";
    return fmt::format(
        "expected a .mask with the axes of the scores, [{}{}queries, keys] = {}, got {}; give it axes of length 1 "
        "where it is shared, or pass a mask of padding as .key_mask",
        batched ? "batch, " : "", scores.rank() == (batched ? 4 : 3) ? "heads, " : "", scores, mask.shape());
}

Tensor attend(const AttentionSizes& sizes, const AttentionLayout& layout, const std::array<Tensor, 3>& tensors,
              const AttentionOptions& options) {
    const std::array inputs{tensors[0], tensors[1], tensors[2], joined_masks(options)};
    const double scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(sizes.width)));
    Rng& rng = options.rng != nullptr ? *options.rng : default_rng();
    const HashedMask dropout{options.dropout != 0 ? rng() : 0, options.dropout};
    return apply(Attend{sizes, layout, options.causal, scale, dropout}, Many<Tensor>{inputs});
}

}  // namespace detail
}  // namespace ebb
