#include "kernels/records.hpp"

#include "ebb/core/detail/kernels/simd.hpp"

namespace ebb::detail::EBB_SET {
namespace {

/// `std::isnormal`, asked of the bits, which leaves the floating-point unit to the chain of multiply-adds.
EBB_INLINE bool is_ordinary(double x) {
    constexpr std::uint64_t least = std::uint64_t{1} << 53, infinite = 0x7FF * least;
    return (std::bit_cast<std::uint64_t>(x) << 1) - least < infinite - least;
}

/// `chained`, for an adjoint that is ordinary.
EBB_INLINE double chained_plainly(double total, double derivative, double adjoint) {
#ifdef FP_FAST_FMA
    return std::fma(derivative, adjoint, total + 0.0);
#else
    return (total + 0.0) + derivative * adjoint;
#endif
}

/// Hands `adjoint` on to the record's operands, and returns that of `previous`, the slot before its own. Most steps use
/// the one before, and this way its adjoint stays in a register instead of waiting on a store.
template <auto chain>
EBB_INLINE double hand_back(const ScalarRecord& record, double adjoint, std::size_t previous, double* adjoints) {
    const auto [a, b, da, db] = record;
    if (a == previous) {
        adjoints[b] = chain(adjoints[b], db, adjoint);
        return chain(adjoints[previous], da, adjoint);
    }
    adjoints[a] = chain(adjoints[a], da, adjoint);
    if (b == previous) return chain(adjoints[previous], db, adjoint);
    adjoints[b] = chain(adjoints[b], db, adjoint);
    return adjoints[previous];
}

void sweep_records(const ScalarRecord* records, Slot count, Slot first_slot, double* adjoints) {
    std::size_t slot = first_slot + count - 1;
    double adjoint = adjoints[slot];
    for (const ScalarRecord* end = records + count; end != records; --end) {
        --slot;
        __builtin_prefetch(end - 64);  // A long tape comes from memory, backwards.
        if (is_ordinary(adjoint)) [[likely]] {
            adjoint = hand_back<chained_plainly>(end[-1], adjoint, slot, adjoints);
        } else if (is_reached(adjoint)) {
            adjoint = hand_back<chained>(end[-1], adjoint, slot, adjoints);
        } else {
            adjoint = adjoints[slot];
        }
    }
    adjoints[slot] = adjoint;
}

void sweep_records_together(const ScalarRecord* records, Slot count, Slot first_slot, double* adjoints) {
    using Lanes = simd::Vec<double>;
    constexpr Index parts = sweep_directions / Lanes::lanes;
    const double* own = adjoints + (first_slot + count) * sweep_directions;
    for (const ScalarRecord* end = records + count; end != records; --end) {
        own -= sweep_directions;
        Lanes adjoint[parts];
        simd::Mask<double> any{};
        EBB_UNROLL for (Index k = 0; k < parts; ++k) {
            adjoint[k] = Lanes::load(own + k * Lanes::lanes);
            any = any | (adjoint[k] != 0);
        }
        if (!any_lane(any)) continue;
        const auto hand_on = [&](Slot target, double partial) __attribute__((always_inline)) {
            if (partial == 0) return;
            EBB_UNROLL for (Index k = 0; k < parts; ++k) {
                double* place = adjoints + target * sweep_directions + k * Lanes::lanes;
                const Lanes total = Lanes::load(place);
                where(adjoint[k] != 0, total + partial * adjoint[k], total).store(place);
            }
        };
        hand_on(end[-1].a, end[-1].da);
        hand_on(end[-1].b, end[-1].db);
    }
}

bool collect_adjoints(const double* adjoints, Index stride, Index count, DType dtype, void* to) {
    const auto collect = [=]<class T>(T* elements, auto step) {
        std::uint64_t reached = 0;
#pragma omp simd reduction(| : reached)
        for (Index i = 0; i < count; ++i) {
            const double adjoint = adjoints[i * step];
            reached |= std::bit_cast<std::uint64_t>(adjoint) ^ std::bit_cast<std::uint64_t>(unreached);
            elements[i] = static_cast<T>(adjoint + 0.0);
        }
        return reached != 0;
    };
    return with_float_type(dtype, [=]<class T>(T) {
        T* elements = static_cast<T*>(to);
        return stride == 1 ? collect(elements, std::integral_constant<Index, 1>{}) : collect(elements, stride);
    });
}

constexpr RecordKernels record_kernels{sweep_records, sweep_records_together, collect_adjoints};

}  // namespace
}  // namespace ebb::detail::EBB_SET

EBB_PROVIDE(record_kernels)
