// The kernels of matrix products against the definition, on both sides of each switch between them.

#include "core/common.hpp"
#include "ebb/core/detail/base/parallel.hpp"
#include "ebb/core/detail/kernels/gemm.hpp"
#include "support/thresholds.hpp"

namespace {

/// A product by the definition, in doubles.
Tensor naive_product(T a, T b) {
    const Values x = a.to_vector(), y = b.to_vector();
    const Index m = a.shape(0), k = a.shape(1), n = b.shape(1);
    Values z(m * n);
    for (Index i = 0; i < m; ++i) {
        for (Index p = 0; p < k; ++p) {
            for (Index j = 0; j < n; ++j) z[i * n + j] += x[i * k + p] * y[p * n + j];
        }
    }
    return tensor(z, {m, n}, f64);
}

enum class Addend { none, bias, in_place };

/// Whether a product of small whole numbers, which is exact, fills its block of a wider c and touches nothing else.
template <class F>
bool is_exact(Index m, Index n, Index k, int layout, Addend addend) {
    const auto numbers = [](Index count, Index step) {
        std::vector<F> made(count);
        for (Index i = 0; i < count; ++i) made[i] = static_cast<F>(i * step % 11 - 5);
        return made;
    };
    const Index stride = n + 1;
    const std::vector<F> a = numbers(m * k, 3), b = numbers(k * n, 7), bias = numbers(n, 2);
    std::vector<F> c = numbers(m * stride, 5), expected = c;

    detail::Product<F> p{m, n, k, {a.data(), k, 1}, {b.data(), n, 1}, c.data(), stride};
    if ((layout & 1) != 0) p.a = {a.data(), 1, m};
    if ((layout & 2) != 0) p.b = {b.data(), 1, k};
    if (addend == Addend::bias) p.addend = bias.data();
    if (addend == Addend::in_place) p = {m, n, k, p.a, p.b, p.c, stride, p.c, stride, -2};

    for (Index i = 0; i < m; ++i) {
        for (Index j = 0; j < n; ++j) {
            F total = p.addend != nullptr ? p.addend[i * p.addend_stride + j] : 0;
            for (Index q = 0; q < k; ++q) total += p.scale * *p.a.from(i, q).data * *p.b.from(q, j).data;
            expected[i * stride + j] = total;
        }
    }
    detail::gemm(p);
    return c == expected;
}

}  // namespace

TEST_CASE("every product kernel agrees with the definition") {
    const ThreadScope threads(GENERATE(1, 2));
    Rng rng(1);
    const std::array<Index, 3> sizes[] = {{1, 1, 1},       {1, 130, 37},    {37, 130, 1},   {3, 17, 70},
                                          {4, 1, 65},      {7, 9, 5},       {31, 33, 47},   {25, 600, 130},
                                          {20, 3000, 30},  {3000, 20, 30},  {13, 40, 900},  {1, 900, 700},
                                          {100, 300, 210}, {260, 258, 300}, {3, 730, 730},  {7, 730, 730},
                                          {730, 3, 730},   {730, 730, 19},  {128, 70, 512}, {590, 300, 130}};
    for (const auto& [m, k, n] : sizes) {
        const Tensor a = randn({m, k}, rng), b = randn({k, n}, rng), expected = naive_product(a, b);
        for (const DType dtype : {f32, f64}) {
            for (const int layout : {0, 1, 2, 3}) {
                INFO(m << " " << k << " " << n << " layout " << layout);
                const detail::Transposed t{(layout & 1) != 0, (layout & 2) != 0};
                const Tensor got =
                    detail::product(cast(t.a ? transpose(a) : a, dtype), cast(t.b ? transpose(b) : b, dtype), t);
                CHECK(relative_error(got, expected) < (dtype == f32 ? 1e-5 : 1e-13));
            }
            const Tensor bias = cast(randn({n}, rng), dtype);
            const Tensor got = detail::affine(cast(a, dtype), cast(transpose(b), dtype), &bias, nullptr);
            CHECK(relative_error(got, expected + cast(bias, f64)) < (dtype == f32 ? 1e-5 : 1e-13));
        }
    }
}

// CTest also runs this under each setting by which OpenMP starts fewer threads than it was asked for.
TEST_CASE("a large product is whole on more threads than there are cores", "[threads]") {
    const ThreadScope threads(2 * static_cast<int>(detail::allowed_cores().size()));
    CHECK(is_exact<float>(260, 300, 258, 0, Addend::bias));
    CHECK(is_exact<double>(260, 300, 258, 0, Addend::bias));
}

TEST_CASE("products are exact at every edge of a tile") {
    const Addend addend = GENERATE(Addend::none, Addend::bias, Addend::in_place);
    const int layout = GENERATE(0, 1, 2, 3);
    std::string wrong;
    for (const Index m : {1, 3, 4, 13, 31}) {
        for (const Index k : {0, 1, 2, 7, 19}) {
            for (Index n = 1; n <= 82; ++n) {
                if (is_exact<float>(m, n, k, layout, addend) && is_exact<double>(m, n, k, layout, addend)) continue;
                wrong += fmt::format(" [{}, {}] by [{}, {}]", m, k, k, n);
            }
        }
    }
    INFO(wrong);
    CHECK(wrong.empty());
}

TEST_CASE("a transposed operand that is turned round in blocks gives the exact product") {
    const Addend addend = GENERATE(Addend::none, Addend::bias, Addend::in_place);
    testing::under({.onednn_work = 1e300, .panel_depth = 5, .turned_elements = 1}, [&] {
        for (const Index m : {2, 13, 301}) {
            for (const int layout : {1, 3})
                CHECK((is_exact<float>(m, 131, 17, layout, addend) && is_exact<double>(m, 70, 4, layout, addend)));
        }
    });
}
