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
    for (; count != 0 && (records[count - 1].a & ScalarRecord::mark) == 0; --count) {
        const ScalarRecord record = records[count - 1];
        EBB_UNROLL for (Index lane = 0; lane < sweep_lanes; lane += Lanes::lanes) {
            const Lanes adjoint = Lanes::load(adjoints + (first_slot + count - 1) * sweep_lanes + lane);
            // This is `chained`. Adding +0 marks a total as reached, and adding -0 changes nothing.
            const simd::Mask<double> reached{adjoint.bits() != Lanes(unreached).bits()};
            const Lanes zero = where(reached, 0.0, unreached);
            const auto hand_on = [&](Slot target, double slope) __attribute__((always_inline)) {
                double* place = adjoints + target * sweep_lanes + lane;
                const Lanes total = Lanes::load(place) + zero;
                (slope == 0 ? total : where(adjoint == 0, total, total + slope * adjoint)).store(place);
            };
            hand_on(record.a, record.da);
            hand_on(record.b, record.db);
        }
    }
    return count;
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
