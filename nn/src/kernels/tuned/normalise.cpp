#include "kernels/normalise.hpp"

#include <algorithm>

#include "ebb/core/detail/base/parallel.hpp"
#include "ebb/core/detail/kernels/simd/lines.hpp"
#include "ebb/core/detail/kernels/simd_math.hpp"
#include "kernels/tuned/columns.hpp"

namespace ebb::detail::EBB_SET {
namespace {

using simd::OneLine, simd::Vec;

constexpr double element_ns = 0.2;

/// One line's statistics, or those of a column in each lane.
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

/// Whether the squares of a line may have left the range of `T`.
template <class T>
EBB_INLINE bool is_unsafe(T spread) {
    return !(spread > simd::by_type<T>(1e-30, 1e-290) && spread < simd::infinity<T>);
}

template <class T>
EBB_INLINE Standard<T> standard_of(const Lines& lines, const OneLine<T>& line, const T* x, T* statistics) {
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

        if (rescaled || !is_unsafe<T>(standard.spread(lines.epsilon).v[0])) break;
        const T least = std::max(std::numeric_limits<T>::min(), static_cast<T>(std::sqrt(lines.epsilon)));
        const Vec<T> size = largest_over(line, least, [&](auto part) { return abs(part.load(x)); });
        const Vec<T> octave = Vec<T>::from_bits(size.bits() & Vec<T>(simd::infinity<T>).bits());
        standard.scale = 2 / octave;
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
EBB_INLINE OneLine<T> channel_line(AxisSplit view, Index i) {
    return {i, i * view.inner, view.inner, view.outer, view.length * view.inner};
}

template <class T>
void for_each_channel(AxisSplit view, const auto& body) {
    const auto run = [&](Index begin, Index end) __attribute__((flatten)) {
        for (Index i = begin; i < end; ++i) body(channel_line<T>(view, i));
    };
    parallel_for(view.length, element_ns * static_cast<double>(view.outer * view.inner), run);
}

/// The tables that `Columns` keeps. The adjoint has two in the place of the shift.
enum Table : unsigned char {
    scales,
    pivots,
    offsets,
    inverses,
    gains,
    shifts,
    levels = shifts,
    derivatives,
    table_count
};

/// Channels whose runs fill less than two vectors are swept as columns.
template <class T>
bool has_short_runs(const Lines& lines) {
    return !lines.by_rows() && lines.kind != Lines::Kind::groups && lines.view.inner < 2 * Vec<T>::lanes;
}

/// Calls `body(columns)` with a range of channels for each thread.
template <class T>
void for_columns(AxisSplit view, const auto& body) {
    constexpr Index step = 2 * Vec<T>::lanes;
    const auto run = [&](Index begin, Index end) __attribute__((flatten)) {
        body(Columns<T>(view, begin * step, std::min(end * step, view.length), table_count));
    };
    parallel_for((view.length + step - 1) / step, element_ns * static_cast<double>(view.outer * view.inner * step),
                 run);
}

/// Spreads the channels' statistics over their columns, and their weights.
template <class T>
EBB_INLINE void set_standards(const Columns<T>& columns, const Lines& lines, const T* statistics, const T* weight) {
    const auto kept = [&](Statistic which) {
        return [row = statistics + which * lines.view.length](Index i) { return row[i]; };
    };
    const auto inverse = [&](Index i) {
        return Standard<T>::recall(lines, OneLine<T>{i, 0, 0}, statistics).inverse.v[0];
    };
    columns.set(scales, kept(line_scale));
    columns.set(pivots, kept(line_pivot));
    columns.set(offsets, kept(line_offset));
    columns.set(inverses, inverse);
    columns.set(gains, [&](Index i) { return weight != nullptr ? weight[i] : 1; });
}

template <class T>
EBB_INLINE Standard<T> standard_at(const Columns<T>& columns, auto column) {
    return {columns.get(scales, column), columns.get(pivots, column), columns.get(offsets, column), 0,
            columns.get(inverses, column)};
}

template <class T>
[[gnu::noinline]] void measure_channel(const Lines& lines, Index i, const T* x, T* statistics) {
    standard_of(lines, channel_line<T>(lines.view, i), x, statistics);
}

template <class T>
EBB_INLINE void measure_columns(const Columns<T>& columns, const Lines& lines, const T* x, T* statistics) {
    const auto kept = [&](Statistic which, Index i) -> T& { return statistics[which * lines.view.length + i]; };
    const auto size = static_cast<double>(lines.view.outer * lines.view.inner);
    columns.set(pivots, [&](Index i) { return kept(line_pivot, i) = x[i * lines.view.inner]; });
    const auto from_pivot = [&](auto column) {
        return [x, pivot = columns.get(pivots, column)](auto part) { return std::array{part.load(x) - pivot}; };
    };
    columns.template sum<1>(from_pivot,
                            [&](Index i, auto sums) { kept(line_offset, i) = static_cast<T>(sums[0] / size); });
    columns.set(offsets, [&](Index i) { return kept(line_offset, i); });
    const auto squares = [&](auto column) {
        return [shifted = from_pivot(column), offset = columns.get(offsets, column)](auto part) {
            return std::array{math::square(shifted(part)[0] - offset)};
        };
    };
    columns.template sum<1>(squares, [&](Index i, auto sums) {
        kept(line_scale, i) = 1;
        kept(line_variance, i) = static_cast<T>(sums[0] / size);
        if (is_unsafe(static_cast<T>(kept(line_variance, i) + lines.epsilon))) measure_channel(lines, i, x, statistics);
    });
}

template <class T>
void normalise_columns(const Lines& lines, const T* x, const T* weight, const T* bias, T* statistics, T* y) {
    for_columns<T>(lines.view, [=](const Columns<T>& columns) {
        if (lines.kind == Lines::Kind::channels) measure_columns(columns, lines, x, statistics);
        set_standards(columns, lines, statistics, weight);
        columns.set(shifts, [&](Index i) { return bias != nullptr ? bias[i] : 0; });
        columns.sweep([&](auto column, auto each) {
            const Standard<T> standard = standard_at(columns, column);
            const Vec<T> gain = standard.inverse * columns.get(gains, column), shift = columns.get(shifts, column);
            each([=](auto part) { part.store(y, standard.centred(part.load(x)) * gain + shift); });
        });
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
    if (has_short_runs<T>(lines)) return normalise_columns(lines, x, weight, bias, statistics, y);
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
void columns_adjoint(const Lines& lines, const T* x, const T* weight, const T* statistics, const T* dy, T* dx,
                     T* sums) {
    const bool given = lines.kind == Lines::Kind::given_channels;
    const auto size = static_cast<T>(lines.view.outer * lines.view.inner);
    T *const along = sums, *const totals = sums + lines.view.length;
    for_columns<T>(lines.view, [=](const Columns<T>& columns) {
        set_standards(columns, lines, statistics, weight);
        const auto terms = [&](auto column) {
            return [=, standard = standard_at(columns, column)](auto part) {
                return std::array{part.load(dy) * standard.unit(part.load(x)), part.load(dy)};
            };
        };
        columns.template sum<2>(terms, [&](Index i, auto found) {
            along[i] = static_cast<T>(found[0]);
            totals[i] = static_cast<T>(found[1]);
        });
        if (dx == nullptr) return;
        columns.set(levels, [&](Index i) { return totals[i] / size; });
        columns.set(derivatives, [&](Index i) { return along[i] / size; });
        columns.sweep([&](auto column, auto each) {
            const Standard<T> standard = standard_at(columns, column);
            const Vec<T> gain = standard.inverse * standard.scale * columns.get(gains, column);
            const Vec<T> level = columns.get(levels, column), derivative = columns.get(derivatives, column);
            each([=](auto part) {
                const Vec<T> own = part.load(dy);
                part.store(dx, gain * (given ? own : own - level - standard.unit(part.load(x)) * derivative));
            });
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
    if (has_short_runs<T>(lines)) return columns_adjoint(lines, x, weight, statistics, dy, dx, sums);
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
