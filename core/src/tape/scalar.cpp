// Scalar steps that leave the inlined path. Under a nested gradient each becomes a node whose rule is made of `Real`s.

#include "ebb/core/detail/tape/track.hpp"
#include "kernels/elementwise.hpp"
#include "tape/attempt.hpp"
#include "tape/slopes.hpp"

namespace ebb::detail {
namespace {

struct ScalarStep {
    Function f;
    Real a, b, y = 0;

    void backward(Backward& back, const Real& dy) const {
        for (const int k : {0, 1}) {
            if (!back.needs(k)) continue;
            back.add(k, describe(f).constant[k] == 1 ? dy : strong_product(dy, derivative_of(f, k, a, b, y)));
        }
    }
};

Link link_result(Function f, Real y, const Real& a, const Real& b) {
    const std::array operands{operand(a), operand(b)};
    if (is_nested()) {
        check_health(describe(f).name, y, std::array<Value, 2>{a, b});
        if (!any_tracked(operands)) return {};
        Node& node = append_node(describe(f).name, y, operands, sizeof(ScalarStep));
        ScalarStep step{f, a, b, y};
        give_rule<Real>(node, step);
        return link_of(y);
    }
    Link total;
    for (const int k : {0, 1}) {
        if (operands[k].slot == 0) continue;
        const double slope = value(derivative_of(f, k, stop_gradient(a), stop_gradient(b), y));
        const Link term = scaled({operands[k].scale, recorder.base + operands[k].slot}, slope);
        total = total.id == 0 ? term : joined(total, term);
    }
    return total;
}

}  // namespace

Attempt<Link> link_slowly(Function f, double y, double a, double a_scale, Id a_id, double b, double b_scale,
                          Id b_id) noexcept {
    return attempt([=] { return link_result(f, y, linked(a, {a_scale, a_id}), linked(b, {b_scale, b_id})); });
}

}  // namespace ebb::detail
