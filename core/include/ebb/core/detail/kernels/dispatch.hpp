#pragma once

// Kernels come in tables: structs of pointers to functions on plain arrays. The sources in a `kernels/tuned` folder are
// compiled once for each instruction set, in the namespace `EBB_SET`, and each provides its tables for that set.
//
// The linker keeps one copy of an inline function, and it might be a wide set's. So whatever a tuned source calls from
// outside its namespace is either inlined or compiled elsewhere. The test `kernel_symbols` checks this.

#include <atomic>
#include <type_traits>

namespace ebb::detail {

enum class InstructionSet : unsigned char { baseline, avx2, avx512 };

/// Throws if `EBB_MAX_ISA` names no set.
InstructionSet chosen_set();

template <class Table, InstructionSet set>
const Table& compiled();

template <class Table>
[[gnu::cold, gnu::noinline]] const Table& choose_table() {
    [[maybe_unused]] const InstructionSet set = chosen_set();
#if defined(__x86_64__) && !defined(EBB_BASELINE_ONLY)
    if (set == InstructionSet::avx512) return compiled<Table, InstructionSet::avx512>();
    if (set == InstructionSet::avx2) return compiled<Table, InstructionSet::avx2>();
#endif
    return compiled<Table, InstructionSet::baseline>();
}

/// The table for this processor.
template <class Table>
[[gnu::always_inline]] inline const Table& tuned() {
    static constinit std::atomic<const Table*> chosen{nullptr};
    const Table* table = chosen.load(std::memory_order_relaxed);  // tables are constants, with nothing to publish
    if (table == nullptr) [[unlikely]] {
        chosen.store(table = &choose_table<Table>(), std::memory_order_relaxed);
    }
    return *table;
}

}  // namespace ebb::detail

/// At the end of a tuned source, outside any namespace: makes `table` the one of its type for the set being compiled.
#define EBB_PROVIDE(table)                                                                                    \
    template <>                                                                                               \
    const std::remove_const_t<decltype(ebb::detail::EBB_SET::table)>& ebb::detail::compiled<                  \
        std::remove_const_t<decltype(ebb::detail::EBB_SET::table)>, ebb::detail::InstructionSet::EBB_SET>() { \
        return ebb::detail::EBB_SET::table;                                                                   \
    }
