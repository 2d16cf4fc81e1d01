// OpenBLAS is loaded when it is first needed, and is not linked. Once loaded it reserves 128 MB for each core, and some
// builds of it start threads. A program that factorises nothing is spared that, and may link a BLAS of its own.

#include "kernels/linalg/lapack.hpp"

#include <dlfcn.h>
#include <omp.h>

#include <limits>

#include "ebb/core/detail/base/headroom.hpp"
#include "ebb/core/detail/tensor/pool.hpp"
#include "ebb/core/error.hpp"

namespace ebb::detail::lapack {
namespace {

/// The address space of one of OpenBLAS's buffers. It would try for ever to get one that does not fit.
constexpr std::size_t openblas_buffer_bytes = 129 << 20;

void* open_openblas() {
    require_headroom("OpenBLAS", (omp_get_num_procs() + 1) * openblas_buffer_bytes);
    // The second name serves a program that has moved to another machine.
    for (const char* name : {EBB_OPENBLAS, "libopenblas.so.0"}) {
        if (void* library = dlopen(name, RTLD_NOW | RTLD_LOCAL)) return library;
    }
    fail("this factorisation needs OpenBLAS, which is not at {} ({}). On Debian, install libopenblas0-openmp",
         EBB_OPENBLAS, dlerror());
}

void* find_routine(const char* name) {
    static void* const library = open_openblas();
    void* routine = dlsym(library, name);
    if (routine == nullptr) fail("this factorisation needs LAPACK's {}, which this OpenBLAS was built without", name);
    return routine;
}

/// Keeps OpenBLAS on this thread. Its count of threads is one global, which callers on several threads would race for.
class SingleThreaded {
public:
    SingleThreaded() {
        if (thread_local bool has_buffer = false; !has_buffer) {
            require_headroom("OpenBLAS", openblas_buffer_bytes);
            has_buffer = true;
        }
        omp_set_num_threads(1);
    }
    SingleThreaded(const SingleThreaded&) = delete;
    SingleThreaded& operator=(const SingleThreaded&) = delete;
    ~SingleThreaded() { omp_set_num_threads(before_); }

private:
    int before_ = omp_get_max_threads();
};

/// Fortran takes each argument by its address, and counts in 32 bits.
struct FortranArgument {
    FortranArgument(const void* array) : pointer(array) {}
    FortranArgument(Index number) : integer(static_cast<int>(number)) {
        if (number > std::numeric_limits<int>::max()) fail("this matrix is too large for LAPACK, which counts to 2^31");
    }
    const void* address() const { return pointer != nullptr ? pointer : &integer; }

    const void* pointer = nullptr;
    int integer = 0;
};

template <class>
using FortranAddress = const void*;

/// Returns the routine's `info`. The lengths of its strings, of which it has up to three, come after that.
template <class... Arguments>
int call_fortran(void* routine, Arguments... arguments) {
    using Routine = void(FortranAddress<Arguments>..., int*, std::size_t, std::size_t, std::size_t);
    const SingleThreaded serial;
    int info = 0;
    reinterpret_cast<Routine*>(routine)(FortranArgument(arguments).address()..., &info, 1, 1, 1);
    return info;
}

/// Room for the blocked form of a routine: panels of 64 lines of this length, and a triangle for their reflections.
struct PanelWork {
    explicit PanelWork(Index length) : size(64 * (length + 65)), room(size) {}
    Index size;
    Scratch<double> room;
};

}  // namespace

void getrf(double* a, int* swaps, Index n) {
    static void* const routine = find_routine("dgetrf_");
    call_fortran(routine, n, n, a, n, swaps);
}

bool syevd(double* a, double* values, Index n) {
    static void* const routine = find_routine("dsyevd_");
    const Index reals = 2 * n * n + 64 * (n + 65), integers = 5 * n + 3;
    const Scratch<double> work(reals);
    const Scratch<int> indices(integers);
    return call_fortran(routine, "V", "L", n, a, n, values, work.data(), reals, indices.data(), integers) == 0;
}

void geqrf(double* a, double* tau, Index m, Index n) {
    static void* const routine = find_routine("dgeqrf_");
    const PanelWork work(n);
    call_fortran(routine, m, n, a, m, tau, work.room.data(), work.size);
}

void orgqr(double* a, const double* tau, Index m, Index k) {
    static void* const routine = find_routine("dorgqr_");
    const PanelWork work(k);
    call_fortran(routine, m, k, k, a, m, tau, work.room.data(), work.size);
}

void ormqr(double* a, const double* tau, double* c, Index m, Index n) {
    static void* const routine = find_routine("dormqr_");
    const PanelWork work(n);
    call_fortran(routine, "L", "N", m, n, n, a, m, tau, c, m, work.room.data(), work.size);
}

void gebrd(double* a, double* diagonal, double* upper, double* tau_q, double* tau_p, Index m, Index n) {
    static void* const routine = find_routine("dgebrd_");
    const PanelWork work(m + n);
    call_fortran(routine, m, n, a, m, diagonal, upper, tau_q, tau_p, work.room.data(), work.size);
}

void ormbr(double* a, const double* tau_q, const double* tau_p, double* u, Index u_stride, double* vt, Index m,
           Index n) {
    static void* const routine = find_routine("dormbr_");
    const PanelWork work(n);
    call_fortran(routine, "Q", "L", "N", m, n, n, a, m, tau_q, u, u_stride, work.room.data(), work.size);
    call_fortran(routine, "P", "R", "T", n, n, m, a, m, tau_p, vt, n, work.room.data(), work.size);
}

bool bdsqr(double* diagonal, double* upper, Index n) {
    static void* const routine = find_routine("dbdsqr_");
    const Scratch<double> work(4 * n);
    double* unused = work.data();
    const Index none = 0, one = 1;
    return call_fortran(routine, "U", n, none, none, none, diagonal, upper, unused, one, unused, one, unused, one,
                        work.data()) == 0;
}

bool bdsdc(double* diagonal, double* upper, double* u, Index u_stride, double* vt, Index n) {
    static void* const routine = find_routine("dbdsdc_");
    const Scratch<double> work(FortranArgument(3 * n * n + 4 * n).integer);
    const Scratch<int> indices(8 * n);
    return call_fortran(routine, "U", "I", n, diagonal, upper, u, u_stride, vt, n, work.data(), indices.data(),
                        work.data(), indices.data()) == 0;
}

}  // namespace ebb::detail::lapack
