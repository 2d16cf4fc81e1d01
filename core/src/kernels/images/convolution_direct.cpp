// Each of a convolution's three arrays is a sum of products with a padded buffer, band by band. The vectors run along
// the rows of the images, so these stay in the layout that every other op uses.

#include <algorithm>
#include <numeric>

#include "ebb/core/detail/base/parallel.hpp"
#include "kernels/images/convolution.hpp"
#include "kernels/images/padded_buffer.hpp"

namespace ebb::detail {
namespace {

/// `offset(i)` for each i below `count`.
template <class Offset>
auto tabulated(Index count, Offset offset) {
    PoolVector<decltype(offset(count))> table(count);
    for (Index i = 0; i < count; ++i) table[i] = offset(i);
    return table;
}

double nanoseconds_of(const Convolution& sizes) {
    return 0.02 * static_cast<double>(element_count(sizes.weight_shape())) *
           static_cast<double>(sizes.batch * sizes.output.volume());
}

/// Has `product` fetch the input and the output of the next image, if bands are whole images.
template <class T>
void look_ahead(IndexedProduct<T>& product, const ConvolutionTask<T>& task, const PaddedBuffer& buffer,
                const Band& band) {
    const Convolution& sizes = task.sizes;
    const Index images = sizes.batch * sizes.groups, next = band.image + 1;
    if (buffer.band_count() != images || next == images) return;
    const Index input = sizes.in_channels / sizes.groups * sizes.input.volume();
    const Index output = sizes.out_channels / sizes.groups * sizes.output.volume();
    product.upcoming[0] = {task.input + next * input, input};
    product.upcoming[1] = {task.output + next * output, output};
}

/// One thread's padded buffer.
template <class T>
class BandCopier {
public:
    BandCopier(const PaddedBuffer& buffer, const T* images)
        : buffer_(buffer),
          images_(images),
          size_(element_count({buffer.channels, buffer.plane}) + tuned<DirectKernels<T>>().lanes),
          pixels_(size_) {}

    /// Returns whether the band lies elsewhere in its image than the last one did.
    bool paint(const Band& band) {
        const auto& kernels = tuned<DirectKernels<T>>();
        const bool moved = band.slice != last_.slice || band.top != last_.top;
        if (moved) {
            std::fill_n(pixels_.data(), size_, T{0});
            runs_ = buffer_.runs_to_copy(band, kernels.lanes);
        }
        last_ = band;
        kernels.gather(
            {runs_.data(), runs_.data() + runs_.size(), buffer_.channels, buffer_.source.volume(), buffer_.plane},
            buffer_.step(), images_ + band.image * buffer_.channels * buffer_.source.volume(), pixels_.data());
        return moved;
    }

    const T* pixels() const { return pixels_.data(); }

private:
    const PaddedBuffer& buffer_;
    const T* images_;
    Index size_;
    Scratch<T> pixels_;
    PoolVector<CopyRun> runs_;
    Band last_{-1, -1, 0, 0, 0};
};

/// The terms of a convolution's sums, one phase after another.
struct PhaseTerms {
    /// `stride` is that of the weight, along the channels that are summed.
    PhaseTerms(const PaddedBuffer& buffer, Index stride) {
        terms.reserve(buffer.channels * buffer.taps.size());
        for (Index phase = 0; phase < buffer.phases.volume(); ++phase) {
            for (Index i = 0; i < std::ssize(buffer.taps); ++i) {
                if (buffer.taps[i].phase == phase) terms.push_back({i, buffer.taps[i].offset});
            }
            const Index first = edges.back(), count = std::ssize(terms) - first;
            for (Index i = first; i < first + (buffer.channels - 1) * count; ++i) {
                terms.push_back({terms[i].a + stride, terms[i].b + buffer.plane});
            }
            edges.push_back(std::ssize(terms));
        }
    }

