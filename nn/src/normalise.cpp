#include "normalise.hpp"

#include <algorithm>

#include "ebb/core/create.hpp"
#include "ebb/core/detail/parallel.hpp"
#include "ebb/core/detail/simd_math.hpp"
#include "ebb/core/detail/track.hpp"
#include "ebb/core/indexing.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/reduce.hpp"

namespace ebb::detail {
namespace {

using simd::Vec;

constexpr double nanoseconds_each = 0.2;

/// Sums in runs, and adds up the runs with Kahan's correction, so that the error does not grow with the length.
template <class T>
class Total {
public:
    EBB_INLINE void add(Vec<T> x) {
        run_ += x;
        if (++pending_ < 64) return;
        const Vec<T> sum = sum_ + run_;
        run_ -= sum - sum_;
        sum_ = sum;
        pending_ = 0;
    }
    EBB_INLINE Vec<T> result() const { return sum_ + run_; }

private:
    Vec<T> run_ = 0, sum_ = 0;
    int pending_ = 0;
};

// A group is the elements that share their statistics. It visits them a vector at a time, and holds each statistic in
// a vector too, so that one kernel serves both kinds.

/// One channel of [outer, channels, inner]. A statistic is the same in every lane.
template <class T>
struct OneChannel {
    AxisSplit view;
    Index channel;

    EBB_INLINE void each(auto body) const {
        for (Index i = 0; i < view.outer; ++i) {
            const Index begin = (i * view.length + channel) * view.inner;
            simd::for_each_part<T>(begin, begin + view.inner, body);
        }
    }
    EBB_INLINE Vec<T> combine(Vec<T> lanes) const { return sum_lanes(lanes); }
    EBB_INLINE Vec<T> read(const T* statistics) const { return statistics[channel]; }
    EBB_INLINE void write(T* statistics, Vec<T> x) const { statistics[channel] = x.v[0]; }
};

/// Neighbouring channels of [outer, channels, 1], one in each lane.
template <class T>
struct ChannelLanes {
    AxisSplit view;
    simd::Part<T, false> channels;

    EBB_INLINE void each(auto body) const {
        for (Index i = 0; i < view.outer; ++i)
            body(simd::Part<T, false>{i * view.length + channels.offset, channels.count});
    }
    EBB_INLINE Vec<T> combine(Vec<T> lanes) const { return lanes; }
    EBB_INLINE Vec<T> read(const T* statistics) const { return channels.load(statistics); }
    EBB_INLINE void write(T* statistics, Vec<T> x) const { channels.store(statistics, x); }
};

template <template <class> class Group, class T>
EBB_INLINE Vec<T> sum_over(const Group<T>& group, auto term) {
    Total<T> total;
    group.each([&](auto part) { total.add(part.pad(term(part), 0)); });
    return group.combine(total.result());
}

template <class Group>
EBB_INLINE auto mean_over(const Group& group, auto term) {
    return sum_over(group, term) / (group.view.outer * group.view.inner);
}

template <class T>
void for_each_channel(AxisSplit view, const auto& body) {
    constexpr Index lanes = Vec<T>::lanes;
    const Index step = view.inner == 1 ? lanes : 1;
    const double nanoseconds = nanoseconds_each * static_cast<double>(view.outer * view.inner * step);
    parallel_for((view.length + step - 1) / step, nanoseconds, [&](Index begin, Index end) {
        for (Index i = begin * step; i < end * step; i += step) {
            view.inner == 1 ? body(ChannelLanes<T>{view, {i, std::min(lanes, view.length - i)}})
                            : body(OneChannel<T>{view, i});
        }
    });
}

template <class T>
const T* in_or_null(const Tensor* x) {
    return x != nullptr && x->size() != 0 ? in<T>(*x) : nullptr;
}

/// What the rule keeps. `view` is [1, rows, length] for rows.
struct Normalisation {
    enum class Kind : unsigned char { rows, uncentred_rows, channels, given_channels };

    Kind kind;
    AxisSplit view;
    double epsilon;
    Tensor x, weight;
    Moments moments;

    bool by_rows() const { return kind == Kind::rows || kind == Kind::uncentred_rows; }

    /// The mean and 1 / deviation of a group, measured first unless they are given.
    template <template <class> class Group, class T>
    EBB_INLINE std::pair<Vec<T>, Vec<T>> measure(const Group<T>& group, const T* from) {
        if (kind == Kind::given_channels) return recall(group);
        Vec<T> mean = 0;
        if (kind != Kind::uncentred_rows) mean = mean_over(group, [&](auto part) { return part.load(from); });
        const Vec<T> variance = mean_over(group, [&](auto part) { return math::square(part.load(from) - mean); });
        group.write(out<T>(moments.mean), mean);
        group.write(out<T>(moments.variance), variance);
        return {mean, 1 / sqrt(variance + epsilon)};
    }

