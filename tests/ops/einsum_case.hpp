#pragma once

// What the test and the fuzzer of `einsum` share.

#include <algorithm>
#include <map>
#include <optional>
#include <string>

#include "ebb/core.hpp"

namespace ebb::testing {

/// An equation, with operands of small whole numbers, so that any order of summation gives the same result.
class EinsumCase {
public:
    /// `choices` picks the lengths, mostly so that they fit.
    EinsumCase(std::string text, Rng choices) : equation(std::move(text)) {
        std::string packed = equation;
        std::erase(packed, ' ');
        const std::size_t arrow = packed.find("->");
        if (arrow != std::string::npos) output_ = packed.substr(arrow + 2);
        std::map<char, Index> usual;
        for (std::size_t begin = 0, end = 0; begin <= std::min(arrow, packed.size()); begin = end + 1) {
            end = std::min({packed.find(',', begin), arrow, packed.size()});
            const std::string term = packed.substr(begin, end - begin);
            const Index room = std::max<Index>(0, Shape::max_rank - std::ssize(spelled_out(term, 0)));
            const std::string labels = spelled_out(term, std::min<Index>(choices.below(3), room));
            Shape shape;
            for (const char label : labels.substr(0, Shape::max_rank)) {
                const Index length =
                    usual.try_emplace(label, choices.below(30) == 0 ? 0 : 1 + choices.below(3)).first->second;
                shape.push_back(choices.below(12) == 0 ? 1 + choices.below(2) : length);
            }
            inputs_.push_back(labels);
            operands.push_back(cast(randint(shape, -2, 3, choices), f64));
        }
    }

    /// The result, from one loop over all the labels. Only for a case that `einsum` accepts.
    Tensor by_loops() const {
        std::map<char, Index> lengths, uses, at;
        for (std::size_t k = 0; k < inputs_.size(); ++k) {
            for (int axis = 0; axis < operands[k].rank(); ++axis) {
                const char label = inputs_[k][axis];
                if (uses[label]++ == 0 || lengths[label] == 1) lengths[label] = operands[k].shape(axis);
            }
        }
        std::string output = output_.value_or("...");
        Index terms = 1;
        for (const auto& [label, length] : lengths) {
            if (!output_ && label > '9' && uses[label] == 1) output += label;
            terms *= length;
        }
        output = spelled_out(output, static_cast<Index>(lengths.count('0') + lengths.count('1')));
        Shape shape;
        for (const char label : output) shape.push_back(lengths[label]);

        const auto offset = [&](const std::string& labels, const Shape& within) {
            Index flat = 0;
            for (int axis = 0; axis < within.rank(); ++axis)
                flat = flat * within[axis] + at[labels[axis]] % within[axis];
            return flat;
        };
        Tensor y = zeros(shape, f64);
        for (Index term = 0; term < terms; ++term) {
            Index rest = term;
            for (const auto& [label, length] : lengths) at[label] = std::exchange(rest, rest / length) % length;
            double product = 1;
            for (std::size_t k = 0; k < inputs_.size(); ++k) {
                product *= operands[k].data<double>()[offset(inputs_[k], operands[k].shape())];
            }
            y.mutable_data<double>()[offset(output, shape)] += product;
        }
        return y;
    }

    std::string equation;
    std::vector<Tensor> operands;

private:
    /// `term` with up to two digits in the place of its ellipsis.
    static std::string spelled_out(std::string term, Index axes) {
        const std::size_t dots = term.find("...");
        return dots == std::string::npos ? term : term.replace(dots, 3, std::string("10").substr(2 - axes));
    }

    std::vector<std::string> inputs_;
    std::optional<std::string> output_;
};

}  // namespace ebb::testing
