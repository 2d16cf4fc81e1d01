// Every op against finite differences, on sizes to both sides of each switch between kernels.

#include "core/common.hpp"

namespace {

using Unary = Tensor (*)(const Tensor&);
using Binary = Tensor (*)(const Tensor&, const Tensor&);

testing::CheckOptions domain_of(std::string_view name) {
    if (name == "acosh") return {.low = 1.2, .high = 3};
    for (const char* positive : {"sqrt", "cbrt", "log", "log2", "log10", "lgamma", "tgamma", "digamma", "pow"}) {
        if (name == positive) return {.low = 0.3, .high = 3};
    }
    for (const char* small : {"log1p", "tan", "asin", "acos", "atanh"}) {
        if (name == small) return {.low = -0.8, .high = 0.8};
    }
    if (name == "divide" || name == "fmod") return {.low = 0.5, .high = 2};
    return {};
}

}  // namespace

TEST_CASE("each function of one argument") {
    const auto check = [](const char* name, Unary on_tensors, Real (*on_reals)(const Real&)) {
        INFO(name);
        for (const Index size : {3, 37}) check_op(on_tensors, {{size}}, domain_of(name));
        check_op([&](T x) { return on_reals(x[0]) * on_reals(x[1]); }, {{2}}, domain_of(name));
    };
#define CHECK_NAMED(name, ...) check(#name, ebb::name, ebb::name);
    EBB_UNARY_FUNCTIONS(CHECK_NAMED)
}

TEST_CASE("each function of two arguments") {
    const auto check = [](std::string_view name, Binary on_tensors, Real (*on_reals)(const Real&, const Real&)) {
        if (name == "polygamma") return;
        INFO(name);
        check_op(on_tensors, {{19}, {19}}, domain_of(name));
        check_op(on_tensors, {{2, 1, 3}, {4, 1}}, domain_of(name));
        check_op(on_tensors, {Shape{}, {2, 3}}, domain_of(name));
        check_op([&](T a, T b) { return on_reals(a[0], b[0]) * a[0]; }, {{1}, {1}}, domain_of(name));
    };
    EBB_NAMED_BINARY_FUNCTIONS(CHECK_NAMED)
#define CHECK_OPERATOR(name, a_reads, da, b_reads, db, op) check(#name, ebb::operator op, ebb::operator op);
    EBB_OPERATORS(CHECK_OPERATOR)
    for (const int order : {0, 1, 3}) {
        check_op([&](T x) { return polygamma(order, x); }, {{5}}, {.low = 0.8, .high = 30});
        check_op([&](T x) { return polygamma(order, x); }, {{5}}, {.low = -1.7, .high = -1.3});
    }
}

TEST_CASE("elementwise ops across tiles and threads") {
    const ThreadScope threads(GENERATE(1, 2));
    for (const Index rows : {1, 40, 9000}) {
        check_op([](T a, T b, T c) { return tanh(a * b) / (3 + c); }, {{rows, 13}, {13}, {rows, 1}},
                 {.second_order = rows < 100});
    }
}

TEST_CASE("tensors beside Reals, masks and bounds") {
    check_op([](T x, T s) { return s[0] * x - x / (3 + s[1]) + pow(abs(x), s[0]) + pow(x, 2); }, {{2, 3}, {2}});
    check_op([](T a, T b) { return where(a > b, a * a, b); }, {{3, 4}, {4}});
    check_op([](T x, T s) { return where(x < 0, s[0], x) + where(x > 1, x, s[0]) + x * (x > 0); }, {{9}, {1}});
    check_op([](T x, T s) { return clamp(x, s[0] / 4 - 1, s[1] / 4 + 1); }, {{12}, {2}});
    check_op([](T s) { return full({2, 2}, s[0] * s[1], s.dtype()); }, {{2}});
    check_op([](T s) { return tensor({s[0] * s[1], 2, sin(s[1])}, s.dtype()); }, {{2}});
    check_op([](T x) { return cast(cast(x, f64) * 2, x.dtype()); }, {{5}});
}

