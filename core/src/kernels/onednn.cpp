#include "kernels/onednn.hpp"

#include <omp.h>
#include <pthread.h>

#include "ebb/core/detail/base/headroom.hpp"
#include "ebb/core/detail/kernels/dispatch.hpp"
#include "ebb/core/detail/tensor/pool.hpp"
#include "ebb/core/error.hpp"
#include "ebb/core/instruction_set.hpp"
#include "ebb/core/threads.hpp"

bool ebb::has_fast_bf16() {
    // Each of oneDNN's sets has the bits of those that it extends. With less than this one it emulates bf16, slowly.
    constexpr auto needed = static_cast<unsigned>(dnnl::cpu_isa::avx512_core_bf16);
    static const bool fast = detail::chosen_set() == detail::InstructionSet::avx512 &&
                             (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & needed) == needed;
    return fast;
}

namespace ebb::detail::onednn {
namespace {

/// More than the code and the tables of its largest primitive here.
constexpr std::size_t generated_code_bytes = 48 << 20;

/// Before 3.12 the GEMM moves the stack pointer into a block from malloc, so a signal's handler writes over the heap.
bool survives_signals() {
    static const bool survives = std::pair(dnnl_version()->major, dnnl_version()->minor) >= std::pair(3, 12);
    return survives;
}

/// Faults stay open: one that is blocked ends the process without its handler.
void hold_signals(sigset_t& before) {
    sigset_t held{};
    sigfillset(&held);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS}) sigdelset(&held, fault);
    pthread_sigmask(SIG_BLOCK, &held, &before);
}

void release_signals(sigset_t& before) { pthread_sigmask(SIG_SETMASK, &before, nullptr); }

/// A mask is a thread's own, and OpenMP gives oneDNN the same threads that it gives here.
void on_each_thread(std::vector<sigset_t>& masks, void (*change)(sigset_t&)) {
    if (masks.empty()) return;
#pragma omp parallel num_threads(masks.size())
    change(masks[omp_get_thread_num()]);
}

}  // namespace

const dnnl::engine& engine() {
    // Never destroyed: threads' primitives may outlive the statics.
    static const auto* const cpu = new dnnl::engine(dnnl::engine::kind::cpu, 0);
    return *cpu;
}

dnnl::primitive_attr attributes() {
    dnnl::primitive_attr attr;
    attr.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    attr.set_fpmath_mode(dnnl::fpmath_mode::strict);
    return attr;
}

Threads::Threads()
    : count_before_(omp_get_max_threads()),
      dynamic_before_(omp_get_dynamic()),
      masks_before_(survives_signals() ? 0 : thread_count()) {
    require_headroom("oneDNN", generated_code_bytes + thread_count() * thread_headroom);
    omp_set_num_threads(thread_count());
    omp_set_dynamic(0);  // or OpenMP may start fewer, and their shares would be left out
    on_each_thread(masks_before_, hold_signals);
}

Threads::~Threads() {
    on_each_thread(masks_before_, release_signals);
    omp_set_num_threads(count_before_);
    omp_set_dynamic(dynamic_before_);
}

Kernel::Kernel(const Primitive& primitive, std::initializer_list<std::pair<int, dnnl::memory::desc>> arguments)
    : primitive_(primitive.handle), stream_(engine()), scratchpad_bytes_(primitive.scratchpad.get_size()) {
    const auto bind = [&](int argument, const dnnl::memory::desc& layout) {
        const dnnl::memory& memory = memories_.emplace_back(layout, engine(), nullptr);
        // Version 2 refuses an argument that the primitive does not take, such as an absent bias.
        if (layout.get_size() != 0) arguments_.push_back({argument, memory.get()});
    };
    for (const auto& [argument, layout] : arguments) bind(argument, layout);
    bind(DNNL_ARG_SCRATCHPAD, primitive.scratchpad);
}

void Kernel::run(std::initializer_list<const void*> buffers) {
    const Scratch<std::byte> scratchpad(static_cast<std::ptrdiff_t>(scratchpad_bytes_));
    auto memory = memories_.begin();
    for (const void* buffer : buffers) (memory++)->set_data_handle(const_cast<void*>(buffer));
    memories_.back().set_data_handle(scratchpad.data());
    // The C interface, since the C++ one wants a hash map built for each call.
    dnnl::error::wrap_c_api(
        dnnl_primitive_execute(primitive_.get(), stream_.get(), static_cast<int>(arguments_.size()), arguments_.data()),
        "could not run a primitive");
    stream_.wait();
}

void rethrow(const char* op) {
    try {
        throw;
    } catch (const dnnl::error& error) {
        if (error.status != dnnl_out_of_memory) fail("{}: oneDNN {}", op, error.what());
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): reported below
    }
    throw OutOfMemory(fmt::format("{}: oneDNN ran out of memory", op));
}

}  // namespace ebb::detail::onednn
