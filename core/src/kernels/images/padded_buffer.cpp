#include "kernels/images/padded_buffer.hpp"
#include "ebb/core/detail/base/thresholds.hpp"

#include <algorithm>

namespace ebb::detail {
namespace {

/// A few rows of the band's results should stay in the first-level cache.
constexpr Index band_bytes = 4096;

Index rounded_up_quotient(Index a, Index b) { return (a + b - 1) / b; }

/// Where in the source each element of the kernel reads for the first place, along one axis.
PoolVector<PaddedBuffer::Tap> reads_along(const Window& window, int axis, bool backwards) {
    const Index stride = window.stride[axis];
    PoolVector<PaddedBuffer::Tap> reads;
    for (Index i = 0; i < window.size[axis]; ++i) {
        const Index offset = i * window.dilation[axis] - window.before[axis];
        const Index phase = backwards ? (offset % stride + stride) % stride : 0;
        reads.push_back({backwards ? (phase - offset) / stride : offset, phase});
    }
    return reads;
}

}  // namespace

PaddedBuffer::Strips::Strips(const PoolVector<Tap>& reads, Index step, Index count, bool share) {
    const Index least = std::min(reads.front().offset, reads.back().offset);
    const auto shift_of = [&](const Tap& tap) { return share ? (tap.offset - least) / step : 0; };
    span = count + std::max(shift_of(reads.front()), shift_of(reads.back()));
    for (const Tap& tap : reads) {
        const Index start = tap.offset - shift_of(tap) * step;
        const Index strip = std::find(starts.begin(), starts.end(), start) - starts.begin();
        if (strip == std::ssize(starts)) starts.push_back(start);
        first_lines.push_back(strip * span + shift_of(tap));
    }
}

PaddedBuffer::PaddedBuffer(const Convolution& sizes, bool backwards, Index element_bytes, Index lanes)
    : source(backwards ? sizes.output : sizes.input),
      target(backwards ? sizes.input : sizes.output),
      phases(
          for_each_axis([&](int axis) { return backwards ? std::min(sizes.window.stride[axis], target[axis]) : 1; })),
      places(for_each_axis([&](int axis) { return rounded_up_quotient(target[axis], phases[axis]); })),
      channels((backwards ? sizes.out_channels : sizes.in_channels) / sizes.groups),
      step_(backwards ? 1 : sizes.window.stride),
      groups_(sizes.groups),
      images_(sizes.batch * sizes.groups) {
    const auto deep = reads_along(sizes.window, 0, backwards), down = reads_along(sizes.window, 1, backwards),
               across = reads_along(sizes.window, 2, backwards);

    // A vector that runs from one row of places into the next needs rows without a margin: a copy for each tap.
    const Index most_rows = std::clamp<Index>(band_bytes / element_bytes / places.width, 1, places.height);
    slices_ = {deep, step_.depth, 1, false};
    columns_ = {across, step_.width, places.width, most_rows == 1 || places.width % lanes == 0};
    pitch_ = columns_.span;

    const Strips one_row(down, step_.height, 1, true);
    const Index row_size = element_count({channels, slices_.lines(), std::ssize(one_row.starts), columns_.lines()});
    const Index fitting = thresholds.padded_buffer_bytes / element_bytes / row_size - (one_row.span - 1);
    band_rows = std::min(std::max(fitting, rounded_up_quotient(256 / element_bytes, places.width)), most_rows);
    band_rows = rounded_up_quotient(places.height, bands_in_slice());
    rows_ = {down, step_.height, band_rows, band_rows > 1};

    const Index strip = element_count(slices_.lines(), rows_.lines(), pitch_);
    plane = element_count({std::ssize(columns_.starts), strip});
    taps.reserve(sizes.window.size.volume());
    for (std::size_t k = 0; k < deep.size(); ++k) {
        for (std::size_t i = 0; i < down.size(); ++i) {
            for (std::size_t j = 0; j < across.size(); ++j) {
                const Index row = slices_.first_lines[k] * rows_.lines() + rows_.first_lines[i];
                const Index column = columns_.first_lines[j];
                const bool used =
                    deep[k].phase < phases.depth && down[i].phase < phases.height && across[j].phase < phases.width;
                taps.push_back(
                    {column / pitch_ * strip + row * pitch_ + column % pitch_,
                     used ? (deep[k].phase * phases.height + down[i].phase) * phases.width + across[j].phase : -1});
            }
        }
    }
}

Band PaddedBuffer::band(Index number) const {
    const Index image = number % images_, place = number / images_, top = place % bands_in_slice() * band_rows;
    return {place / bands_in_slice(), top, std::min(band_rows, places.height - top), image, image % groups_};
}

PoolVector<CopyRun> PaddedBuffer::runs_to_copy(const Band& band, Index longest) const {
    PoolVector<CopyRun> runs;
    Index to = 0;
    for (const Index left : columns_.starts) {
        const Index begin = left < 0 ? rounded_up_quotient(-left, step_.width) : 0;
        const Index end = std::min(pitch_, rounded_up_quotient(std::max<Index>(source.width - left, 0), step_.width));
        for (const Index front : slices_.starts) {
            const Index slice = front + band.slice * step_.depth;
            for (Index line = 0; line < rows_.lines(); ++line, to += pitch_) {
                const Index row = rows_.starts[line / rows_.span] + (band.top + line % rows_.span) * step_.height;
                if (slice < 0 || slice >= source.depth || row < 0 || row >= source.height) continue;
                const Index from = (slice * source.height + row) * source.width + left;
                for (Index k = begin; k < end; k += longest) {
                    runs.push_back({from + k * step_.width, to + k, std::min(longest, end - k)});
                }
            }
        }
    }
    return runs;
}

PoolVector<CopyRun> PaddedBuffer::runs_to_interleave(const Band& band, Index planes) const {
    const Index front = band.slice * phases.depth, top = band.top * phases.height;
    PoolVector<CopyRun> runs;
    for (Index k = 0; k < std::min(phases.depth, target.depth - front); ++k) {
        for (Index i = 0; i < std::min(band.rows * phases.height, target.height - top); ++i) {
            const Index phase = (k * phases.height + i % phases.height) * phases.width;
            runs.push_back({(phase * planes * band_rows + i / phases.height) * places.width,
                            ((front + k) * target.height + top + i) * target.width, target.width});
        }
    }
    return runs;
}

}  // namespace ebb::detail
