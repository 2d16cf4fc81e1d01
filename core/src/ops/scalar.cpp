// Scalar steps that leave the inlined path. Under a nested gradient each becomes a node whose rule is made of `Real`s.

#include "ebb/core/detail/pool.hpp"
#include "ebb/core/detail/track.hpp"
#include "kernels/elementwise.hpp"
#include "ops/derivatives.hpp"
#include "tape/attempt.hpp"

namespace ebb::detail {
namespace {

/// Adds `derivative` times `x` to `total`, as the inlined path would.
void join_flat(Link& total, const Operand& x, double derivative) {
    const Link term = scaled({x.scale, recorder.base + x.slot}, derivative);
    total = total.id == 0 ? term : joined(total, term);
}

Link link_result(Function f, double y, const Real& left, const Real& right) {
    if (!is_nested()) {
        Link total;
        const std::array operands{operand(left), operand(right)};
        for (const int k : {0, 1}) {
            if (operands[k].slot != 0)
                join_flat(total, operands[k], value(derivative_of(f, k, stop_gradient(left), stop_gradient(right), y)));
        }
        return total;
    }
    Real result = y;
    if (auto node = track(describe(f).name, result, left, right)) {
        node.rule([f, left, right, result](Backward& back, const Real& dy) {
            for (const int k : {0, 1}) {
                if (!back.needs(k)) continue;
                const std::optional<int> constant = describe(f).constant[k];
                back.add(k, constant == 1 ? dy : strong_product(dy, derivative_of(f, k, left, right, result)));
            }
        });
    }
    return link_of(result);
}

Real link_partials(const char* name, double result, std::span<const Partial> partials) {
    if (!is_nested()) {
        Link total;
        for (const Partial& partial : partials) {
            if (const Operand x = operand(partial.operand); x.slot != 0) join_flat(total, x, partial.derivative);
        }
        return linked(result, total);
    }
    const auto operands_of = [](std::span<const Partial> all) {
        PoolVector<Operand> operands;
        for (const Partial& partial : all) operands.push_back(operand(partial.operand));
        return operands;
    };
    Real y = result;
    track(name, y);  // for the NaN check
    if (auto node = track_all(name, y, operands_of(partials))) {
        node.rule([=, saved = PoolVector<Partial>(partials.begin(), partials.end())](Backward& back, const Real& dy) {
            for (std::size_t k = 0; k < saved.size(); ++k) {
                if (!back.needs(k)) continue;
                Real derivative = saved[k].derivative;
                track_all(name, derivative, operands_of(saved)).no_higher_rule();
                back.add(k, strong_product(dy, derivative));
            }
        });
    }
    return y;
}

}  // namespace

Attempt<Link> link_slowly(Function f, double y, double a, double a_scale, Id a_id, double b, double b_scale,
                          Id b_id) noexcept {
    return attempt([=] { return link_result(f, y, linked(a, {a_scale, a_id}), linked(b, {b_scale, b_id})); });
}

Attempt<Link> linearised_slowly(const char* name, double result, std::span<const Partial> partials) noexcept {
    return attempt([=] { return link_of(link_partials(name, result, partials)); });
}

}  // namespace ebb::detail
