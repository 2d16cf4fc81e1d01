// Operands are contracted a pair at a time, each pair as one batched product.

#include "ebb/core/einsum.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <tuple>

#include "ebb/core/create.hpp"
#include "ebb/core/detail/ops/axes.hpp"
#include "ebb/core/detail/ops/transposed.hpp"
#include "ebb/core/indexing.hpp"
#include "ebb/core/layout.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/matmul.hpp"
#include "ebb/core/reduce.hpp"
#include "kernels/reductions/integers.hpp"
#include "ops/products/equation.hpp"

namespace ebb {

using namespace detail;

namespace {

/// The labels of `from` that are among `others`, or that are not, in their order.
std::string among(std::string from, std::string_view others, bool wanted = true) {
    std::erase_if(from, [&](char label) { return (others.find(label) != std::string::npos) != wanted; });
    return from;
}
std::string without(const std::string& from, std::string_view others) { return among(from, others, false); }

/// A tensor with a label for each axis.
struct Labelled {
    Tensor tensor;
    std::string labels;

    Shape axes_of(std::string_view chosen) const {
        Shape axes;
        for (const char label : chosen) axes.push_back(static_cast<Index>(labels.find(label)));
        return axes;
    }
    Tensor in_order(std::string_view order) const { return reorder(tensor, axes_of(order)); }
};

/// `product` for i64 tensors of three axes.
struct IntegerProduct {
    static constexpr const char* name = "einsum";
    Transposed transposed;

    Shape shape(const Tensor& a, const Tensor& b) const {
        return {a.shape(0), a.shape(transposed.a ? 2 : 1), b.shape(transposed.b ? 1 : 2)};
    }
    void compute(Tensor& y, const Tensor& a, const Tensor& b) const {
        const auto matrix = [](const Tensor& x, bool by_columns) {
            return IntegerMatrix{in<std::int64_t>(x), by_columns ? 1 : x.shape(2), by_columns ? x.shape(2) : 1};
        };
        tuned<IntegerKernels>().multiply(y.shape(0), y.shape(1), y.shape(2), a.shape(transposed.a ? 1 : 2),
                                         matrix(a, transposed.a), matrix(b, transposed.b), out<std::int64_t>(y));
    }
};

class Contraction {
public:
    Contraction(std::string_view text, std::span<const Tensor> operands, DType dtype) : equation_(text, operands) {
        for (std::size_t k = 0; k < operands.size(); ++k) {
            terms_.push_back(simplified(cast(operands[k], dtype), equation_.inputs[k]));
        }
    }

    Tensor result() && {
        const Shape shape = equation_.shape(equation_.output);
        for (std::size_t k = 0; k < terms_.size(); ++k) sum_out(terms_[k], needed_beside(k, k));
        while (terms_.size() > 1) {
            const auto [i, j] = best_pair();
            terms_[i] = contracted(terms_[i], terms_[j], needed_beside(i, j));
            terms_.erase(terms_.begin() + static_cast<Index>(j));
        }
        return reshaped(terms_[0].in_order(among(equation_.output, terms_[0].labels)), shape);
    }

private:
    /// Drops the axes of length 1, which leaves nothing to broadcast, and takes the diagonals.
    Labelled simplified(const Tensor& operand, std::string all) const {
        auto [x, transposed] = as_laid(operand);
        if (transposed) std::swap(all[all.size() - 2], all.back());
        std::string labels;
        for (int axis = 0; axis < x.rank(); ++axis) {
            if (x.shape(axis) != 1) labels += all[axis];
        }
        x = reshaped(std::move(x), equation_.shape(labels));
        for (std::size_t second = labels.size(); second-- > 0;) {
            const auto first = static_cast<int>(labels.find(labels[second]));
            if (first == static_cast<int>(second)) continue;
            // With the two axes side by side and read as one, the diagonal is a slice.
            Shape order = axes_in_order(x.rank());
            std::rotate(&order[0] + first + 1, &order[0] + second, &order[0] + second + 1);
            labels.erase(second, 1);
            Shape joined = equation_.shape(labels);
            const Index length = std::exchange(joined[first], joined[first] * joined[first]);
            x = slice(reshaped(reorder(x, order), joined), first, 0, joined[first], length + 1);
        }
        return {std::move(x), labels};
    }

    /// The labels of the output, and of all terms but these.
    std::string needed_beside(std::size_t i, std::size_t j) const {
        std::string needed = equation_.output;
        for (std::size_t k = 0; k < terms_.size(); ++k) {
            if (k != i && k != j) needed += without(terms_[k].labels, needed);
        }
        return needed;
    }

    static void sum_out(Labelled& term, const std::string& needed) {
        const Shape axes = term.axes_of(without(term.labels, needed));
        if (!axes.empty()) term = {sum(term.tensor, std::vector(axes.begin(), axes.end())), among(term.labels, needed)};
    }

    double size_of(std::string_view labels) const {
        double size = 1;
        for (const char label : labels) size *= static_cast<double>(equation_.length(label));
        return size;
    }

