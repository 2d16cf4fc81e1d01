#include "kernels/losses.hpp"

#include <algorithm>

#include "ebb/core/detail/kernels/simd/lines.hpp"
#include "ebb/core/detail/kernels/simd_math.hpp"

namespace ebb::detail::EBB_SET {
namespace {

using simd::Vec;

template <class Formula, class T>
Index first_invalid(const T* t, Index count) {
    if constexpr (requires { Formula::targets; }) {
        simd::Mask<T> any{};
        simd::for_each_part<T>(0, count, [&](auto part) { any = any | Formula::invalid(part.pad(part.load(t), 1)); });
        for (Index i = 0; any_lane(any); ++i) {
            if (any_lane(Formula::invalid(Vec<T>(t[i])))) return i;
        }
    }
    return count;
}

template <class Formula, class T>
[[gnu::flatten]] double evaluate(Formula formula, const T* p, const T* t, Index count, T* terms) {
    Vec<T> total = 0;
    simd::for_each_part<T>(0, count, [&](auto part) {
        const Vec<T> term = formula.term(part.load(p), part.load(t));
        if (terms != nullptr) part.store(terms, term);
        total += part.pad(term, 0);
    });
    return sum_lanes(total);
}

template <bool in_target, class Formula, class T>
[[gnu::flatten]] void scaled_derivatives(Formula formula, const T* p, const T* t, Index count, const T* each, T all,
                                         T* to) {
    simd::for_each_part<T>(0, count, [=](auto part) {
        const Vec<T> prediction = part.load(p), target = part.load(t);
        const Vec<T> derivative =
            in_target ? formula.in_target(prediction, target) : formula.in_prediction(prediction, target);
        part.store(to, zero_beats_nan(each != nullptr ? part.load(each) : Vec<T>(all), derivative));
    });
}

template <class Formula, class T>
constexpr loss::TermKernels<Formula, T> term_kernels{
    first_invalid<Formula, T>,
    evaluate<Formula, T>,
    {scaled_derivatives<false, Formula, T>, scaled_derivatives<true, Formula, T>}};

template <class Formula>
constexpr loss::FormulaKernels<Formula> formula_kernels{term_kernels<Formula, float>, term_kernels<Formula, double>};

/// Stores `f(part)` over a row at `to`. Where the rest of a last vector falls before `limit` it is stored too, for the
/// next row to overwrite: that is quicker than a partial store.
template <class T, class F>
EBB_INLINE void store_row(T* to, Index length, const T* limit, F f) {
    simd::for_each_part<T>(0, length, [&](auto part) {
        limit - to >= part.offset + Vec<T>::lanes ? f(part).store(to + part.offset) : part.store(to, f(part));
    });
}

/// Rows are usually shorter than a vector, so the exponentials are taken over the flat array, and the logarithms across
/// rows.
template <class T>
double cross_entropy(loss::LabelledRows<T> rows, const T* logits, T* losses) {
    const Index classes = rows.classes;
    for (Index i = 0; i < rows.count; ++i) {
        const T* row = logits + i * classes;
        Vec<T> largest = -simd::infinity<T>;
        simd::for_each_part<T>(0, classes, [&](auto part) {
            const Vec<T> x = part.pad(part.load(row), largest);
            largest = where(x > largest, x, largest);
        });
        const T shift = largest_lane(largest);
        store_row(rows.exponentials + i * classes, classes, rows.exponentials + rows.count * classes,
                  [&](auto part) { return part.load(row) - shift; });
        losses[i] = shift - row[rows.labels[i]];
        if (rows.smoothing == 0) continue;
        const Vec<T> share = rows.smoothing / static_cast<T>(classes);
        const Vec<T> spread =
            sum_over(simd::OneLine<T>{i, 0, classes}, [&](auto part) { return share * (shift - part.load(row)); });
        losses[i] = spread.v[0] + (rows.smoothing < 1 ? (1 - rows.smoothing) * losses[i] : 0);
    }
    simd::for_each_part<T>(0, rows.count * classes,
                           [&](auto part) { part.store(rows.exponentials, exp(part.load(rows.exponentials))); });
    T above_one[loss::most_labelled_rows];
    for (Index i = 0; i < rows.count; ++i) {
        const T* row = rows.exponentials + i * classes;
        Vec<T> others = 0;
        simd::for_each_part<T>(0, classes, [&](auto part) {
            others += where(Vec<T>::positions() == Vec<T>(rows.labels[i] - part.offset), 0, part.load(row));
        });
        rows.others[i] = sum_lanes(others);
        above_one[i] = rows.others[i] + (row[rows.labels[i]] - 1);
    }
    Vec<T> total = 0;
    simd::for_each_part<T>(0, rows.count, [&](auto part) {
        const Vec<T> loss = part.load(losses) + log1p(part.load(above_one));
        part.store(losses, loss);
        total += part.pad(loss, 0);
    });
    return sum_lanes(total);
}

template <class T>
void cross_entropy_derivatives(loss::LabelledRows<T> rows, const T* each, T all, T* derivatives) {
    const Index classes = rows.classes;
    for (Index i = 0; i < rows.count; ++i) {
        const T* from = rows.exponentials + i * classes;
        const T dy = each != nullptr ? each[i] : all, scale = dy / (rows.others[i] + from[rows.labels[i]]);
        T* to = derivatives + i * classes;
        if (dy == 0) [[unlikely]] {
            std::fill_n(to, classes, T{0});  // A row that is masked out may hold NaNs.
            continue;
        }
        const T spread = dy * rows.smoothing, each_class = spread / static_cast<T>(classes);
        store_row(to, classes, derivatives + rows.count * classes,
                  [&](auto part) { return part.load(from) * scale - each_class; });
        to[rows.labels[i]] = (spread - each_class) - scale * rows.others[i];
    }
}

template <class T>
constexpr loss::CrossEntropyKernels<T> cross_entropy_kernels{cross_entropy, cross_entropy_derivatives};

}  // namespace
}  // namespace ebb::detail::EBB_SET

EBB_PROVIDE(formula_kernels<ebb::detail::loss::SquaredError>)
EBB_PROVIDE(formula_kernels<ebb::detail::loss::AbsoluteError>)
EBB_PROVIDE(formula_kernels<ebb::detail::loss::Huber>)
EBB_PROVIDE(formula_kernels<ebb::detail::loss::BinaryCrossEntropy>)
EBB_PROVIDE(formula_kernels<ebb::detail::loss::Hinge>)
EBB_PROVIDE(formula_kernels<ebb::detail::loss::Poisson>)
EBB_PROVIDE(formula_kernels<ebb::detail::loss::RelativeEntropy>)
EBB_PROVIDE(formula_kernels<ebb::detail::loss::GaussianKl>)
EBB_PROVIDE(cross_entropy_kernels<float>)
EBB_PROVIDE(cross_entropy_kernels<double>)
