#include "ops/images/mixing.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "ebb/core/detail/base/parallel.hpp"
#include "ebb/core/detail/kernels/resample.hpp"
#include "kernels/layout/copy.hpp"

namespace ebb::detail {
namespace {

/// The planes go through all their axes a block at a time, so that the steps between stay in the cache.
constexpr Index mixed_block_elements = 1 << 13;
/// A block has rows enough to fill the lanes of a vector, which is how the last axis is mixed.
constexpr Index mixed_block_rows = 16;

/// The product along one axis of each plane.
template <class T>
struct MixingStep {
    MixingStep(const PoolVector<Share>& shares, Index rows, AxisSplit around)
        : plane(around), edges(rows + 1), terms(shares.size()) {
        for (const Share& share : shares) longest_row = std::max(longest_row, ++edges[share.to]);
        std::partial_sum(edges.begin(), edges.end(), edges.begin());
        for (auto share = shares.rbegin(); share != shares.rend(); ++share) {
            terms[--edges[share->to]] = {share->from, static_cast<T>(share->weight)};
        }
    }

    void run(const T* x, Index planes, T divisor, T* y) const {
        tuned<ResampleKernels<T>>().mix_middle(
            {std::ssize(edges) - 1, edges.data(), terms.data(), longest_row, divisor}, x,
            {planes * plane.outer, plane.length, plane.inner}, y);
    }

    AxisSplit plane;
    PoolVector<Index> edges;
    PoolVector<MixingTerm<T>> terms;
    Index longest_row = 0;
};

template <class T>
void mix_planes(const AxisMixing& mixing, const Tensor& x, Tensor& y) {
    const Index inputs = mixing.input.volume(), outputs = mixing.output.volume();
    PoolVector<MixingStep<T>> steps;
    Size3d size = mixing.input;
    Index largest = 0, rows = mixed_block_rows;
    for (int turn = 0; turn < most_spatial_axes; ++turn) {
        // The last axis costs most, so its turn comes while the image is smallest.
        const int axis = outputs > inputs ? most_spatial_axes - 1 - turn : turn;
        if (mixing.shares[axis].empty()) continue;
        const AxisSplit around = split_at(size.after({}, most_spatial_axes), axis, axis + 1);
        steps.emplace_back(mixing.shares[axis], size[axis] = mixing.output[axis], around);
        largest = std::max(largest, size.volume());
        if (around.inner == 1) rows = around.outer;
    }
    if (steps.empty()) return void(std::memcpy(out<void>(y), in<void>(x), byte_count(storage_of(x))));

    // A division is slow, and one by a power of two changes no digit, so it can be left to the weights.
    auto divisor = static_cast<T>(mixing.divisor);
    if (int exponent = 0; std::frexp(divisor, &exponent) == T{0.5}) {
        for (MixingTerm<T>& term : steps.back().terms) term.weight /= divisor;
        divisor = 1;
    }

    const bool bytes = x.dtype() == u8;
    const Index planes = x.size() / inputs, room = bytes ? std::max(largest, inputs) : largest;
    const Index block = std::min(planes, std::max({mixed_block_elements / room, mixed_block_rows / rows, Index{1}}));
    const void* const source = in<void>(x);
    const auto run = [&](Index begin, Index end) {
        const Scratch<T> even(block * room), odd(block * room);
        for (Index first = begin * block; first < std::min(end * block, planes); first += block) {
            const Index count = std::min(block, planes - first);
            const void* given = advanced(source, x.dtype(), first * inputs);
            void* result = advanced(out<void>(y), y.dtype(), first * outputs);
            if (bytes) convert(u8, given, count * inputs, dtype_of<T>, odd.data());
            const T* from = bytes ? odd.data() : static_cast<const T*>(given);
            T* to = nullptr;
            for (const MixingStep<T>& step : steps) {
                const bool last = &step == &steps.back();
                to = last && !bytes ? static_cast<T*>(result) : from == even.data() ? odd.data() : even.data();
                step.run(from, count, last ? divisor : 1, to);
                from = to;
            }
            if (bytes)
                tuned<ResampleKernels<T>>().round_to_bytes(to, count * outputs, static_cast<std::uint8_t*>(result));
        }
    };
    parallel_for((planes + block - 1) / block, 0.3 * static_cast<double>(block * (inputs + outputs)), run);
}

}  // namespace

AxisMixing AxisMixing::transposed() && {
    std::swap(input, output);
    for (PoolVector<Share>& matrix : shares) {
        for (Share& share : matrix) std::swap(share.to, share.from);
    }
    return std::move(*this);
}

void AxisMixing::run(const Tensor& x, Tensor& y) const {
    if (x.size() == 0 || y.size() == 0) return void(std::memset(out<void>(y), 0, byte_count(storage_of(y))));
    with_float_type(x.dtype() == u8 ? f32 : x.dtype(), [&]<class T>(T) { mix_planes<T>(*this, x, y); });
}

}  // namespace ebb::detail
