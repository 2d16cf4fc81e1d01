#include "kernels/records.hpp"

#include "ebb/core/detail/kernels/simd.hpp"

namespace ebb::detail::EBB_SET {
namespace {

Slot sweep_records(const ScalarRecord* records, Slot count, Slot first_slot, double* adjoints) {
    Slot slot = first_slot + count - 1;
    double adjoint = adjoints[slot];
    const ScalarRecord* end = records + count;
    for (; end != records && (end[-1].a & ScalarRecord::mark) == 0; --end) {
        --slot;
        // Most steps use the one before, and that adjoint stays in a register instead of waiting on a store.
        const auto [a, b, da, db] = end[-1];
        if (a == slot) {
            adjoints[b] = chained(adjoints[b], db, adjoint);
            adjoint = chained(adjoints[slot], da, adjoint);
        } else if (b == slot) {
            adjoints[a] = chained(adjoints[a], da, adjoint);
            adjoint = chained(adjoints[slot], db, adjoint);
        } else {
            adjoints[a] = chained(adjoints[a], da, adjoint);
            adjoints[b] = chained(adjoints[b], db, adjoint);
            adjoint = adjoints[slot];
        }
    }
    adjoints[slot] = adjoint;
    return static_cast<Slot>(end - records);
}

Slot sweep_records_together(const ScalarRecord* records, Slot count, Slot first_slot, double* adjoints) {
    using Lanes = simd::Vec<double>;
    constexpr Index parts = sweep_lanes / Lanes::lanes;
    const ScalarRecord* end = records + count;
    const double* own = adjoints + (first_slot + count) * sweep_lanes;
    for (; end != records && (end[-1].a & ScalarRecord::mark) == 0; --end) {
        own -= sweep_lanes;
        Lanes adjoint[parts];
        simd::Mask<double> any{};
        EBB_UNROLL for (Index k = 0; k < parts; ++k) {
            adjoint[k] = Lanes::load(own + k * Lanes::lanes);
            any = any | (adjoint[k] != 0);
        }
        if (!any_lane(any)) continue;
        const auto hand_on = [&](Slot target, double slope) __attribute__((always_inline)) {
            if (slope == 0) return;
            EBB_UNROLL for (Index k = 0; k < parts; ++k) {
                double* place = adjoints + target * sweep_lanes + k * Lanes::lanes;
                const Lanes total = Lanes::load(place);
                where(adjoint[k] != 0, total + slope * adjoint[k], total).store(place);
            }
        };
        hand_on(end[-1].a, end[-1].da);
        hand_on(end[-1].b, end[-1].db);
    }
    return static_cast<Slot>(end - records);
}

void collect_adjoints(const double* adjoints, Index stride, Index count, DType dtype, void* to) {
    with_float_type(dtype, [=]<class T>(T) {
        T* elements = static_cast<T*>(to);
        if (stride != 1) {
            for (Index i = 0; i < count; ++i) elements[i] = static_cast<T>(adjoints[i * stride] + 0.0);
            return;
        }
#pragma omp simd
        for (Index i = 0; i < count; ++i) elements[i] = static_cast<T>(adjoints[i] + 0.0);
    });
}

constexpr RecordKernels record_kernels{sweep_records, sweep_records_together, collect_adjoints};

}  // namespace
}  // namespace ebb::detail::EBB_SET

EBB_PROVIDE(record_kernels)
