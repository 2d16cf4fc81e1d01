#include "kernels/elementwise.hpp"

#include <algorithm>
#include <string_view>

#include "ebb/core/detail/parallel.hpp"
#include "ebb/core/detail/simd_math.hpp"
#include "kernels/strided.hpp"

namespace ebb::detail {
namespace {

using simd::Vec;

/// Whether `expression` uses the variable `name`.
constexpr bool mentions(std::string_view expression, char name) {
    const auto in_word = [&](std::size_t i) {
        return i < expression.size() && (expression[i] == '_' || (expression[i] >= 'a' && expression[i] <= 'z') ||
                                         (expression[i] >= '0' && expression[i] <= '9'));
    };
    for (std::size_t i = 0; i < expression.size(); ++i) {
        if (expression[i] == name && !in_word(i - 1) && !in_word(i + 1)) return true;
    }
    return false;
}

template <Function f>
inline constexpr bool is_unary = requires {
    Row<f>::value(0.0);
};

template <Function f, class T>
[[gnu::flatten]] void value_kernel(Index count, void* y, const void* a, const void* b) {
    simd::for_each_part<T>(0, count, [=](auto part) {
        const Vec<T> first = part.load(static_cast<const T*>(a));
        if constexpr (is_unary<f>) {
            part.store(static_cast<T*>(y), Row<f>::value(first));
        } else {
            part.store(static_cast<T*>(y), Row<f>::value(first, part.load(static_cast<const T*>(b))));
        }
    });
}

template <Function f, int k, class T>
EBB_INLINE auto derivative(const T& a, const T& b, const T& y) {
    if constexpr (is_unary<f>) {
        return Row<f>::derivative(a, y);
    } else if constexpr (k == 0) {
        return Row<f>::da(a, b, y);
    } else {
        return Row<f>::db(a, b, y);
    }
}

struct Reads {
    bool a, b, y;
};

template <Function f, int k, Reads reads, class T>
[[gnu::flatten]] void adjoint_kernel(Index count, const AdjointArrays& given) {
    simd::for_each_part<T>(0, count, [arrays = given](auto part) {
        const auto load = [&](bool read, const void* array) {
            return read ? part.load(static_cast<const T*>(array)) : Vec<T>(0);
        };
        const Vec<T> slope =
            derivative<f, k>(load(reads.a, arrays.a), load(reads.b, arrays.b), load(reads.y, arrays.y));
        Vec<T> dx = zero_beats_nan(load(true, arrays.dy), slope);
        if (arrays.addend != nullptr) dx += load(true, arrays.addend);
        part.store(static_cast<T*>(arrays.dx), dx);
    });
}

template <Function f, int k, Reads reads>
constexpr DerivativeInfo derivative_info(std::string_view expression) {
    const auto constant = expression == "0"    ? std::optional(0)
                          : expression == "1"  ? std::optional(1)
                          : expression == "-1" ? std::optional(-1)
                                               : std::nullopt;
    return {
        reads.a, reads.b, reads.y, constant, {adjoint_kernel<f, k, reads, float>, adjoint_kernel<f, k, reads, double>}};
}

constexpr double cost(Function f) {
    using enum Function;
    for (const Function cheap : {abs, negative, square, sign, relu, leaky_relu, add_2, subtract_2, multiply_2, divide_2,
                                 maximum_2, minimum_2, leaky_relu_2, strong_product_2}) {
        if (f == cheap) return 0.1;
    }
    return 0.4;
}

#define EBB_TEXT(expression) #expression
#define EBB_DERIVATIVE(f, k, expression)                                                              \
    derivative_info<f, k,                                                                             \
                    Reads{mentions(EBB_TEXT(expression), 'a') || mentions(EBB_TEXT(expression), 'x'), \
                          mentions(EBB_TEXT(expression), 'b'), mentions(EBB_TEXT(expression), 'y')}>( \
        EBB_TEXT(expression))
#define EBB_FUNCTION(name, f, arity, ...) \
    FunctionInfo{#name, arity, cost(f), {value_kernel<f, float>, value_kernel<f, double>}, {__VA_ARGS__}},
#define EBB_UNARY(name, ...) \
    EBB_FUNCTION(name, Function::name, 1, EBB_DERIVATIVE(Function::name, 0, EBB_FIRST(__VA_ARGS__, )), DerivativeInfo{})
#define EBB_BINARY(name, da, ...)                                                        \
    EBB_FUNCTION(name, Function::name##_2, 2, EBB_DERIVATIVE(Function::name##_2, 0, da), \
                 EBB_DERIVATIVE(Function::name##_2, 1, EBB_FIRST(__VA_ARGS__, )))

constexpr FunctionInfo functions[]{EBB_UNARY_FUNCTIONS(EBB_UNARY) EBB_BINARY_FUNCTIONS(EBB_BINARY)};

/// Whether a kernel can simply be called once, which for a tiny tensor is most of the saving there is.
bool is_short(const Tensor& x) { return x.size() <= tile_length; }

}  // namespace

const FunctionInfo& describe(Function f) { return functions[static_cast<std::size_t>(f)]; }

Tensor map_values(Function f, const Shape& shape, const Tensor& a, const Tensor* b) {
    const FunctionInfo& info = describe(f);
    Tensor y = uninitialised(shape, a.dtype());
    if (is_short(y) && a.size() == y.size() && (b == nullptr || b->size() == y.size())) {
        info.kernel(y.dtype())(y.size(), out<void>(y), in<void>(a), in<void>(b != nullptr ? *b : a));
        return y;
    }
    for_each_tile(y, {&a, b}, info.nanoseconds, [&](Index begin, Index count, const Tiles& tiles) {
        info.kernel(y.dtype())(count, out<std::byte>(y) + begin * element_bytes(y.dtype()), tiles[0], tiles[1]);
    });
    return y;
}

void map_in_place(Function f, Tensor& x) {
    parallel_for(x.size(), describe(f).nanoseconds, [&](Index begin, Index end) {
        void* elements = out<std::byte>(x) + begin * element_bytes(x.dtype());
        describe(f).kernel(x.dtype())(end - begin, elements, elements, nullptr);
    });
}

Tensor map_adjoints(Function f, int k, Tensor dy, const Tensor& a, const Tensor& b, const Tensor& y) {
    const DerivativeInfo& derivative = describe(f).derivatives[k];
    const DType dtype = dy.dtype();
    const std::array<const Tensor*, 4> operands{&dy, derivative.reads_a ? &a : nullptr,
                                                derivative.reads_b ? &b : nullptr, derivative.reads_y ? &y : nullptr};
    const bool reuses = is_unique(dy);
    Tensor fresh = reuses ? Tensor{} : uninitialised(dy.shape(), dtype);
    Tensor& dx = reuses ? dy : fresh;
    const auto is_whole = [&](const Tensor* x) { return x == nullptr || x->size() == dx.size(); };
    if (is_short(dx) && std::all_of(operands.begin(), operands.end(), is_whole)) {
        derivative.kernel(dtype)(dx.size(),
                                 {out<void>(dx), nullptr, in<void>(dy), in<void>(a), in<void>(b), in<void>(y)});
    } else {
        for_each_tile(dx, operands, describe(f).nanoseconds, [&](Index begin, Index count, const Tiles& tiles) {
            void* to = out<std::byte>(dx) + begin * element_bytes(dtype);
            derivative.kernel(dtype)(count, {to, nullptr, tiles[0], tiles[1], tiles[2], tiles[3]});
        });
    }
    set_id(dx, 0);
    return std::move(dx);
}

void add_in_place(Tensor& total, const Tensor& x) {
    const FunctionInfo& add = describe(Function::add_2);
    if (is_short(x)) return add.kernel(x.dtype())(x.size(), out<void>(total), in<void>(total), in<void>(x));
    for_each_tile(total, {&total, &x}, add.nanoseconds, [&](Index, Index count, const Tiles& tiles) {
        add.kernel(x.dtype())(count, const_cast<void*>(tiles[0]), tiles[0], tiles[1]);
    });
}

}  // namespace ebb::detail
