#include "ebb/core/detail/base/parallel.hpp"
#include "ops/common.hpp"
#include "ops/einsum_case.hpp"

namespace {

std::string random_equation(Rng& rng) {
    const auto term = [&](std::string letters) {
        if (rng.below(4) == 0) letters.insert(static_cast<std::size_t>(rng.below(std::ssize(letters) + 1)), "...");
        return letters;
    };
    std::string equation, output;
    for (Index operands = 1 + rng.below(4); operands > 0; --operands) {
        std::string letters;
        for (Index axes = rng.below(5); axes > 0; --axes) letters += "abcdZ"[rng.below(5)];
        equation += term(letters) + (operands > 1 ? "," : "");
    }
    for (const char letter : std::string("abcdZ")) {
        if (equation.find(letter) != std::string::npos && rng.below(2) == 0) output += letter;
    }
    std::shuffle(output.begin(), output.end(), rng);
    return rng.below(4) == 0 ? equation : equation + "->" + term(output);
}

bool has_elements(T x) { return !detail::is_pending(detail::storage_of(x)); }

}  // namespace

TEST_CASE("einsum gives what plain loops do, for random equations") {
    Rng rng(1);
    int accepted = 0;
    for (std::uint64_t i = 0; i < 600; ++i) {
        const EinsumCase given(random_equation(rng), Rng(i));
        INFO(given.equation << ", case " << i);
        Tensor y;
        try {
            y = einsum(given.equation, given.operands);
        } catch (const Error& error) {
            REQUIRE_THAT(error.what(), ContainsSubstring("to have length"));
            continue;
        }
        REQUIRE(same(y, given.by_loops()));
        ++accepted;
    }
    CHECK(accepted > 450);
}

TEST_CASE("einsum takes an ellipsis beside as many labels as a tensor has axes") {
    const EinsumCase given("AAAAbki...j,Aii", Rng('A'));
    CHECK(same(einsum(given.equation, given.operands), given.by_loops()));
}

TEST_CASE("einsum's derivatives") {
    check_op([](T a, T b) { return einsum("bji,bkj->kbi", a, b); }, {{2, 3, 2}, {2, 4, 3}});
    check_op([](T a, T b, T c) { return einsum("iij,k,jk", a, b, c); }, {{2, 2, 3}, {2}, {3, 2}});
    check_op([](T a, T b) { return einsum("ij,ij->j", transpose(a), b); }, {{2, 3}, {3, 2}});
}

TEST_CASE("einsum takes parameters and integers, and plans its order") {
    const Tensor whole = tensor({1, 2, 3}, i64);
    CHECK(same(einsum("i,i", whole, whole), full({}, 14, i64)));
    CHECK(same(einsum("i,i", Param{ones({3})}, whole), full({}, 6)));
    // From the left, this would make a matrix of 16 MB.
    const Tensor tall = ones({2000, 2}), v = ones({2000});
    CHECK(peak_of([&] { CHECK(einsum("ij,kj,k->i", tall, tall, v)[7] == 4000); }) < 1 << 20);
}

TEST_CASE("einsum says what is wrong") {
    const Tensor a = ones({2, 3});
    CHECK_ERROR(einsum("ij,jk", a), "einsum(\"ij,jk\")", "2 operands, got 1");
    CHECK_ERROR(einsum("ijk", a), "operand 0 to have 3 axes", "[2, 3]");
    CHECK_ERROR(einsum("...ijk", a), "at least 3 axes");
    CHECK_ERROR(einsum("ij,jk", a, a), "'j' to have length 3 at axis 0 of operand 1", "[2, 3]");
    CHECK_ERROR(einsum("ii", ones({1, 3})), "'i' to have length 1");
    CHECK_ERROR(einsum("...,...", a, ones({2})), "'...' to have length 3");
    CHECK_ERROR(einsum("ij->k", a), "'k', which no operand has");
    CHECK_ERROR(einsum("ij->ii", a), "'i' twice");
    CHECK_ERROR(einsum("i..j", a), "expected letters", "'i..j'");
    CHECK_ERROR(einsum("ij,ij", a, cast(a, f64)), "einsum", "f32 and f64");
    CHECK_ERROR(einsum("ab,cd,ef,gh,ij", a, a, a, a, a), "at most 8 axes", "got 10");
}

