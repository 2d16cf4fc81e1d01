// The second derivatives of a family on tensors. Under a nested gradient its partials are themselves an op, whose rule
// is one more pass of the family's kernel.

#include "densities/operands.hpp"
#include "ebb/core/gradient.hpp"
#include "ebb/core/math.hpp"

namespace ebb::detail {
namespace {

/// The partials of a family in operand `row`.
struct FamilyPartials {
    const char* name;
    const FamilyTable* family;
    std::size_t row;
    Tensor partials;
    std::optional<Tensor> impossible = {};  ///< Where the log-density is -inf, if anywhere.
    PoolVector<Tensor> inputs = {};

    Tensor result(Many<Tensor>) { return std::move(partials); }
    void save(Needs, const Tensor&, Many<Tensor> given) { inputs.assign(given.all.begin(), given.all.end()); }

    void backward(Backward& back, const Tensor& dy) const {
        std::optional<PerOperand<Tensor>> rows =
            weighted_rows(back, impossible ? where(*impossible, 0, dy) : dy, false);
        if (!rows) return by_formula(back, dy);
        for (std::size_t k = 0; k < inputs.size(); ++k) {
            if (back.needs(k)) back.add(k, fitted(std::move((*rows)[k]), inputs[k]));
        }
    }

    /// Forward mode differentiates this in `dy` alone, and then the second derivatives can be constants.
    void backward_in_ops(Backward& back, const Tensor& dy) const {
        if (std::any_of(inputs.begin(), inputs.end(), [](const Tensor& input) { return is_tracked(input); })) {
            return by_formula(back, dy);
        }
        const auto rows = weighted_rows(back, impossible ? cast(!*impossible, f64) : ones({}, f64), true);
        if (!rows) return by_formula(back, dy);
        for (std::size_t k = 0; k < inputs.size(); ++k) {
            if (back.needs(k)) back.add(k, fitted(strong_product(dy, (*rows)[k]), inputs[k]));
        }
    }

    /// `weights` times the second derivatives in `row` and each needed operand: summed if that is one number, unless
    /// `apart`. Nothing if the family does not know one of them.
    std::optional<PerOperand<Tensor>> weighted_rows(const Backward& back, const Tensor& weights, bool apart) const {
        const PoolVector<Argument> parameters(inputs.begin() + 1, inputs.end());
        Operands operands(*family, inputs[0], parameters);
        Batch batch = operands.lay_out();
        batch.wanted = Batch::Wanted::curvatures;
        batch.weights = in<double>(weights);
        batch.weights_vary = weights.size() != 1;
        batch.row = static_cast<unsigned char>(row);
        PerOperand<Tensor> rows;
        for (std::size_t k = 0; k < inputs.size(); ++k) {
            if (back.needs(k) && (apart || batch.varies[k])) batch.partials[k] = operands.allocate(rows[k]);
        }
        const Totals totals = family->kernel(batch);
        for (std::size_t k = 0; k < inputs.size(); ++k) {
            if (!back.needs(k)) continue;
            if (std::isnan(totals.partials[k])) return std::nullopt;
            if (!apart && !batch.varies[k]) rows[k] = full({}, totals.partials[k], f64);
        }
        return rows;
    }

    /// Differentiates the family's formula twice, an element at a time.
    void by_formula(Backward& back, const Tensor& dy) const {
        for (std::size_t k = 0; k < inputs.size(); ++k) {
            const auto weighted = [&](const Tensor& moved) {
                PoolVector<Argument> at(inputs.begin(), inputs.end());
                at[k] = moved;
                return sum(strong_product(dy, partials_by_formula(std::move(at), dy.shape())));
            };
            if (back.needs(k)) back.add(k, gradient(weighted, inputs[k]));
        }
    }

    Tensor partials_by_formula(PoolVector<Argument> at, const Shape& shape) const {
        const auto density = [&](const Tensor& moved) {
            at[row] = moved;
            return Operands(*family, at[0].tensor(), Arguments(at).subspan(1)).total(family->formula);
        };
        const Tensor own = widened(at[row]);
        return reshape(gradient(density, own.size() == element_count(shape) ? own : broadcast_to(own, shape)), shape);
    }
};

}  // namespace

Tensor differentiable_partials(const FamilyTable& family, const Operands& operands, std::size_t k, Tensor partials,
                               const Tensor* densities) {
    PerOperand<Tensor> inputs;
    for (std::size_t j = 0; j < operands.count(); ++j) {
        inputs[j] = operands.tensor(j) ? *operands.tensor(j) : constant(operands.number(j));
    }
    FamilyPartials op{family.name, &family, k, std::move(partials)};
    if (densities != nullptr) op.impossible = *densities == -infinity;
    return apply(std::move(op), Many<Tensor>{{inputs.data(), operands.count()}});
}

}  // namespace ebb::detail
