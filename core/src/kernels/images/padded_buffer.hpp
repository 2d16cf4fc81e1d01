#pragma once

// A convolution reads its images through a padded buffer: a band of one image, small enough to stay in the cache, with
// its padding written out and its strides undone. There, what one element of the kernel reads for neighbouring places
// is a plain vector, at a fixed distance from what any other reads.

#include "ebb/core/detail/kernels/window.hpp"
#include "ebb/core/detail/tensor/pool.hpp"
#include "kernels/images/direct_tiles.hpp"

namespace ebb::detail {

/// Rows of places, in one slice of one group of one image.
struct Band {
    Index slice, top, rows;
    Index image;  ///< Each group counts as an image of its own.
    Index group;
};

/// Where things lie in the padded buffer of a convolution, or `backwards`, of its transpose.
///
/// A transpose with a stride of s is s convolutions without one, its phases, whose results alternate. Each element of
/// the kernel takes part in one of them.
class PaddedBuffer {
public:
    /// It will be read `lanes` neighbouring places at a time, from the start of a band.
    PaddedBuffer(const Convolution& sizes, bool backwards, Index element_bytes, Index lanes);

    /// Where an element of the kernel reads for a band's first place, and in which phase: -1 if in none.
    struct Tap {
        Index offset, phase;
    };

    Size3d source, target;  ///< The images that are read, and those that are written.
    Size3d phases, places;  ///< The places are those of one phase.
    Index channels;         ///< Of one group of the source.
    Index band_rows = 0;
    Index plane = 0;       ///< The elements of one channel.
    PoolVector<Tap> taps;  ///< In the kernel's order.

    /// How far from a band's first place another one reads.
    Index offset_of(Index place) const { return place / places.width * pitch_ + place % places.width; }

    /// The distance in the source between neighbours in the padded buffer.
    Index step() const { return step_.width; }

    /// Bands that differ only in their image follow one another.
    Index band_count() const { return places.depth * bands_in_slice() * images_; }
    Band band(Index number) const;

    /// What to copy from a channel of the source for `band`, in runs of at most `longest`. All else is zero.
    PoolVector<CopyRun> runs_to_copy(const Band& band, Index longest) const;

    /// What to copy to a channel of the target from a band's [phases, `planes`, band_rows, places.width].
    PoolVector<CopyRun> runs_to_interleave(const Band& band, Index planes) const;

private:
    /// One axis of the padded buffer is a few strips of `span` lines. Line k of a strip is at start + k step in the
    /// source.
    struct Strips {
        /// For `count` places. If they `share`, taps that lie whole steps apart read one strip.
        Strips(const PoolVector<Tap>& reads, Index step, Index count, bool share);
        Strips() = default;

        Index lines() const { return std::ssize(starts) * span; }

        PoolVector<Index> starts;
        PoolVector<Index> first_lines;  ///< For each tap.
        Index span = 0;
    };

    Index bands_in_slice() const { return (places.height + band_rows - 1) / band_rows; }

    Size3d step_;
    Index groups_, images_, pitch_ = 0;
    Strips slices_, rows_, columns_;
};

}  // namespace ebb::detail
