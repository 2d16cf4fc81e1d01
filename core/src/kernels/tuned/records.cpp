#include "kernels/records.hpp"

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

void collect_adjoints(const double* adjoints, Index count, DType dtype, void* to) {
    with_float_type(dtype, [=]<class T>(T) {
        T* elements = static_cast<T*>(to);
#pragma omp simd
        for (Index i = 0; i < count; ++i) elements[i] = static_cast<T>(adjoints[i] + 0.0);
    });
}

constexpr RecordKernels record_kernels{sweep_records, collect_adjoints};

}  // namespace
}  // namespace ebb::detail::EBB_SET

EBB_PROVIDE(record_kernels)
