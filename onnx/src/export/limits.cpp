#include "export/limits.hpp"

#include <fmt/ranges.h>

namespace ebb::detail::onnx {
namespace {

/// Work is counted and not timed, so that a model has the same limits on every machine.
constexpr Index work_past_examples = Index{1} << 28, most_work = Index{1} << 31;
constexpr Index longest_traced = 1024;

std::string spelled_lengths(const FreeLengths& lengths) {
    std::vector<std::string> parts;
    for (const auto& [name, length] : lengths) parts.push_back(fmt::format("{{\"{}\", {}}}", name, length));
    return fmt::format("{{{}}}", fmt::join(parts, ", "));
}

/// The combinations of lengths that have been traced: all up to a reach for each axis.
class TracedRange {
public:
    TracedRange(const FreeLengths& axes, FunctionRef<Trial(const FreeLengths&)> trace) : trace_(trace) {
        for (const auto& entry : axes) reach[entry.first] = accepted[entry.first] = 1;
    }

    /// Takes in the next length of one axis, unless the graph differs from the model there, at `difference`.
    bool extend(const std::string& name) {
        FreeLengths lengths = reach, taken = accepted;
        for (auto& entry : lengths) entry.second = 1;
        lengths[name] = reach[name] + 1;
        do {
            const Trial trial = trace_(lengths);
            work += trial.work;
            if (trial.verdict == Trial::Verdict::differs) {
                difference = lengths;
                return false;
            }
            if (trial.verdict == Trial::Verdict::rejected_by_model) continue;
            for (auto& [axis, longest] : taken) longest = std::max(longest, lengths[axis]);
        } while (advance(lengths, name));
        ++reach[name];
        accepted = taken;
        return true;
    }

    FreeLengths reach, accepted, difference;  ///< `accepted` is the longest of each that the model took.
    Index work = 0;

private:
    /// To the next combination of the other axes, if there is one.
    bool advance(FreeLengths& lengths, const std::string& held) {
        for (auto& [axis, length] : lengths) {
            if (axis == held) continue;
            if (++length <= reach[axis]) return true;
            length = 1;
        }
        return false;
    }

    FunctionRef<Trial(const FreeLengths&)> trace_;
};

[[noreturn]] void refuse_difference(const FreeLengths& lengths) {
    fail(
        "cannot export the model: at the lengths {} it computes in another way than at those that were traced first; "
        "leave that axis fixed, or export from an example and with .max_lengths below that",
        spelled_lengths(lengths));
}

}  // namespace

FreeLengths find_limits(const FreeLengths& examples, const FreeLengths& stated, Index work,
                        FunctionRef<Trial(const FreeLengths&)> trace) {
    FreeLengths unstated = examples;
    std::erase_if(unstated, [&](const auto& entry) { return stated.contains(entry.first); });
    auto estimate = static_cast<double>(work);
    for (const auto& entry : unstated) estimate *= static_cast<double>(entry.second + 1) / 2;
    if (!unstated.empty() && estimate > static_cast<double>(most_work)) {
        fail(
            "cannot prove the graph for all lengths up to the example's: the model computes with them, and they are "
            "too "
            "many to trace. If it does the same at each, state the longest that the file is to take, as in "
            ".max_lengths = {}; or leave those axes fixed",
            spelled_lengths(unstated));
    }

    TracedRange range(examples, trace);
    if (!examples.empty() && trace(range.reach).verdict == Trial::Verdict::differs) refuse_difference(range.reach);
    FreeLengths ends;
    for (const auto& [name, length] : examples) {
        ends[name] = stated.contains(name) ? stated.at(name) : std::max(length, longest_traced);
        while (unstated.contains(name) && range.reach[name] < length) {
            if (!range.extend(name)) refuse_difference(range.difference);
        }
    }
    for (range.work = 0; range.work < work_past_examples;) {
        std::erase_if(ends, [&](const auto& entry) { return range.reach[entry.first] >= entry.second; });
        if (ends.empty()) break;
        const auto is_shorter = [&](const auto& a, const auto& b) {
            return range.reach[a.first] < range.reach[b.first];
        };
        const std::string name = std::min_element(ends.begin(), ends.end(), is_shorter)->first;
        if (range.extend(name)) continue;
        if (stated.contains(name)) refuse_difference(range.difference);
        ends.erase(name);
    }
    FreeLengths limits = stated;
    for (const auto& entry : unstated) limits[entry.first] = range.accepted[entry.first];
    return limits;
}

/// ONNX has no assertion. A `Gather` from a list of one zero fails at index 1, and the input is reshaped by its own
/// shape plus that zero, so that no runtime drops the check.
void add_guards(Graph& graph, const FreeLengths& limits) {
    std::vector<GraphNode> guards;
    const auto add = [&](const char* op, std::vector<std::string> inputs, NodeAttributes attributes = {},
                         const std::string& note = "") {
        std::string name = fmt::format("{}guard_{}{}", made_up_prefix, guards.size(), note);
        guards.push_back({op, std::move(inputs), {name}, std::move(attributes)});
        return name;
    };
    const auto number = [&](Index whole) { return add("Constant", {}, {{"value", tensor({whole}, i64)}}); };
    for (const OnnxValue& input : graph.inputs) {
        std::string shape;
        for (Index axis = 0; axis < std::ssize(input.axes); ++axis) {
            const auto limit = limits.find(input.axes[axis]);
            if (limit == limits.end()) continue;
            if (shape.empty()) shape = add("Shape", {input.name});
            const std::string length = add("Shape", {input.name}, {{"start", axis}, {"end", axis + 1}});
            const std::string index =
                add("Cast", {add("Greater", {length, number(limit->second)})}, {{"to", element::int64}});
            const std::string why =
                fmt::format(": the axis {} is proved only up to {}; export with .max_lengths for more", limit->first,
                            limit->second);
            shape = add("Add", {shape, add("Gather", {number(0), index}, {}, why)});
        }
        if (shape.empty()) continue;
        const std::string guarded = add("Reshape", {input.name, shape});
        for (GraphNode& node : graph.nodes) std::replace(node.inputs.begin(), node.inputs.end(), input.name, guarded);
    }
    graph.nodes.insert(graph.nodes.begin(), guards.begin(), guards.end());
}

}  // namespace ebb::detail::onnx
