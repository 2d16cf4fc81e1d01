#pragma once

#include <algorithm>

#include "densities/first_order.hpp"
#include "ebb/core/create.hpp"
#include "ebb/core/detail/base/function_ref.hpp"
#include "ebb/core/detail/tensor/pool.hpp"

namespace ebb::detail {

/// The value and the parameters of one call of a family, broadcast against each other. Operand 0 is the value.
class Operands {
public:
    Operands(const FamilyTable& family, const Tensor& x, Arguments parameters)
        : x_(x), parameters_(parameters), shape_(x.shape()) {
        tracked_[0] = !family.discrete && is_tracked(x);
        for (std::size_t k = 1; k < count(); ++k) {
            tracked_[k] = is_tracked(parameters[k - 1]);
            const Tensor* given = tensor(k);
            if (given && given->shape() != shape_) shape_ = broadcast_shapes(family.name, shape_, given->shape());
        }
        size_ = x.size();
        if (shape_ == x.shape()) return;
        size_ = element_count(shape_);
        const auto shape_of = [&](std::size_t k) { return k < count() ? parameters[k - 1].shape() : Shape{}; };
        matched_shapes(family.name, {x.shape(), shape_of(1), shape_of(2), shape_of(3)});
    }

    std::size_t count() const { return parameters_.size() + 1; }
    const Shape& shape() const { return shape_; }
    bool tracked(std::size_t k) const { return tracked_[k]; }
    const Real& number(std::size_t k) const { return parameters_[k - 1].number(); }
    /// Null for a number.
    const Tensor* tensor(std::size_t k) const {
        return k == 0 ? &x_ : parameters_[k - 1].is_tensor() ? &parameters_[k - 1].tensor() : nullptr;
    }

    Batch::Wanted wanted() const {
        if (std::find(tracked_.begin() + 1, tracked_.end(), true) != tracked_.end()) return Batch::Wanted::all_partials;
        return tracked_[0] ? Batch::Wanted::derivative : Batch::Wanted::density;
    }

    /// `formula` of each element, in arithmetic that is differentiable to any order.
    PoolVector<Real> each(FunctionRef<Real(const Real*)> formula) const {
        PerOperand<Tensor> expanded;
        PerOperand<Real> at;
        for (std::size_t k = 0; k < count(); ++k) {
            if (tensor(k)) expanded[k] = broadcast_to(cast(*tensor(k), f64), shape_);
        }
        PoolVector<Real> terms(size_);
        for (Index i = 0; i < size_; ++i) {
            for (std::size_t k = 0; k < count(); ++k) at[k] = tensor(k) ? read_element(expanded[k], i) : number(k);
            terms[i] = formula(at.data());
        }
        return terms;
    }

    Real total(FunctionRef<Real(const Real*)> formula) const {
        Real sum;
        for (const Real& term : each(formula)) sum += term;
        return sum;
    }

    /// Gives `buffer` an element for each, for a kernel to fill.
    double* allocate(Tensor& buffer) const {
        buffer = uninitialised(shape_, f64);
        return out<double>(buffer);
    }

    /// Each operand as one double or as a full array of them, copied only if it is neither.
    Batch lay_out() {
        Batch batch{.count = size_, .wanted = wanted()};
        for (std::size_t k = 0; k < count(); ++k) {
            const Tensor* given = tensor(k);
            batch.varies[k] = given != nullptr && given->size() != 1;
            if (!batch.varies[k]) {
                numbers_[k] = given ? value(*given) : value(number(k));
                batch.operands[k] = &numbers_[k];
            } else if (given->dtype() == f64 && given->size() == size_) {
                batch.operands[k] = in<double>(*given);
            } else {
                copies_[k] = broadcast_to(constant(*given), shape_);
                batch.operands[k] = in<double>(copies_[k]);
            }
        }
        return batch;
    }

private:
    const Tensor& x_;
    Arguments parameters_;
    Shape shape_;
    Index size_;
    PerOperand<bool> tracked_{};
    PerOperand<double> numbers_{};
    PerOperand<Tensor> copies_;
};

/// The partials of a family in operand `k`, which its kernel gave, as a function of the `operands` that can be
/// differentiated in turn. Every tracked operand is a tensor. The `partials` have an element for each, or are their
/// sum. `densities` is null where none is -inf.
Tensor differentiable_partials(const FamilyTable& family, const Operands& operands, std::size_t k, Tensor partials,
                               const Tensor* densities);

}  // namespace ebb::detail
