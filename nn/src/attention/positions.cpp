#include "attention/attend.hpp"
#include "ebb/core/create.hpp"
#include "ebb/core/detail/base/parallel.hpp"
#include "ebb/core/detail/base/require.hpp"
#include "ebb/core/detail/ops/apply.hpp"
#include "ebb/core/indexing.hpp"
#include "ebb/core/math.hpp"

namespace ebb {
namespace detail {
namespace {

Tensor frequencies_of(const char* op, Index width, double base) {
    require_positive(op, "base", base);
    return pow(base, arange((width + 1) / 2, f64) * (-2 / static_cast<double>(std::max<Index>(width, 1))));
}

/// [..., pairs] for `positions` [...], in f64: in f32 the angles of late positions would lose their fractions.
Tensor angles_at(const Tensor& positions, Index start, const Tensor& frequencies) {
    return unsqueeze(cast(positions, f64) + static_cast<double>(start), positions.rank()) * cast(frequencies, f64);
}

void require_frequencies(const Tensor& frequencies, Index width) {
    if (!is_floating(frequencies.dtype()) || frequencies.shape() != Shape{width / 2}) {
        fail("rotary: expected f32 or f64 .frequencies of shape [{}] for the width {}, got {} {}", width / 2, width,
             frequencies.dtype(), frequencies.shape());
    }
    if (is_tracked(frequencies)) fail("rotary: the .frequencies have no gradient; give stop_gradient of them");
}

/// `positions` with an axis for each of `x` but the last.
Tensor checked_positions(Tensor positions, const Tensor& x) {
    const bool each_sample = x.rank() > 2 && positions.shape() == Shape{x.shape(0), x.shape(-2)};
    if (!is_integral(positions.dtype()) || (!each_sample && positions.shape() != Shape{x.shape(-2)})) {
        fail("rotary: expected integer .positions of shape [length] or [batch, length] for the input {}, got {} {}",
             x.shape(), positions.dtype(), positions.shape());
    }
    while (each_sample && positions.rank() < x.rank() - 1) positions = unsqueeze(std::move(positions), 1);
    return positions;
}

/// Its adjoint is the opposite turn.
struct Rotate {
    static constexpr const char* name = "rotary";
    Index heads;
    bool interleaved;
    Tensor cosines, sines;  ///< [length, pairs], or [batch, 1..., length, pairs]

    void list(Attributes& attributes) const {
        attributes.add("heads", heads).add("interleaved", interleaved).add("cosines", cosines).add("sines", sines);
    }

    void compute(Tensor& y, const Tensor& x) const {
        if (x.size() == 0) return;
        const Index length = x.shape(-2), pairs = sines.shape(-1), columns = x.shape(-1), turned = 2 * heads * pairs;
        const Index rows = x.size() / columns, rows_a_table = sines.rank() == 2 ? rows : rows / x.shape(0);
        with_float_type(x.dtype(), [&]<class T>(T) {
            const auto turn_row = [&](Index row) {
                const Index angle = (row / rows_a_table * length + row % length) * pairs;
                const T *from = in<T>(x) + row * columns, *cosine = in<T>(cosines) + angle,
                        *sine = in<T>(sines) + angle;
                T* to = out<T>(y) + row * columns;
                const auto turn = [=](Index i, Index first, Index second) {
                    to[first] = from[first] * cosine[i] - from[second] * sine[i];
                    to[second] = from[first] * sine[i] + from[second] * cosine[i];
                };
                for (Index head = 0; head < turned; head += 2 * pairs) {
                    if (interleaved) {
#pragma omp simd
                        for (Index i = 0; i < pairs; ++i) turn(i, head + 2 * i, head + 2 * i + 1);
                    } else {
#pragma omp simd
                        for (Index i = 0; i < pairs; ++i) turn(i, head + i, head + pairs + i);
                    }
                }
                std::copy(from + turned, from + columns, to + turned);
            };
            parallel_for(rows, 0.3 * static_cast<double>(columns), [&](Index begin, Index end) {
                for (Index row = begin; row < end; ++row) turn_row(row);
            });
        });
    }

    void backward(Backward& back, const Tensor& dy) const {
        back.add(0, apply(Rotate{heads, interleaved, cosines, -sines}, dy));
    }
};

}  // namespace

Tensor rotate_heads(const Tensor& x, Index heads, Index width, const RotaryOptions& options) {
    if (options.frequencies) require_frequencies(*options.frequencies, width);
    const Tensor angles = angles_at(
        options.positions ? checked_positions(*options.positions, x) : arange(x.shape(-2), f64), options.start,
        options.frequencies ? *options.frequencies : frequencies_of(Rotate::name, width, options.base));
    return apply(Rotate{heads, options.interleaved, cast(cos(angles), x.dtype()), cast(sin(angles), x.dtype())}, x);
}

}  // namespace detail

using namespace detail;

Tensor rotary(const Tensor& x, const RotaryOptions& options) {
    require_floating(Rotate::name, x);
    if (x.rank() < 2 || x.shape(-1) % 2 != 0) {
        fail("rotary: expected the shape [..., length, width] with an even width, got {}", x.shape());
    }
    if (options.heads < 1 || x.shape(-1) / 2 % options.heads != 0) {
        fail("rotary: expected .heads that divide the last axis of {} into even widths, got {}", x.shape(),
             options.heads);
    }
    return rotate_heads(x, options.heads, x.shape(-1) / options.heads, options);
}

Tensor sinusoidal_positions(Index length, Index width, const SinusoidalOptions& options) {
    constexpr const char* op = "sinusoidal_positions";
    require_at_least(op, "a length", length, 0);
    require_at_least(op, "a width", width, 0);
    if (!is_floating(options.dtype)) not_floating(op, options.dtype);
    const Tensor angles = angles_at(arange(length, f64), options.start, frequencies_of(op, width, options.base));
    const Tensor pairs = stack({cast(sin(angles), options.dtype), cast(cos(angles), options.dtype)}, 2);
    return slice(reshape(pairs, {length, 2 * angles.shape(1)}), 1, 0, width);
}

}  // namespace ebb
