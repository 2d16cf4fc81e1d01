#include "ebb/nn/transformer.hpp"

#include <algorithm>

#include "attention/attend.hpp"
#include "ebb/core/create.hpp"
#include "ebb/core/detail/base/require.hpp"
#include "ebb/core/detail/tape/snapshot.hpp"
#include "ebb/core/indexing.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/matmul.hpp"
#include "layer_support.hpp"

namespace ebb {

using namespace detail;

namespace {

constexpr const char* attention_layer = "MultiHeadAttention";

Index width_of(const MultiHeadAttention& layer) {
    return layer.out_proj.weight.rank() == 2 ? layer.out_proj.weight.shape(1) : 0;
}

/// Throws, naming `layer`, unless `x` is a sequence that `attender` can take.
void require_sequence(const auto& layer, const MultiHeadAttention& attender, const Tensor& x) {
    const Param& own = attender.out_proj.weight;
    if (x.rank() < 2 || x.rank() > 3 || x.shape(-1) != width_of(attender)) {
        wrong_input_shape(layer.label(), identity(own), fmt::format("[batch, length, {}]", width_of(attender)), x);
    }
    if (x.dtype() != computed_as(own.dtype())) wrong_input_dtype(layer.label(), own, x);
}

Tensor as_batch(const Tensor& sequence) { return sequence.rank() == 2 ? unsqueeze(sequence, 0) : sequence; }

/// The end of a label, as `label_options` writes it.
std::string attention_options(const MultiHeadAttention& layer) {
    std::string text;
    if (layer.causal) text += ", causal";
    if (layer.key_heads != layer.heads) text += fmt::format(", key heads {}", layer.key_heads);
    if (layer.rotary) text += ", rotary";
    if (layer.dropout != 0) text += fmt::format(", dropout {}", layer.dropout);
    return text + label_options(nullptr, layer.in_proj_bias.has_value(), layer.out_proj.weight.dtype());
}

/// What is wrong with the layer's counts of heads; empty if nothing is.
std::string heads_problem(const MultiHeadAttention& layer, Index width) {
    if (layer.heads <= 0 || width <= 0 || width % layer.heads != 0) {
        return fmt::format("expected heads that divide the width {}, got {}", width, layer.heads);
    }
    if (layer.key_heads <= 0 || layer.heads % layer.key_heads != 0) {
        return fmt::format("expected key heads that divide the {} heads, got {}", layer.heads, layer.key_heads);
    }
    if (layer.rotary && width / layer.heads % 2 != 0) {
        return fmt::format("expected heads of an even width for rotary positions, got {}", width / layer.heads);
    }
    return "";
}

}  // namespace

/// One call of the layer. It checks everything, the public fields too, before a cache is changed.
class MultiHeadAttention::Pass {
public:
    Pass(const MultiHeadAttention& layer, const Tensor& x, const Tensor* memory, const AttentionContext& context)
        : layer_(layer), x_(x), cache_(context.cache), width_(width_of(layer)) {
        refuse(heads_problem(layer, width_));
        const Index head_width = width_ / layer.heads;
        key_width_ = layer.key_heads * head_width;
        require_weights();
        require_sequence(layer, layer, x);
        const Index batch = x.rank() == 3 ? x.shape(0) : 1, queries = x.shape(-2);
        require_memory(memory);
        if (cache_ != nullptr && cache_->length_ != 0) require_own_cache(batch, memory != nullptr);
        const Index keys = memory != nullptr ? memory->shape(-2) : cached() + queries;
        sizes_ = {batch, layer.heads, layer.key_heads, queries, keys, head_width, head_width};
        require_up_to_one(attention_layer, "dropout", layer.dropout);
        const bool drops = layer.dropout != 0 && trains(layer.mode, attention_layer);
        options_ = {.mask = context.mask,
                    .key_mask = context.key_mask,
                    .causal = layer.causal,
                    .dropout = drops ? layer.dropout : 0};
        const Shape scores{batch, layer.heads, queries, keys};
        refuse(mask_problem(options_, sub_shape(scores, 3 - x.rank(), 4), x.rank() == 3, x.dtype()));
    }

    Tensor to_itself() const {
        Tensor all = affine(as_batch(x_), layer_.in_proj_weight, Reading(layer_.in_proj_bias).get(), nullptr);
        if (layer_.rotary) {
            all = rotate_heads(all, sizes_.heads + sizes_.key_heads, sizes_.width,
                               {.start = cached(), .base = layer_.rotary_base});
        }
        if (cache_ == nullptr) return finish({true, {0, 0, 0}, {0, width_, width_ + key_width_}}, all, {});
        cache_->append(slice(all, 2, width_, width_ + 2 * key_width_));
        note_sources(std::nullopt);
        return finish(all, cache_->rows_);
    }

