// Most ops keep, add or multiply the lengths of their inputs. Those are polynomials of low degree in a free length, so
// a few runs determine them. A stride or a scale gives a rounded length, which no number of runs determines: after a
// pool of 32, every length up to 63 gives 1. Such a length may pass only through ops whose ONNX form does not state it.

#include "export/steps.hpp"

namespace ebb::detail::onnx {
namespace {

/// One step, in each of the runs.
using StepRuns = std::vector<const TracedStep*>;

enum class LengthKind : unsigned char { polynomial, rounded, unproved };

const Shape& list_of(const TracedStep& step, std::string_view name) { return std::get<Shape>(step.settings.at(name)); }

bool varies_from(const StepRuns& steps, int first) {
    const auto tail = [&](const TracedStep* step) {
        return sub_shape(step->input, std::min(first, step->input.rank()), step->input.rank());
    };
    return std::any_of(steps.begin(), steps.end(),
                       [&](const TracedStep* step) { return tail(step) != tail(steps[0]); });
}

/// Whether the runs leave open if the padding is a fixed one, or "same", which at other lengths is another.
bool padding_is_ambiguous(const StepRuns& steps) {
    const TracedStep& first = *steps[0];
    const Shape &size = list_of(first, "size"), &stride = list_of(first, "stride");
    const auto padding = [](const TracedStep* step, int axis) {
        return list_of(*step, "padding_before")[axis] + list_of(*step, "padding_after")[axis];
    };
    bool ambiguous = false;
    for (int axis = -size.rank(); axis < 0; ++axis) {
        const Index dilation = first.settings.contains("dilation") ? list_of(first, "dilation")[axis] : 1;
        const Index extent = dilation * (size[axis] - 1) + 1;
        bool like_same = stride[axis] > 1 && extent > 1;
        for (const TracedStep* step : steps) {
            if (padding(step, axis) != padding(&first, axis)) return false;
            const Index length = step->input[axis], last_start = (length - 1) / stride[axis] * stride[axis];
            if (padding(step, axis) == std::max<Index>(last_start + extent - length, 0)) continue;
            if (stride[axis] > 1) return false;
            like_same = false;
        }
        ambiguous |= like_same;
    }
    return ambiguous;
}

LengthKind after_window(const StepRuns& steps, bool rounded) {
    const Shape& stride = list_of(*steps[0], "stride");
    if (!rounded && !varies_from(steps, steps[0]->input.rank() - stride.rank())) return LengthKind::polynomial;
    const bool rounds = rounded || element_count(stride) != 1;
    const LengthSource source = steps[0]->lengths;
    if (source == LengthSource::numbers && rounds) return LengthKind::unproved;
    if (source != LengthSource::graph && padding_is_ambiguous(steps)) return LengthKind::unproved;
    return rounds ? LengthKind::rounded : LengthKind::polynomial;
}

LengthKind after_resize(const StepRuns& steps, bool rounded) {
    if (!rounded && !varies_from(steps, 2)) return LengthKind::polynomial;
    const auto& settings = steps[0]->settings;
    LengthKind result = LengthKind::polynomial;
    for (const char* name : {"depth_scale", "height_scale", "width_scale"}) {
        if (!settings.contains(name)) continue;
        const double scale = std::get<double>(settings.at(name));
        const bool is_whole = scale == std::floor(scale), aligned = std::get<Index>(settings.at("align_corners")) != 0;
        // ONNX's scales are f32, and with aligned corners it is given the new lengths instead.
        const bool follows = std::floor(scale * 64) == scale * 64 && (!aligned || (is_whole && !rounded));
        if (!follows && steps[0]->lengths != LengthSource::graph) return LengthKind::unproved;
        if (rounded || !is_whole) result = LengthKind::rounded;
    }
    return result;
}

/// `rounded` tells whether an input may have a rounded length.
LengthKind after_step(const StepRuns& steps, bool rounded) {
    const std::string_view op = steps[0]->op;
    if (op == length_read || op == "diag")
        return rounded || varies_from(steps, 0) ? LengthKind::unproved : LengthKind::polynomial;
    if (op.starts_with("adaptive_")) {
        const bool follows = steps[0]->lengths == LengthSource::graph || (!rounded && !varies_from(steps, 2));
        return follows ? LengthKind::polynomial : LengthKind::unproved;
    }
    if (op == length_copied) return rounded ? LengthKind::unproved : LengthKind::polynomial;
    if (op.starts_with("global_")) return LengthKind::polynomial;
    if (op.starts_with("resize_")) return after_resize(steps, rounded);
    if (op == "convolve" || op == "max_pool" || op == "mean_pool") return after_window(steps, rounded);
    if (!rounded) return LengthKind::polynomial;
    return steps[0]->lengths == LengthSource::numbers ? LengthKind::unproved : LengthKind::rounded;
}

LengthSource source_within(const Wire& wire) {
    static const std::set<std::string_view> takers{"Expand", "Range", "Reshape", "Slice", "Tile", "TopK"};
    if (!wire || !wire->place.empty()) return LengthSource::none;
    if (wire->name == "Shape") return LengthSource::graph;
    const bool takes = takers.contains(wire->name) && (wire->from_input || !wire->from_weights);
    LengthSource source = takes ? LengthSource::numbers : LengthSource::none;
    for (const Wire& input : wire->inputs) source = std::max(source, source_within(input));
    return source;
}

}  // namespace

LengthSource length_source(const Wire& wire) {
    const bool states_own_shape = wire && wire->place.empty() && wire->from_input && wire->name == "Reshape" &&
                                  wire->inputs[1]->kind == Term::Kind::constant;
    return states_own_shape ? LengthSource::numbers : source_within(wire);
}

bool holds_at_any_length(const std::vector<const TracedSteps*>& runs) {
    const TracedSteps& first = *runs[0];
    const auto same_op = [](const TracedStep& a, const TracedStep& b) {
        return a.op == b.op && a.sources == b.sources && a.input.rank() == b.input.rank();
    };
    for (const TracedSteps* run : runs) {
        if (!std::equal(run->begin(), run->end(), first.begin(), first.end(), same_op)) return false;
    }
    std::vector<bool> rounded;
    bool any_rounded = false;
    for (const TracedStep& step : first) {
        StepRuns steps;
        for (const TracedSteps* run : runs) steps.push_back(&(*run)[rounded.size()]);
        // A tensor that is made from nothing, as by `zeros_like`, may have the lengths of any before it.
        const bool inherits = step.op == "full" || step.op == "arange"
                                  ? any_rounded && step.lengths == LengthSource::numbers
                                  : std::any_of(step.sources.begin(), step.sources.end(),
                                                [&](std::size_t source) -> bool { return rounded[source]; });
        const LengthKind lengths = after_step(steps, inherits);
        if (lengths == LengthKind::unproved) return false;
        rounded.push_back(lengths == LengthKind::rounded);
        any_rounded |= lengths == LengthKind::rounded;
    }
    return true;
}

}  // namespace ebb::detail::onnx
