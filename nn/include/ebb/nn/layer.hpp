#pragma once

// A layer is anything with `Tensor operator()(const Tensor&) const`. These are the parts that ebb's own have in common.

#include "ebb/core/tree.hpp"

namespace ebb {

/// An ordinary function such as `relu` or `tanh`, or a lambda without captures. Null stands for none.
using Activation = Tensor (*)(const Tensor&);

/// A `Param` that a layer may lack, such as a bias. It then has no elements, and no place in the tree.
class OptionalParam : public Param {
public:
    OptionalParam() = default;
    OptionalParam(const Param& param) : Param(param) {}
    OptionalParam(const OptionalParam& other) : OptionalParam(other, Unheard(!other.has_value())) {}
    OptionalParam& operator=(const OptionalParam&) = default;
    using Param::operator=;

    bool has_value() const { return size() != 0; }

    void ebb_walk(detail::Visitor& visitor) {
        if (has_value()) visitor.param(*this);
    }

private:
    /// Hides the copy of an absent parameter, which would be reported as left out of `EBB_FIELDS`.
    struct Unheard {
        explicit Unheard(bool absent) : watcher(absent ? std::exchange(detail::copy_watcher, nullptr) : nullptr) {}
        Unheard(const Unheard&) = delete;
        Unheard& operator=(const Unheard&) = delete;
        ~Unheard() {
            if (watcher != nullptr) detail::copy_watcher = watcher;
        }
        detail::CopyWatcher* watcher;
    };
    OptionalParam(const Param& other, const Unheard&) : Param(other) {}
};

namespace detail {

/// A weight given to a constructor: a `Param` is tied, and a `Tensor`, tracked or not, gets a cell of its own.
struct GivenParam : Param {
    GivenParam(const Param& tied) : Param(tied) {}
    GivenParam(Tensor initial) : Param(std::move(initial)) {}
};

/// The base of ebb's own layers, by which they print.
struct BuiltInLayer {};

}  // namespace detail
}  // namespace ebb

template <>
struct fmt::formatter<ebb::OptionalParam> : fmt::formatter<ebb::Param> {};