    Tensor to(const Tensor& memory) const {
        const bool packed = layer_.in_proj_weight.has_value();
        const auto project = [&](const Tensor& x, Index begin, Index end, const Tensor& apart) {
            const Tensor bias = layer_.in_proj_bias.has_value() ? slice(layer_.in_proj_bias, 0, begin, end) : Tensor{};
            return affine(as_batch(x), packed ? slice(layer_.in_proj_weight, 0, begin, end) : apart, &bias, nullptr);
        };
        const Tensor queries = project(x_, 0, width_, layer_.q_proj_weight);
        if (cached() != 0 && stands_for(*cache_->memory_, memory) && cache_has_these_weights()) {
            return finish(queries, cache_->rows_);
        }
        const Tensor rows = project(memory, width_, width_ + 2 * key_width_,
                                    packed ? Tensor{} : concat({layer_.k_proj_weight, layer_.v_proj_weight}));
        if (cache_ != nullptr) {
            cache_->clear();
            cache_->append(rows);
            note_sources(memory);
        }
        return finish(queries, rows);
    }

private:
    const void* own_cell() const { return identity(layer_.out_proj.weight); }
    Index cached() const { return cache_ != nullptr ? cache_->length_ : 0; }
    Index memory_width() const {
        return layer_.in_proj_weight.has_value() || layer_.k_proj_weight.rank() != 2 ? width_
                                                                                     : layer_.k_proj_weight.shape(1);
    }

    std::array<Tensor, 4> weights() const {
        return {layer_.in_proj_weight, layer_.k_proj_weight, layer_.v_proj_weight, layer_.in_proj_bias};
    }
    bool cache_has_these_weights() const {
        return std::equal(cache_->weights_.begin(), cache_->weights_.end(), weights().begin(), stands_for);
    }
    void note_sources(std::optional<Tensor> memory) const {
        cache_->layer_ = own_cell();
        cache_->weights_ = weights();
        cache_->memory_ = std::move(memory);
    }

    void refuse(const std::string& problem) const {
        if (!problem.empty()) layer_failed(layer_.label(), own_cell(), problem);
    }

    void require_weights() const {
        const auto require = [&](const char* name, const Param& field, const Shape& shape) {
            const DType dtype = computed_as(layer_.out_proj.weight.dtype());
            require_like(layer_, name, field, shape, computed_as(field.dtype()) == dtype ? field.dtype() : dtype);
        };
        const Index projected = width_ + 2 * key_width_;
        if (layer_.in_proj_bias.has_value()) require("in_proj_bias", layer_.in_proj_bias, {projected});
        if (layer_.in_proj_weight.has_value())
            return require("in_proj_weight", layer_.in_proj_weight, {projected, width_});
        require("q_proj_weight", layer_.q_proj_weight, {width_, width_});
        require("k_proj_weight", layer_.k_proj_weight, {key_width_, memory_width()});
        require("v_proj_weight", layer_.v_proj_weight, {key_width_, memory_width()});
    }

    void require_memory(const Tensor* memory) const {
        if (memory == nullptr) {
            if (layer_.in_proj_weight.has_value()) return;
            return refuse(fmt::format("expected a memory of width {} to attend to, got none", memory_width()));
        }
        if (layer_.rotary) refuse("expected no memory, since rotary positions are for self-attention");
        Shape expected = x_.shape();
        expected[-1] = memory_width();
        if (memory->rank() == x_.rank()) expected[-2] = memory->shape(-2);
        if (memory->shape() == expected && memory->dtype() == x_.dtype()) return;
        refuse(fmt::format("expected a memory such as {} {} for the input {}, got {} {}", x_.dtype(), expected,
                           x_.shape(), memory->dtype(), memory->shape()));
    }

    void require_own_cache(Index batch, bool of_memory) const {
        const Tensor& rows = cache_->rows_;
        if (cache_->layer_ != own_cell() || cache_->memory_.has_value() != of_memory || rows.dtype() != x_.dtype() ||
            rows.shape(2) != 2 * key_width_) {
            refuse("expected a cache of its own, got one that another layer or kind of call has filled");
        }
        if (of_memory) return;  // A memory can be projected again.
        if (!cache_has_these_weights()) {
            refuse(
                "the cache was filled before the weights changed, or outside this gradient call; clear it, and give "
                "the sequence again");
        }
        if (rows.shape(0) == batch) return;
        refuse(fmt::format("expected a batch of {}, as in the cache, got {}; clear it for another", rows.shape(0),
                           x_.shape()));
    }

    Tensor finish(const Tensor& queries, const Tensor& keys_and_values) const {
        return finish({true, {0, 1, 1}, {0, 0, key_width_}}, queries, keys_and_values);
    }
    Tensor finish(const AttentionLayout& layout, const Tensor& first, const Tensor& second) const {
        return layer_.out_proj(reshape(attend(sizes_, layout, {first, second, {}}, options_), x_.shape()));
    }

