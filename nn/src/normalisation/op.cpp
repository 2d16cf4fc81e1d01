#include "ebb/nn/detail/normalise.hpp"

#include "ebb/core/create.hpp"
#include "ebb/core/detail/ops/apply.hpp"
#include "ebb/core/indexing.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/reduce.hpp"
#include "kernels/normalise.hpp"

namespace ebb::detail {
namespace {

using Kind = Lines::Kind;

template <class T>
const T* in_or_null(const Tensor& x) {
    return x.size() != 0 ? in<T>(x) : nullptr;
}

/// Its inputs are x, the weight and the bias. One that is absent has no elements.
struct Normalise {
    const char* name;
    Lines lines;
    Tensor statistics;
    const Moments* moments = nullptr;  ///< Those that were given. Valid only until the op has run.
    Tensor x = {}, weight = {};

    void list(Attributes& attributes) const {
        attributes.add_number("epsilon", lines.epsilon).add("length", lines.view.inner);
        if (lines.kind == Kind::groups) attributes.add("groups", lines.groups);
        if (moments != nullptr) attributes.add("mean", moments->mean).add("variance", moments->variance);
    }
    void compute(Tensor& y, const Tensor& input, const Tensor& gain, const Tensor& bias) {
        with_float_type(y.dtype(), [&]<class T>(T) {
            tuned<NormaliseKernels<T>>().forward(lines, in<T>(input), in_or_null<T>(gain), in_or_null<T>(bias),
                                                 out<T>(statistics), out<T>(y));
        });
    }

    void save(Needs, const Tensor&, const Tensor& input, const Tensor& gain, const Tensor&) {
        x = input;
        weight = gain;
    }

    void backward(Backward& back, Tensor& dy) const {
        const Index blocks = (lines.view.length + rows_in_block - 1) / rows_in_block;
        Tensor dx = !back.needs(0) ? Tensor{} : is_unique(dy) ? stop_gradient(dy) : uninitialised_like(dy, dy.dtype());
        Tensor sums = uninitialised(lines.by_rows()              ? Shape{blocks, 2, lines.view.inner}
                                    : lines.kind == Kind::groups ? Shape{x.shape(0), 2, x.shape(1)}
                                                                 : Shape{2, lines.view.length},
                                    dy.dtype());
        with_float_type(dy.dtype(), [&]<class T>(T) {
            tuned<NormaliseKernels<T>>().backward(lines, in<T>(x), in_or_null<T>(weight), in<T>(statistics), in<T>(dy),
                                                  back.needs(0) ? out<T>(dx) : nullptr, out<T>(sums));
        });
        if (sums.rank() == 3) sums = sum(sums, 0);
        dy = {};  // so that whoever gets dx may write into it too
        back.add(0, std::move(dx));
        if (back.needs(1)) back.add(1, row(sums, 0));
        if (back.needs(2)) back.add(2, row(sums, 1));
    }

