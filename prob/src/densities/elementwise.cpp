// Any family on tensors: broadcasting, dtypes and the tape.

#include "densities/operands.hpp"
#include "ebb/core/math.hpp"

namespace ebb::detail {
namespace {

/// Log-densities whose derivatives in the tracked inputs are known, element by element.
struct Pointwise {
    struct Derivative {
        Tensor partials;
        Shape shape;
        DType dtype;
        bool scalar;
    };

    const char* name;
    Tensor densities = {};
    PoolVector<Derivative> derivatives = {};

    Tensor result(Many<Value>) { return std::move(densities); }
    void backward(Backward& back, const Tensor& dy) const {
        for (std::size_t k = 0; k < derivatives.size(); ++k) {
            if (!back.needs(k)) continue;
            const Tensor share = strong_product(dy, derivatives[k].partials);
            if (derivatives[k].scalar) {
                back.add(k, sum(share));
            } else {
                back.add(k, cast(sum_to(share, derivatives[k].shape), derivatives[k].dtype));
            }
        }
    }
};

Real summed_by_kernel(const FamilyTable& family, Operands& operands) {
    Batch batch = operands.lay_out();
    PerOperand<Tensor> partials;
    for (std::size_t k = 0; k < operands.count(); ++k) {
        if (operands.tracked(k) && batch.varies[k]) batch.partials[k] = operands.allocate(partials[k]);
    }
    const Totals totals = family.kernel(batch);
    FirstOrder node;
    for (std::size_t k = family.discrete ? 1 : 0; k < operands.count(); ++k) {
        if (operands.tensor(k)) {
            node.operand(*operands.tensor(k), [&] {
                Tensor own = batch.varies[k] ? std::move(partials[k]) : full({}, totals.partials[k], f64);
                return is_nested() ? differentiable_partials(family, operands, k, std::move(own), nullptr)
                                   : std::move(own);
            });
        } else {
            node.operand(operands.number(k), [&] { return totals.partials[k]; });
        }
    }
    return std::move(node).result(family.name, totals.log_density);
}

Tensor pointwise_by_kernel(const FamilyTable& family, Operands& operands) {
    Batch batch = operands.lay_out();
    Pointwise op{family.name};
    batch.pointwise = operands.allocate(op.densities);
    PerOperand<Tensor> partials;
    for (std::size_t k = 0; k < operands.count(); ++k) {
        if (operands.tracked(k)) batch.partials[k] = operands.allocate(partials[k]);
    }
    const bool impossible = !(family.kernel(batch).log_density > -infinity);
    PoolVector<Value> inputs;
    for (std::size_t k = family.discrete ? 1 : 0; k < operands.count(); ++k) {
        if (operands.tracked(k) && is_nested()) {
            partials[k] = differentiable_partials(family, operands, k, std::move(partials[k]),
                                                  impossible ? &op.densities : nullptr);
        }
        const Tensor* given = operands.tensor(k);
        inputs.push_back(given ? Value(*given) : Value(operands.number(k)));
        op.derivatives.push_back(
            {std::move(partials[k]), given ? given->shape() : Shape{}, given ? given->dtype() : f64, given == nullptr});
    }
    return apply(std::move(op), Many<Value>{inputs});
}

bool needs_formula(const FamilyTable& family, const Operands& operands) {
    if (family.kernel == nullptr) return true;
    return is_nested() && !family.has_curvatures && operands.wanted() != Batch::Wanted::density;
}

/// `by_kernel` of the operands. Under a nested gradient tracked numbers go as tensors, whose partials can be tracked.
auto run_kernel(const FamilyTable& family, Operands& operands, Arguments parameters, auto by_kernel) {
    if (!is_nested()) return by_kernel(family, operands);
    PerOperand<Argument> converted;
    std::transform(parameters.begin(), parameters.end(), converted.begin(), [](const Argument& given) {
        return !given.is_tensor() && is_tracked(given) ? widened(given) : given;
    });
    Operands tensors(family, *operands.tensor(0), {converted.data(), parameters.size()});
    return by_kernel(family, tensors);
}

DType dtype_of_result(const Tensor& x, Arguments parameters) {
    if (x.dtype() == f64) return f64;
    PerOperand<Argument> all{x};
    std::copy(parameters.begin(), parameters.end(), all.begin() + 1);
    return result_dtype(all);
}

Tensor stacked(const Operands& operands, FunctionRef<Real(const Real*)> formula, DType dtype) {
    if (element_count(operands.shape()) == 0) return zeros(operands.shape(), dtype);
    return reshape(stack(std::span<const Real>(operands.each(formula)), dtype), operands.shape());
}

}  // namespace

Real summed_logpdf(const FamilyTable& family, const Tensor& x, Arguments parameters) {
    Operands operands(family, x, parameters);
    if (needs_formula(family, operands)) return settled(operands.total(family.formula));
    return run_kernel(family, operands, parameters, summed_by_kernel);
}

Real summed_logpdf(const FamilyTable& family, Real x, Arguments parameters) {
    return summed_logpdf(family, full({}, x, f64), parameters);
}

Tensor pointwise_logpdf(const FamilyTable& family, const Tensor& x, Arguments parameters) {
    Operands operands(family, x, parameters);
    const DType dtype = dtype_of_result(x, parameters);
    if (needs_formula(family, operands)) return stacked(operands, family.formula, dtype);
    return cast(run_kernel(family, operands, parameters, pointwise_by_kernel), dtype);
}

Tensor pointwise_tail(const FamilyTable& family, Real (*formula)(laws::Side, const Real*), laws::Side side,
                      const Tensor& x, Arguments parameters) {
    const auto of_side = [&](const Real* at) { return formula(side, at); };
    return stacked(Operands(family, x, parameters), of_side, dtype_of_result(x, parameters));
}

Tensor draw_elements(const FamilyTable& family, double (*draw)(Rng&, const double* parameters), Arguments parameters,
                     const Shape& shape, Rng& rng) {
    require_broadcasts(family.name, common_shape(family.name, parameters), shape);
    PerOperand<Tensor> expanded;
    for (std::size_t k = 0; k < parameters.size(); ++k) {
        expanded[k] = constant(parameters[k]);
        if (expanded[k].size() != 1) expanded[k] = broadcast_to(expanded[k], shape);
    }
    Tensor draws = uninitialised(shape, f64);
    PerOperand<double> at{};
    for (Index i = 0; i < draws.size(); ++i) {
        for (std::size_t k = 0; k < parameters.size(); ++k) {
            at[k] = in<double>(expanded[k])[expanded[k].size() == 1 ? 0 : i];
        }
        out<double>(draws)[i] = draw(rng, at.data());
    }
    return family.discrete ? cast(draws, i64) : draws;
}

}  // namespace ebb::detail