    template <template <class> class Group, class T>
    EBB_INLINE std::pair<Vec<T>, Vec<T>> recall(const Group<T>& group) const {
        return {group.read(in<T>(moments.mean)), 1 / sqrt(group.read(in<T>(moments.variance)) + epsilon)};
    }
};

/// A row's weight or bias for the elements of `part`, or `absent`.
template <class T>
EBB_INLINE Vec<T> along_row(const T* values, auto part, Index row_begin, T absent) {
    part.offset -= row_begin;
    return values != nullptr ? part.load(values) : absent;
}

template <class T>
void forward(Normalisation& op, const Tensor* bias_given, T* y) {
    const T *x = in<T>(op.x), *weight = in_or_null<T>(&op.weight), *bias = in_or_null<T>(bias_given);
    const AxisSplit view = op.view;
    if (!op.by_rows()) {
        return for_each_channel<T>(view, [&](const auto& group) {
            const auto standard = op.measure(group, x);
            const Vec<T> mean = standard.first, gain = standard.second * (weight != nullptr ? group.read(weight) : 1);
            const Vec<T> shift = bias != nullptr ? group.read(bias) : 0;
            group.each([=](auto part) { part.store(y, (part.load(x) - mean) * gain + shift); });
        });
    }
    parallel_for(view.length, nanoseconds_each * static_cast<double>(view.inner), [&](Index begin, Index end) {
        for (OneChannel<T> row{{1, view.length, view.inner}, begin}; row.channel < end; ++row.channel) {
            const auto standard = op.measure(row, x);
            row.each([=, first = row.channel * view.inner](auto part) {
                const Vec<T> unit = (part.load(x) - standard.first) * standard.second;
                part.store(y, unit * along_row<T>(weight, part, first, 1) + along_row<T>(bias, part, first, 0));
            });
        }
    });
}

// With u the normalised input and g = dy weight, dx = (g - mean(g) - u mean(g u)) / deviation.

/// Writes `dx` unless it is null. Returns the adjoints of the weight and of the bias, as two rows.
template <class T>
Tensor channels_backward(const Normalisation& op, const T* dy, T* dx) {
    const T *x = in<T>(op.x), *weight = in_or_null<T>(&op.weight);
    Tensor sums = uninitialised({2, op.view.length}, dtype_of<T>);
    T *dweight = out<T>(sums), *dbias = dweight + op.view.length;
    const bool given = op.kind == Normalisation::Kind::given_channels;
    for_each_channel<T>(op.view, [&](const auto& group) {
        const auto standard = op.recall(group);
        const auto unit = [=](auto part) { return (part.load(x) - standard.first) * standard.second; };
        const Vec<T> along = sum_over(group, [&](auto part) { return part.load(dy) * unit(part); });
        const Vec<T> total = sum_over(group, [&](auto part) { return part.load(dy); });
        group.write(dweight, along);
        group.write(dbias, total);
        if (dx == nullptr) return;
        const Vec<T> gain = standard.second * (weight != nullptr ? group.read(weight) : 1);
        const Vec<T> level = total / (op.view.outer * op.view.inner), slope = along / (op.view.outer * op.view.inner);
        group.each([=](auto part) {
            part.store(dx, gain * (given ? part.load(dy) : part.load(dy) - level - unit(part) * slope));
        });
    });
    return sums;
}

/// The same for rows. Each block of rows has sums of its own, so that no result depends on the thread count.
template <class T>
Tensor rows_backward(const Normalisation& op, const T* dy, T* dx) {
    constexpr Index block = 32;
    const T *x = in<T>(op.x), *weight = in_or_null<T>(&op.weight);
    const Index rows = op.view.length, length = op.view.inner, blocks = (rows + block - 1) / block;
    Tensor sums = zeros({blocks, 2, length}, dtype_of<T>);
    T* all_sums = sums.mutable_data<T>().data();
    parallel_for(blocks, nanoseconds_each * static_cast<double>(block * length), [&](Index begin, Index end) {
        for (OneChannel<T> row{{1, rows, length}, begin * block}; row.channel < std::min(rows, end * block);
             ++row.channel) {
            const Index first = row.channel * length;
            const auto standard = op.recall(row);
            const auto unit = [=](auto part) { return (part.load(x) - standard.first) * standard.second; };
            const auto g = [=](auto part) { return part.load(dy) * along_row<T>(weight, part, first, 1); };
            T *dweight = all_sums + row.channel / block * 2 * length, *dbias = dweight + length;
            row.each([=](auto part) {
                const decltype(part) column{part.offset - first, part.count};
                column.store(dweight, column.load(dweight) + part.load(dy) * unit(part));
                column.store(dbias, column.load(dbias) + part.load(dy));
            });
            if (dx == nullptr) continue;
            const Vec<T> level = op.kind == Normalisation::Kind::rows ? mean_over(row, g) : 0;
            const Vec<T> slope = mean_over(row, [&](auto part) { return g(part) * unit(part); });
            row.each([=](auto part) { part.store(dx, standard.second * (g(part) - level - unit(part) * slope)); });
        }
    });
    return sum(sums, 0);
}

void fused_rule(const Normalisation& op, Backward& back, const Tensor& dy) {
    const bool needs_dx = back.needs(0);
    Tensor dx = needs_dx ? uninitialised(dy.shape(), dy.dtype()) : Tensor{};
    const Tensor sums = with_float_type(dy.dtype(), [&]<class T>(T) {
        return (op.by_rows() ? rows_backward<T> : channels_backward<T>)(op, in<T>(dy), needs_dx ? out<T>(dx) : nullptr);
    });
    if (needs_dx) back.add(0, std::move(dx));
    if (back.needs(1)) back.add(1, row(sums, 0));
    if (back.needs(2)) back.add(2, row(sums, 1));
}

/// The same in ordinary ops, which an outer gradient can differentiate.
void recorded_rule(const Normalisation& op, Backward& back, const Tensor& adjoint) {
    using Kind = Normalisation::Kind;
    const Shape shape{op.view.outer, op.view.length, op.view.inner};
    const Shape per_weight = op.by_rows() ? Shape{op.view.inner} : Shape{op.view.length, 1};
    const auto average = [](const Tensor& x) { return mean(x, {0, 2}, {.keep_dims = true}); };
    const bool given = op.kind == Kind::given_channels, centred = op.kind != Kind::uncentred_rows;

    const Tensor dy = reshape(adjoint, shape);
    Tensor x = reshape(op.x, shape);
    if (centred) x -= given ? reshape(op.moments.mean, per_weight) : average(x);
    const Tensor deviation = sqrt((given ? reshape(op.moments.variance, per_weight) : average(x * x)) + op.epsilon);
    const Tensor unit = x / deviation;
    if (back.needs(0)) {
        const Tensor g = op.weight.size() != 0 ? dy * reshape(op.weight, per_weight) : dy;
        const Tensor level = centred && !given ? g - average(g) : g;
        back.add(0, (given ? level : level - unit * average(g * unit)) / deviation);
    }
    if (back.needs(1)) back.add(1, sum_to(dy * unit, per_weight));
    if (back.needs(2)) back.add(2, sum_to(dy, per_weight));
}

Tensor run(const char* name, Normalisation& op, const Tensor* bias) {
    if (op.kind != Normalisation::Kind::given_channels) {
        op.moments = {uninitialised({op.view.length}, op.x.dtype()), uninitialised({op.view.length}, op.x.dtype())};
    }
    Tensor y = uninitialised(op.x.shape(), op.x.dtype());
    with_float_type(y.dtype(), [&]<class T>(T) { forward(op, bias, out<T>(y)); });
    const Tensor absent;
    if (auto node = track(name, y, op.x, op.weight, bias != nullptr ? *bias : absent)) {
        node.rule([op](Backward& back, const Tensor& dy) {
            (Backward::recording() ? recorded_rule : fused_rule)(op, back, dy);
        });
    }
    return y;
}

}  // namespace

Tensor normalise_rows(const Tensor& x, Index length, bool centred, double epsilon, const Tensor* weight,
                      const Tensor* bias) {
    using Kind = Normalisation::Kind;
    Normalisation op{centred ? Kind::rows : Kind::uncentred_rows,
                     {1, x.size() / length, length},
                     epsilon,
                     x,
                     weight != nullptr ? *weight : Tensor{},
                     {}};
    return run(centred ? "LayerNorm" : "RmsNorm", op, bias);
}

Tensor normalise_channels(const Tensor& x, Moments& moments, bool measure, double epsilon, const Tensor* weight,
                          const Tensor* bias) {
    using Kind = Normalisation::Kind;
    Normalisation op{measure ? Kind::channels : Kind::given_channels, split_at(x.shape(), 1, 2), epsilon, x,
                     weight != nullptr ? *weight : Tensor{},          std::move(moments)};
    Tensor y = run("BatchNorm", op, bias);
    moments = std::move(op.moments);
    return y;
}

}  // namespace ebb::detail