    PoolVector<TermOffsets> terms;
    PoolVector<Index> edges{0};
};

/// The output from the input, or the input from the output.
template <class T>
void compute_images(const ConvolutionTask<T>& task) {
    const auto& kernels = tuned<DirectKernels<T>>();
    const Convolution& sizes = task.sizes;
    const bool backwards = task.role == Role::input;
    const PaddedBuffer buffer(sizes, backwards, sizeof(T), kernels.lanes);
    const Index planes = (backwards ? sizes.in_channels : sizes.out_channels) / sizes.groups;
    const Index taps = std::ssize(buffer.taps), filter_size = sizes.in_channels / sizes.groups * taps;
    const Index phases = buffer.phases.volume(), width = buffer.places.width, area = buffer.band_rows * width;
    const Index volume = buffer.target.volume(), bands = buffer.band_count();

    const PhaseTerms sums(buffer, backwards ? filter_size : taps);
    const auto rows = tabulated(planes, [&](Index i) { return i * (backwards ? taps : filter_size); });
    const auto vectors =
        tabulated((area - 1) / kernels.lanes + 1, [&](Index v) { return buffer.offset_of(v * kernels.lanes); });

    parallel_for(bands, nanoseconds_of(sizes) / static_cast<double>(bands), [&](Index begin, Index end) {
        BandCopier<T> copier(buffer, backwards ? task.output : task.input);
        const Scratch<T> apart(phases > 1 ? phases * planes * area + kernels.lanes : 0);
        PoolVector<CopyRun> runs;
        for (Index number = begin; number < end; ++number) {
            const Band band = buffer.band(number);
            const bool moved = copier.paint(band);
            T* const image = task.images() + band.image * planes * volume;
            for (Index phase = 0; phase < phases; ++phase) {
                IndexedProduct<T> product{.height = planes,
                                          .width = band.rows * width,
                                          .depth = sums.edges[phase + 1] - sums.edges[phase],
                                          .a = task.weight + band.group * planes * buffer.channels * taps,
                                          .b = copier.pixels(),
                                          .rows = rows.data(),
                                          .vectors = vectors.data(),
                                          .terms = sums.terms.data() + sums.edges[phase],
                                          .c = phases > 1
                                                   ? &apart[phase * planes * area]
                                                   : image + (band.slice * buffer.target.height + band.top) * width,
                                          .c_stride = phases > 1 ? area : volume,
                                          .bias = task.bias != nullptr ? task.bias + band.group * planes : nullptr};
                if (phase == phases - 1) look_ahead(product, task, buffer, band);
                kernels.multiply(product);
                if (phases > 1 || !task.activation) continue;
                const Index pieces = product.width == volume ? 1 : planes;  // Whole planes adjoin.
                for (Index i = 0; i < pieces; ++i)
                    task.activate(product.c + i * volume, planes / pieces * product.width);
            }
            if (phases == 1) continue;
            if (moved) runs = buffer.runs_to_interleave(band, planes);
            kernels.interleave({runs.data(), runs.data() + runs.size(), planes, area, volume}, buffer.phases.width,
                               planes * area, apart.data(), image);
        }
    });
    if (phases > 1) finish_images(task, /*adds_bias=*/false);
}

/// The weight: for each filter and each tap, a sum over all places. With enough filters, a vector holds neighbouring
/// filters, of a band of the output that is transposed for it. With few, it holds neighbouring places, and its lanes
/// are added up at the very end.
template <class T>
class Correlation {
public:
    explicit Correlation(const ConvolutionTask<T>& task)
        : task_(task),
          filters_(task.sizes.out_channels / task.sizes.groups),
          lanewise_(filters_ <= lanes_),
          buffer_(task.sizes, false, sizeof(T), lanewise_ ? lanes_ : 1),
          taps_(buffer_.channels * std::ssize(buffer_.taps)),
          filter_vectors_((filters_ - 1) / lanes_ + 1),
          group_sums_(taps_ * lanes_ * (lanewise_ ? filters_ : filter_vectors_)) {
        const Index area = std::ssize(buffer_.taps), places = buffer_.band_rows * buffer_.places.width;
        tap_offsets_ =
            tabulated(taps_, [&](Index i) { return i / area * buffer_.plane + buffer_.taps[i % area].offset; });
        if (lanewise_) {
            filter_offsets_ = tabulated(filters_, [&](Index i) { return i * buffer_.target.volume(); });
            terms_ = tabulated((places - 1) / lanes_ + 1, [&](Index v) {
                return TermOffsets{v * lanes_, buffer_.offset_of(v * lanes_)};
            });
        } else {
            filter_offsets_ = tabulated(filter_vectors_, [&](Index v) { return v * lanes_; });
            terms_ = tabulated(places, [&](Index i) {
                return TermOffsets{buffer_.offset_of(i), i * filter_vectors_ * lanes_};
            });
        }
    }

