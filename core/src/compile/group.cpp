#include "compile/group.hpp"

#include <algorithm>

#include "ebb/core/layout.hpp"

namespace ebb::detail {
namespace {

Recipe* pending_recipe(const Tensor& x) {
    const Storage& storage = storage_of(x);
    return storage.data == nullptr ? storage.deferred->recipe.get() : nullptr;
}

/// Computes and keeps whatever an earlier group has already computed once, so that no op runs forward more than twice.
void keep_reused(const Recipe& recipe) {
    for (const Tensor& operand : recipe.operands) {
        const Recipe* inner = pending_recipe(operand);
        if (inner == nullptr) continue;
        inner->evaluated ? materialise(storage_of(operand)) : keep_reused(*inner);
    }
}

}  // namespace

Coverage Group::coverage_of(const Tensor& x) const {
    return x.size() == root_.size() ? Coverage::whole : x.size() == 1 ? Coverage::single : Coverage::broadcast;
}

int Group::add_term(const Expression::Term& term, const Binding& binding, Slot slot) {
    expression_.terms.at(expression_.count) = term;
    bindings_.push_back(binding);
    identities_.emplace_back(nullptr, slot);
    return expression_.count++;
}

int Group::add_operand(const Tensor& x, Slot slot) {
    const std::pair<const Storage*, Slot> identity{&storage_of(x), slot};
    const auto known = std::find(identities_.begin(), identities_.end(), identity);
    if (known != identities_.end()) return static_cast<int>(known - identities_.begin());
    Recipe* recipe = pending_recipe(x);
    const int term = recipe != nullptr ? add_op(x, *recipe)
                                       : add_term({.given = coverage_of(x), .tracked = slot != 0},
                                                  {&x, &x.shape(), &root_.shape()}, slot);
    identities_[term] = identity;
    return term;
}

int Group::add_op(const Tensor& result, Recipe& recipe) {
    const int a = add_operand(recipe.operands[0], recipe.slots[0]);
    const int b = describe(recipe.f).arity == 2 ? add_operand(recipe.operands[1], recipe.slots[1]) : Expression::absent;
    recipe.evaluated = recipe.evaluated || forward_;
    const bool known = storage_of(result).data != nullptr;
    return add_term({recipe.f, a, b, known ? Coverage::whole : Coverage::none, recipe.id != 0},
                    {known ? &result : nullptr}, 0);
}

Group::Results Group::run(Planner& planner, const Tensor& root, Recipe& recipe, const Wanted& wanted) {
    if (wanted.value && !recipe.evaluated) keep_reused(recipe);
    Group group(root, wanted.value);
    Expression& expression = group.expression_;
    expression.dtype = root.dtype();
    expression.root = group.add_op(root, recipe);
    if (wanted.value) expression.value = wanted.sums != nullptr ? Coverage::broadcast : Coverage::whole;
    if (const Tensor* seed = wanted.seed) {
        const View* view = wanted.seed_view;
        const Binding binding{seed, view != nullptr ? &view->shape : &seed->shape(),
                              view != nullptr ? &view->over : &root.shape()};
        expression.seed = group.add_term({.given = group.coverage_of(*seed)}, binding, 0);
    }
    const std::shared_ptr<const Program> program = planner.program_for(expression);

    Results results;
    results.adjoints.reserve(program->results.size());  // the bindings point into it
    for (const auto [leaf, coverage] : program->results) {
        const DType dtype = coverage == Coverage::whole ? root.dtype() : f64;
        if (leaf != Expression::absent) {
            const Binding source = group.bindings_[leaf];
            results.adjoints.push_back(
                {{group.identities_[leaf].second, false, 1}, uninitialised(*source.from, dtype)});
            group.bindings_.push_back({&results.adjoints.back().tensor, source.from, source.to});
        } else if (wanted.sums != nullptr) {
            results.value = uninitialised(wanted.sums->shape, dtype);
            group.bindings_.push_back({&results.value, &wanted.sums->shape, &wanted.sums->over});
        } else {
            results.value = uninitialised(root.shape(), dtype);
            group.bindings_.push_back({&results.value});
        }
    }
    detail::run(*program, root.dtype(), root.size(), group.bindings_);
    for (Adjoint& adjoint : results.adjoints) adjoint.tensor = cast(adjoint.tensor, root.dtype());
    return results;
}

}  // namespace ebb::detail
