#include "operators/operators.hpp"

#include <fmt/ranges.h>

#include "operators/rewrite.hpp"

namespace ebb::detail::onnx {
namespace {

const std::vector<Family>& families() {
    static const std::vector all{elementwise_family(),   logic_family(),     shape_family(),     indexing_family(),
                                 reduction_family(),     product_family(),   window_family(),    resize_family(),
                                 normalisation_family(), recurrent_family(), attention_family(), random_family()};
    return all;
}

template <class Entry>
const Entry* find_among(std::vector<Entry> Family::*entries, std::string_view name) {
    static const auto by_name = [&] {
        std::map<std::string_view, const Entry*> all;
        for (const Family& family : families()) {
            for (const Entry& entry : family.*entries) all[entry.name] = &entry;
        }
        return all;
    }();
    const auto found = by_name.find(name);
    return found != by_name.end() ? found->second : nullptr;
}

std::vector<std::string_view> pieces(std::string_view text, char separator) {
    std::vector<std::string_view> all;
    for (std::size_t begin = 0; begin < text.size(); begin += all.back().size() + 1) {
        all.push_back(text.substr(begin, text.find(separator, begin) - begin));
    }
    return all;
}

/// A list whose entries are all the same goes by that one.
std::string spelled(const Attribute& attribute) {
    if (const Index* whole = std::get_if<Index>(&attribute)) return std::to_string(*whole);
    if (const double* number = std::get_if<double>(&attribute)) return fmt::format("{:g}", *number);
    if (const std::string* text = std::get_if<std::string>(&attribute)) return text->substr(0, 60);
    const Ints* list = std::get_if<Ints>(&attribute);
    return list != nullptr ? fmt::format("{}", fmt::join(std::set(list->begin(), list->end()), ",")).substr(0, 60) : "";
}

bool honours(const Import& entry, std::string_view name, const Attribute& attribute) {
    for (const std::string_view rule : pieces(entry.attributes, ' ')) {
        if (rule.substr(0, rule.find('=')) != name) continue;
        if (rule == name) return true;
        const auto allowed = pieces(rule.substr(name.size() + 1), '|');
        return std::find(allowed.begin(), allowed.end(), spelled(attribute)) != allowed.end();
    }
    return false;
}

std::size_t given_count(const std::vector<std::string>& names) {
    std::size_t count = names.size();
    while (count != 0 && names[count - 1].empty()) --count;
    return count;
}

void list_lacking(const Graph& graph, std::set<std::string>& lacking) {
    for (const GraphNode& node : graph.nodes) {
        const Import* entry = find_import(node.op);
        if (entry == nullptr) {
            lacking.insert(node.op.substr(0, 100));
            continue;
        }
        if (graph.opset < entry->since) {
            lacking.insert(fmt::format("{} before opset {}", node.op, entry->since));
            continue;
        }
        if (const std::size_t count = given_count(node.inputs); count > entry->most_inputs) {
            lacking.insert(fmt::format("{} with {} inputs", node.op, count));
        }
        if (const std::size_t count = given_count(node.outputs); count > entry->most_outputs) {
            lacking.insert(fmt::format("{} with {} outputs", node.op, count));
        }
        for (const auto& [name, attribute] : node.attributes) {
            if (honours(*entry, name, attribute)) continue;
            lacking.insert(fmt::format("{} with {:.60}={}", node.op, name, spelled(attribute)));
        }
    }
}

}  // namespace

const Import* find_import(std::string_view name) { return find_among(&Family::imports, name); }
const Export* find_export(std::string_view name) { return find_among(&Family::exports, name); }

void prepare_operators(Graph& graph, std::set<std::string>& lacking) {
    upgrade_operators(graph);
    list_lacking(graph, lacking);
    if (!lacking.empty()) return;
    keep_narrow_types(graph);
    settle_modes(graph);
}

std::string operator_table() {
    std::string names = "| family | operators |\n| --- | --- |\n", limits = "| operator | only with |\n| --- | --- |\n";
    for (const Family& family : families()) {
        std::set<std::string_view> listed;
        for (const Import& entry : family.imports) {
            if (std::string_view(entry.name).starts_with("ebb.")) continue;
            listed.insert(entry.name);
            std::vector<std::string> rules;
            if (entry.most_inputs != SIZE_MAX) rules.push_back(fmt::format("its first {} inputs", entry.most_inputs));
            if (entry.most_outputs != SIZE_MAX) rules.push_back(fmt::format("{} of its outputs", entry.most_outputs));
            for (const std::string_view rule : pieces(entry.attributes, ' ')) {
                const auto sides = pieces(rule, '=');
                if (sides.size() == 1) continue;
                rules.push_back(fmt::format("`{}` {}", sides[0], fmt::join(pieces(sides[1], '|'), " or ")));
            }
            if (!rules.empty()) limits += fmt::format("| {} | {} |\n", entry.name, fmt::join(rules, "; "));
        }
        names += fmt::format("| {} | {} |\n", family.title, fmt::join(listed, ", "));
    }
    return names + "\n" + limits;
}

}  // namespace ebb::detail::onnx
