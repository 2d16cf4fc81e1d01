// Scalar steps that leave the inlined path. Under two gradient calls each is a record with its second derivatives.
// Under more it is a node whose rule is made of `Real`s, and so can be differentiated any number of times.

#include "ebb/core/detail/kernels/elementwise.hpp"
#include "ebb/core/dual.hpp"
#include "tape/attempt.hpp"
#include "tape/partials.hpp"
#include "tape/tape.hpp"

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
    if (is_outside_calls()) {  // one operand is dead, and the other may have an origin to hand on
        const Id least = std::min(link_of(a).id, link_of(b).id);
        return {0, is_origin(least) ? least : 0};
    }
    Link total;
    for (const int k : {0, 1}) {
        if (operands[k].slot == 0) continue;
        const double partial = value(derivative_of(f, k, stop_gradient(a), stop_gradient(b), y));
        total = sum_of_links(total, scaled({operands[k].scale, recorder.base + operands[k].slot}, partial));
    }
    return total;
}

/// The derivative of the function `f` in its operand `k`, with the derivatives of that in both operands. `y` has its
/// own.
template <Function f, int k>
[[gnu::always_inline]] inline Dual<2> expand_partial(double a, double b, const Dual<2>& y) {
    return Definition<f>::template partial<k>(Dual<2>{a, {1, 0}}, Dual<2>{b, {0, 1}}, y);
}

/// `second` is a second derivative in two `Real`s, and this is that in the values that they are linked to.
[[gnu::always_inline]] inline double rescaled(double second, double scale, double other_scale) {
    if (__builtin_constant_p(second) && second == 0) return 0;
    return math::zero_beats_nan(math::zero_beats_nan(second, scale), other_scale);
}

/// `push_record` where there is room.
[[gnu::always_inline]] inline Id append_record(const ScalarRecord& record) {
    *recorder.next++ = record;
    return recorder.next_id++;
}

/// A step in one value. Without a second derivative it is only a scale, as it would be under one call.
[[gnu::always_inline]] inline Link link_step(Slot operand, double partial, double second_partials) {
    if (second_partials == 0) return {partial, (recorder.base + operand) | nested_bit};
    recorder.tape->add_second_partials(second_partials, 0, 0);
    return {1, append_record(ScalarRecord::of_one(operand, partial)) | nested_bit};
}

[[gnu::always_inline]] inline Link link_step(const ScalarRecord& step, double aa, double ab, double bb) {
    if (step.a == step.b) return link_step(step.a, step.da + step.db, aa + 2 * ab + bb);
    if (aa != 0 || ab != 0 || bb != 0) recorder.tape->add_second_partials(aa, ab, bb);
    return {1, append_record(step) | nested_bit};
}

/// The operands are live or constant, and the tape has room.
template <Function f>
[[gnu::always_inline]] inline Link link_to_second_order(double y, double a, Link to_a, double b, Link to_b) {
    constexpr int last = operand_count<f> - 1;
    const auto first = static_cast<Slot>(to_a.id - recorder.base), second = static_cast<Slot>(to_b.id - recorder.base);
    if (last == 0 || to_b.id == 0) {
        const double da = Definition<f>::template partial<0>(a, b, y);
        const double aa = expand_partial<f, 0>(a, b, {y, {da, 0}}).partials[0];
        return link_step(first, scaled(to_a, da).scale, rescaled(aa, to_a.scale, to_a.scale));
    }
    const double db = Definition<f>::template partial<last>(a, b, y);
    if (to_a.id == 0) {
        const double bb = expand_partial<f, last>(a, b, {y, {0, db}}).partials[1];
        return link_step(second, scaled(to_b, db).scale, rescaled(bb, to_b.scale, to_b.scale));
    }
    const double da = Definition<f>::template partial<0>(a, b, y);
    const auto [aa, ab] = expand_partial<f, 0>(a, b, {y, {da, db}}).partials;
    const double bb = expand_partial<f, last>(a, b, {y, {da, db}}).partials[1];
    return link_step({first, second, scaled(to_a, da).scale, scaled(to_b, db).scale},
                     rescaled(aa, to_a.scale, to_a.scale), rescaled(ab, to_a.scale, to_b.scale),
                     rescaled(bb, to_b.scale, to_b.scale));
}

// These have the arguments of `link_slowly`, so that they stay in their registers.

/// Drops dead operands, makes room on the tape, and tries again.
[[gnu::noinline]] Attempt<Link> link_once_ready(Function f, double y, double a, double a_scale, Id a_id, double b,
                                                double b_scale, Id b_id) noexcept {
    return attempt([=] {
        const Id live_a = slot_of(a_id) != 0 ? a_id : 0, live_b = slot_of(b_id) != 0 ? b_id : 0;
        if ((live_a | live_b) == 0) return Link{};
        recorder.tape->make_room_for_step();
        return link_slowly(f, y, a, a_scale, live_a, b, b_scale, live_b).get();
    });
}

template <Function f>
[[gnu::flatten]] Attempt<Link> link_under_two_calls(Function, double y, double a, double a_scale, Id a_id, double b,
                                                    double b_scale, Id b_id) noexcept {
    const bool a_live = is_first_order(a_id & ~nested_bit),
               b_live = operand_count<f> == 2 && is_first_order(b_id & ~nested_bit);
    if (!(a_live ? b_live || b_id == 0 : b_live && a_id == 0) || !recorder.tape->has_room_for_step()) [[unlikely]] {
        return link_once_ready(f, y, a, a_scale, a_id, b, b_scale, b_id);
    }
    return attempt([=] { return link_to_second_order<f>(y, a, {a_scale, a_id}, b, {b_scale, b_id}); });
}

[[gnu::noinline]] Attempt<Link> link_in_general(Function f, double y, double a, double a_scale, Id a_id, double b,
                                                double b_scale, Id b_id) noexcept {
    return attempt([=] { return link_result(f, y, linked(a, {a_scale, a_id}), linked(b, {b_scale, b_id})); });
}

constexpr auto links_under_two_calls = for_every_function([]<Function f>() { return &link_under_two_calls<f>; });

}  // namespace

Attempt<Link> link_slowly(Function f, double y, double a, double a_scale, Id a_id, double b, double b_scale,
                          Id b_id) noexcept {
    const auto link = recorder.second_order ? links_under_two_calls[static_cast<std::size_t>(f)] : link_in_general;
    return link(f, y, a, a_scale, a_id, b, b_scale, b_id);
}

}  // namespace ebb::detail
