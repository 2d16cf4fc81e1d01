#include "export/sizes.hpp"

#include "export/trace.hpp"

namespace ebb::detail::onnx {
namespace {

Series combined(const Series& a, const Series& b, auto op) {
    Series both(a.size());
    std::transform(a.begin(), a.end(), b.begin(), both.begin(), op);
    return both;
}

}  // namespace

std::string GraphBuilder::add(std::string op, std::vector<std::string> inputs, NodeAttributes attributes) {
    std::string name = fmt::format("{}{}_{}", made_up_prefix, op, graph.nodes.size());
    graph.nodes.push_back({std::move(op), std::move(inputs), {name}, std::move(attributes)});
    return name;
}

std::string GraphBuilder::constant(const Tensor& x) {
    if (x.size() == 0 || x.size() > 1 << 16) return add("Constant", {}, {{"value", x}});
    std::string& name =
        constants_[fmt::format("{}{}", x.dtype(), x.shape()).append(in<char>(x), byte_count(storage_of(x)))];
    if (name.empty()) name = add("Constant", {}, {{"value", x}});
    return name;
}

void Sizes::learn(const Series& lengths, const std::string& value, Index axis) {
    const auto same = [&](const Length& known) { return known.series == lengths; };
    if (varies(lengths) && std::none_of(lengths_.begin(), lengths_.end(), same))
        lengths_.push_back({lengths, value, axis});
}

std::string Sizes::length_of(const Length& length) {
    std::string& name = expressed_[length.series];
    if (name.empty()) name = builder_.add("Shape", {length.value}, {{"start", length.axis}, {"end", length.axis + 1}});
    return name;
}

std::optional<std::string> Sizes::scaled(const Series& target, const Series& base, FunctionRef<std::string()> value) {
    for (const Index divisor : {1, 2, 3, 4, 8}) {
        for (const Index rounding : {Index{0}, divisor - 1}) {
            Series part = base;
            for (Index& one : part) one = (one + rounding) / divisor;
            const auto other = std::find_if(part.begin(), part.end(), [&](Index one) { return one != part[0]; });
            if (other == part.end()) continue;
            const Index factor = (target[other - part.begin()] - target[0]) / (*other - part[0]);
            const Series shifts =
                combined(target, part, [=](Index wanted, Index one) { return wanted - factor * one; });
            if (varies(shifts)) continue;
            std::string name = value();
            if (rounding != 0) name = builder_.add("Add", {name, number(rounding)});
            if (divisor != 1) name = builder_.add("Div", {name, number(divisor)});
            if (factor != 1) name = builder_.add("Mul", {name, number(factor)});
            return expressed_[target] = shifts[0] != 0 ? builder_.add("Add", {name, number(shifts[0])}) : name;
        }
    }
    return std::nullopt;
}

std::optional<std::string> Sizes::express(const Series& series) {
    if (!varies(series)) return number(series[0]);
    if (const auto known = expressed_.find(series); known != expressed_.end()) return known->second;
    for (const Length& one : lengths_) {
        if (one.series == series) return length_of(one);
    }
    for (const Length& one : lengths_) {
        if (auto found = scaled(series, one.series, [&] { return length_of(one); })) return found;
    }
    for (const Length& a : lengths_) {
        for (const Length& b : lengths_) {
            const auto with = [&](const char* op, auto arithmetic) {
                return scaled(series, combined(a.series, b.series, arithmetic), [&] {
                    return builder_.add(op, {length_of(a), length_of(b)});
                });
            };
            if (auto found = with("Mul", std::multiplies{})) return found;
            if (auto found = with("Add", std::plus{})) return found;
            if (auto found = with("Sub", std::minus{})) return found;
        }
    }
    return std::nullopt;
}

}  // namespace ebb::detail::onnx
