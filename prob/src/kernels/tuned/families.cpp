// The kernels of the built-in families. A family's code gets a SIMD vector for each parameter that varies and a double
// for each that does not, so the compiler hoists what depends on the latter alone, such as a normalising constant.

#include "kernels/families.hpp"

#include <algorithm>

#include "ebb/core/detail/kernels/simd_math.hpp"

namespace ebb::laws {

template <Lanes V>
[[gnu::noinline]] V log_gamma(V x) noexcept {
    return each_lane([](double lane) { return log_gamma(lane); }, x);
}

template <Lanes V>
[[gnu::noinline]] V psi(V x) noexcept {
    return digamma_of(where(x > 0, x, std::numeric_limits<double>::quiet_NaN()));
}

template <Lanes V>
[[gnu::noinline]] V trigamma(V x) noexcept {
    // trigamma(x) = trigamma(x + 1) + 1 / x^2 carries every lane up to where the series is exact to rounding.
    constexpr int series_from = 12;
    V steps = 0;
    for (int step = 0; step < series_from; ++step) steps += 1 / ((x + step) * (x + step));
    const V inverse = 1 / (x + series_from), r = inverse * inverse;
    constexpr std::array bernoulli{1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66, -691.0 / 2730, 7.0 / 6};
    return steps + inverse + r * (0.5 + inverse * polynomial(r, bernoulli));
}

template <Lanes V>
[[gnu::noinline]] V log_beta(V a, std::type_identity_t<V> b) noexcept {
    return each_lane([](double first, double second) { return log_beta(first, second); }, a, b);
}

}  // namespace ebb::laws

namespace ebb::detail::EBB_SET {
namespace {

using Doubles = simd::Vec<double>;

/// Which parameters are vectors: three cases cover what is common without a kernel for every subset.
enum class Varying : unsigned char { none, locations, all };

template <class Family>
constexpr bool is_vector(Varying varying, std::size_t operand) {
    if (operand == 0 || varying == Varying::all) return true;
    return varying == Varying::locations && Family::parameters[operand - 1].is_location;
}

template <class Family, Varying varying, Batch::Wanted wanted>
[[gnu::flatten]] Totals vector_loop(const Batch batch) {
    constexpr std::size_t operands = arity<Family> + 1;
    constexpr std::size_t partial_count = wanted == Batch::Wanted::density      ? 0
                                          : wanted == Batch::Wanted::derivative ? 1
                                                                                : operands;
    std::array<double, operands> firsts{};
    for (std::size_t k = 0; k < operands; ++k) firsts[k] = *batch.operands[k];
    Doubles total = 0;
    std::array<Doubles, operands> partial_totals{};

    // One body serves whole vectors and the remainder, which halves the code of some 200 loops.
    for (Index i = 0; i < batch.count; i += Doubles::lanes) {
        const Index count = std::min(batch.count - i, Doubles::lanes);
        const bool whole = count == Doubles::lanes;
        const auto part_of = [&](const double* array) {
            return whole ? Doubles::load(array + i) : Doubles::load(array + i, count);
        };
        const auto load = [&](auto k) {
            if constexpr (is_vector<Family>(varying, decltype(k)::value)) {
                return batch.varies[k] ? part_of(batch.operands[k]) : Doubles(firsts[k]);
            } else {
                return firsts[k];
            }
        };
        const auto keep = [&](Doubles x, Doubles& sum, double* array) {
            sum += whole ? x : where(Doubles::first(count), x, 0);
            if (array != nullptr) whole ? x.store(array + i) : x.store(array + i, count);
        };
        // GCC 12 does not flatten through `spread`, and nothing is hoisted out of a family that is called.
        const auto evaluate = [&](auto... at) __attribute__((flatten)) {
            const Doubles density = log_density_at<Family>(at...);
            if constexpr (partial_count > 0) {
                const auto partials = Family::partials(at...);
#pragma GCC unroll 4
                for (std::size_t k = 0; k < partial_count; ++k) {
                    keep(where(density == -infinity, 0, partials[k]), partial_totals[k], batch.partials[k]);
                }
            }
            keep(density, total, batch.pointwise);  // last, since nothing is hoisted from behind a store
        };
        const auto bend = [&](auto... at) __attribute__((flatten)) {
            const auto curvatures = Family::curvatures(at...);
            const Doubles weights = batch.weights_vary ? part_of(batch.weights) : Doubles(*batch.weights);
#pragma GCC unroll 4
            for (std::size_t k = 0; k < operands; ++k) {
                keep(laws::times(weights, curvatures[curvature_at(batch.row, k)]), partial_totals[k],
                     batch.partials[k]);
            }
        };
        if constexpr (wanted == Batch::Wanted::curvatures) {
            spread<operands>(bend, load);
        } else {
            spread<operands>(evaluate, load);
        }
    }

    Totals totals{sum_lanes(total)};
#pragma GCC unroll 4
    for (std::size_t k = 0; k != partial_count; ++k) totals.partials[k] = sum_lanes(partial_totals[k]);
    return totals;
}

template <class Family, Varying varying>
Totals vector_loop_for(const Batch& batch) {
    using Wanted = Batch::Wanted;
    if (batch.wanted == Wanted::density) return vector_loop<Family, varying, Wanted::density>(batch);
    if constexpr (!is_discrete<Family>) {
        if (batch.wanted == Wanted::derivative) return vector_loop<Family, varying, Wanted::derivative>(batch);
    }
    if (batch.wanted == Wanted::curvatures) return vector_loop<Family, varying, Wanted::curvatures>(batch);
    return vector_loop<Family, varying, Wanted::all_partials>(batch);
}

template <class Family>
Totals vector_kernel(const Batch& batch) {
    if (batch.count == 0) return {};
    const auto suffices = [&](Varying varying) {
        for (std::size_t k = 1; k <= arity<Family>; ++k) {
            if (batch.varies[k] && !is_vector<Family>(varying, k)) return false;
        }
        return true;
    };
    if (suffices(Varying::none)) return vector_loop_for<Family, Varying::none>(batch);
    if constexpr (std::any_of(Family::parameters.begin(), Family::parameters.end(),
                              [](auto p) { return p.is_location; })) {
        if (suffices(Varying::locations)) return vector_loop_for<Family, Varying::locations>(batch);
    }
    return vector_loop_for<Family, Varying::all>(batch);
}

constexpr FamilyKernels family_kernels = []<class... Families>(std::type_identity<FamilyKernelsFor<Families...>>) {
    return FamilyKernels{FamilyKernel<Families>{vector_kernel<Families>}...};
}(std::type_identity<FamilyKernels>{});

Extremes extremes(const double* elements, Index count) {
    Doubles low = elements[0], high = low;
    simd::Mask<double> nan{};
    simd::for_each_part<double>(0, count, [&](auto part) {
        const Doubles x = part.pad(part.load(elements), low);
        low = where(x < low, x, low);
        high = where(x > high, x, high);
        nan = nan | (x != x);  // NOLINT(misc-redundant-expression)
    });
    if (any_lane(nan)) return {simd::not_a_number<double>, simd::not_a_number<double>};
    return {-largest_lane(-low), largest_lane(high)};
}

constexpr ArgumentKernels argument_kernels{extremes};

}  // namespace
}  // namespace ebb::detail::EBB_SET

EBB_PROVIDE(family_kernels)
EBB_PROVIDE(argument_kernels)
