#include "ebb/nn/summary.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <ostream>

#include "ebb/core/matmul.hpp"
#include "ebb/core/reduce.hpp"

namespace ebb::detail {
namespace {

std::string with_commas(Index count) {
    std::string digits = std::to_string(count);
    for (auto i = static_cast<Index>(digits.size()) - 3; i > 0; i -= 3) digits.insert(digits.begin() + i, ',');
    return digits;
}

struct Line {
    std::string text;
    const Outline* outline;
};

void add_lines(const Outline& outline, std::size_t depth, std::vector<Line>& lines) {
    const std::string name = outline.name.empty() ? "" : outline.name + ": ";
    lines.push_back({std::string(2 * depth, ' ') + name + outline.label, &outline});
    for (const Outline& part : outline.parts) add_lines(part, depth + 1, lines);
}

}  // namespace

void Outline::count(TreeRef tree) {
    parameters = frozen = 0;
    for (const Cell* cell : param_cells(tree)) {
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
    if (activation == static_cast<Activation>(softmax)) return "softmax";
    if (activation == static_cast<Activation>(log_softmax)) return "log_softmax";
    const char* name = activation_name(activation);
    return name != nullptr ? name : "function";
}

std::string to_table(const Outline& outline) {
    std::vector<Line> lines;
    add_lines(outline, 0, lines);
    std::size_t width = 0;
    for (const Line& line : lines) width = std::max(width, line.text.size());
    const std::size_t digits = with_commas(outline.parameters).size();

    std::string table;
    for (const auto& [text, part] : lines) {
        if (part != &outline) table += '\n';
        if (part->parameters == 0) {
            table += text;
            continue;
        }
        table += fmt::format("{:<{}}  {:>{}}", text, width, with_commas(part->parameters), digits);
        if (part == &outline) table += part->parameters == 1 ? " parameter" : " parameters";
        if (part->frozen != 0) table += fmt::format(" ({} frozen)", with_commas(part->frozen));
    }
    return table;
}

std::ostream& write(std::ostream& stream, const std::string& text) { return stream << text; }

}  // namespace ebb::detail
