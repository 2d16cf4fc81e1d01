#include "export/sizes.hpp"
#include "export/trace.hpp"

namespace ebb::detail::onnx {
namespace {

/// One value of the graph: its term in each of the runs.
using Instances = std::vector<const Term*>;

Instances input_of(const Instances& terms, std::size_t k) {
    Instances inputs;
    for (const Term* term : terms) inputs.push_back(term->inputs[k].get());
    return inputs;
}

bool all(const Instances& terms, auto holds) {
    return std::all_of(terms.begin(), terms.end(), [&](const Term* term) { return holds(*term, *terms[0]); });
}

bool is_constant(const Instances& terms) {
    return all(terms, [](const Term& one, const Term& first) {
        return one.value && first.value && !one.from_weights && identical(*one.value, *first.value);
    });
}

Series lengths_along(const Instances& terms, int axis) {
    Series lengths;
    for (const Term* term : terms) lengths.push_back(term->shape.value_or(Shape{})[axis]);
    return lengths;
}

bool same_attribute(const Attribute& a, const Attribute& b) {
    return a.index() == b.index() && std::visit(
                                         [&]<class T>(const T& held) {
                                             if constexpr (std::is_same_v<T, Tensor>) {
                                                 return identical(held, std::get<T>(b));
                                             } else {
                                                 return held == std::get<T>(b);
                                             }
                                         },
                                         a);
}

class Generaliser {
public:
    Graph run(const std::vector<Recording>& runs, std::vector<OnnxValue> inputs,
              const std::vector<std::string>& outputs) && {
        const auto across = [&](std::vector<Wire> Recording::*wires, std::size_t k) {
            Instances terms;
            for (const Recording& one : runs) terms.push_back((one.*wires)[k].get());
            return terms;
        };
        Graph& graph = builder_.graph;
        std::map<Series, std::string> axis_names;
        for (std::size_t k = 0; k < inputs.size(); ++k) {
            const Instances terms = across(&Recording::inputs, k);
            give_name(terms, inputs[k].name);
            for (int axis = 0; axis < std::ssize(inputs[k].axes); ++axis)
                axis_names[lengths_along(terms, axis)] = inputs[k].axes[axis];
        }
        graph.inputs = std::move(inputs);
        for (std::size_t k = 0; k < outputs.size(); ++k) discover(across(&Recording::outputs, k));
        std::stable_sort(order_.begin(), order_.end(),
                         [](const auto& a, const auto& b) { return a.first[0]->serial < b.first[0]->serial; });
        for (const auto& [terms, place] : order_) {
            place_ = place;
            if (!is_constant(terms) && terms[0]->kind != Term::Kind::constant) give_name(terms, write(terms));
        }

        std::vector<std::string> values;
        for (std::size_t k = 0; k < outputs.size(); ++k) {
            const Instances terms = across(&Recording::outputs, k);
            place_ = terms[0]->place;
            OnnxValue& port = graph.outputs.emplace_back(OnnxValue{outputs[k], terms[0]->dtype, terms[0]->shape});
            for (int axis = 0; port.shape && axis < port.shape->rank(); ++axis) {
                const Series lengths = lengths_along(terms, axis);
                port.axes.push_back(axis_names[lengths]);
                if (varies(lengths)) (*port.shape)[axis] = -1;
            }
            values.push_back(name_of(terms));
        }
        name_outputs(std::move(values));
        prune(graph);
        return std::move(graph);
    }

private:
    [[noreturn]] void refuse(std::string_view problem) const {
        fail("cannot export the model: {} {}", place_, problem);
    }

    /// Lists all that `output` is computed from, and checks that each is the same step in every run.
    void discover(const Instances& output) {
        std::vector<std::pair<Instances, std::string>> open{{output, ""}};
        while (!open.empty()) {
            auto [terms, place] = std::move(open.back());
            open.pop_back();
            if (names_.contains(terms) || !listed_.insert(terms).second) continue;
            place_ = terms[0]->place.empty() ? place : terms[0]->place;
            order_.emplace_back(terms, place_);
            if (is_constant(terms)) continue;
            const auto alike = [](const Term& one, const Term& first) {
                const auto both_given = [](const Wire& a, const Wire& b) { return !a == !b; };
                return one.kind == first.kind && one.kind != Term::Kind::input && one.name == first.name &&
                       one.dtype == first.dtype &&
                       one.shape.value_or(Shape{}).rank() == first.shape.value_or(Shape{}).rank() &&
                       std::equal(one.inputs.begin(), one.inputs.end(), first.inputs.begin(), first.inputs.end(),
                                  both_given);
            };
            if (!all(terms, alike))
                refuse("is computed in another way at another size, by a branch or a loop over a free axis");
            for (std::size_t k = 0; k < terms[0]->inputs.size(); ++k) {
                if (terms[0]->inputs[k]) open.emplace_back(input_of(terms, k), place_);
            }
        }
    }

