#include <algorithm>
#include <cstring>

#include "compile/program.hpp"
#include "ebb/core/detail/parallel.hpp"
#include "ebb/core/detail/pool.hpp"
#include "kernels/copy.hpp"
#include "kernels/reduce.hpp"
#include "storage.hpp"

namespace ebb::detail {
namespace {

using Kind = Program::Step::Kind;

struct Array {
    std::byte* data = nullptr;
    bool whole = false;
    Strided view;
};

/// Adds `x`, the positions [begin, begin + count) of a broadcast `view`, to the sums that they are a view of.
template <class T>
void add_to_sums(const T* x, const Strided& view, Index begin, Index count, double* sums) {
    view.for_each_run(begin, count, [=](Index done, Index offset, Index run, Index stride) {
        if (stride == 0) {
            sums[offset] += tuned<ReduceKernels<T>>().sum_all(x + done, run);
        } else {
            for (Index i = 0; i < run; ++i) sums[offset + i] += x[done + i];
        }
    });
}

/// One thread's share of a run.
class Worker {
public:
    /// The summed results go to `sums`, one after another.
    Worker(const Program& program, DType dtype, std::span<const Array> arrays, std::span<const Binding> bindings,
           double* sums)
        : program_(program),
          dtype_(dtype),
          arrays_(arrays),
          tiles_(static_cast<Index>(program.tiles * tile_bytes)),
          places_(program.first_tile() + program.tiles + 1) {
        for (int i = 0; i < program.tiles; ++i) place(program.first_tile() + i) = tiles_.data() + i * tile_bytes;
        for (int i = 0; i < program.first_tile(); ++i) {
            if (arrays[i].whole) {
                moving_.push_back(i);
            } else if (i >= program.first_result()) {
                place(i) = std::exchange(sums, sums + bindings[i].tensor->size());
            }
        }
    }

    void run(Index begin, Index end) {
        const auto bytes = static_cast<Index>(element_bytes(dtype_)), length = static_cast<Index>(tile_bytes) / bytes;
        for (const Program::Step& step : program_.set_up) run_step(step, 0, length);
        const std::size_t share = tile_bytes / program_.steps.size();
        for (; begin < end; begin += length) {
            for (const int i : moving_) place(i) = arrays_[i].data + begin * bytes;
            const Index count = std::min(length, end - begin);
            // A tile's arithmetic would leave memory idle, so each step asks for a share of the next tile.
            std::size_t fetched = begin + length < end ? 0 : tile_bytes;
            for (const Program::Step& step : program_.steps) {
                for (const std::size_t until = std::min(fetched + share, tile_bytes); fetched < until;
                     fetched += pool_alignment) {
                    for (const int i : moving_)
                        __builtin_prefetch(static_cast<std::byte*>(place(i)) + tile_bytes + fetched, 0, 2);
                }
                run_step(step, begin, count);
            }
        }
    }

private:
    /// `absent` is a place too, which holds null.
    void*& place(int i) { return places_[i + 1]; }

    [[gnu::always_inline]] void run_step(const Program::Step& step, Index begin, Index count) {
        const auto [a, b, y, dy, addend] = step.from;
        void* to = place(step.to);
        if (step.kind == Kind::value) {
            step.value(count, to, place(a), place(b));
        } else if (step.kind == Kind::adjoint) {
            step.adjoint(count, {to, place(addend), place(dy), place(a), place(b), place(y)});
        } else if (step.kind == Kind::expand) {
            tuned<CopyKernels>().copy_range(dtype_, arrays_[a].view, arrays_[a].data, begin, count, to);
        } else if (step.kind == Kind::copy) {
            std::memcpy(to, place(a), count * element_bytes(dtype_));
        } else {
            with_float_type(dtype_, [&, from = place(a)]<class T>(T) {
                add_to_sums(static_cast<const T*>(from), arrays_[step.to].view, begin, count, static_cast<double*>(to));
            });
        }
    }

    const Program& program_;
    DType dtype_;
    std::span<const Array> arrays_;
    Scratch<std::byte> tiles_;
    PoolVector<void*> places_;
    PoolVector<int> moving_;
};

}  // namespace

void run(const Program& program, DType dtype, Index size, std::span<const Binding> bindings) {
    PoolVector<Array> arrays(bindings.size());
    Index sum_count = 0;
    for (int i = 0; i < program.first_tile(); ++i) {
        const auto [tensor, from, to] = bindings[i];
        if (tensor == nullptr) continue;
        const bool is_result = i >= program.first_result();
        arrays[i].data = static_cast<std::byte*>(storage_of(*tensor).data);
        arrays[i].whole = is_result ? program.results[i - program.first_result()].coverage == Coverage::whole
                                    : tensor->size() == size;
        if (!arrays[i].whole) arrays[i].view = Strided::broadcast(*from, *to);
        if (!arrays[i].whole && is_result) sum_count += tensor->size();
    }

    // Each thread sums apart, a cache line away from the next, and the sums are added in order.
    const int threads = threads_for(0.05 * static_cast<double>(size) * static_cast<double>(program.steps.size()));
    const Index stride = sum_count + 8;
    const Scratch<double> sums(threads * stride);
    const auto work = [&](Index first, Index last) {
        for (Index part = first; part < last; ++part) {
            const auto edge = [&](Index i) { return i == threads ? size : size * i / threads / 64 * 64; };
            std::fill_n(sums.data() + part * stride, sum_count, 0);
            Worker(program, dtype, arrays, bindings, sums.data() + part * stride).run(edge(part), edge(part + 1));
        }
    };
    threads == 1 ? work(0, 1) : run_in_parts(threads, threads, work);

    const double* next = sums.data();
    for (int i = program.first_result(); i < program.first_tile(); ++i) {
        if (arrays[i].whole) continue;
        for (double& total : std::span(reinterpret_cast<double*>(arrays[i].data), bindings[i].tensor->size())) {
            total = 0;
            for (int part = 0; part < threads; ++part) total += next[part * stride];
            ++next;
        }
    }
}

}  // namespace ebb::detail
