#include "ebb/core/create.hpp"

#include <cmath>
#include <numeric>

#include "ebb/core/detail/ops/apply.hpp"
#include "ebb/core/reduce.hpp"
#include "kernels/layout/copy.hpp"

namespace ebb {

using namespace detail;

namespace {

/// Throws where an integer dtype would drop a gradient.
void require_constant(const char* op, const Real& x, DType dtype) {
    if (is_tracked(x)) fail("{}: a Real that is being differentiated needs f32 or f64, got {}", op, dtype);
}

/// Its input is the number.
struct Fill {
    static constexpr const char* name = "full";
    const Shape* lengths;  ///< Valid only until the op has run.
    DType dtype;

    const Shape& shape(const Real&) const { return *lengths; }
    void compute(Tensor& y, const Real& number) const {
        const double given = primal(number);
        if (is_floating(dtype)) {
            return with_float_type(dtype, [&]<class T>(T) { fill(out<T>(y), y.size(), static_cast<T>(given)); });
        }
        require_constant(name, number, dtype);
        std::int64_t element = 0;
        convert(f64, &given, 1, dtype, &element);
        tuned<CopyKernels>().fill(dtype, &element, y.size(), out<void>(y));
    }
    void backward(Backward& back, const Tensor& dy) const { back.add(0, sum(dy)); }
};

struct StackReals {
    static constexpr const char* name = "stack";
    static constexpr DType dtype = f64;

    Shape shape(Many<Real> elements) const { return {elements.all.size()}; }
    void compute(Tensor& y, Many<Real> elements) const {
        std::transform(elements.all.begin(), elements.all.end(), out<double>(y),
                       [](const Real& x) { return primal(x); });
    }
    void backward(Backward& back, const Tensor& dy) const { back.add_elements(dy); }
};

}  // namespace

Tensor full(const Shape& shape, const Real& fill, DType dtype) { return apply(Fill{&shape, dtype}, fill); }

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
    const auto counted = [&] {
        Tensor y = uninitialised({count}, i64);
        std::iota(out<std::int64_t>(y), out<std::int64_t>(y) + count, std::int64_t{0});
        return y;
    };
    return cast(as_one_op("arange", no_attributes, counted), dtype);
}

Tensor linspace(double first, double last, Index count, DType dtype) {
    Tensor y = uninitialised({count}, dtype);
    const auto steps = static_cast<double>(std::max<Index>(count - 1, 1));
    // Multiplying before dividing keeps exact what can be. The unit keeps the product in range.
    const double unit = std::isfinite((last - first) * steps) ? 1 : 0x1p64, span = last / unit - first / unit;
    const auto measure = [&](Index begin, Index end, Index origin, double at_origin) {
        std::array<double, 512> points;  // NOLINT(cppcoreguidelines-pro-type-member-init)
        for (; begin < end; begin += std::ssize(points)) {
            const auto length = static_cast<int>(std::min(std::ssize(points), end - begin));
            const auto start = static_cast<double>(begin - origin);
#pragma omp simd
            for (int i = 0; i < length; ++i) points[i] = at_origin + (start + i) * span / steps * unit;
            convert(f64, points.data(), length, dtype, advanced(out<void>(y), dtype, begin));
        }
    };
    // Each point is measured from the nearer end, so that the two halves mirror each other.
    measure(1, (count + 1) / 2, 0, first);
    measure((count + 1) / 2, count - 1, count - 1, last);
    if (count > 1) convert(f64, &last, 1, dtype, advanced(out<void>(y), dtype, count - 1));
    if (count > 0) convert(f64, &first, 1, dtype, out<void>(y));
    return y;
}

Tensor stack(std::span<const Real> elements, DType dtype) {
    if (!is_floating(dtype)) {
        for (const Real& element : elements) require_constant("stack", element, dtype);
    }
    return cast(apply(StackReals{}, Many<Real>{elements}), dtype);
}

void detail::require_filled(std::size_t count, const Shape& shape) {
    if (static_cast<Index>(count) != element_count(shape)) {
        fail("tensor: expected {} values for shape {}, got {}", element_count(shape), shape, count);
    }
}

Tensor detail::over_memory(const void* elements, std::size_t count, const Shape& shape, DType dtype,
                           std::shared_ptr<const void> keeper) {
    if (static_cast<Index>(count) != element_count(shape)) {
        fail("borrow: expected {} elements for shape {}, got {}", element_count(shape), shape, count);
    }
    return adopt(new_outside(elements, shape, dtype, std::move(keeper)));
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
    return reshaped(stack(reals, dtype), shape);
}

}  // namespace ebb
