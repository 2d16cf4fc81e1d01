#pragma once

// A layer is anything with `Tensor operator()(const Tensor&) const`. These are the parts that ebb's own have in common.

#include "ebb/core/activation.hpp"
#include "ebb/core/tree.hpp"

namespace ebb {

/// A `Param` that a layer may lack, such as a bias. It then has no elements, and no place in the tree.
class OptionalParam : public Param {
public:
    OptionalParam() = default;
    OptionalParam(const Param& param) : Param(param) {}
    /// The copy of an absent parameter is not watched, or it would be reported as left out of `EBB_FIELDS`.
    OptionalParam(const OptionalParam& other)
        : OptionalParam(other, {detail::thread_context.copy_watcher,
                                other.has_value() ? detail::thread_context.copy_watcher : nullptr}) {}
    OptionalParam& operator=(const OptionalParam&) = default;
    using Param::operator=;

    bool has_value() const { return size() != 0; }

    void ebb_walk(detail::Visitor& visitor) {
        if (has_value()) visitor.param(*this);
    }

private:
    OptionalParam(const Param& other, const detail::Scoped<detail::CopyWatcher*>&) : Param(other) {}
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