    void backward_in_ops(Backward& back, const Tensor& adjoint) const {
        const Shape shape{lines.view.outer, lines.view.length, lines.view.inner};
        // A group is a line, but its weights go by channel.
        const Shape weighted = lines.kind == Kind::groups ? Shape{x.shape(0), x.shape(1), lines.pixels} : shape;
        const Shape per_weight = lines.by_rows() ? Shape{lines.view.inner} : Shape{weighted[1], 1};
        const auto average = [](const Tensor& terms) { return mean(terms, {0, 2}, {.keep_dims = true}); };
        const auto kept = [&](Statistic which) { return unsqueeze(row(statistics, which), 1); };
        const bool given = lines.kind == Kind::given_channels, centres = !given && lines.kind != Kind::uncentred_rows;

        const Tensor dy = reshape(adjoint, weighted), scale = kept(line_scale);
        Tensor centred = reshape(x, shape) * scale - kept(line_pivot);
        if (centres) centred -= average(centred);
        const Tensor deviation =
            sqrt((given ? kept(line_variance) : average(square(centred))) + lines.epsilon * scale * scale);
        const Tensor unit = centred / deviation;
        if (back.needs(0)) {
            const Tensor g = reshape(weight.size() != 0 ? dy * reshape(weight, per_weight) : dy, shape);
            const Tensor level = centres ? g - average(g) : g;
            back.add(0, (given ? level : level - unit * average(g * unit)) / deviation * scale);
        }
        if (back.needs(1)) back.add(1, sum_to(dy * reshape(unit, weighted), per_weight));
        if (back.needs(2)) back.add(2, sum_to(dy, per_weight));
    }
};

Tensor normalised(Normalise op, const Tensor& x, const Tensor* weight, const Tensor* bias) {
    const Tensor absent;
    return apply(std::move(op), x, weight != nullptr ? *weight : absent, bias != nullptr ? *bias : absent);
}

/// The mean and the variance of each line.
Moments moments_of(const Tensor& statistics) {
    const Index count = statistics.shape(1);
    Moments moments{uninitialised({count}, statistics.dtype()), uninitialised({count}, statistics.dtype())};
    with_float_type(statistics.dtype(), [&]<class T>(T) {
        for (Index i = 0; i < count; ++i) {
            const auto kept = [&](Statistic which) { return in<T>(statistics)[which * count + i]; };
            out<T>(moments.mean)[i] = (kept(line_pivot) + kept(line_offset)) / kept(line_scale);
            out<T>(moments.variance)[i] = kept(line_variance) / kept(line_scale) / kept(line_scale);
        }
    });
    return moments;
}

}  // namespace

Tensor normalise_rows(const Tensor& x, Index length, bool centred, double epsilon, const Tensor* weight,
                      const Tensor* bias) {
    const Lines lines{centred ? Kind::rows : Kind::uncentred_rows, {1, x.size() / length, length}, epsilon};
    Tensor statistics = uninitialised({Index{statistic_count}, lines.view.length}, x.dtype());
    return normalised({centred ? "LayerNorm" : "RmsNorm", lines, std::move(statistics)}, x, weight, bias);
}

Tensor normalise_channels(const Tensor& x, Moments& moments, bool measure, double epsilon, const Tensor* weight,
                          const Tensor* bias) {
    const Lines lines{measure ? Kind::channels : Kind::given_channels, split_at(x.shape(), 1, 2), epsilon};
    const Index channels = lines.view.length;
    Tensor statistics = uninitialised({Index{statistic_count}, channels}, x.dtype());
    if (!measure) {
        with_float_type(x.dtype(), [&]<class T>(T) {
            const auto kept = [&](Statistic which) { return out<T>(statistics) + which * channels; };
            std::fill_n(kept(line_scale), channels, 1);
            std::copy_n(in<T>(moments.mean), channels, kept(line_pivot));
            std::fill_n(kept(line_offset), channels, 0);
            std::copy_n(in<T>(moments.variance), channels, kept(line_variance));
        });
    }
    Tensor y = normalised({"BatchNorm", lines, statistics, measure ? nullptr : &moments}, x, weight, bias);
    if (measure) moments = moments_of(statistics);
    return y;
}

Tensor normalise_groups(const char* name, const Tensor& x, Index groups, Moments* moments, double epsilon,
                        const Tensor* weight, const Tensor* bias) {
    const auto [batch, channels, pixels] = split_at(x.shape(), 1, 2);
    if (pixels == 0) return x;
    const Lines lines{Kind::groups, {1, batch * groups, channels / groups * pixels}, epsilon, groups, pixels};
    const Tensor statistics = uninitialised({Index{statistic_count}, lines.view.length}, x.dtype());
    Tensor y = normalised({name, lines, statistics}, x, weight, bias);
    if (moments != nullptr) *moments = moments_of(statistics);
    return y;
}

}  // namespace ebb::detail
