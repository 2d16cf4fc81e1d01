#include "ebb/core/check_gradient.hpp"

#include <algorithm>
#include <limits>

#include "ebb/core/math.hpp"
#include "ebb/core/reduce.hpp"
#include "transforms/sandbox.hpp"

namespace ebb::detail {
namespace {

std::string entry_name(const Shape& shape, Index offset) {
    Shape indices = shape;
    for (int axis = shape.rank(); axis-- > 0; offset /= shape[axis]) indices[axis] = offset % shape[axis];
    return shape.empty() ? "" : " at " + to_string(indices);
}

}  // namespace

/// The function as a weighted sum of its result, which can be evaluated at any leaves and changes nothing.
class GradientChecker::Trial {
public:
    Trial(const std::vector<Leaf>& leaves, FunctionRef<Tensor(Leaves)> f, const GradientCheckOptions& options)
        : leaves_(leaves), f_(f) {
        for (const Leaf& leaf : leaves) origin_.push_back(leaf.tensor);
        const Tensor y = result(origin_);
        weights_ = y.size() == 1 ? ones(y.shape(), f64) : uniform(y.shape(), 0.5, 1.5, f64, rng_);
        magnitude_ = value(sum(abs(cast(y, f64))));

        const auto is_single = [](const Tensor& x) { return x.dtype() == f32; };
        const bool single = is_single(y) || std::any_of(origin_.begin(), origin_.end(), is_single);
        epsilon_ = single ? std::numeric_limits<float>::epsilon() : std::numeric_limits<double>::epsilon();
        tolerance_ = options.tolerance.value_or(single ? 1e-2 : 1e-6);
    }

    /// The gradient in each leaf, in f64.
    std::vector<Tensor> gradients() const {
        Call call("check_gradient");
        std::vector<Tensor> watched, all;
        std::vector<Slot> slots;
        for (const Tensor& x : origin_) slots.push_back(operand(watched.emplace_back(call.watch(x))).slot);
        call.finish(loss(watched));
        const Adjoints adjoints = call.gradient();
        for (const Slot slot : slots) all.push_back(cast(adjoints.of_tensor(slot), f64));
        return all;
    }

    /// What is wrong with `gradient` as that of leaf `k`; empty if nothing is.
    std::string fault_in(std::size_t k, const Tensor& gradient, Index most_entries) {
        const Tensor x = cast(origin_[k], f64), order = permutation(x.size(), rng_);
        const Tensor reach = maximum(abs(x), 0.1);
        const bool sampled = x.size() > most_entries;
        for (Index i = 0; i < std::min(x.size(), most_entries); ++i) {
            const Index offset = sampled ? in<std::int64_t>(order)[i] : i;
            Tensor direction = zeros_like(x);
            write_element(direction, offset, 1);
            const std::string fault = fault_along(k, gradient, direction, value(read_element(reach, offset)));
            if (!fault.empty()) return leaves_[k].name + entry_name(x.shape(), offset) + fault;
        }
        if (!sampled) return "";
        const std::string fault = fault_along(k, gradient, reach * uniform(x.shape(), -1, 1, f64, rng_), 1);
        return fault.empty() ? "" : leaves_[k].name + " along a random direction" + fault;
    }

private:
    Tensor result(const std::vector<Tensor>& at) const {
        Sandbox sandbox(draws_);
        std::vector<Tensor> given;
        for (std::size_t k = 0; k < at.size(); ++k) {
            leaves_[k].param ? sandbox.set(cell_of(*leaves_[k].param), at[k]) : given.push_back(at[k]);
        }
        return f_(given);
    }

    Real loss(const std::vector<Tensor>& at) const { return sum(cast(result(at), f64) * weights_); }

    double difference(std::size_t k, const Tensor& direction, double step) const {
        const auto moved = [&](double distance) {
            std::vector<Tensor> at = origin_;
            at[k] = cast(cast(at[k], f64) + distance * direction, at[k].dtype());
            return value(loss(at));
        };
        return (moved(step) - moved(-step)) / (2 * step);
    }

    std::string fault_along(std::size_t k, const Tensor& gradient, const Tensor& direction, double reach) const {
        const double claimed = value(sum(strong_product(gradient, direction)));
        const double first_step = std::cbrt(epsilon_) * reach;
        double measured = 0;
        // A shorter step gets a second and a third chance, for an entry near a kink or the edge of the domain.
        for (const double step : {first_step, first_step / 8, first_step / 64}) {
            const double near = difference(k, direction, step), far = difference(k, direction, 2 * step);
            const double rounding = 8 * epsilon_ * magnitude_ / step, truncation = std::abs(far - near);
            if (std::abs(claimed - near) <= tolerance_ * std::abs(near) + truncation + rounding) return "";
            measured = near;
            if (truncation <= tolerance_ * std::abs(near) + rounding) break;
        }
        return fmt::format(": the gradient is {:.8g}, but finite differences give {:.8g}", claimed, measured);
    }

    const std::vector<Leaf>& leaves_;
    FunctionRef<Tensor(Leaves)> f_;
    Rng draws_ = default_rng(), rng_{1};
    std::vector<Tensor> origin_;
    Tensor weights_;
    double magnitude_ = 0, epsilon_ = 0, tolerance_ = 0;
};

void GradientChecker::add(const Tensor& x) {
    require_floating("check_gradient", x);
    leaves_.push_back({fmt::format("argument {}", arguments_++), stop_gradient(x), std::nullopt});
}

void GradientChecker::add_tree(TreeRef tree) {
    struct Collector final : Visitor {
        explicit Collector(GradientChecker& owner) : checker(owner) {}
        void param(Param& param) override {
            const auto is_tied = [&](const Leaf& leaf) { return leaf.param && same_cell(*leaf.param, param); };
            found = true;
            if (param.frozen() || std::any_of(checker.leaves_.begin(), checker.leaves_.end(), is_tied)) return;
            const std::string name =
                fmt::format("argument {}{}{}", checker.arguments_, path().empty() ? "" : ", ", path());
            checker.leaves_.push_back({name, stop_gradient(param.tensor()), param});
        }
        GradientChecker& checker;
        bool found = false;
    } collector(*this);
    tree.walk(collector);
    if (!collector.found) fail("check_gradient: expected a tree with a Param, got one with none");
    ++arguments_;
}

GradientCheck GradientChecker::run(FunctionRef<Tensor(Leaves)> f, const GradientCheckOptions& options) const {
    if (options.most_entries < 0 || !(options.tolerance.value_or(0) >= 0)) {
        fail("check_gradient: expected a tolerance and a number of entries that are not negative");
    }
    const Pause pause;
    Trial trial(leaves_, f, options);
    const std::vector<Tensor> gradients = trial.gradients();
    for (std::size_t k = 0; k < leaves_.size(); ++k) {
        if (std::string fault = trial.fault_in(k, gradients[k], options.most_entries); !fault.empty()) return {fault};
    }
    return {};
}

}  // namespace ebb::detail
