#include "ebb/nn/initialisers.hpp"

#include <algorithm>
#include <cmath>

#include "ebb/core/layout.hpp"
#include "ebb/core/linalg.hpp"
#include "ebb/core/math.hpp"

namespace ebb {

using namespace detail;

namespace {

void require_float_dtype(const char* name, DType dtype) {
    if (!is_floating(dtype)) fail("{}: expected the dtype f32 or f64, got {}", name, dtype);
}

/// The number of inputs of each output.
Index fan_in(const char* name, const Shape& shape, DType dtype) {
    require_float_dtype(name, dtype);
    if (shape.rank() < 2) fail("{}: expected a shape [out, in, ...], got {}", name, shape);
    return element_count(sub_shape(shape, 1, shape.rank()));
}

enum class Distribution { uniform, normal };

/// The variance is gain / (fan-in + fan-out), or gain / fan-in.
struct Scaling {
    double gain;
    bool both_fans;
};
constexpr Scaling glorot{2, true}, kaiming{2, false}, lecun{1, false};

Tensor scaled_draws(const char* name, Scaling scaling, Distribution distribution, const Shape& shape, DType dtype,
                    Rng& rng) {
    Index fan = fan_in(name, shape, dtype);
    const Index count = element_count(shape);
    if (count == 0) return uninitialised(shape, dtype);
    if (scaling.both_fans) fan += count / shape[1];
    const double deviation = std::sqrt(scaling.gain / static_cast<double>(fan));
    if (distribution == Distribution::normal) return randn(shape, dtype, rng) * deviation;
    const double bound = std::numbers::sqrt3 * deviation;
    return uniform(shape, -bound, bound, dtype, rng);
}

}  // namespace

#define EBB_INITIALISER(scaling, distribution)                                                                   \
    Tensor scaling##_##distribution(const Shape& shape, DType dtype, Rng& rng) {                                 \
        return scaled_draws(#scaling "_" #distribution, scaling, Distribution::distribution, shape, dtype, rng); \
    }
EBB_INITIALISER(glorot, uniform)
EBB_INITIALISER(glorot, normal)
EBB_INITIALISER(kaiming, uniform)
EBB_INITIALISER(kaiming, normal)
EBB_INITIALISER(lecun, uniform)
EBB_INITIALISER(lecun, normal)
#undef EBB_INITIALISER

Tensor orthogonal(const Shape& shape, DType dtype, Rng& rng) {
    const Index columns = fan_in("orthogonal", shape, dtype), rows = shape[0];
    const Index count = std::min(rows, columns), length = std::max(rows, columns);
    if (count == 0) return uninitialised(shape, dtype);
    // The factor of a Gaussian matrix is uniformly random, since the diagonal of r is never negative.
    const Tensor basis = qr(transpose(randn({count, length}, f64, rng))).q;
    return cast(reshape(rows <= columns ? transpose(basis) : basis, shape), dtype);
}

Tensor truncated_normal(const Shape& shape, DType dtype, Rng& rng) {
    require_float_dtype("truncated_normal", dtype);
    Tensor draws = randn(shape, dtype, rng);
    with_float_type(dtype, [&]<class T>(T) {
        for (T& draw : std::span(out<T>(draws), draws.size())) {
            while (std::abs(draw) > 2) draw = static_cast<T>(rng.normal());
        }
    });
    return draws;
}

}  // namespace ebb
