#pragma once

// What every use of oneDNN shares, including the difference between its versions 2 and 3.

#include <csignal>
#include <dnnl.hpp>
#include <initializer_list>
#include <utility>
#include <vector>

#include "base/recently_used.hpp"

namespace ebb::detail::onednn {

const dnnl::engine& engine();

/// Full precision whatever the environment says, and a scratchpad of ours: the default one is not safe across threads.
dnnl::primitive_attr attributes();

/// Makes oneDNN, on this thread, plan for and use `thread_count()` threads while it lives. A primitive is made and run
/// under the same count, so that count belongs in a cache's key. Throws `OutOfMemory` near a limit on address space.
/// Under a version that a signal could harm, those threads also hold back their signals for as long.
class Threads {
public:
    Threads();
    Threads(const Threads&) = delete;
    Threads& operator=(const Threads&) = delete;
    ~Threads();

private:
    int count_before_, dynamic_before_;
    std::vector<sigset_t> masks_before_;  ///< One for each thread that holds back its signals.
};

/// The `primitive_desc` of `Operation` for its arguments.
template <class Operation, class... Arguments>
typename Operation::primitive_desc describe(const dnnl::primitive_attr& attr, const Arguments&... arguments) {
#if DNNL_VERSION_MAJOR >= 3
    return {engine(), arguments..., attr};
#else
    return {typename Operation::desc(arguments...), attr, engine()};
#endif
}

/// The same for a backward primitive, which needs the forward one's as a hint.
template <class Operation, class Hint, class... Arguments>
typename Operation::primitive_desc describe_backward(const dnnl::primitive_attr& attr, const Hint& hint,
                                                     const Arguments&... arguments) {
#if DNNL_VERSION_MAJOR >= 3
    return {engine(), arguments..., hint, attr};
#else
    return {typename Operation::desc(arguments...), attr, engine(), hint};
#endif
}

/// A primitive, and the working space that it asks for.
struct Primitive {
    explicit Primitive(const dnnl::primitive_desc_base& description)
        : handle(description.get()), scratchpad(description.scratchpad_desc()) {}

    dnnl::primitive handle;
    dnnl::memory::desc scratchpad;
};

/// A primitive with its arguments' descriptors, ready to run on any buffers. It belongs to one thread.
class Kernel {
public:
    /// `arguments` are DNNL_ARG_ constants with their descriptors.
    Kernel(const Primitive& primitive, std::initializer_list<std::pair<int, dnnl::memory::desc>> arguments);

    /// One buffer for each argument, in order. Call it under `Threads`.
    void run(std::initializer_list<const void*> buffers);

private:
    dnnl::primitive primitive_;
    dnnl::stream stream_;
    std::vector<dnnl::memory> memories_;  ///< The scratchpad is last.
    std::vector<dnnl_exec_arg_t> arguments_;
    std::size_t scratchpad_bytes_;
};

/// Inside a handler: throws what it caught from oneDNN as an `ebb::Error`.
[[noreturn]] void rethrow(const char* op);

}  // namespace ebb::detail::onednn
