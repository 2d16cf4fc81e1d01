#include "ebb/core/create.hpp"

#include <numeric>

#include "ebb/core/detail/pool.hpp"
#include "ebb/core/detail/track.hpp"
#include "ebb/core/reduce.hpp"
#include "kernels/copy.hpp"
#include "storage.hpp"

namespace ebb {

using namespace detail;

namespace {

/// Throws where an integer dtype would drop a gradient.
void require_constant(const char* op, const Real& x, DType dtype) {
    if (is_tracked(x)) fail("{}: a Real that is being differentiated needs f32 or f64, got {}", op, dtype);
}

}  // namespace

Tensor full(const Shape& shape, const Real& fill, DType dtype) {
    Tensor y = uninitialised(shape, dtype);
    if (!is_floating(dtype)) {
        require_constant("full", fill, dtype);
        const Tensor converted = cast(full({}, fill, f64), dtype);
        with_type(dtype, [&]<class T>(T) { detail::fill(out<T>(y), y.size(), *in<T>(converted)); });
        return y;
    }
    with_float_type(dtype, [&]<class T>(T) { detail::fill(out<T>(y), y.size(), static_cast<T>(value(fill))); });
    if (auto node = track("full", y, fill)) node.rule([](Backward& back, const Tensor& dy) { back.add(0, sum(dy)); });
    return y;
}

Tensor zeros(const Shape& shape, DType dtype) { return full(shape, 0, dtype); }
Tensor ones(const Shape& shape, DType dtype) { return full(shape, 1, dtype); }

Tensor eye(Index n, DType dtype) {
    Tensor y = zeros({n, n}, dtype);
    with_type(dtype, [&]<class T>(T) {
        for (Index i = 0; i < n; ++i) out<T>(y)[i * n + i] = 1;
    });
    return y;
}

Tensor arange(Index count, DType dtype) {
    Tensor y = uninitialised({count}, i64);
    std::iota(out<std::int64_t>(y), out<std::int64_t>(y) + count, std::int64_t{0});
    return cast(y, dtype);
}

Tensor linspace(double first, double last, Index count, DType dtype) {
    Tensor y = uninitialised({count}, f64);
    const auto steps = static_cast<double>(std::max<Index>(count - 1, 1));
    for (Index i = 0; i < count; ++i) out<double>(y)[i] = std::lerp(first, last, static_cast<double>(i) / steps);
    return cast(y, dtype);
}

Tensor stack(std::span<const Real> elements, DType dtype) {
    Tensor y = uninitialised({elements.size()}, f64);
    PoolVector<Operand> operands(elements.size());
    for (std::size_t i = 0; i < elements.size(); ++i) {
        if (!is_floating(dtype)) require_constant("stack", elements[i], dtype);
        out<double>(y)[i] = value(elements[i]);
        operands[i] = operand(elements[i]);
    }
    if (auto node = track_all("stack", y, operands)) {
        node.rule([](Backward& back, const Tensor& dy) {
            for (Index i = 0; i < dy.size(); ++i) back.add(i, dy[i]);
        });
    }
    return cast(y, dtype);
}

void detail::require_filled(std::size_t count, const Shape& shape) {
    if (static_cast<Index>(count) != element_count(shape)) {
        fail("tensor: expected {} values for shape {}, got {}", element_count(shape), shape, count);
    }
}

Tensor detail::from_list(std::initializer_list<ListEntry> values, const Shape& shape, DType dtype) {
    require_filled(values.size(), shape);
    if (dtype == i64 && std::all_of(values.begin(), values.end(), [](const ListEntry& x) { return x.whole; })) {
        Tensor y = uninitialised(shape, i64);
        std::transform(values.begin(), values.end(), out<std::int64_t>(y),
                       [](const ListEntry& x) { return x.integer; });
        return y;
    }
    PoolVector<Real> reals;
    for (const ListEntry& entry : values) reals.push_back(entry.real);
    return with_shape(stack(reals, dtype), shape);
}

}  // namespace ebb
