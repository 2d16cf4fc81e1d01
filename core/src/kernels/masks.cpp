#include "kernels/masks.hpp"

#include <algorithm>
#include <functional>

#include "kernels/elementwise.hpp"
#include "kernels/strided.hpp"

namespace ebb::detail {
namespace {

constexpr double nanoseconds_each = 0.1;

template <class T, class Result, class Combine>
Tensor combine_pairs(const Shape& shape, const Tensor& a, const Tensor& b, Combine combine) {
    Tensor y = uninitialised(shape, dtype_of<Result>);
    for_each_tile(y, {&a, &b}, nanoseconds_each, [&](Index begin, Index count, const Tiles& tiles) {
        const auto* left = static_cast<const T*>(tiles[0]);
        std::transform(left, left + count, static_cast<const T*>(tiles[1]), out<Result>(y) + begin, combine);
    });
    return y;
}

}  // namespace

Tensor compare(Comparison comparison, const Shape& shape, const Tensor& a, const Tensor& b) {
    return with_type(a.dtype(), [&]<class T>(T) {
        switch (comparison) {
            case Comparison::equal: return combine_pairs<T, bool>(shape, a, b, std::equal_to{});
            case Comparison::unequal: return combine_pairs<T, bool>(shape, a, b, std::not_equal_to{});
            case Comparison::less: return combine_pairs<T, bool>(shape, a, b, std::less{});
            default: return combine_pairs<T, bool>(shape, a, b, std::less_equal{});
        }
    });
}

Tensor choose(const Shape& shape, const Tensor& condition, const Tensor& a, const Tensor& b) {
    Tensor y = uninitialised(shape, a.dtype());
    with_type(a.dtype(), [&]<class T>(T) {
        for_each_tile(y, {&condition, &a, &b}, nanoseconds_each, [&](Index begin, Index count, const Tiles& tiles) {
            const auto* holds = static_cast<const std::uint8_t*>(tiles[0]);  // as bytes, which compilers vectorise
            const auto *left = static_cast<const T*>(tiles[1]), *right = static_cast<const T*>(tiles[2]);
            T* to = out<T>(y) + begin;
            for (Index i = 0; i < count; ++i) {
                const T taken = left[i], other = right[i];
                to[i] = holds[i] != 0 ? taken : other;
            }
        });
    });
    return y;
}

Tensor map_integers(Function f, const Shape& shape, const Tensor& a, const Tensor& b) {
    using Integer = std::int64_t;
    using Wrapping = std::uint64_t;
    const auto apply = [&](auto combine) { return combine_pairs<Integer, Integer>(shape, a, b, combine); };
    if (a.dtype() == i64) {
        switch (f) {
            case Function::add_2: return apply(std::plus<Wrapping>{});
            case Function::subtract_2: return apply(std::minus<Wrapping>{});
            case Function::multiply_2: return apply(std::multiplies<Wrapping>{});
            case Function::maximum_2: return apply([](Integer x, Integer y) { return std::max(x, y); });
            case Function::minimum_2: return apply([](Integer x, Integer y) { return std::min(x, y); });
            default: break;
        }
    }
    fail("{}: expected f32 or f64, got {}; cast it first", describe(f).name, a.dtype());
}

}  // namespace ebb::detail
