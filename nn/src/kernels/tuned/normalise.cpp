#include "kernels/normalise.hpp"

#include <algorithm>

#include "ebb/core/detail/base/parallel.hpp"
#include "ebb/core/detail/kernels/simd/lines.hpp"
#include "ebb/core/detail/kernels/simd_math.hpp"

namespace ebb::detail::EBB_SET {
namespace {

using simd::OneLine, simd::Vec;

constexpr double element_ns = 0.2;

/// One line's statistics, or one for each lane.
template <class T>
struct Standard {
    Vec<T> scale = 1, pivot = 0, offset = 0, variance = 0, inverse = 0;

    EBB_INLINE Vec<T> centred(Vec<T> x) const { return (x * scale - pivot) - offset; }
    EBB_INLINE Vec<T> unit(Vec<T> x) const { return centred(x) * inverse; }
    EBB_INLINE Vec<T> spread(double epsilon) const { return variance + epsilon * scale * scale; }

    EBB_INLINE static Standard recall(const Lines& lines, const auto& line, const T* statistics) {
        const auto read = [&](Statistic which) { return line.read(statistics + which * lines.view.length); };
        Standard kept{read(line_scale), read(line_pivot), read(line_offset), read(line_variance)};
        kept.inverse = 1 / sqrt(kept.spread(lines.epsilon));
        return kept;
    }
};

/// A channel lies in a run for each sample, and the processor does not foresee the jumps between them. `fetch(x, part)`
/// asks for what lies a few runs on.
template <class T>
EBB_INLINE auto fetcher_for(const OneLine<T>& line) {
    const Index ahead = line.runs > 1 ? (2048 / Index{sizeof(T)} / (line.length + 1) + 1) * line.stride : 0;
    return [ahead](const T* x, auto part) { __builtin_prefetch(x + part.offset + ahead, 0, 2); };
}
template <class T>
EBB_INLINE auto fetcher_for(const simd::LinesInLanes<T>&) {
    return [](const T*, auto) {};
}

template <template <class> class Line, class T>
EBB_INLINE Standard<T> standard_of(const Lines& lines, const Line<T>& line, const T* x, T* statistics) {
    if (lines.kind == Lines::Kind::given_channels) return Standard<T>::recall(lines, line, statistics);
    Standard<T> standard;
    for (bool rescaled = false;; rescaled = true) {
        if (lines.kind != Lines::Kind::uncentred_rows) {
            standard.pivot = line.first(x) * standard.scale;
            const auto from_pivot = [&, fetch = fetcher_for(line)](auto part) {
                fetch(x, part);
                return part.load(x) * standard.scale - standard.pivot;
            };
            standard.offset = sum_over(line, from_pivot) / line.size();
        }
        const auto square = [&](auto part) { return math::square(standard.centred(part.load(x))); };
        standard.variance = sum_over(line, square) / line.size();

        const Vec<T> spread = standard.spread(lines.epsilon);
        const simd::Mask<T> unsafe = !((spread > simd::by_type<T>(1e-30, 1e-290)) & (spread < simd::infinity<T>));
        if (rescaled || !any_lane(unsafe)) break;
        const T least = std::max(std::numeric_limits<T>::min(), static_cast<T>(std::sqrt(lines.epsilon)));
        const Vec<T> size = largest_over(line, least, [&](auto part) { return abs(part.load(x)); });
        const Vec<T> octave = Vec<T>::from_bits(size.bits() & Vec<T>(simd::infinity<T>).bits());
        standard.scale = where(unsafe, 2 / octave, 1);
    }
    const auto write = [&](Statistic which, Vec<T> kept) { line.write(statistics + which * lines.view.length, kept); };
    write(line_scale, standard.scale);
    write(line_pivot, standard.pivot);
    write(line_offset, standard.offset);
    write(line_variance, standard.variance);
    standard.inverse = 1 / sqrt(standard.spread(lines.epsilon));
    return standard;
}

template <class T>
void for_each_channel(AxisSplit view, const auto& body) {
    constexpr Index lanes = Vec<T>::lanes;
    const Index step = view.inner == 1 ? lanes : 1;
    const double nanoseconds = element_ns * static_cast<double>(view.outer * view.inner * step);
    parallel_for((view.length + step - 1) / step, nanoseconds, [&](Index begin, Index end) __attribute__((flatten)) {
        for (Index i = begin * step; i < end * step; i += step) {
            view.inner == 1
                ? body(simd::LinesInLanes<T>{i, std::min(lanes, view.length - i), i, view.outer, view.length})
                : body(OneLine<T>{i, i * view.inner, view.inner, view.outer, view.length * view.inner});
        }
    });
}

/// A row's weight or bias for the elements of `part`, or `absent`.
template <class T>
EBB_INLINE Vec<T> along_row(const T* values, auto part, Index row_begin, T absent) {
    part.offset -= row_begin;
    return values != nullptr ? part.load(values) : absent;
}

/// Calls `body(group, each_channel)` for each group, where `each_channel(f)` calls `f` with each of its channels as a
/// line that is numbered within the sample.
template <class T>
void for_each_group(const Lines& lines, const auto& body) {
    const Index size = lines.view.inner, pixels = lines.pixels, width = size / pixels;
    const auto run = [&](Index begin, Index end) __attribute__((flatten)) {
        for (Index i = begin; i < end; ++i) {
            body(OneLine<T>{i, i * size, size}, [&](auto f) {
                const Index first = i % lines.groups * width;
                for (Index k = 0; k < width; ++k) f(OneLine<T>{first + k, i * size + k * pixels, pixels});
            });
        }
    };
    parallel_for(lines.view.length, element_ns * static_cast<double>(size), run);
}

template <class T>
void normalise(const Lines& lines, const T* x, const T* weight, const T* bias, T* statistics, T* y) {
    const auto write_channel = [=](const auto& channel, const Standard<T>& standard) {
        const Vec<T> gain = standard.inverse * (weight != nullptr ? channel.read(weight) : 1);
        const Vec<T> shift = bias != nullptr ? channel.read(bias) : 0;
        channel.each([=, fetch = fetcher_for(channel)](auto part) {
            fetch(y, part);
            part.store(y, standard.centred(part.load(x)) * gain + shift);
        });
    };
    if (lines.kind == Lines::Kind::groups) {
        return for_each_group<T>(lines, [=](const OneLine<T>& group, auto each_channel) {
            const Standard<T> standard = standard_of(lines, group, x, statistics);
            each_channel([&](const OneLine<T>& channel) { write_channel(channel, standard); });
        });
    }
    if (!lines.by_rows()) {
        return for_each_channel<T>(
            lines.view, [=](const auto& line) { write_channel(line, standard_of(lines, line, x, statistics)); });
    }
    const Index length = lines.view.inner;
    const auto run = [=](Index begin, Index end) __attribute__((flatten)) {
        for (Index i = begin; i < end; ++i) {
            const OneLine<T> row{i, i * length, length};
            const Standard<T> standard = standard_of(lines, row, x, statistics);
            row.each([=](auto part) {
                part.store(y, standard.unit(part.load(x)) * along_row<T>(weight, part, row.begin, 1) +
                                  along_row<T>(bias, part, row.begin, 0));
            });
        }
    };
    parallel_for(lines.view.length, element_ns * static_cast<double>(length), run);
}

// With u the normalised input and g = dy weight, dx = (g - mean(g) - u mean(g u)) / deviation.

template <class T>
void channels_adjoint(const Lines& lines, const T* x, const T* weight, const T* statistics, const T* dy, T* dx,
                      T* sums) {
    const bool given = lines.kind == Lines::Kind::given_channels;
    for_each_channel<T>(lines.view, [=](const auto& line) {
        const auto standard = Standard<T>::recall(lines, line, statistics);
        const auto unit = [=](auto part) { return standard.unit(part.load(x)); };
        const Vec<T> along = sum_over(line, [&, fetch = fetcher_for(line)](auto part) {
            fetch(x, part);
            fetch(dy, part);
            return part.load(dy) * unit(part);
        });
        const Vec<T> total = sum_over(line, [&](auto part) { return part.load(dy); });
        line.write(sums, along);
        line.write(sums + lines.view.length, total);
        if (dx == nullptr) return;
        const Vec<T> gain = standard.inverse * standard.scale * (weight != nullptr ? line.read(weight) : 1);
        const Vec<T> level = total / line.size(), derivative = along / line.size();
        line.each([=](auto part) {
            part.store(dx, gain * (given ? part.load(dy) : part.load(dy) - level - unit(part) * derivative));
        });
    });
}

template <class T>
void groups_adjoint(const Lines& lines, const T* x, const T* weight, const T* statistics, const T* dy, T* dx, T* sums) {
    const Index channels = lines.groups * (lines.view.inner / lines.pixels);
    for_each_group<T>(lines, [=](const OneLine<T>& group, auto each_channel) {
        const auto standard = Standard<T>::recall(lines, group, statistics);
        const auto unit = [=](auto part) { return standard.unit(part.load(x)); };
        const auto weight_of = [=](const OneLine<T>& channel) { return weight != nullptr ? channel.read(weight) : 1; };
        T* const sample_sums = sums + group.number / lines.groups * 2 * channels;
        Vec<T> level = 0, derivative = 0;
        each_channel([&](const OneLine<T>& channel) {
            const Vec<T> along = sum_over(channel, [&](auto part) { return part.load(dy) * unit(part); });
            const Vec<T> total = sum_over(channel, [&](auto part) { return part.load(dy); });
            channel.write(sample_sums, along);
            channel.write(sample_sums + channels, total);
            level += weight_of(channel) * total / group.size();
            derivative += weight_of(channel) * along / group.size();
        });
        if (dx == nullptr) return;
        const Vec<T> gain = standard.inverse * standard.scale;
        each_channel([&](const OneLine<T>& channel) {
            // A group of one element has no derivative, but the product below would leave its rounding error.
            const Vec<T> factor = group.size() > 1 ? weight_of(channel) : 0, offset = group.size() > 1 ? level : 0;
            channel.each(
                [=](auto part) { part.store(dx, gain * (part.load(dy) * factor - offset - unit(part) * derivative)); });
        });
    });
}

template <class T>
void rows_adjoint(const Lines& lines, const T* x, const T* weight, const T* statistics, const T* dy, T* dx, T* sums) {
    const Index rows = lines.view.length, length = lines.view.inner;
    const auto run = [=](Index begin, Index end) __attribute__((flatten)) {
        std::fill(sums + begin * 2 * length, sums + end * 2 * length, T{0});
        for (Index i = begin * rows_in_block; i < std::min(rows, end * rows_in_block); ++i) {
            const OneLine<T> row{i, i * length, length};
            const auto standard = Standard<T>::recall(lines, row, statistics);
            const auto unit = [=](auto part) { return standard.unit(part.load(x)); };
            const auto g = [=](auto part) { return part.load(dy) * along_row<T>(weight, part, row.begin, 1); };
            T *dweight = sums + i / rows_in_block * 2 * length, *dbias = dweight + length;
            row.each([=](auto part) {
                const decltype(part) column{part.offset - row.begin, part.count};
                column.store(dweight, column.load(dweight) + part.load(dy) * unit(part));
                column.store(dbias, column.load(dbias) + part.load(dy));
            });
            if (dx == nullptr) continue;
            const Vec<T> level = lines.kind == Lines::Kind::rows ? sum_over(row, g) / length : 0;
            const Vec<T> derivative = sum_over(row, [&](auto part) { return g(part) * unit(part); }) / length;
            const Vec<T> gain = standard.inverse * standard.scale;
            row.each([=](auto part) { part.store(dx, gain * (g(part) - level - unit(part) * derivative)); });
        }
    };
    parallel_for((rows + rows_in_block - 1) / rows_in_block, element_ns * static_cast<double>(rows_in_block * length),
                 run);
}

template <class T>
void normalise_adjoint(const Lines& lines, const T* x, const T* weight, const T* statistics, const T* dy, T* dx,
                       T* sums) {
    const bool grouped = lines.kind == Lines::Kind::groups;
    const auto adjoint = lines.by_rows() ? rows_adjoint<T> : grouped ? groups_adjoint<T> : channels_adjoint<T>;
    adjoint(lines, x, weight, statistics, dy, dx, sums);
}

template <class T>
constexpr NormaliseKernels<T> normalise_kernels{normalise, normalise_adjoint};

}  // namespace
}  // namespace ebb::detail::EBB_SET

EBB_PROVIDE(normalise_kernels<float>)
EBB_PROVIDE(normalise_kernels<double>)