TEST_CASE("products of transposes have the right derivatives, in every mix of ranks") {
    const auto check = [](bool left, bool right, const Shape& a, const Shape& b) {
        const auto f = [=](T x, T y) { return matmul(left ? transpose(x) : x, right ? transpose(y) : y); };
        const Tensor x = randn(a, f64), y = randn(b, f64);
        const auto result = [&] { return f(x, y); };
        CHECK(relative_error(under(as_if_large, result), under(as_if_small, result)) < 1e-14);
        detail::Thresholds deferring;
        deferring.deferred_transpose_elements = 1;
        under(deferring, [&] { check_op(f, {a, b}); });
    };
    check(true, true, {3, 2}, {4, 3});
    check(true, false, {3, 2}, {3});
    check(true, false, {2, 3, 2}, {3});
    check(true, false, {2, 3, 4}, {3, 2});
    check(true, true, {2, 3, 2}, {4, 3});
    check(false, true, {3}, {2, 3});
    check(false, true, {3}, {2, 2, 3});
    check(false, true, {2, 1, 2, 3}, {2, 2, 3});
}

TEST_CASE("a transpose that feeds a product is never copied") {
    const detail::Scoped serial(detail::thread_context.serial,
                                true);  // Each thread of a product has working space of its own.
    const Tensor w = randn({2, 300, 400}), x = randn({2, 4, 400});
    const std::size_t bytes = w.size() * sizeof(float);
    CHECK(peak_of([&] { matmul(x, transpose(w)); }) < bytes / 4);
    CHECK(peak_of([&] { gradient([&](T v) { return sum(matmul(x, transpose(v))); }, w); }) < bytes * 3 / 2);
    CHECK(has_elements(under(as_if_small, [&] { return transpose(w); })));
}

TEST_CASE("a transpose that is put off is a value like any other") {
    Tensor w = randn({40, 30});
    const Tensor x = randn({1, 30}), copy = under(as_if_small, [&] { return transpose(w); }), t = transpose(w);
    w(0, 0) = 100;
    const Tensor before = matmul(x, t);
    REQUIRE(!has_elements(t));

    CHECK(same(t + 0, copy));
    CHECK(same(matmul(x, t), before));

    Tensor written = transpose(w);
    written(1, 2) = 7;
    CHECK(matmul(eye(30), written)(1, 2) == 7);
    for (int i = 0; i < 20'000; ++i) written = transpose(written);
    CHECK(written(1, 2) == 7);
}

TEST_CASE("the gradient of a transpose follows its own id") {
    const Tensor w = uniform({3, 4}, f64), x = uniform({2, 4}, f64) / 8;  // far from where the sine cancels
    const auto check = [&](const std::function<Real(T)>& f) {
        const auto slopes = [&] { return gradient(f, w); };
        CHECK(relative_error(under(as_if_large, slopes), under(as_if_small, slopes)) < 1e-14);
    };
    const auto use = [&](T t) { return sum(sin(matmul(x, t))); };
    check([&](T v) { return use(stop_gradient(transpose(v))) * sum(v); });
    check([&](T v) { return sum(square(gradient(use, transpose(v)))); });
    check([&](T v) { return checkpoint(use)(transpose(exp(v))); });
    check([&](T v) { return sum(exp(transpose(v * v)) * 2); });
    check([&](T v) {
        Tensor source = v * v;
        const Tensor t = transpose(source);
        const Real first = t(1, 2);
        set_row(source, 0, ones({4}, f64));
        return use(t) * first + sum(source);
    });
}