    /// Greedily: no outer product while another is left, then whichever frees the most memory, then the least work.
    std::pair<std::size_t, std::size_t> best_pair() const {
        std::pair<std::size_t, std::size_t> best{0, 1};
        std::tuple least{true, HUGE_VAL, HUGE_VAL};
        for (std::size_t j = 1; j < terms_.size() && terms_.size() > 2; ++j) {
            for (std::size_t i = 0; i < j; ++i) {
                const std::string &a = terms_[i].labels, &b = terms_[j].labels, both = a + without(b, a);
                const double growth = size_of(among(both, needed_beside(i, j))) - size_of(a) - size_of(b);
                const std::tuple cost{!a.empty() && !b.empty() && among(a, b).empty(), growth, size_of(both)};
                if (cost < least) std::tie(least, best) = std::pair(cost, std::pair(i, j));
            }
        }
        return best;
    }

    /// `term` as [batch, rows, columns], which is not copied if it lies that way or transposed.
    Laid as_matrices(const Labelled& term, const std::string& batch, const std::string& rows,
                     const std::string& columns) const {
        // Where it must be copied, the last axis stays on the inside, so that runs are long.
        const bool transposed = !rows.empty() && !columns.empty() && term.labels.ends_with(rows.back());
        const std::string &outer = transposed ? columns : rows, &inner = transposed ? rows : columns;
        const auto count = [&](const std::string& labels) { return element_count(equation_.shape(labels)); };
        return {reshaped(term.in_order(batch + outer + inner), {count(batch), count(outer), count(inner)}), transposed};
    }

    Labelled contracted(const Labelled& a, const Labelled& b, const std::string& needed) const {
        const std::string rows = without(a.labels, b.labels), columns = without(b.labels, a.labels);
        // The other way round may spare the result a transpose.
        const std::string& output = equation_.output;
        if (!rows.empty() && !columns.empty() && output.find(columns[0]) < output.find(rows[0])) {
            return contracted(b, a, needed);
        }
        // The larger operand sets the order of the labels that they share, so that it need not be copied.
        const std::string shared = without(a.tensor.size() >= b.tensor.size() ? a.labels : b.labels, rows + columns);
        const std::string batch = among(shared, needed), depth = without(shared, needed),
                          labels = batch + rows + columns;
        const Shape shape = equation_.shape(labels);
        if (rows.empty() && columns.empty()) {  // Products of one row by one column would be a call each.
            Labelled each{a.in_order(shared) * b.in_order(shared), shared};
            sum_out(each, needed);
            return each;
        }
        const Laid left = as_matrices(a, batch, rows, depth), right = as_matrices(b, batch, depth, columns);
        const Transposed transposed{left.transposed, right.transposed};
        Tensor y = depth.empty()             ? left.tensor * right.tensor
                   : a.tensor.dtype() == i64 ? apply(IntegerProduct{transposed}, left.tensor, right.tensor)
                                             : product(left.tensor, right.tensor, transposed);
        return {reshaped(std::move(y), shape), labels};
    }

    Equation equation_;
    PoolVector<Labelled> terms_;
};

DType dtype_of_sum(std::span<const Tensor> operands) {
    const auto floating = [](const Tensor& x) { return !is_integral(x.dtype()); };
    const auto first = std::find_if(operands.begin(), operands.end(), floating);
    if (first == operands.end()) return i64;
    for (const Tensor& x : operands) {
        if (floating(x) && computed_as(x.dtype()) != computed_as(first->dtype())) {
            mixed_dtypes("einsum", first->dtype(), x.dtype());
        }
    }
    return computed_as(first->dtype());
}

Tensor summed(std::string_view equation, std::span<const Tensor> operands, DType dtype) {
    // Products of doubles are quicker, and exact for two masks or arrays of bytes.
    const auto is_narrow = [](const Tensor& x) { return x.dtype() == u8 || x.dtype() == boolean; };
    const bool as_doubles = operands.size() <= 2 && std::all_of(operands.begin(), operands.end(), is_narrow);
    return cast(Contraction(equation, operands, as_doubles ? f64 : dtype).result(), dtype);
}

/// A tracer sees one op, since the order of the products depends on the sizes. Its equation has a label for each axis.
[[gnu::cold]] Tensor summed_as_one_op(std::string_view text, std::span<const Tensor> operands, DType dtype) {
    const Tensor y = [&] {
        const Scoped aside(thread_context.tracer, nullptr);
        return summed(text, operands, dtype);
    }();
    const Tensor own = adopt(new_view(storage_of(y), y.shape()), id_of(y));
    show_to_tracer("einsum", own, PoolVector<Value>(operands.begin(), operands.end()), [&](Attributes& attributes) {
        const Equation equation(text, operands);
        const std::string spelled = fmt::format("{}->{}", fmt::join(equation.inputs, ","), equation.output);
        attributes.add("equation", tensor(spelled, u8));
    });
    return own;
}

}  // namespace

Tensor einsum(std::string_view equation, std::span<const Tensor> operands) {
    return (is_tracing() ? summed_as_one_op : summed)(equation, operands, dtype_of_sum(operands));
}

}  // namespace ebb
