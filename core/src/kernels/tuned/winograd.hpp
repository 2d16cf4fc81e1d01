#pragma once

// The loops of Winograd's method. A vector holds neighbouring tiles.

#include "ebb/core/detail/tensor/pool.hpp"
#include "kernels/images/winograd.hpp"
#include "kernels/tuned/transpose.hpp"

namespace ebb::detail::EBB_SET {

class WinogradBands {
public:
    explicit WinogradBands(const WinogradTask& task)
        : task_(task),
          across_((task.target_width + 1) / 2),
          down_((task.target_height + 1) / 2),
          stride_((task.band_rows * across_ + group - 1) / group * group + lanes),
          line_(task.band_rows * (2 * across_ + 2) + 2 * lanes),
          zeros_(task.width),
          lines_(2 * 4 * line_),
          inputs_(16 * task.channels * stride_),
          products_(16 * winograd_filters * stride_),
          outputs_(2 * 2 * stride_),
          places_(2 * task.band_rows) {
        // The zeros at the ends of each line are the padding. Those past the last tile keep idle lanes finite.
        __builtin_memset(zeros_.data(), 0, task.width * sizeof(float));
        __builtin_memset(lines_.data(), 0, 2 * 4 * line_ * sizeof(float));
        __builtin_memset(inputs_.data(), 0, 16 * task.channels * stride_ * sizeof(float));
    }

    /// False if some output is not finite.
    bool run(Index band) {
        const Index first = band * task_.band_rows, left = task_.batch * down_ - first;
        rows_ = left < task_.band_rows ? left : task_.band_rows;
        next_rows_ = left - rows_ < rows_ ? left - rows_ : rows_;
        Place place{first / down_, first % down_ * 2};
        for (Index row = 0; row < rows_ + next_rows_; ++row) {
            places_[row] = place;
            place = place.y + 2 < task_.target_height ? Place{place.image, place.y + 2} : Place{place.image + 1, 0};
        }

        // The second half lags by a channel, so that its unaligned loads do not wait for the stores of the first.
        for (Index channel = 0; channel <= task_.channels; ++channel) {
            if (channel < task_.channels) combine_rows(channel);
            if (channel > 0) combine_columns(channel - 1);
        }
        Floats probe = 0;
        for (Index block = 0; block < task_.filters; block += winograd_filters) {
            multiply(block);
            for (Index i = 0; i < winograd_filters && block + i < task_.filters; ++i) probe += write_filter(block, i);
        }
        return !any_lane(probe != 0);
    }

private:
    using Floats = simd::Vec<float>;
    static constexpr Index lanes = Floats::lanes, group = winograd_vectors * lanes;

    /// Where a row of tiles starts.
    struct Place {
        Index image, y;
    };

    float* lines_of(Index channel) const { return &lines_[channel % 2 * 4 * line_]; }

    /// Transforms the four rows of each row of tiles, into four padded lines.
    void combine_rows(Index channel) const {
        const Index height = task_.height, width = task_.width, line = line_;
        for (Index row = 0; row < rows_; ++row) {
            const float* plane = task_.source + (places_[row].image * task_.channels + channel) * height * width;
            const float* from[4];
            EBB_UNROLL for (Index i = 0; i < 4; ++i) {
                const Index y = places_[row].y + i - task_.top;
                from[i] = y >= 0 && y < height ? plane + y * width : zeros_.data();
            }
            float* to = lines_of(channel) + row * (2 * across_ + 2) + task_.left;
            simd::for_each_part<float>(
                0, width, [&](auto part) __attribute__((always_inline)) {
                    const Floats a = part.load(from[0]), b = part.load(from[1]), c = part.load(from[2]),
                                 d = part.load(from[3]);
                    part.store(to, a - c);
                    part.store(to + line, b + c);
                    part.store(to + 2 * line, c - b);
                    part.store(to + 3 * line, b - d);
                });
        }
    }

    /// The same across. A row's last vector may run over its end, and the next row then overwrites that.
    [[gnu::noinline]] void combine_columns(Index channel) const {
        const Index apart = task_.channels * stride_, across = across_, line = line_;
        for (Index row = 0; row < rows_; ++row) {
            for (Index tile = 0; tile < across; tile += lanes) {
                const float* from = lines_of(channel) + row * (2 * across + 2) + 2 * tile;
                float* to = &inputs_[channel * stride_ + row * across + tile];
                EBB_UNROLL for (Index i = 0; i < 4; ++i, from += line, to += 4 * apart) {
                    const auto column = [&](Index j) __attribute__((always_inline)) {
                        return even_lanes(Floats::load(from + j), Floats::load(from + j + lanes));
                    };
                    const Floats a = column(0), b = column(1), c = column(2), d = column(3);
                    (a - c).store(to);
                    (b + c).store(to + apart);
                    (c - b).store(to + 2 * apart);
                    (b - d).store(to + 3 * apart);
                }
            }
        }
    }

