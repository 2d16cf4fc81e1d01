#pragma once

#include <initializer_list>
#include <vector>

#include "ebb/nn/any_layer.hpp"

namespace ebb {

namespace detail {

/// An element of a list that would be one of layers, but for a function of two tensors in it.
struct NearlyLayer {
    NearlyLayer(Activation::Pointer) {}
    template <class T>
    requires std::is_convertible_v<T, AnyLayer> || JoinsTensors<T> NearlyLayer(const T&) {}
};

}  // namespace detail

/// Layers applied in order. Each has its position as its name in paths, activations too.
/// An `Error` from inside gains the path of the layer that threw it.
class Chain : public detail::BuiltInLayer {
public:
    /// An empty chain returns its input.
    Chain() = default;

    /// A list of exactly one `Chain` is a copy of it.
    Chain(std::initializer_list<AnyLayer> layers);
    explicit Chain(const std::vector<AnyLayer>& layers) : layers_(layers.begin(), layers.end()) {}
    /// Only there to say why it does not compile.
    template <class T = detail::NearlyLayer>
    Chain(std::initializer_list<detail::NearlyLayer>) {
        detail::refuse_layer<T>();
    }

    Chain(const Chain&) = default;
    Chain(Chain&&) = default;
    /// By value, since `other` may be one of this chain's own layers.
    Chain& operator=(Chain other) noexcept {
        layers_.swap(other.layers_);
        return *this;
    }
    ~Chain() = default;

    /// Appends a layer. References from `at` and `[]` do not outlive this.
    void push_back(const AnyLayer& layer) { layers_.push_back(layer); }

    Tensor operator()(const Tensor& x) const;

    std::size_t size() const { return layers_.size(); }
    bool empty() const { return layers_.empty(); }

    /// One layer; a negative position counts from the end. Throws if there is none.
    const AnyLayer& operator[](Index position) const;
    AnyLayer& operator[](Index position) { return const_cast<AnyLayer&>(std::as_const(*this)[position]); }

    /// The same as its own type. Throws, naming both types, if it has another.
    template <class T>
    const T& at(Index position) const {
        const T* layer = (*this)[position].template get_if<T>();
        if (layer == nullptr) wrong_type(position, typeid(T));
        return *layer;
    }
    template <class T>
    T& at(Index position) {
        return const_cast<T&>(std::as_const(*this).template at<T>(position));
    }

    /// The layers in [begin, end), or from `begin` on, sharing their parameters with this chain. Negative positions
    /// count from the end. Throws unless the range lies within the chain.
    Chain slice(Index begin, Index end) const;
    Chain slice(Index begin) const { return slice(begin, static_cast<Index>(size())); }

    void ebb_walk(detail::Visitor& visitor);
    void ebb_outline(detail::Outline& outline) const;

private:
    [[noreturn]] void wrong_type(Index position, const std::type_info& asked) const;

    detail::PoolVector<AnyLayer> layers_;
};

}  // namespace ebb
