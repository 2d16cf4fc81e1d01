// Any law on tensors: broadcasting, dtypes and the tape.

#include "densities/first_order.hpp"
#include "ebb/core/create.hpp"
#include "ebb/core/detail/tensor/pool.hpp"
#include "ebb/core/math.hpp"

namespace ebb::detail {
namespace {

/// Log-densities whose slopes in the tracked inputs are known, element by element.
struct Pointwise {
    struct Slope {
        Tensor partials;
        Shape shape;
        DType dtype;
        bool scalar;
    };

    const char* name;
    Tensor densities = {};
    PoolVector<Slope> slopes = {};

    Tensor result(Many<Value>) { return std::move(densities); }
    void backward(Backward& back, const Tensor& dy) const {
        for (std::size_t k = 0; k < slopes.size(); ++k) {
            if (!back.needs(k)) continue;
            const Tensor share = strong_product(dy, slopes[k].partials);
            if (slopes[k].scalar) {
                back.add(k, sum(share));
            } else {
                back.add(k, cast(sum_to(share, slopes[k].shape), slopes[k].dtype));
            }
        }
    }
};

/// The value and the parameters of one call, broadcast against each other.
class Operands {
public:
    Operands(const Family& family, const Tensor& x, Arguments parameters)
        : family_(family), x_(x), parameters_(parameters), shape_(x.shape()) {
        tracked_[0] = !family.discrete && is_tracked(x);
        for (std::size_t k = 1; k < count(); ++k) {
            tracked_[k] = is_tracked(parameters[k - 1]);
            const Tensor* given = tensor(k);
            if (given && given->shape() != shape_) shape_ = broadcast_shapes(family.name, shape_, given->shape());
        }
        size_ = shape_ == x.shape() ? x.size() : element_count(shape_);
    }

    bool needs_formula() const { return family_.kernel == nullptr || (is_nested() && wanted() != Wanted::density); }

    /// Each element's log-density, in arithmetic that is differentiable to any order.
    PoolVector<Real> by_formula() const {
        PerOperand<Tensor> expanded;
        PerOperand<Real> at;
        for (std::size_t k = 0; k < count(); ++k) {
            if (tensor(k)) expanded[k] = broadcast_to(cast(*tensor(k), f64), shape_);
        }
        PoolVector<Real> terms(size_);
        for (Index i = 0; i < size_; ++i) {
            for (std::size_t k = 0; k < count(); ++k) at[k] = tensor(k) ? read_element(expanded[k], i) : number(k);
            terms[i] = family_.formula(at.data());
        }
        return terms;
    }

    Real summed() {
        Batch batch = lay_out();
        PerOperand<Tensor> partials;
        for (std::size_t k = 0; k < count(); ++k) {
            if (tracked_[k] && batch.varies[k]) batch.partials[k] = allocate(partials[k]);
        }
        const Totals totals = family_.kernel(batch);
        FirstOrder node;
        for (std::size_t k = 0; k < count(); ++k) {
            if (k == 0 && family_.discrete) continue;
            if (tensor(k)) {
                node.operand(*tensor(k), [&] {
                    return batch.varies[k] ? std::move(partials[k]) : full({}, totals.partials[k], f64);
                });
            } else {
                node.operand(number(k), [&] { return totals.partials[k]; });
            }
        }
        return std::move(node).result(family_.name, totals.log_density);
    }

    Tensor pointwise() {
        Batch batch = lay_out();
        Pointwise op{family_.name};
        batch.pointwise = allocate(op.densities);
        PoolVector<Value> inputs;
        for (std::size_t k = 0; k < count(); ++k) {
            if (k == 0 && family_.discrete) continue;
            const Tensor* given = tensor(k);
            inputs.push_back(given ? Value(*given) : Value(number(k)));
            op.slopes.push_back({{}, given ? given->shape() : Shape{}, given ? given->dtype() : f64, given == nullptr});
            if (tracked_[k]) batch.partials[k] = allocate(op.slopes.back().partials);
        }
        family_.kernel(batch);
        return apply(std::move(op), Many<Value>{inputs});
    }

    const Shape& shape() const { return shape_; }

    DType result_dtype() const {
        DType dtype = f64;
        for (std::size_t k = 0; k < count(); ++k) {
            if (tensor(k) && tensor(k)->dtype() == f64) return f64;
            if (tensor(k) && tensor(k)->dtype() == f32) dtype = f32;
        }
        return dtype;
    }

private:
    using Wanted = Batch::Wanted;

    std::size_t count() const { return parameters_.size() + 1; }
    const Real& number(std::size_t k) const { return parameters_[k - 1].number(); }
    /// Null for a number.
    const Tensor* tensor(std::size_t k) const {
        return k == 0 ? &x_ : parameters_[k - 1].is_tensor() ? &parameters_[k - 1].tensor() : nullptr;
    }

    Wanted wanted() const {
        if (std::find(tracked_.begin() + 1, tracked_.end(), true) != tracked_.end()) return Wanted::all_partials;
        return tracked_[0] ? Wanted::slope : Wanted::density;
    }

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

    const Family& family_;
    const Tensor& x_;
    Arguments parameters_;
    Shape shape_;
    Index size_;
    PerOperand<bool> tracked_{};
    PerOperand<double> numbers_{};
    PerOperand<Tensor> copies_;
};

}  // namespace

Real summed_logpdf(const Family& family, const Tensor& x, Arguments parameters) {
    Operands operands(family, x, parameters);
    if (!operands.needs_formula()) return operands.summed();
    Real total;
    for (const Real& term : operands.by_formula()) total += term;
    return total == -infinity ? stop_gradient(total) : total;
}

Real summed_logpdf(const Family& family, Real x, Arguments parameters) {
    return summed_logpdf(family, full({}, x, f64), parameters);
}

Tensor pointwise_logpdf(const Family& family, const Tensor& x, Arguments parameters) {
    Operands operands(family, x, parameters);
    if (!operands.needs_formula()) return cast(operands.pointwise(), operands.result_dtype());
    return reshape(stack(std::span<const Real>(operands.by_formula()), operands.result_dtype()), operands.shape());
}

Tensor draw_elements(const Family& family, double (*draw)(Rng&, const double* parameters), Arguments parameters,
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