TEST_CASE("reductions") {
    using Whole = Real (*)(T);
    using Along = Tensor (*)(T, const Axes&, ReduceOptions);
    const std::pair<Whole, Along> reductions[] = {{sum, sum}, {mean, mean}, {prod, prod},          {max, max},
                                                  {min, min}, {norm, norm}, {logsumexp, logsumexp}};
    for (const auto& reduction : reductions) {
        INFO(&reduction - reductions);
        check_op(reduction.first, {{3, 5}});
        for (const Axes& axes : {Axes(0), Axes(-1), Axes(1), Axes{0, 2}, Axes{1, 2}}) {
            check_op([&](T x) { return reduction.second(x, axes, {}); }, {{2, 3, 3}});
        }
        for (const Axes& axes : {Axes(0), Axes(1)}) {
            check_op([&](T x) { return reduction.second(x, axes, {.keep_dims = true}); }, {{35, 70}},
                     {.low = 0.5, .high = 1.5});
        }
    }
    check_op([](T x) { return variance(x) + variance(x, {.correction = 0}); }, {{7}});
    check_op([](T x) { return variance(x, {0, 2}); }, {{2, 3, 4}});
    check_op([](T x) { return mean(x); }, {{200'003}}, {.second_order = false});
    for (const Index axis : {0, 1, -1}) {
        check_op([&](T x) { return softmax(x, axis); }, {{2, 3, 19}});
        check_op([&](T x) { return log_softmax(x, axis); }, {{2, 3, 19}});
        check_op([&](T x) { return cumsum(x, axis); }, {{2, 3, 4}});
    }
}

TEST_CASE("reductions give the right values") {
    const Tensor x = tensor({1, 5, 3, 4, 2, 6}, {2, 3}, f64);
    CHECK(sum(x, 0).to_vector() == Values{5, 7, 9});
    CHECK(mean(x, 1).to_vector() == Values{3, 4});
    CHECK(prod(x, 1).to_vector() == Values{15, 48});
    CHECK(max(x, 0).to_vector() == Values{4, 5, 6});
    CHECK(min(x, 1, {.keep_dims = true}).shape() == Shape{2, 1});
    CHECK(argmax(x, 1).to_vector() == Values{1, 2});
    CHECK(argmin(x, 0).to_vector() == Values{0, 1, 0});
    CHECK(argmax(x) == 5);
    CHECK(variance(x, 1).to_vector() == Values{4, 4});
    CHECK(cumsum(x, 1).to_vector() == Values{1, 6, 9, 4, 6, 12});
    CHECK(value(norm(x)) == Approx(std::sqrt(91.0)).epsilon(1e-6));
    CHECK(value(logsumexp(tensor({1000, 1000}, f64))) == Approx(1000 + std::log(2.0)).epsilon(1e-6));
    CHECK(value(softmax(tensor({0.0, std::log(3.0)}, f64))[1]) == Approx(0.75).epsilon(1e-6));
    CHECK(sum(x > 2) == 4);
    CHECK(sum(x > 2, 1).dtype() == i64);
    CHECK(value(norm(tensor({3e30, 4e30}))) == Approx(5e30).epsilon(1e-6));
    CHECK(value(norm(tensor({3e-30, 4e-30}))) * 1e30 == Approx(5).epsilon(1e-6));
}

TEST_CASE("layout") {
    check_op([](T x) { return reshape(x, {3, -1}) * tensor({1, 2}, x.dtype()); }, {{2, 3}});
    check_op([](T x) { return transpose(x); }, {{2, 19, 35}});
    check_op([](T x) { return permute(x, {2, 0, 1}); }, {{2, 3, 4}});
    check_op([](T x) { return broadcast_to(x, {2, 3, 4}); }, {{3, 1}});
    check_op([](T a, T b) { return concat({a, b, a}, 1); }, {{2, 1, 2}, {2, 3, 2}});
    check_op([](T a, T b) { return stack({a, b}, -1); }, {{2, 3}, {2, 3}});

    const Tensor x = reshape(arange(Index{2} * 19 * 35, GENERATE(f32, f64, i64)), {2, 19, 35});
    CHECK(transpose(x)(1, 34, 17) == x(1, 17, 34));
    CHECK(permute(x, {2, 0, 1})(33, 1, 18) == x(1, 18, 33));
    CHECK(transpose(x, 0, 2)(20, 5, 1) == x(1, 5, 20));
    CHECK(all_true(transpose(transpose(x)) == x));
    CHECK(concat({x, x}, 1)(1, 20, 3) == x(1, 1, 3));
    CHECK(stack({x, x + 1}, 1)(1, 1, 2, 3) == x(1, 2, 3) + 1);
}

TEST_CASE("indexing") {
    const Tensor positions = tensor({2, 0, 2, 1}, i64);
    check_op([](T x) { return slice(x, 1, 1, 5, 2) * slice(x, 1, 0, 2); }, {{2, 5, 2}});
    check_op([](T x) { return row(x, 1) * row(x, 0); }, {{3, 4}});
    check_op([&](T x) { return gather(x, reshape(positions, {2, 2}), 1); }, {{2, 3, 2}});
    check_op([&](T x, T v) { return scatter(x, positions, v, 1); }, {{2, 4}, {2, 4}});
    check_op([&](T x, T v) { return scatter_add(x * x, positions, v); }, {{3, 2}, {2}});
    check_op(
        [](Tensor x, T v) {
            set_slice(x, 1, 1, 3, v);
            set_row(x, 0, row(x, 1) * row(x, 0));
            set_slice(x, 0, 2, 3, x(0, 0));
            x(1, 1) *= x(0, 2);
            swap(x(0, 1), x(1, 3));
            return x;
        },
        {{3, 4}, {2}});
}

TEST_CASE("matmul's derivatives") {
    const Binary op = matmul;
    check_op(op, {{3}, {3}});
    check_op(op, {{4, 3}, {3}});
    check_op(op, {{3}, {2, 3, 4}});
    check_op(op, {{2, 4, 3}, {3, 2}});
    check_op(op, {{2, 1, 2, 3}, {3, 3, 2}});
    check_op(op, {{27, 70}, {70, 67}});
    check_op(op, {{270, 257}, {257, 300}}, {.second_order = false});
}

TEST_CASE("the fused dense op") {
    const Unary own = [](T x) { return x * x; };
    for (const Unary activation : std::initializer_list<Unary>{nullptr, tanh, relu, softplus, gelu, own}) {
        const auto dense = [&](T x, T w, T b) { return detail::affine(x, w, &b, activation); };
        check_op(dense, {{3}, {4, 3}, {4}});
        check_op(dense, {{2, 5, 3}, {1, 3}, {1}});
        check_op([&](T x, T w) { return detail::affine(x, w, nullptr, activation); }, {{9, 20}, {18, 20}});
    }
}
