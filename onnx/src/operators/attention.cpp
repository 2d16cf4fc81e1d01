#include "ebb/nn/attention.hpp"
#include "ebb/core/detail/ops/transposed.hpp"
#include "operators/operators.hpp"

namespace ebb::detail::onnx {
namespace {

constexpr double hidden_score = -std::numeric_limits<double>::infinity();

/// [batch, heads, length, width], of an input that may have its heads side by side.
Tensor by_heads(const Run& x, std::size_t k, const char* count) {
    if (x[k].rank() == 4) return x[k];
    return transpose(reshape(x[k], {x[k].shape(0), x[k].shape(1), x.whole(count, 0), -1}), 1, 2);
}

Tensor like_first(const Run& x, const Tensor& heads) {
    return x[0].rank() == 4 ? heads : reshape(transpose(heads, 1, 2), {heads.shape(0), heads.shape(2), -1});
}

/// `attention` with a mask that broadcasts as ONNX's do, from the last axis.
Tensor attention_broadcasting(const Tensor& q, const Tensor& k, const Tensor& v, AttentionOptions options) {
    while (options.mask && options.mask->rank() < q.rank()) options.mask = unsqueeze(*options.mask, 0);
    return attention(q, k, v, options);
}

Tensor run_attention(const Run& x) {
    const Tensor q = by_heads(x, 0, "q_num_heads");
    const auto after_past = [&](std::size_t k) {
        return x.has(k + 3) ? concat({x[k + 3], by_heads(x, k, "kv_num_heads")}, 2) : by_heads(x, k, "kv_num_heads");
    };
    const Tensor k = after_past(1), v = after_past(2);
    x.give(1, k);
    x.give(2, v);
    AttentionOptions options;
    if (x.has(3)) options.mask = x[3];
    if (x.node.attributes.contains("scale")) options.scale = x.number("scale", 1);
    // ONNX's causal mask starts from the first new key, and ebb's ends at the last.
    const Index past = x.has(4) ? x[4].shape(2) : 0;
    options.causal = x.flag("is_causal") && past + q.shape(2) == k.shape(2);
    if (x.flag("is_causal") && !options.causal) {
        const Tensor seen = arange(k.shape(2)) <= unsqueeze(arange(q.shape(2)), 1) + past;
        options.mask = !x.has(3) ? seen : x[3].dtype() == boolean ? seen & x[3] : where(seen, x[3], hidden_score);
    }
    return like_first(x, attention_broadcasting(q, k, v, options));
}

/// softmax(scores) v as exporters spell it. The inputs are q, the transposed k and v; a term to add; a mask that hides;
/// factors of q, k and the scores; and a divisor of the scores. All but the first three may be left out.
Tensor run_fused_attention(const Run& x) {
    enum Input : unsigned char { q, k, v, added, hiding, q_factor, k_factor, factor, divisor };
    const int rank = x[q].rank();
    bool fits =
        rank >= 2 && rank <= 4 && x[k].rank() == rank && x[v].rank() == rank && x[q].size() != 0 && x[v].size() != 0;
    for (int axis = 0; fits && axis + 2 < rank; ++axis) {
        fits = x[k].shape(axis) == x[q].shape(axis) && x[v].shape(axis) == x[q].shape(axis);
    }
    AttentionOptions options{.scale = 1};
    for (const Input term : {q_factor, k_factor, factor, divisor}) {
        if (!x.has(term)) continue;
        fits = fits && x[term].size() == 1 && x[term].rank() <= rank && !is_tracked(x[term]);
        if (fits) options.scale = options.scale.value_or(1) * (term == divisor ? 1 / value(x[term]) : value(x[term]));
    }
    if (x.has(added)) options.mask = x[added];
    if (x.has(hiding)) options.mask = !x[hiding];
    if (fits && options.mask) {
        Shape scores = x[q].shape();
        scores[-1] = x[k].shape(-1);
        fits = broadcast_shapes("mask", scores, options.mask->shape()) == scores;
    }
    if (fits) {
        const Laid keys = as_laid(x[k]);
        return attention_broadcasting(x[q], keys.transposed ? keys.tensor : transpose(x[k]), x[v], options);
    }

    const auto times = [&](const Tensor& y, Input term) { return x.has(term) ? y * x[term] : y; };
    Tensor scores = times(matmul(times(x[q], q_factor), times(x[k], k_factor)), factor);
    if (x.has(divisor)) scores = scores / x[divisor];
    if (x.has(added)) scores = scores + x[added];
    if (x.has(hiding)) scores = where(x[hiding], hidden_score, scores);
    const Tensor weights = softmax(scores);
    return matmul(x.flag("clears_nan") ? where(isnan(weights), 0, weights) : weights, x[v]);
}

Tensor run_rotary(const Run& x) {
    const Tensor heads = by_heads(x, 0, "num_heads");
    const Index width = heads.shape(3), asked = x.whole("rotary_embedding_dim", 0), turned = asked != 0 ? asked : width;
    const auto table = [&](std::size_t k) {
        return unsqueeze(slice(x.has(3) ? gather(x[k], x[3]) : x[k], -1, 0, turned / 2), 1);
    };
    const bool interleaved = x.flag("interleaved");
    const Tensor cosines = table(1), sines = table(2);
    const Tensor a = interleaved ? slice(heads, 3, 0, turned, 2) : slice(heads, 3, 0, turned / 2);
    const Tensor b = interleaved ? slice(heads, 3, 1, turned, 2) : slice(heads, 3, turned / 2, turned);
    const Tensor pairs = stack({a * cosines - b * sines, a * sines + b * cosines}, interleaved ? 4 : 3);
    const Tensor front = reshape(pairs, {heads.shape(0), heads.shape(1), heads.shape(2), turned});
    return like_first(x, concat({front, slice(heads, 3, turned, width)}, 3));
}

Wire write_attention(const Applied& x) {
    enum Role : unsigned char { query, key, value, mask };
    const Shape& sizes = x.list("sizes");
    const Index batch = sizes[0], heads = sizes[1], key_heads = sizes[2], queries = sizes[3], keys = sizes[4];
    const bool side_by_side = x.flag("side_by_side");
    if (x.number("dropout") != 0) return {};

    const auto unpacked = [&](Role role) {
        const Index own = role == query ? heads : key_heads, length = role == query ? queries : keys;
        const Index width = sizes[role == value ? 6 : 5], column = x.list("columns")[role];
        Wire y = x[x.list("tensors")[role]];
        if (side_by_side) {
            y = sliced(y, 2, column, column + own * width);
            if (x.shape(x.list("tensors")[role])[1] != length) y = sliced(y, 1, 0, length);
            y = permuted(with_shape(y, {batch, length, own, width}), role == key ? Ints{0, 2, 3, 1} : Ints{0, 2, 1, 3});
        } else if (role == key) {
            y = permuted(y, {0, 1, 3, 2});
        }
        Ints shared(heads);
        for (Index head = 0; head < heads; ++head) shared[head] = head / (heads / own);
        return own == heads ? y : node("Gather", {y, shared}, {{"axis", 1}});
    };
    const Wire q = unpacked(query), zero = constant(0, x.dtype), hidden = constant(hidden_score, x.dtype);
    Wire scores = node("MatMul", {q, unpacked(key)}) * x.number("scale"), added;
    if (x[mask]) added = permuted(x[mask]->dtype == boolean ? chosen(x[mask], zero, hidden) : x[mask], {0, 1, 3, 2});
    if (x.flag("causal")) {
        const Wire last_seen = with_shape(counting(queries), {-1, 1}) + constant(keys - queries);
        added = chosen(last_seen < counting(keys), hidden, added ? added : zero);
    }
    Wire weights = node("Softmax", {added ? scores + added : scores}, {{"axis", -1}});
    // A query that sees no key gives zeros. Causal self-attention has no such query.
    if (x[mask] || (x.flag("causal") && x.list("tensors")[key] != x.list("tensors")[query])) {
        weights = chosen(node(boolean, "IsNaN", {weights}), zero, weights);
    }
    const Wire mixed = node("MatMul", {weights, unpacked(value)});
    return side_by_side ? with_shape(permuted(mixed, {0, 2, 1, 3}), x.result) : mixed;
}

/// Each column is itself times a cosine, plus its partner times a sine. Those past the heads stay as they are.
Wire write_rotary(const Applied& x) {
    const Index pairs = x.get<Tensor>("sines").shape(-1), turned = 2 * x.whole("heads") * pairs;
    Ints partners, angles;
    std::vector<double> signs;
    for (Index column = 0; column < turned; ++column) {
        const Index own = column % (2 * pairs), gap = x.flag("interleaved") ? 1 : pairs;
        const bool is_first = own / gap % 2 == 0;
        partners.push_back(is_first ? column + gap : column - gap);
        angles.push_back(x.flag("interleaved") ? own / 2 : own % pairs);
        signs.push_back(is_first ? -1 : 1);
    }
    const auto columns = [](const Wire& y, const Ints& which) { return node("Gather", {y, which}, {{"axis", -1}}); };
    const Wire sines = columns(x.wire("sines"), angles) * tensor(signs, x.dtype);
    const Wire front =
        sliced(x[0], -1, 0, turned) * columns(x.wire("cosines"), angles) + columns(x[0], partners) * sines;
    return turned == x.result[-1] ? front : joined({front, sliced(x[0], -1, turned, x.result[-1])}, -1);
}

}  // namespace

Family attention_family() {
    return {
        "attention",
        {{"Attention", 23, "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap=0 softmax_precision",
          run_attention, 0, 6, 3},
         {"RotaryEmbedding", 23, "interleaved num_heads rotary_embedding_dim", run_rotary, from_input(1)},
         {"ebb.Attention", 1, "", run_fused_attention}},
        {{"attention", write_attention}, {"rotary", write_rotary}}};
}

}  // namespace ebb::detail::onnx
