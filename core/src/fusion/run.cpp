#include <algorithm>
#include <cfenv>
#include <cstring>
#include <numeric>

#include "ebb/core/detail/base/parallel.hpp"
#include "fusion/program.hpp"
#include "kernels/reductions/reduce.hpp"

namespace ebb::detail {
namespace {

using StepKind = Program::Step::Kind;

/// One thread's share of a run.
class Worker {
public:
    Worker(const Program& program, std::span<const Binding> arrays, double seed)
        : program_(program),
          arrays_(arrays),
          tiles_(program.working_bytes()),
          places_(program.first_tile() + program.tiles + 1),
          repeated_(places_.size()) {
        for (int i = program.first_tile(); i < program.first_tile() + program.tiles; ++i) place(i) = own_tile(i);
        for (int i = 0; i < program.first_tile(); ++i) {
            if (arrays[i].data == nullptr || arrays[i].view) continue;
            streams_.push_back({i, static_cast<Index>(element_bytes(arrays[i].dtype))});
        }
        for (const Program::Step& step : program.set_up) {
            alignas(double) std::byte constant[sizeof(double)] = {};
            if (step.kind == StepKind::seed) convert(f64, &seed, 1, step.dtype, constant);
            const void* element = step.kind == StepKind::expand ? arrays[step.from[0]].data : constant;
            tuned<CopyKernels>().fill(step.dtype, element, program.length, place(step.to));
        }
    }

    /// Runs the tiles [first, last) of `size` elements, and writes their `sums` if the program takes any.
    void run(Index first, Index last, Index size, double* sums) {
        const Index length = program_.length, share = length / std::ssize(program_.steps);
        const Index line = Index{pool_alignment} / program_.widest;
        const auto computes = [](const Program::Step& step) { return step.kind != StepKind::expand; };
        // A shorter program streams as a plain loop does.
        const bool fetches = std::count_if(program_.steps.begin(), program_.steps.end(), computes) > 3;
        for (Index tile = first; tile < last; ++tile) {
            const Index begin = tile * length;
            for (const auto& [i, width] : streams_) place(i) = static_cast<std::byte*>(arrays_[i].data) + begin * width;
            // A tile's arithmetic would leave memory idle, so each step asks for a share of the next tile.
            Index fetched = fetches && tile + 1 < last ? 0 : length;
            for (const Program::Step& step : program_.steps) {
                for (const Index until = std::min(fetched + share, length); fetched < until; fetched += line) {
                    for (const auto& [i, width] : streams_)
                        __builtin_prefetch(place(i) + (length + fetched) * width, 0, 2);
                }
                run_step(step, begin, std::min(length, size - begin), sums[tile]);
            }
        }
    }

private:
    /// An array that has an element for each of the root's.
    struct Stream {
        int place;
        Index width;
    };

    /// `absent` is a place too, which holds null.
    std::byte*& place(int i) { return places_[i + 1]; }

    std::byte* own_tile(int i) const {
        return tiles_.data() + (i - program_.first_tile()) * program_.length * program_.widest;
    }

    /// A tile that lies in one run of a leaf that broadcasts is that run itself, or one element of it over and over.
    void expand(const Program::Step& step, Index begin, Index count) {
        const Binding& leaf = arrays_[step.from[0]];
        if (step.to >= program_.first_tile()) {
            const std::optional<Strided::Run> run = leaf.view->as_one_run(begin, count);
            if (run && run->stride == 1) {
                place(step.to) = static_cast<std::byte*>(advanced(leaf.data, step.dtype, run->offset));
                return;
            }
            place(step.to) = own_tile(step.to);
            const std::optional<Index> element = run ? std::optional(run->offset) : std::nullopt;
            if (element && element == repeated_[step.to]) return;
            repeated_[step.to] = element;
        }
        tuned<CopyKernels>().copy_range(step.dtype, *leaf.view, leaf.data, begin, count, place(step.to));
    }

    [[gnu::always_inline]] void run_step(const Program::Step& step, Index begin, Index count, double& sum) {
        const auto [a, b, c, dy, addend] = step.from;
        std::byte* to = place(step.to);
        if (step.kind == StepKind::op) {
            step.op.run(count, to, place(a), place(b), place(c));
        } else if (step.kind == StepKind::adjoint) {
            step.adjoint(count, {to, place(addend), place(dy), place(a), place(b), place(c)});
        } else if (step.kind == StepKind::expand) {
            expand(step, begin, count);
        } else if (step.kind == StepKind::copy) {
            std::memcpy(to, place(a), count * element_bytes(step.dtype));
        } else {
            sum = with_float_type(step.dtype, [terms = place(a), count]<class T>(T) {
                return tuned<ReduceKernels<T>>().sum_all(reinterpret_cast<const T*>(terms), count);
            });
        }
    }

    const Program& program_;
    std::span<const Binding> arrays_;
    Scratch<std::byte> tiles_;
    PoolVector<std::byte*> places_;
    PoolVector<std::optional<Index>> repeated_;  ///< For each tile, the one element that fills it, if any.
    PoolVector<Stream> streams_;
};

/// Adds up the sums of `count` tiles of `length` elements, in the order of `sum_all`.
double total_of(double* sums, Index count, Index length) {
    const Index tiles_in_chunk = chunk_length / length;
    Index chunks = 0;
    for (Index first = 0; first < count; first += tiles_in_chunk) {
        const double total = std::accumulate(sums + first, sums + std::min(count, first + tiles_in_chunk), 0.0);
        sums[chunks++] = total;
    }
    return tuned<ReduceKernels<double>>().sum_all(sums, chunks);
}

}  // namespace

Outcome run_program(const Program& program, Index size, std::span<const Binding> arrays, double seed) {
    const Index tiles = (size + program.length - 1) / program.length;
    const Scratch<double> sums(tiles);
    std::atomic<int> exceptions{0};
    const auto steps = static_cast<double>(std::ssize(program.steps) * program.length);
    parallel_for(tiles, 0.05 * steps + 0.05 * static_cast<double>(program.length), [&](Index first, Index last) {
        Worker worker(program, arrays, seed);
        std::fenv_t before;
        std::feholdexcept(&before);
        worker.run(first, last, size, sums.data());
        exceptions |= std::fetestexcept(FE_OVERFLOW | FE_UNDERFLOW);
        std::feupdateenv(&before);
    });
    return {program.sums ? total_of(sums.data(), tiles, program.length) : 0, exceptions};
}

}  // namespace ebb::detail
