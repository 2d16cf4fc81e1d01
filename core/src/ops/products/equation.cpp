#include "ops/products/equation.hpp"

#include <algorithm>

namespace ebb::detail {
namespace {

constexpr std::string_view ellipsis_labels = "76543210",
                           letter_labels = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
static_assert(ellipsis_labels.size() == Shape::max_rank);

bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

}  // namespace

Equation::Equation(std::string_view text, std::span<const Tensor> operands) : text_(text) {
    lengths_.fill(1);
    std::string packed(text);
    std::erase(packed, ' ');
    const std::size_t arrow = packed.find("->");
    std::string_view terms = std::string_view(packed).substr(0, arrow);
    if (const Index count = std::count(terms.begin(), terms.end(), ',') + 1; count != std::ssize(operands)) {
        refuse(fmt::format("expected {} operand{}, got {}", count, count == 1 ? "" : "s", operands.size()));
    }
    for (const Tensor& x : operands) {
        const std::size_t comma = terms.find(',');
        read_input(terms.substr(0, comma), x.shape());
        terms.remove_prefix(comma == std::string::npos ? terms.size() : comma + 1);
    }
    arrow == std::string::npos ? infer_output() : read_output(std::string_view(packed).substr(arrow + 2));
}

Shape Equation::shape(std::string_view labels) const {
    if (labels.size() > Shape::max_rank) {
        refuse(fmt::format("expected at most {} axes in the result and on the way to it, got {}", Shape::max_rank,
                           labels.size()));
    }
    Shape lengths;
    for (const char label : labels) lengths.push_back(length(label));
    return lengths;
}

void Equation::read_input(std::string_view term, const Shape& shape) {
    const std::size_t named = labels_of(term, "").size(), operand = inputs.size();
    if (const bool open = named != term.size(); open ? shape.size() < named : shape.size() != named) {
        refuse(fmt::format("expected operand {} to have {}{} axes, got shape {}", operand, open ? "at least " : "",
                           named, shape));
    }
    const std::string_view ellipsis = ellipsis_labels.substr(ellipsis_labels.size() - (shape.size() - named));
    if (ellipsis.size() > widest_ellipsis_.size()) widest_ellipsis_ = ellipsis;

    const std::string& labels = inputs.emplace_back(labels_of(term, ellipsis));
    for (int axis = 0; axis < shape.rank(); ++axis) {
        const char label = labels[axis];
        Index& known = lengths_[static_cast<unsigned char>(label)];
        // A length of 1 broadcasts between operands, but not along a diagonal.
        const Index first = shape[static_cast<Index>(labels.find(label))];
        const Index expected = first != 1 && known != 1 ? known : first;
        if (shape[axis] != expected) {
            refuse(fmt::format("expected '{}' to have length {} at axis {} of operand {}, got shape {}",
                               is_letter(label) ? std::string(1, label) : "...", expected, axis, operand, shape));
        }
        if (expected != 1) known = expected;
    }
}

void Equation::read_output(std::string_view term) {
    output = labels_of(term, widest_ellipsis_);
    for (const char label : output) {
        if (uses(label) == 0) refuse(fmt::format("the output has '{}', which no operand has", label));
        if (output.find(label) != output.rfind(label)) refuse(fmt::format("the output has '{}' twice", label));
    }
}

void Equation::infer_output() {
    output = widest_ellipsis_;
    for (const char letter : letter_labels) {
        if (uses(letter) == 1) output += letter;
    }
}

std::string Equation::labels_of(std::string_view term, std::string_view ellipsis) const {
    const std::size_t dots = term.find("...");
    std::string labels(term);
    if (dots != std::string::npos) labels.erase(dots, 3);
    if (!std::all_of(labels.begin(), labels.end(), is_letter)) {
        refuse(fmt::format("expected letters and at most one '...', got '{}'", term));
    }
    if (dots != std::string::npos) labels.insert(dots, ellipsis);
    return labels;
}

Index Equation::uses(char label) const {
    Index count = 0;
    for (const std::string& labels : inputs) count += std::count(labels.begin(), labels.end(), label);
    return count;
}

void Equation::refuse(const std::string& problem) const { fail("einsum(\"{}\"): {}", text_, problem); }

}  // namespace ebb::detail