    void give_name(const Instances& terms, const std::string& name) {
        names_[terms] = name;
        for (int axis = 0; terms[0]->from_input && axis < terms[0]->shape.value_or(Shape{}).rank(); ++axis) {
            sizes_.learn(lengths_along(terms, axis), name, axis);
        }
    }

    /// Constants are written when they are first read, since what they stand for may depend on the reader.
    std::string name_of(const Instances& terms, bool is_new_shape = false) {
        if (terms[0] == nullptr) return "";
        if (const auto known = names_.find(terms); known != names_.end()) return known->second;
        if (is_constant(terms)) return names_[terms] = builder_.constant(terms[0]->value.value_or(Tensor{}));
        const Tensor first = terms[0]->value.value_or(Tensor{});
        const auto like_first = [](const Term& one, const Term& other) { return one.shape == other.shape; };
        if (all(terms, like_first) && first.size() <= Index{2} * Shape::max_rank) {
            if (const auto name = write_numbers(terms, first, is_new_shape)) return *name;
        }
        if (!terms[0]->place.empty()) place_ += fmt::format(" reads {} that", terms[0]->place);
        refuse(
            "changes from run to run in a way that ebb cannot write down. It may be drawn at random, be filled element "
            "by "
            "element, or be an unusual function of a free axis");
    }

    std::optional<std::string> write_numbers(const Instances& terms, const Tensor& like, bool is_new_shape) {
        std::vector<std::vector<double>> numbers(like.size());
        for (const Term* term : terms) {
            const std::vector<double> elements = term->value.value_or(Tensor{}).to_vector();
            for (std::size_t i = 0; i < elements.size(); ++i) numbers[i].push_back(elements[i]);
        }
        const auto changes = [](const std::vector<double>& one) {
            return std::count(one.begin(), one.end(), one[0]) != std::ssize(one);
        };
        const auto is_settled = [&](const std::vector<double>& one) { return !changes(one) && one[0] > 0; };
        const bool infers =
            is_new_shape && std::count_if(numbers.begin(), numbers.end(), is_settled) + 1 == like.size();
        Tensor fixed = reshape(like, {-1});
        std::vector<std::string> parts;
        for (Index i = 0; i < like.size(); ++i) {
            const bool is_inferred = infers && changes(numbers[i]);
            if (is_inferred) fixed[i] = -1;
            const auto part = !changes(numbers[i]) || is_inferred ? builder_.constant(slice(fixed, 0, i, i + 1))
                                                                  : write_number(numbers[i], like.dtype());
            if (!part) return std::nullopt;
            parts.push_back(*part);
        }
        if (infers) return builder_.constant(fixed);
        const std::string list = parts.size() == 1 ? parts[0] : builder_.add("Concat", parts, {{"axis", 0}});
        return like.rank() == 1
                   ? list
                   : builder_.add("Reshape", {list, builder_.constant(tensor(ints_of(like.shape()), i64))});
    }

    /// A size, or in a floating dtype also its root or the reciprocal of either.
    std::optional<std::string> write_number(const std::vector<double>& numbers, DType dtype) {
        for (const double power : {1., -1., 0.5, -0.5}) {
            Series series;
            for (const double number : numbers) {
                const double size = std::pow(number, 1 / power);
                if (std::abs(size) < 0x1p53 && std::abs(size - std::round(size)) <= 1e-6 * std::abs(size))
                    series.push_back(std::llround(size));
            }
            auto name = series.size() == numbers.size() && (power == 1 || is_floating(dtype)) ? sizes_.express(series)
                                                                                              : std::nullopt;
            if (!name) continue;
            if (dtype != i64) name = builder_.add("Cast", {*name}, {{"to", element_of(dtype)}});
            return power == 1 ? *name : builder_.add("Pow", {*name, builder_.constant(full({}, power, dtype))});
        }
        return std::nullopt;
    }

