#include "operators/integers.hpp"

#include "ebb/core/detail/ops/apply.hpp"
#include "ebb/core/detail/ops/tiles.hpp"

namespace ebb::detail::onnx {
namespace {

using Whole = std::int64_t;
using Bits = std::uint64_t;

struct IntegerArithmetic {
    const char* name;
    /// Gives nothing for a division by zero.
    std::optional<Whole> (*function)(Whole, Whole);

    Shape shape(const Tensor& a, const Tensor& b) const { return broadcast_shapes(name, a.shape(), b.shape()); }
    void compute(Tensor& y, const Tensor& a, const Tensor& b) const {
        std::atomic<bool> undefined = false;
        for_each_tile(y, {&a, &b}, 5, [&](Index count, void* to, const Tiles& tiles) {
            const auto *left = static_cast<const Whole*>(tiles[0]), *right = static_cast<const Whole*>(tiles[1]);
            for (Index i = 0; i < count; ++i) {
                const std::optional<Whole> result = function(left[i], right[i]);
                if (!result) undefined = true;
                static_cast<Whole*>(to)[i] = result.value_or(0);
            }
        });
        if (undefined) fail("it divides an integer by 0");
    }
};

Tensor on_integers(IntegerArithmetic op, const Tensor& a, const Tensor& b) {
    if (is_floating(a.dtype()) || is_floating(b.dtype())) {
        fail("expected two tensors of integers, got {} and {}", a.dtype(), b.dtype());
    }
    return detail::apply(op, cast(a, i64), cast(b, i64));
}

// The processor traps on the lowest integer over -1, so these two do not divide by it.
std::optional<Whole> quotient_of(Whole a, Whole b) {
    if (b == 0) return std::nullopt;
    return b == -1 ? static_cast<Whole>(0 - static_cast<Bits>(a)) : a / b;
}
std::optional<Whole> modulo_of(Whole a, Whole b) {
    if (b == 0) return std::nullopt;
    const Whole rest = b == -1 ? 0 : a % b;
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

std::optional<Whole> power_of(Whole base, Whole exponent) {
    if (exponent < 0 && base != 1 && base != -1) return quotient_of(0, base);
    Bits power = 1, factor = base;
    for (Bits rest = exponent; rest != 0; rest /= 2, factor *= factor) {
        if (rest % 2 != 0) power *= factor;
    }
    return static_cast<Whole>(power);
}

}  // namespace

std::optional<IntegerRange> range_of(Index type) {
    switch (type) {
        case element::uint8: return IntegerRange{0, 0x1p8};
        case element::int8: return IntegerRange{-0x1p7, 0x1p8};
        case element::uint16: return IntegerRange{0, 0x1p16};
        case element::int16: return IntegerRange{-0x1p15, 0x1p16};
        case element::uint32: return IntegerRange{0, 0x1p32};
        case element::int32: return IntegerRange{-0x1p31, 0x1p32};
        default: return std::nullopt;
    }
}

Tensor wrapped(const Tensor& x, Index type) {
    const std::optional<IntegerRange> range = range_of(type);
    if (!range) return x;
    const DType dtype = type == element::uint8 ? u8 : i64;
    if (x.dtype() == boolean || (x.dtype() == u8 && type != element::int8)) return cast(x, dtype);
    return cast(integer_modulo(cast(x, i64) - range->lowest, full({}, range->count, i64)) + range->lowest, dtype);
}

Tensor integer_quotient(const Tensor& a, const Tensor& b) { return on_integers({"quotient", quotient_of}, a, b); }
Tensor integer_modulo(const Tensor& a, const Tensor& b) { return on_integers({"modulo", modulo_of}, a, b); }
Tensor integer_power(const Tensor& base, const Tensor& exponent) {
    return on_integers({"integer_power", power_of}, base, exponent);
}

}  // namespace ebb::detail::onnx
