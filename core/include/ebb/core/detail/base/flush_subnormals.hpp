#pragma once

#include <cfenv>
#include <cstdint>

#if defined(__SSE2__)
#include <xmmintrin.h>
#endif

namespace ebb::detail {

/// While it lives, this thread's arithmetic takes subnormal numbers for zero. Moving averages and the adjoints of long
/// sequences decay into that range, where many processors are a hundred times slower. Afterwards the modes and the
/// exception flags are as they were. Start no threads under it: they would keep its modes.
class FlushSubnormals {
public:
    FlushSubnormals(const FlushSubnormals&) = delete;
    FlushSubnormals& operator=(const FlushSubnormals&) = delete;

#if defined(__SSE2__)
    FlushSubnormals() : saved_(_mm_getcsr()) { _mm_setcsr(saved_ | flush_results | flush_operands); }
    ~FlushSubnormals() { _mm_setcsr(saved_); }

private:
    static constexpr unsigned flush_results = 1U << 15, flush_operands = 1U << 6;
    unsigned saved_;
#else
    FlushSubnormals() {
        std::fegetenv(&saved_);
#if defined(__aarch64__)
        constexpr std::uint64_t flush = 1U << 24;
        std::uint64_t control = 0;
        __asm__ volatile("mrs %0, fpcr" : "=r"(control));
        __asm__ volatile("msr fpcr, %0" : : "r"(control | flush) : "memory");
#endif
    }
    ~FlushSubnormals() { std::fesetenv(&saved_); }

private:
    std::fenv_t saved_;
#endif
};

}  // namespace ebb::detail
