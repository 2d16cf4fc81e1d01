#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>

namespace ebb::detail {

class Compilation;
class CopyWatcher;
class Interceptor;
class MixedPrecision;
class SharedBatch;
class Tracer;

/// Everything but the tape that changes how ebb behaves on one thread.  Each switch is set for a scope.
struct ThreadContext {
    Tracer* tracer = nullptr;             ///< Is shown each op, during an export.
    Interceptor* interceptor = nullptr;   ///< Stands between the thread and all cells, during a checkpoint.
    CopyWatcher* copy_watcher = nullptr;  ///< Is told of each cell that is copied, while a tree is.
    SharedBatch* shared_batch = nullptr;  ///< The whole batch, while a `World` computes one rank's part of a loss.
    Compilation* compilation = nullptr;   ///< The running call of a compiled function.
    MixedPrecision* mixed_precision = nullptr;  ///< Large products round their operands to bf16.
    std::uint64_t trunk_base =
        1ULL << 48;                  ///< The first id of the tape that this thread records a branch of, or no id.
    std::uint64_t summing_call = 0;  ///< The last gradient call in which a fused sum found its gradients ahead...
    int sums_ahead = 0;              ///< ...and how many did.
    bool serial = false;             ///< Kernels start no threads, since this one already runs beside others.
    bool predicting = false;         ///< Layers refuse train mode.
    bool lazy_weights = false;       ///< New layers draw their weights only if those are read.
};

extern constinit thread_local ThreadContext thread_context;

/// Gives `setting` a value for as long as it lives.
template <class T>
class Scoped {
public:
    Scoped(T& setting, std::type_identity_t<T> value) : setting_(setting), outer_(std::exchange(setting, value)) {}
    Scoped(const Scoped&) = delete;
    Scoped& operator=(const Scoped&) = delete;
    ~Scoped() { setting_ = outer_; }

    /// The value that it had before.
    T outer() const { return outer_; }

private:
    T& setting_;
    T outer_;
};

}  // namespace ebb::detail