    const MultiHeadAttention& layer_;
    const Tensor& x_;
    KeyValueCache* cache_;
    Index width_, key_width_ = 0;
    AttentionSizes sizes_{};
    AttentionOptions options_;
};

MultiHeadAttention::MultiHeadAttention(AnyInteger width, AnyInteger head_count,
                                       const MultiHeadAttentionOptions& options)
    : heads(head_count.value),
      key_heads(options.key_heads != 0 ? options.key_heads : heads),
      causal(options.causal),
      rotary(options.rotary),
      rotary_base(options.rotary_base),
      dropout(options.dropout) {
    const Index own = positive(attention_layer, "width", width.value);
    const Index theirs =
        options.memory_width != 0 ? positive(attention_layer, "memory width", options.memory_width) : own;
    if (const std::string problem = heads_problem(*this, own); !problem.empty())
        fail("{}: {}", attention_layer, problem);
    require_up_to_one(attention_layer, "dropout", dropout);
    require_positive(attention_layer, "rotary_base", rotary_base);
    const Index key_width = own / heads * key_heads;
    const auto weight = [&](Index rows, Index columns) {
        return initial_weight(attention_layer, {rows, columns}, options.dtype, glorot_uniform, options.rng);
    };
    if (theirs == own) {
        in_proj_weight = weight(own + 2 * key_width, own);
    } else {
        q_proj_weight = weight(own, own);
        k_proj_weight = weight(key_width, theirs);
        v_proj_weight = weight(key_width, theirs);
    }
    if (options.bias) in_proj_bias = Param(zeros({own + 2 * key_width}, options.dtype));
    out_proj = Dense{own, own, {.bias = options.bias, .dtype = options.dtype, .rng = options.rng}};
}

Tensor MultiHeadAttention::operator()(const Tensor& x, const AttentionContext& context) const {
    return Pass(*this, x, nullptr, context).to_itself();
}

Tensor MultiHeadAttention::operator()(const Tensor& x, const Tensor& memory, const AttentionContext& context) const {
    return Pass(*this, x, &memory, context).to(memory);
}

std::string MultiHeadAttention::label() const {
    return fmt::format("MultiHeadAttention{{{}, {}{}}}", width_of(*this), heads, attention_options(*this));
}

TransformerBlock::TransformerBlock(AnyInteger width, AnyInteger heads, AnyInteger hidden,
                                   const TransformerBlockOptions& options)
    : TransformerBlock(width, heads, hidden, relu, options) {}

TransformerBlock::TransformerBlock(AnyInteger width, AnyInteger heads, AnyInteger hidden, Activation activation,
                                   const TransformerBlockOptions& options)
    : norm_first(options.norm_first),
      self_attn(width, heads,
                {.causal = options.causal,
                 .bias = options.bias,
                 .dropout = options.dropout,
                 .key_heads = options.key_heads,
                 .rotary = options.rotary,
                 .rotary_base = options.rotary_base,
                 .dtype = options.dtype,
                 .rng = options.rng}),
      linear1(width, positive("TransformerBlock", "hidden width", hidden.value), activation,
              {.bias = options.bias, .dtype = options.dtype, .rng = options.rng}),
      linear2(hidden, width, {.bias = options.bias, .dtype = options.dtype, .rng = options.rng}),
      norm1(width.value, {.epsilon = options.epsilon, .bias = options.bias, .dtype = options.dtype}),
      norm2(width.value, {.epsilon = options.epsilon, .bias = options.bias, .dtype = options.dtype}),
      dropout(options.dropout) {}

void NormFirst::ebb_walk(Visitor& visitor) const {
    if (stated_) return;
    visitor.unstated_option(
        "was not stated, and another program's file does not say where a TransformerBlock's norms go; give the block "
        "{.norm_first = false} for PyTorch's default, or {.norm_first = true}");
}

Tensor TransformerBlock::operator()(const Tensor& x, const AttentionContext& context) const {
    require_sequence(*this, self_attn, x);
    const auto mix = [&](const Tensor& h) { return dropout(self_attn(h, context)); };
    const auto feed = [&](const Tensor& h) { return dropout(linear2(dropout(linear1(h)))); };
    const Tensor h = norm_first ? x + mix(norm1(x)) : norm1(x + mix(x));
    return norm_first ? h + feed(norm2(h)) : norm2(h + feed(h));
}

std::string TransformerBlock::label() const {
    return fmt::format("TransformerBlock{{{}, {}, {}{}{}{}}}", width_of(self_attn), self_attn.heads,
                       linear1.weight.rank() == 2 ? linear1.weight.shape(0) : 0,
                       label_options(linear1.activation, true, f32), norm_first ? "" : ", norm last",
                       attention_options(self_attn));
}

}  // namespace ebb
