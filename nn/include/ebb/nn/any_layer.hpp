#pragma once

#include <new>
#include <typeinfo>

#include "ebb/nn/summary.hpp"

namespace ebb {

class AnyLayer;

namespace detail {

/// Room for a small layer such as a `Dense`, or for a pointer to a larger one in the pool.
struct LayerSlot {
    alignas(void*) std::byte bytes[5 * sizeof(void*)];
};

/// What can be done with a layer of one type.
struct LayerType {
    const std::type_info& id;
    void (*copy)(LayerSlot& to, const LayerSlot& from);
    void (*destroy)(LayerSlot& slot);
    Tensor (*call)(const LayerSlot& slot, const Tensor& x);
    /// next(layer(x)), for a layer that can apply an activation in its own pass. Otherwise it is null.
    Tensor (*call_then)(const LayerSlot& slot, const Tensor& x, Activation next);
    void (*walk)(const LayerSlot& slot, Visitor& visitor);
    Outline (*outline)(const LayerSlot& slot);
};

template <class T>
struct Erased {
    static constexpr bool fits = sizeof(T) <= sizeof(LayerSlot) && alignof(T) <= alignof(LayerSlot);

    struct Box : Pooled {
        explicit Box(const T& given) : layer(given) {}
        T layer;
    };
    using Held = std::conditional_t<fits, T, Box*>;

    static Held& held(const LayerSlot& slot) {
        return *std::launder(reinterpret_cast<Held*>(const_cast<std::byte*>(slot.bytes)));
    }
    static T& get(const LayerSlot& slot) {
        if constexpr (fits) {
            return held(slot);
        } else {
            return held(slot)->layer;
        }
    }
    static void create(LayerSlot& slot, const T& layer) {
        if constexpr (fits) {
            ::new (slot.bytes) T(layer);
        } else {
            ::new (slot.bytes) Held(new Box(layer));
        }
    }

    static void copy(LayerSlot& to, const LayerSlot& from) { create(to, get(from)); }
    static void destroy(LayerSlot& slot) {
        if constexpr (fits) {
            held(slot).~T();
        } else {
            delete held(slot);
        }
    }
    static Tensor call(const LayerSlot& slot, const Tensor& x) { return std::as_const(get(slot))(x); }
    static constexpr decltype(LayerType::call_then) call_then() {
        if constexpr (std::derived_from<T, BuiltInLayer> && requires { &T::ebb_call_then; }) {
            // A type that derives from such a layer has a call operator of its own, which this would bypass.
            if constexpr (std::is_same_v<decltype(&T::ebb_call_then), Tensor (T::*)(const Tensor&, Activation) const>) {
                return [](const LayerSlot& slot, const Tensor& x, Activation next) {
                    return get(slot).ebb_call_then(x, next);
                };
            }
        }
        return nullptr;
    }
    static void walk([[maybe_unused]] const LayerSlot& slot, [[maybe_unused]] Visitor& visitor) {
        if constexpr (IsTree<T>::value) {
            detail::walk(get(slot), visitor);
        } else {
            check_pointers<T>(nullptr);
        }
    }
    static Outline outline(const LayerSlot& slot) { return outline_of(get(slot)); }

    static constexpr LayerType type{typeid(T), copy, destroy, call, call_then(), walk, outline};
};

template <class T>
concept LayerLike = !std::is_same_v<T, AnyLayer> && std::is_invocable_r_v<Tensor, T&, const Tensor&>;

/// It could be the connection of a `Parallel`, whose constructors tell that from a layer by what it converts to.
template <class T>
concept JoinsTensors = std::is_convertible_v<T, Tensor (*)(const Tensor&, const Tensor&)>;

/// It was surely meant as a layer, but cannot be called as one.
template <class T>
concept UncallableLayer =
    !std::is_same_v<T, AnyLayer> && !LayerLike<T> && (HasFields<T> || requires { &T::operator(); });

template <class T>
void refuse_layer() {
    static_assert(sizeof(T) == 0,
                  "a layer in a Chain takes one Tensor and returns one: call a layer with more inputs, such as a mask, "
                  "from a struct of your own");
}

}  // namespace detail

/// Holds any layer by value: one of ebb's, a struct of your own, a lambda or an activation.
class AnyLayer : public detail::BuiltInLayer {
public:
    /// Throws for a null pointer.
    AnyLayer(Activation activation);
    AnyLayer(Activation::Pointer function) : AnyLayer(Activation(function)) {}

    template <detail::LayerLike T>
    AnyLayer(T layer) : type_(&detail::Erased<T>::type) {
        static_assert(std::is_invocable_v<const T&, const Tensor&>,
                      "a layer's call operator must be const: keep what it changes in a State");
        static_assert(detail::Tree<T> || detail::members_that_are<detail::IsTrainable, T>() == 0,
                      "this layer holds a Param, so it needs EBB_FIELDS");
        static_assert(alignof(T) <= detail::pool_alignment);
        detail::Erased<T>::create(slot_, layer);
    }

    /// Only there to say why it does not compile.
    template <detail::UncallableLayer T>
    requires(!detail::JoinsTensors<T>) AnyLayer(const T&) : AnyLayer(Activation{}) { detail::refuse_layer<T>(); }

    AnyLayer(const AnyLayer& other) : type_(other.type_) { type_->copy(slot_, other.slot_); }
    AnyLayer& operator=(const AnyLayer& other);
    ~AnyLayer() { type_->destroy(slot_); }

    Tensor operator()(const Tensor& x) const { return type_->call(slot_, x); }

    /// The layer, if it is a `T`, and else null.
    template <class T>
    const T* get_if() const {
        // Shared libraries may each have their own copy of a type's table.
        return is<T>() || type_->id == typeid(T) ? &detail::Erased<T>::get(slot_) : nullptr;
    }
    template <class T>
    T* get_if() {
        return const_cast<T*>(std::as_const(*this).template get_if<T>());
    }

    void ebb_walk(detail::Visitor& visitor) { type_->walk(slot_, visitor); }
    void ebb_outline(detail::Outline& outline) const { outline = type_->outline(slot_); }

private:
    friend class Chain;

    template <class T>
    bool is() const {
        return type_ == &detail::Erased<T>::type;
    }

    const detail::LayerType* type_;
    detail::LayerSlot slot_;
};

}  // namespace ebb