    NodeAttributes attributes_of(const Instances& terms) const {
        for (const auto& entry : terms[0]->attributes) {
            const std::string& key = entry.first;
            const auto agrees = [&](const Term& one, const Term&) {
                return one.attributes.contains(key) && same_attribute(one.attributes.at(key), entry.second);
            };
            if (!all(terms, agrees)) refuse(fmt::format("has a {} that depends on a free axis", key));
        }
        return terms[0]->attributes;
    }

    std::string write(const Instances& terms) {
        const Term& term = *terms[0];
        Graph& graph = builder_.graph;
        if (term.kind == Term::Kind::weight) {
            graph.initializers.push_back(
                {term.name, term.value.value_or(Tensor{}), term.is_buffer ? CellRole::buffer : CellRole::parameter});
            return term.name;
        }
        if (term.kind == Term::Kind::further_output)
            return fmt::format("{}:{}", name_of(input_of(terms, 0)), term.outputs);
        const auto keeps_shape = [](const Term& one, const Term&) {
            return one.shape && one.shape == one.inputs[0]->shape;
        };
        if ((term.name == "Reshape" || term.name == "Expand") && all(terms, keeps_shape))
            return name_of(input_of(terms, 0));

        std::vector<std::string> inputs;
        for (std::size_t k = 0; k < term.inputs.size(); ++k)
            inputs.push_back(name_of(input_of(terms, k), term.name == "Reshape" && k == 1));
        std::string name = builder_.add(term.name, std::move(inputs), attributes_of(terms));
        for (Index k = 1; k < term.outputs; ++k) graph.nodes.back().outputs.push_back(fmt::format("{}:{}", name, k));
        return name;
    }

    /// A node's value takes the output's name, unless it has another's already.
    void name_outputs(std::vector<std::string> values) {
        Graph& graph = builder_.graph;
        for (std::size_t k = 0; k < values.size(); ++k) {
            const std::string value = values[k], &name = graph.outputs[k].name;
            const auto rename = [&](std::vector<std::string>& names) {
                std::replace(names.begin(), names.end(), value, name);
            };
            const auto is_port = [&](const OnnxValue& port) { return port.name == value; };
            const auto is_weight = [&](const Initializer& weight) { return weight.name == value; };
            if (std::any_of(graph.inputs.begin(), graph.inputs.end(), is_port) ||
                std::any_of(graph.outputs.begin(), graph.outputs.end(), is_port) ||
                std::any_of(graph.initializers.begin(), graph.initializers.end(), is_weight)) {
                graph.nodes.push_back({"Identity", {value}, {name}});
                continue;
            }
            rename(values);
            for (GraphNode& node : graph.nodes) {
                rename(node.inputs);
                rename(node.outputs);
            }
        }
    }

    GraphBuilder builder_;
    Sizes sizes_{builder_};
    std::set<Instances> listed_;
    std::vector<std::pair<Instances, std::string>> order_;
    std::map<Instances, std::string> names_;
    std::string place_;
};

}  // namespace

Graph generalise(const std::vector<Recording>& runs, std::vector<OnnxValue> inputs,
                 const std::vector<std::string>& outputs) {
    return Generaliser().run(runs, std::move(inputs), outputs);
}

bool same_graph(const Graph& a, const Graph& b) {
    const auto equal = [](const auto& one, const auto& other, const auto& same) {
        return std::equal(one.begin(), one.end(), other.begin(), other.end(), same);
    };
    const auto same_entry = [](const auto& one, const auto& other) {
        return one.first == other.first && same_attribute(one.second, other.second);
    };
    const auto same_node = [&](const GraphNode& one, const GraphNode& other) {
        return one.op == other.op && one.inputs == other.inputs && equal(one.attributes, other.attributes, same_entry);
    };
    const auto same_port = [](const OnnxValue& one, const OnnxValue& other) { return one.shape == other.shape; };
    return equal(a.nodes, b.nodes, same_node) && equal(a.outputs, b.outputs, same_port);
}

}  // namespace ebb::detail::onnx
