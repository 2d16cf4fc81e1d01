// The function `attention`: its two layouts, its checks and its cache.

#include "attention/attend.hpp"
#include "ebb/core/create.hpp"
#include "ebb/core/detail/base/require.hpp"
#include "ebb/core/indexing.hpp"

namespace ebb {

void KeyValueCache::append(const Tensor& rows) {
    const Index total = length_ + rows.shape(1);
    if (length_ == 0) {
        rows_ = rows;
    } else if (total <= rows_.shape(1)) {
        set_slice(rows_, 1, length_, total, rows);
    } else {
        // The room doubles, so that the copying comes to a constant for each token.
        rows_ =
            concat({slice(rows_, 1, 0, length_), rows, zeros({rows.shape(0), total, rows.shape(2)}, rows.dtype())}, 1);
    }
    length_ = total;
}

/// It checks everything before a cache is changed.
class detail::AttentionCall {
public:
    AttentionCall(const Tensor& q, const Tensor& k, const Tensor& v, const AttentionOptions& options)
        : q_(q), k_(k), v_(v), options_(options), side_by_side_(options.heads.has_value()) {
        require_floating(name, q);
        require_same_dtype(name, q, k);
        require_same_dtype(name, q, v);
        side_by_side_ ? measure_side_by_side() : measure_by_head();
        require(sizes_.key_heads > 0 && sizes_.heads % sizes_.key_heads == 0, "key heads that divide the query heads");
        require_up_to_one(name, "dropout", options.dropout);
        if (options.scale && !std::isfinite(*options.scale))
            fail("{}: expected a finite scale, got {}", name, *options.scale);
        if (options.cache != nullptr && options.cache->length_ != 0) {
            require_own(*options.cache);
            sizes_.keys += options.cache->length_;
        }
        check_masks();
    }

    Tensor run() const {
        Shape result = q_.shape();
        result[-1] = sizes_.value_width * (side_by_side_ ? sizes_.heads : 1);
        KeyValueCache* const cache = options_.cache;
        if (cache == nullptr) return reshape(attend(sizes_, {side_by_side_}, tensors_, options_), result);

        // A cache has its heads side by side, so that a new position is one more row.
        if (cache->length_ == 0) cache->clear();
        cache->append(concat({joined(tensors_[1]), joined(tensors_[2])}, 2));
        cache->sizes_ = cached_sizes();
        cache->gradient_call_ = recorder.outermost;
        const AttentionLayout layout{true, {0, 1, 1}, {0, 0, sizes_.key_heads * sizes_.width}};
        Tensor y = attend(sizes_, layout, {joined(tensors_[0]), cache->rows_, {}}, options_);
        if (!side_by_side_)
            y = transpose(reshape(y, {sizes_.batch, sizes_.queries, sizes_.heads, sizes_.value_width}), 1, 2);
        return reshape(std::move(y), result);
    }

private:
    static constexpr const char* name = "attention";

    void require(bool holds, const char* expected) const {
        if (!holds)
            fail("{}: expected {}, got q {}, k {} and v {}", name, expected, q_.shape(), k_.shape(), v_.shape());
    }
    bool has_ranks_up_to(int most) const {
        return q_.rank() >= 2 && q_.rank() <= most && k_.rank() == q_.rank() && v_.rank() == q_.rank();
    }
    Index missing_axis() const { return q_.rank() == 3 ? 1 : 0; }

    void measure_by_head() {
        require(has_ranks_up_to(4), "three tensors of shape [batch, heads, length, width]");
        tensors_ = {with_four_axes(q_, missing_axis()), with_four_axes(k_, missing_axis()),
                    with_four_axes(v_, missing_axis())};
        const Shape &of_q = tensors_[0].shape(), &of_k = tensors_[1].shape();
        sizes_ = {of_q[0], of_q[1], of_k[1], of_q[2], of_k[2], of_q[3], v_.shape(-1)};
        require(of_k[0] == sizes_.batch, "one batch size");
        require(of_k[3] == sizes_.width && sizes_.width > 0, "queries and keys of one width, above 0");
        require(sub_shape(tensors_[2].shape(), 0, 3) == sub_shape(of_k, 0, 3), "a value for each key");
    }

    void measure_side_by_side() {
        require(has_ranks_up_to(3), "three tensors of shape [batch, length, heads * width], since .heads is given");
        const auto batched = [](const Tensor& x) { return x.rank() == 2 ? unsqueeze(x, 0) : x; };
        tensors_ = {batched(q_), batched(k_), batched(v_)};
        const Shape &of_q = tensors_[0].shape(), &of_k = tensors_[1].shape(), &of_v = tensors_[2].shape();
        const auto divide = [&](Index whole, Index part, const char* expected) {
            require(part > 0 && whole % part == 0, expected);
            return whole / part;
        };
        const Index heads = *options_.heads, width = divide(of_q[2], heads, ".heads that divide the last axis of q");
        const Index key_heads = divide(of_k[2], width, "keys that divide into heads as wide as the queries'");
        const Index value_width = divide(of_v[2], key_heads, "values that divide into as many heads as the keys");
        sizes_ = {of_q[0], heads, key_heads, of_q[1], of_k[1], width, value_width};
        require(of_k[0] == sizes_.batch, "one batch size");
        require(sub_shape(of_v, 0, 2) == sub_shape(of_k, 0, 2), "a value for each key");
    }

    void check_masks() {
        if (!options_.mask && !options_.key_mask) return;
        const bool batched = q_.rank() > 2;
        Shape scores = q_.shape();
        if (side_by_side_) scores = sub_shape({sizes_.batch, sizes_.heads, sizes_.queries, 0}, batched ? 0 : 1, 4);
        scores[-1] = sizes_.keys;
        if (const std::string problem = mask_problem(options_, scores, batched, q_.dtype()); !problem.empty())
            fail("{}: {}", name, problem);
        if (options_.mask) options_.mask = with_four_axes(*options_.mask, missing_axis());
    }

    Shape cached_sizes() const { return {sizes_.batch, sizes_.key_heads, sizes_.width, sizes_.value_width}; }

    void require_own(const KeyValueCache& cache) const {
        if (cache.layer_ != nullptr) fail("{}: expected a cache of its own, got one that a layer has filled", name);
        if (cache.sizes_ != cached_sizes() || cache.rows_.dtype() != q_.dtype()) {
            fail(
                "{}: expected [batch, key heads, width, value width] as in the cache, {} {}, got {} {}; clear it for "
                "another batch",
                name, cache.rows_.dtype(), cache.sizes_, q_.dtype(), cached_sizes());
        }
        if (cache.gradient_call_ != recorder.outermost && (is_tracked(k_) || is_tracked(v_))) {
            fail(
                "{}: the cache was filled outside this gradient call, so its keys and values would get no gradient; "
                "clear it, and give the sequence again",
                name);
        }
    }

    /// One of the tensors as [batch, length, heads * width].
    Tensor joined(const Tensor& x) const {
        return side_by_side_ ? x : reshape(transpose(x, 1, 2), {x.shape(0), x.shape(2), x.shape(1) * x.shape(3)});
    }

    const Tensor &q_, &k_, &v_;
    AttentionOptions options_;
    bool side_by_side_;
    std::array<Tensor, 3> tensors_;  ///< With all the axes of their layout.
    AttentionSizes sizes_{};
};

Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v, const AttentionOptions& options) {
    return detail::AttentionCall(q, k, v, options).run();
}

}  // namespace ebb