    /// Asks for a sixteenth of the memory that goes with a block: its outputs, and as many channels of the next band.
    EBB_INLINE void prefetch(Index block, Index sixteenth) const {
        const Index plane = block + sixteenth % winograd_filters;
        const auto rows = [&](const float* images, Index planes, Index height, Index width, Index begin, Index end) {
            for (Index row = begin + sixteenth / winograd_filters; row < end && plane < planes; row += 4) {
                const Place place = places_[row];
                const float* start = images + (place.image * planes + plane) * height * width;
                const Index last = (place.y + 2 < height ? place.y + 2 : height) * width;
                for (Index at = place.y * width; at < last; at += 16) __builtin_prefetch(start + at, 0, 2);
            }
        };
        rows(task_.target, task_.filters, task_.target_height, task_.target_width, 0, rows_);
        rows(task_.source, task_.channels, task_.height, task_.width, rows_, rows_ + next_rows_);
    }

    /// The 16 products of a block of filters, each summed over the channels.
    [[gnu::noinline]] void multiply(Index block) const {
        const float* weights = task_.weights + block * 16 * task_.channels;
        const Index channels = task_.channels, stride = stride_, tiles = rows_ * across_;
        const float* inputs = inputs_.data();
        float* products = products_.data();
        for (Index i = 0; i < 16; ++i) {
            prefetch(block, i);
            for (Index tile = 0; tile < tiles; tile += group) {
                Floats sums[winograd_filters][winograd_vectors] = {};
                const float *w = weights + i * channels * winograd_filters, *x = inputs + i * channels * stride + tile;
                for (Index channel = 0; channel < channels; ++channel, w += winograd_filters, x += stride) {
                    Floats columns[winograd_vectors];
                    EBB_UNROLL for (Index v = 0; v < winograd_vectors; ++v) columns[v] = Floats::load(x + v * lanes);
                    EBB_UNROLL for (Index f = 0; f < winograd_filters; ++f) {
                        EBB_UNROLL for (Index v = 0; v < winograd_vectors; ++v) sums[f][v] += w[f] * columns[v];
                    }
                }
                EBB_UNROLL for (Index f = 0; f < winograd_filters; ++f) {
                    EBB_UNROLL for (Index v = 0; v < winograd_vectors; ++v) {
                        sums[f][v].store(products + (f * 16 + i) * stride + tile + v * lanes);
                    }
                }
            }
        }
    }

    /// Turns the products of one filter of a block into its outputs. Returns zeros if they are all finite.
    Floats write_filter(Index block, Index which) const {
        const Index stride = stride_, filter = block + which, height = task_.target_height, width = task_.target_width;
        const Floats shift = task_.bias != nullptr ? task_.bias[filter] : 0;
        float* const outputs = outputs_.data();
        Floats probe = 0;
        for (Index tile = 0, tiles = rows_ * across_; tile < tiles; tile += lanes) {
            const float* from = &products_[which * 16 * stride + tile];
            Floats halfway[2][4];
            EBB_UNROLL for (Index j = 0; j < 4; ++j) {
                const Floats b = Floats::load(from + (4 + j) * stride), c = Floats::load(from + (8 + j) * stride);
                halfway[0][j] = Floats::load(from + j * stride) + b + c;
                halfway[1][j] = b - c - Floats::load(from + (12 + j) * stride);
            }
            EBB_UNROLL for (Index i = 0; i < 2; ++i) {
                const Floats* h = halfway[i];
                const Floats even = h[0] + h[1] + h[2] + shift, odd = h[1] - h[2] - h[3] + shift;
                probe += (even + odd) * 0;
                simd::alternate_lanes(even, odd).store(outputs + 2 * (i * stride + tile));
                simd::alternate_lanes<lanes / 2>(even, odd).store(outputs + 2 * (i * stride + tile) + lanes);
            }
        }
        for (Index row = 0; row < rows_; ++row) {
            const Place place = places_[row];
            for (Index i = 0; i < 2 && place.y + i < height; ++i) {
                const float* from = outputs + 2 * (i * stride + row * across_);
                float* to = task_.target + ((place.image * task_.filters + filter) * height + place.y + i) * width;
                simd::for_each_part<float>(0, width, [=](auto part) { part.store(to, part.load(from)); });
            }
        }
        return probe;
    }

    WinogradTask task_;
    Index across_, down_;  ///< The tiles of an image.
    Index stride_;         ///< The tiles of a band, in whole groups and with a vector to spare.
    Index line_;
    Index rows_ = 0, next_rows_ = 0;  ///< Of the band at hand, and of the one after it.
    Scratch<float> zeros_;
    Scratch<float> lines_;     ///< [2 channels, 4, line].
    Scratch<float> inputs_;    ///< [16, channels, stride].
    Scratch<float> products_;  ///< [filters of a block, 16, stride].
    Scratch<float> outputs_;   ///< [2 rows, 2 stride].
    Scratch<Place> places_;
};

inline bool winograd_bands(const WinogradTask& task, Index begin, Index end) {
    WinogradBands bands(task);
    for (Index band = begin; band < end; ++band) {
        if (!bands.run(band)) return false;
    }
    return true;
}

}  // namespace ebb::detail::EBB_SET
