#pragma once

#include "compile/planner.hpp"

namespace ebb::detail {

/// The expression behind a deferred op, down to the tensors whose elements exist. Use it under the planner's lock.
class Group {
public:
    /// A tracked leaf's adjoint.
    struct Adjoint {
        Operand target;
        Tensor tensor;
    };

    /// An array that broadcasts over the group, seen as `over`.
    struct View {
        Shape shape, over;
    };

    struct Wanted {
        bool value = false;
        const View* sums = nullptr;       ///< With `value`: sum it down to this, in f64.
        const Tensor* seed = nullptr;     ///< The root's adjoint, for those of the leaves...
        const View* seed_view = nullptr;  ///< ...and its shape, if it does not broadcast as it is.
    };

    struct Results {
        Tensor value;
        PoolVector<Adjoint> adjoints;
    };

    /// `root` is the tensor that `recipe` makes.
    static Results run(Planner& planner, const Tensor& root, Recipe& recipe, const Wanted& wanted);

private:
    Group(const Tensor& root, bool forward) : root_(root), forward_(forward) {}

    int add_op(const Tensor& result, Recipe& recipe);
    int add_operand(const Tensor& x, Slot slot);
    int add_term(const Expression::Term& term, const Binding& binding, Slot slot);
    Coverage coverage_of(const Tensor& x) const;

    const Tensor& root_;
    bool forward_;
    Expression expression_;
    PoolVector<Binding> bindings_;
    PoolVector<std::pair<const Storage*, Slot>> identities_;
};

}  // namespace ebb::detail
