#include "ebb/nn/chain.hpp"

#include "ebb/nn/dense.hpp"
#include "layer_support.hpp"

namespace ebb {

using namespace detail;

static_assert(Erased<Dense>::fits && Erased<Chain>::fits, "copying a chain of these takes one pooled block");

AnyLayer::AnyLayer(Activation activation) : type_(&Erased<Activation>::type) {
    if (activation == nullptr) fail("AnyLayer: expected an activation, got a null pointer");
    Erased<Activation>::create(slot_, activation);
}

// NOLINTNEXTLINE(bugprone-unhandled-self-assignment): it copies before it destroys.
AnyLayer& AnyLayer::operator=(const AnyLayer& other) {
    const AnyLayer kept = other;  // `other` may be a part of this layer.
    type_->destroy(slot_);
    try {
        kept.type_->copy(slot_, kept.slot_);
        type_ = kept.type_;
    } catch (...) {
        Erased<Chain>::create(slot_, {});
        type_ = &Erased<Chain>::type;
        throw;
    }
    return *this;
}

Chain::Chain(std::initializer_list<AnyLayer> layers) {
    if (const Chain* only = layers.size() == 1 ? layers.begin()->get_if<Chain>() : nullptr) {
        *this = *only;
    } else {
        layers_.assign(layers);
    }
}

Tensor Chain::operator()(const Tensor& x) const {
    if (empty()) return x;
    Tensor y;
    const AnyLayer *const first = layers_.data(), *const end = first + layers_.size();
    for (const AnyLayer* layer = first; layer != end; ++layer) {
        const Tensor& input = layer == first ? x : y;
        const AnyLayer& current = *layer;
        try {
            const bool fuses = current.type_->call_then != nullptr && layer + 1 != end && layer[1].is<Activation>() &&
                               Erased<Activation>::get(layer[1].slot_).elementwise();
            y = fuses ? current.type_->call_then(current.slot_, input, Erased<Activation>::get((++layer)->slot_))
                      : current(input);
        } catch (const Error&) {
            rethrow_from(std::to_string(&current - first), current);
        }
    }
    return y;
}

const AnyLayer& Chain::operator[](Index position) const {
    const auto count = static_cast<Index>(size());
    if (position < -count || position >= count) fail("Chain: there is no layer {} among {}", position, count);
    return layers_[position < 0 ? position + count : position];
}

void Chain::wrong_type(Index position, const std::type_info& asked) const {
    fail("Chain: expected layer {} to be a {}, got {}", position, type_name(asked),
         outline_of((*this)[position]).label);
}

Chain Chain::slice(Index begin, Index end) const {
    const auto count = static_cast<Index>(size());
    const Index from = begin < 0 ? begin + count : begin, to = end < 0 ? end + count : end;
    if (from < 0 || from > to || to > count) {
        fail("Chain: expected a slice within its {} layers, got [{}, {})", count, begin, end);
    }
    Chain part;
    part.layers_.assign(layers_.begin() + from, layers_.begin() + to);
    return part;
}

void Chain::ebb_walk(Visitor& visitor) {
    for (std::size_t i = 0; i < layers_.size(); ++i) walk_child(i, layers_[i], visitor);
}

void Chain::ebb_outline(Outline& outline) const { add_parts(outline, layers_); }

}  // namespace ebb
