#include "ebb/nn/summary.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <memory>
#include <ostream>

#include "ebb/core/detail/kernels/elementwise.hpp"
#include "ebb/core/reduce.hpp"

namespace ebb::detail {
namespace {

std::string with_commas(Index count) {
    std::string digits = std::to_string(count);
    for (auto i = static_cast<Index>(digits.size()) - 3; i > 0; i -= 3) digits.insert(digits.begin() + i, ',');
    return digits;
}

struct Line {
    std::string text, path, tie;
    const Outline* outline;
};

/// The lines of a table, in order.
class SummaryLines {
public:
    explicit SummaryLines(const Outline& outline) { add(outline, 0, "", false); }

    std::vector<Line> all;

private:
    void add(const Outline& outline, std::size_t depth, const std::string& path, bool inside_tie) {
        const std::string name = outline.name.empty() ? "" : outline.name + ": ";
        const std::string tie = inside_tie ? "" : tie_of(outline);
        const std::size_t position = all.size();
        all.push_back({std::string(2 * depth, ' ') + name + outline.label, path, tie, &outline});
        for (const Outline& part : outline.parts) {
            add(part, depth + 1, path.empty() ? part.name : path + "." + part.name, inside_tie || !tie.empty());
        }
        for (const Cell* cell : outline.cells) innermost_.emplace(cell, position);
        if (!outline.cells.empty() && tie.empty()) first_with_.emplace(outline.cells, position);
    }

    /// A line with parts is marked only if all of it is tied. Otherwise its parts are.
    std::string tie_of(const Outline& outline) const {
        if (const auto twin = first_with_.find(outline.cells); twin != first_with_.end()) {
            return fmt::format(" (tied to {})", all[twin->second].path);
        }
        if (!outline.parts.empty()) return "";
        Index tied = 0;
        std::size_t first = all.size();
        for (const Cell* cell : outline.cells) {
            const auto earlier = innermost_.find(cell);
            if (earlier == innermost_.end()) continue;
            tied += cell->tensor.size();
            first = std::min(first, earlier->second);
        }
        return tied == 0 ? "" : fmt::format(" ({} tied to {})", with_commas(tied), all[first].path);
    }

    // Positions of lines whose parts have all been added.
    std::map<const Cell*, std::size_t> innermost_;
    std::map<std::vector<const Cell*>, std::size_t> first_with_;
};

}  // namespace

void Outline::count(TreeRef tree) {
    parameters = frozen = 0;
    const PoolVector<Cell*> found = param_cells(tree);
    cells.assign(found.begin(), found.end());
    for (const Cell* cell : cells) {
        parameters += cell->tensor.size();
        if (cell->frozen) frozen += cell->tensor.size();
    }
}

void Outline::add(std::string part_name, Outline part) {
    part.name = std::move(part_name);
    parts.push_back(std::move(part));
}

std::string type_name(const std::type_info& type) {
    const auto free = [](char* text) { std::free(text); };
    const std::unique_ptr<char, decltype(free)> full(abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr), free);
    std::string name;
    int depth = 0;
    for (const char letter : std::string_view(full ? full.get() : type.name())) {
        if (letter == '<' || letter == '(') ++depth;
        if (depth == 0) name = letter == ':' ? "" : name + letter;
        if (letter == '>' || letter == ')') --depth;
    }
    // Compilers spell a lambda's type "{lambda#1}", "'lambda'" or "$_0", and a function pointer's ends in a space.
    const bool unnamed = name.empty() || name.find_first_of("{'$ ") != std::string::npos;
    return unnamed ? "function" : name;
}

std::string leaf_label(const char* kind, const Shape& shape) { return fmt::format("{} {}", kind, shape); }

std::string activation_label(Activation activation) {
    if (activation == static_cast<Activation::Pointer>(softmax)) return "softmax";
    if (activation == static_cast<Activation::Pointer>(log_softmax)) return "log_softmax";
    const std::optional<Function> function = activation.elementwise();
    return function ? describe(*function).name : "function";
}

std::string to_table(const Outline& outline) {
    const std::vector<Line> lines = SummaryLines(outline).all;
    std::size_t width = 0;
    for (const Line& line : lines) width = std::max(width, line.text.size());
    const std::size_t digits = with_commas(outline.parameters).size();

    std::string table;
    for (const auto& [text, path, tie, part] : lines) {
        if (part != &outline) table += '\n';
        if (part->parameters == 0) {
            table += text;
            continue;
        }
        table += fmt::format("{:<{}}  {:>{}}", text, width, with_commas(part->parameters), digits);
        if (part == &outline) table += part->parameters == 1 ? " parameter" : " parameters";
        if (part->frozen != 0) table += fmt::format(" ({} frozen)", with_commas(part->frozen));
        table += tie;
    }
    return table;
}

std::ostream& write(std::ostream& stream, const std::string& text) { return stream << text; }

}  // namespace ebb::detail
