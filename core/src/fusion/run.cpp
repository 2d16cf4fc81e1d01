#include <algorithm>
#include <cstring>
#include <numeric>

#include "ebb/core/detail/base/parallel.hpp"
#include "ebb/core/detail/tensor/pool.hpp"
#include "fusion/program.hpp"
#include "kernels/layout/copy.hpp"

namespace ebb::detail {
namespace {

using Kind = Program::Step::Kind;

/// One thread's share of a run. A tile is one piece of a sum.
template <class T>
class Worker {
public:
    static constexpr Index length = piece_bytes / sizeof(T);

    Worker(const Program& program, std::span<const Binding> arrays)
        : program_(program),
          arrays_(arrays),
          tiles_(program.tiles * length),
          places_(program.first_tile() + program.tiles + 1) {
        for (int i = 0; i < program.tiles; ++i) place(program.first_tile() + i) = tiles_.data() + i * length;
        for (int i = 0; i < program.first_tile(); ++i) {
            if (arrays[i].whole) moving_.push_back(i);
        }
    }

    /// Runs the tiles [first, last) of `size` elements, and writes their `sums` if the program takes any.
    void run(Index first, Index last, Index size, double* sums) {
        for (const Program::Step& step : program_.set_up) fill(place(step.to), length, *array(step.from[0]));
        const Index share = length / std::ssize(program_.steps), line = pool_alignment / sizeof(T);
        for (Index tile = first; tile < last; ++tile) {
            const Index begin = tile * length;
            for (const int i : moving_) place(i) = array(i) + begin;
            // A tile's arithmetic would leave memory idle, so each step asks for a share of the next tile.
            Index fetched = tile + 1 < last ? 0 : length;
            for (const Program::Step& step : program_.steps) {
                for (const Index until = std::min(fetched + share, length); fetched < until; fetched += line) {
                    for (const int i : moving_) __builtin_prefetch(place(i) + length + fetched, 0, 2);
                }
                run_step(step, begin, std::min(length, size - begin), sums[tile]);
            }
        }
    }

private:
    T* array(int i) const { return static_cast<T*>(arrays_[i].data); }

    /// `absent` is a place too, which holds null.
    T*& place(int i) { return places_[i + 1]; }

    [[gnu::always_inline]] void run_step(const Program::Step& step, Index begin, Index count, double& sum) {
        const auto [a, b, y, dy, addend] = step.from;
        T* to = place(step.to);
        if (step.kind == Kind::value) {
            step.value(count, to, place(a), place(b));
        } else if (step.kind == Kind::adjoint) {
            step.adjoint(count, {to, place(addend), place(dy), place(a), place(b), place(y)});
        } else if (step.kind == Kind::expand) {
            tuned<CopyKernels>().copy_range(dtype_of<T>, arrays_[a].view, array(a), begin, count, to);
        } else if (step.kind == Kind::copy) {
            std::memcpy(to, place(a), count * sizeof(T));
        } else {
            sum = tuned<ReduceKernels<T>>().sum_all(place(a), count);
        }
    }

    const Program& program_;
    std::span<const Binding> arrays_;
    Scratch<T> tiles_;
    PoolVector<T*> places_;
    PoolVector<int> moving_;
};

template <class T>
double run_as(const Program& program, Index size, std::span<const Binding> arrays) {
    constexpr Index length = Worker<T>::length, tiles_in_chunk = chunk_length / length;
    const Index tiles = (size + length - 1) / length;
    const Scratch<double> sums(tiles);
    parallel_for(tiles, 0.05 * length * static_cast<double>(program.steps.size()),
                 [&](Index first, Index last) { Worker<T>(program, arrays).run(first, last, size, sums.data()); });
    if (!program.sums) return 0;

    Index chunks = 0;
    for (Index first = 0; first < tiles; first += tiles_in_chunk) {
        const double total = std::accumulate(&sums[first], &sums[std::min(tiles, first + tiles_in_chunk)], 0.0);
        sums[chunks++] = total;
    }
    return tuned<ReduceKernels<double>>().sum_all(sums.data(), chunks);
}

}  // namespace

double run(const Program& program, DType dtype, Index size, std::span<const Binding> arrays) {
    return with_float_type(dtype, [&]<class T>(T) { return run_as<T>(program, size, arrays); });
}

}  // namespace ebb::detail
