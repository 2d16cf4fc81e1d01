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

/// [length, pairs], in f64: in f32 the angles of late positions would lose their fractions.
Tensor angles_of(const char* op, Index start, Index length, Index width, double base) {
    require_positive(op, "base", base);
    const Tensor rates =
        pow(base, arange((width + 1) / 2, f64) * (-2 / static_cast<double>(std::max<Index>(width, 1))));
    return unsqueeze(arange(length, f64) + static_cast<double>(start), 1) * rates;
}

/// Its adjoint is the opposite turn.
struct Rotate {
    static constexpr const char* name = "rotary";
    Index heads;
    bool interleaved;
    Tensor cosines, sines;  ///< [length, pairs]

    void list(Attributes& attributes) const {
        attributes.add("heads", heads).add("interleaved", interleaved).add("cosines", cosines).add("sines", sines);
    }

    void compute(Tensor& y, const Tensor& x) const {
        const Index length = sines.shape(0), pairs = sines.shape(1), columns = x.shape(-1), turned = 2 * heads * pairs;
        with_float_type(x.dtype(), [&]<class T>(T) {
            const auto turn_row = [&](Index row) {
                const T *from = in<T>(x) + row * columns, *cosine = in<T>(cosines) + row % length * pairs,
                        *sine = in<T>(sines) + row % length * pairs;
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
            parallel_for(x.size() / std::max<Index>(columns, 1), 0.3 * static_cast<double>(columns),
                         [&](Index begin, Index end) {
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
    const Tensor angles = angles_of(Rotate::name, options.start, x.shape(-2), width, options.base);
    return apply(Rotate{heads, options.interleaved, cast(cos(angles), x.dtype()), cast(sin(angles), x.dtype())}, x);
}

}  // namespace detail

using namespace detail;

Tensor rotary(const Tensor& x, const RotaryOptions& options) {
    require_floating(Rotate::name, x);
    if (x.rank() < 2 || x.shape(-1) % 2 != 0) {
        fail("rotary: expected the shape [..., length, width] with an even width, got {}", x.shape());
    }
    return rotate_heads(x, 1, x.shape(-1), options);
}

Tensor sinusoidal_positions(Index length, Index width, const SinusoidalOptions& options) {
    constexpr const char* op = "sinusoidal_positions";
    require_at_least(op, "a length", length, 0);
    require_at_least(op, "a width", width, 0);
    if (!is_floating(options.dtype)) not_floating(op, options.dtype);
    const Tensor angles = angles_of(op, options.start, length, width, options.base);
    const Tensor pairs = reshape(stack({sin(angles), cos(angles)}, 2), {length, 2 * angles.shape(1)});
    return cast(slice(pairs, 1, 0, width), options.dtype);
}

}  // namespace ebb
