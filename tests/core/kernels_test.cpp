// The choice of an instruction set, and the kernels that no other op's test reaches on every path.

#include <cstdlib>

#include "core/common.hpp"

namespace {

/// softmax, log_softmax and logsumexp of [outer, length, inner] along the middle, by the definition in long double.
std::array<Values, 3> by_definition(T x) {
    const Index outer = x.shape(0), length = x.shape(1), inner = x.shape(2);
    const Values given = x.to_vector();
    std::array<Values, 3> results{given, given, {}};
    for (Index line = 0; line < outer * inner; ++line) {
        const auto at = [&](Index i) { return (line / inner * length + i) * inner + line % inner; };
        long double largest = -inf, total = 0;
        for (Index i = 0; i < length; ++i) largest = std::max<long double>(largest, given[at(i)]);
        for (Index i = 0; i < length; ++i) total += std::exp(given[at(i)] - largest);
        for (Index i = 0; i < length; ++i) {
            results[0][at(i)] = static_cast<double>(std::exp(given[at(i)] - largest) / total);
            results[1][at(i)] = static_cast<double>(given[at(i)] - largest - std::log(total));
        }
        results[2].push_back(static_cast<double>(largest + std::log(total)));
    }
    return results;
}

}  // namespace

TEST_CASE("the instruction set is no wider than its cap", "[instruction_set]") {
    const std::vector<std::string> sets{"baseline", "avx2", "avx512"};
    const char* cap = std::getenv("EBB_MAX_ISA");
    const auto used = std::find(sets.begin(), sets.end(), instruction_set());
    CHECK(used <= std::find(sets.begin(), sets.end(), cap != nullptr ? cap : "avx512"));
}

TEST_CASE("softmax and its kin agree with the definition along any axis") {
    const DType dtype = GENERATE(f32, f64);
    const double offset = GENERATE(0.0, -1e6, 1e6), tolerance = dtype == f32 ? 1e-6 : 2e-15;
    Rng rng(4);
    for (const Index length : {1, 3, 16, 37, 3000}) {
        for (const Index inner : {1, 2, 21}) {
            INFO(length << " by " << inner);
            const Tensor x = 5 * randn({3, length, inner}, dtype, rng) + offset;
            const auto [shares, logs, totals] = by_definition(x);
            CHECK(relative_error(softmax(x, 1), tensor(shares, x.shape(), f64)) < tolerance);
            CHECK(relative_error(log_softmax(x, 1), tensor(logs, x.shape(), f64)) < tolerance);
            CHECK(relative_error(logsumexp(x, 1), tensor(totals, {3, inner}, f64)) < tolerance);
            const Tensor slopes = gradient([](T v) { return sum(logsumexp(v, 1)); }, x);
            CHECK(relative_error(slopes, tensor(shares, x.shape(), f64)) < tolerance);
        }
    }
}

TEST_CASE("softmax and its kin keep their tails and their limits") {
    const Tensor confident = tensor({20, 0});
    CHECK(value(log_softmax(confident)[0]) == Approx(-2.0611536e-9).epsilon(1e-6));
    CHECK(value(logsumexp(tensor({0, -20}))) == Approx(2.0611536e-9).epsilon(1e-6));
    const Tensor slopes = gradient([](T x) { return log_softmax(x)[0]; }, confident);
    CHECK((value(slopes[0]) == Approx(2.0611536e-9).epsilon(1e-6) &&
           value(slopes[1]) == Approx(-2.0611536e-9).epsilon(1e-6)));

    const Tensor rows = tensor({-inf, -inf, inf, 1.0, -inf, 2.0}, {3, 2});
    CHECK(logsumexp(rows, 1).to_vector() == Values{-inf, inf, 2});
    CHECK(gradient([](T x) { return sum(logsumexp(x, 1)); }, rows).to_vector() == Values{0, 0, 0, 0, 0, 1});
    CHECK(all_true(isnan(softmax(tensor({1.0, not_a_number})))));
    CHECK(logsumexp(zeros({2, 0}), 1).to_vector() == Values{-inf, -inf});
}