    /// Each thread sums over its own bands.
    void run() const {
        const Index bands = buffer_.band_count(), size = task_.sizes.groups * group_sums_;
        const Index parts = std::min<Index>(bands, threads_for(nanoseconds_of(task_.sizes)));
        const Scratch<T> sums(parts * size);
        run_in_parts(static_cast<int>(parts), parts, [&](Index begin, Index end) {
            for (Index part = begin; part < end; ++part) {
                std::fill_n(&sums[part * size], size, T{0});
                add_bands(bands * part / parts, bands * (part + 1) / parts, &sums[part * size]);
            }
        });
        for (Index part = 1; part < parts; ++part) {
            std::transform(sums.data(), &sums[size], &sums[part * size], sums.data(), std::plus{});
        }
        T* weight = task_.weight;
        for (Index group = 0; group < task_.sizes.groups; ++group) {
            for (Index filter = 0; filter < filters_; ++filter) {
                for (Index tap = 0; tap < taps_; ++tap) *weight++ = total(&sums[group * group_sums_], filter, tap);
            }
        }
    }

private:
    /// A group's sums are [filters, taps, lanes], or [taps, filters in whole vectors].
    T total(const T* sums, Index filter, Index tap) const {
        if (!lanewise_) return sums[tap * filter_vectors_ * lanes_ + filter];
        const T* first = sums + (filter * taps_ + tap) * lanes_;
        return std::accumulate(first, first + lanes_, T{0});
    }

    void add_bands(Index begin, Index end, T* sums) const {
        const Index width = buffer_.places.width, volume = buffer_.target.volume(), stride = filter_vectors_ * lanes_;
        BandCopier<T> copier(buffer_, task_.input);
        const Scratch<T> transposed(lanewise_ ? 0 : std::ssize(terms_) * stride);
        for (Index number = begin; number < end; ++number) {
            const Band band = buffer_.band(number);
            copier.paint(band);
            const Index places = band.rows * width, vectors = (places - 1) / lanes_ + 1;
            const T* output =
                task_.output + band.image * filters_ * volume + (band.slice * buffer_.target.height + band.top) * width;
            T* const c = sums + band.group * group_sums_;
            const Index *by_filter = filter_offsets_.data(), *by_tap = tap_offsets_.data();
            if (lanewise_) {
                IndexedProduct<T> product{filters_,  taps_ * lanes_, vectors,       output, copier.pixels(),
                                          by_filter, by_tap,         terms_.data(), c,      taps_ * lanes_,
                                          true};
                look_ahead(product, task_, buffer_, band);
                kernels_.multiply_lanewise(product, places - (vectors - 1) * lanes_);
            } else {
                kernels_.transpose(output, volume, filters_, places, transposed.data(), stride);
                IndexedProduct<T> product{
                    taps_, stride, places, copier.pixels(), transposed.data(), by_tap, by_filter, terms_.data(),
                    c,     stride, true};
                look_ahead(product, task_, buffer_, band);
                kernels_.multiply(product);
            }
        }
    }

    const ConvolutionTask<T>& task_;
    const DirectKernels<T>& kernels_ = tuned<DirectKernels<T>>();
    Index lanes_ = kernels_.lanes, filters_;
    bool lanewise_;
    PaddedBuffer buffer_;
    Index taps_, filter_vectors_, group_sums_;
    PoolVector<Index> tap_offsets_, filter_offsets_;
    PoolVector<TermOffsets> terms_;
};

}  // namespace

template <class T>
void convolve_directly(const ConvolutionTask<T>& task) {
    task.role == Role::weight ? Correlation<T>(task).run() : compute_images(task);
}
template void convolve_directly(const ConvolutionTask<float>&);
template void convolve_directly(const ConvolutionTask<double>&);

}  // namespace ebb::detail
