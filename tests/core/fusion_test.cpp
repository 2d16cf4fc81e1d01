// Fusion changes nothing but the time: no bit of a result, not the order of the memory used, and not who may read.

#include <bit>

#include "core/common.hpp"
#include "support/random_program.hpp"
#include "support/thresholds.hpp"

using testing::as_if_large, testing::as_if_small, testing::only_fused, testing::under;

namespace {

constexpr Index large = 1 << 16;

/// A value and its gradients in one vector.
template <class F>
Values outcome(const F& f, T a, T b, T c) {
    const auto [y, slopes] = value_and_gradient(f, a, b, c);
    const auto& [da, db, dc] = slopes;
    Values all = concat({reshape(da, {-1}), reshape(db, {-1}), reshape(dc, {-1})}).to_vector();
    all.push_back(y);
    return all;
}

bool same_bits(const Values& a, const Values& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end(), [](double x, double y) {
        return std::bit_cast<std::uint64_t>(x) == std::bit_cast<std::uint64_t>(y) || (std::isnan(x) && std::isnan(y));
    });
}

/// Three times, since what a call learns changes how the next one goes about it.
template <class F>
bool fusion_is_unseen(const F& f, T a, T b, T c) {
    const Values plain = under(as_if_small, [&] { return outcome(f, a, b, c); });
    const auto again = [&] { return same_bits(under(only_fused, [&] { return outcome(f, a, b, c); }), plain); };
    return again() && again() && again();
}

/// The most memory that the gradient of `f` takes, in tensors like its argument.
template <class F>
double peak_in_tensors(const F& f) {
    const Tensor x = ones({large});
    reset_peak_memory();
    const std::size_t before = memory_stats().peak;
    gradient(f, x);
    return static_cast<double>(memory_stats().peak - before) / (4 * large);
}

}  // namespace

TEST_CASE("a fused sum is right whatever its adjoint turns out to be") {
    for (const double level : {-89.0, -94.0, 80.0}) {
        const auto f = [](T x) { return log(mean(exp(x))); };
        const Tensor x = full({large}, level), fused = gradient(f, x);
        CHECK(fused.to_vector() == under(as_if_small, [&] { return gradient(f, x); }).to_vector());
        CHECK(relative_error(fused, full({large}, 1.0 / large)) < 1e-3);
    }
    Tensor spike = zeros({large});
    spike[0] = 8.8;
    CHECK(value(gradient([](T x) { return log(sum(exp(10 * x))); }, spike)[0]) == Approx(10).epsilon(1e-6));
}

TEST_CASE("a checkpoint of a sum that cancels is run again to the same result") {
    const auto centred = checkpoint([](T t) { return sum(t - mean(t)); });
    CHECK(max(abs(gradient(centred, randn({large + 77})))) < 1e-6);
}

TEST_CASE("fused losses have the bits of unfused ones, at every magnitude") {
    const DType dtype = GENERATE(f32, f64);
    const Index rows = GENERATE(3, 601);
    using Loss = Real (*)(T, T, T);
    const Loss losses[] = {
        [](T x, T u, T v) { return sum(tanh(x * u + v) * sigmoid(x - u) + square(x - v) * exp(-u)); },
        [](T x, T u, T v) { return log(mean(exp(x + u))) * sum(v); },
        [](T x, T u, T v) { return sum(x + x * x) + sum(x * u * v) / 3; },
        [](T x, T u, T v) {
            const Tensor root = sqrt(relu(x * u));
            return sum(root * v) - sum(root * v) + mean(root);
        },
        [](T x, T u, T v) {
            const Tensor early = x * v, reader = early * early;
            return 7 * sum(exp(-abs(early)) + u) + sum(reader) + early(0, 0);
        },
        [](T x, T u, T v) {
            Tensor y = x * 1, z = y;
            const Real first = sum(sin(y) * u);
            y(1, 1) = v(0, 0);
            for (int i = 0; i < 40; ++i) z = z * 0.5 + y;
            return first + sum(z);
        },
    };
    const double extreme = dtype == f32 ? 1e37 : 1e307;
    Rng rng(5);
    const Tensor a = randn({rows, 29}, dtype, rng), b = randn({29}, dtype, rng), c = randn({rows, 1}, dtype, rng);
    for (const Loss& loss : losses) {
        for (const double scale : {1.0, 90.0, std::sqrt(extreme), extreme, 1 / extreme}) {
            INFO("loss " << &loss - losses << " at " << scale);
            CHECK(fusion_is_unseen(loss, a * scale, b, c));
        }
    }
}

TEST_CASE("random programs do not depend on any threshold") {
    for (int seed = 0; seed < 120; ++seed) {
        const DType dtype = seed % 2 == 0 ? f32 : f64;
        const testing::RandomProgram program(seed, {.size = 1 + seed % 50, .longest_chain = 8, .dtype = dtype});
        INFO(program.describe());
        const std::array<Tensor, 3> at = program.arguments();
        const double extreme = dtype == f32 ? 1e36 : 1e306;
        for (const double scale : {1.0, extreme, 1 / extreme}) {
            CHECK(fusion_is_unseen([&](T a, T b, T c) { return scale * program(a, b, c); }, at[0], at[1], at[2]));
            CHECK(fusion_is_unseen(program, at[0] * scale, at[1], at[2]));
        }
        const auto run = [&] { return tensor(outcome(program, at[0], at[1], at[2]), f64); };
        CHECK(relative_error(under(as_if_large, run), under(as_if_small, run)) < (dtype == f32 ? 1e-4 : 1e-11));
    }
}

TEST_CASE("a fused loop takes the memory of an unfused one, to a small constant") {
    constexpr int turns = 100;
    const auto decay = [](Tensor z) {
        Real total = 0;
        for (int i = 0; i < turns; ++i) total += sum(z = z * 0.99);
        return total;
    };
    const auto walk = [](Tensor z) {
        for (int i = 0; i < turns; ++i) z += 0.01 * uniform({large});
        return sum(z);
    };
    const auto many_sums = [](T x) {
        Real total = 0;
        for (int i = 0; i < turns; ++i) total += sum(x * 0.5 + full({large}, i));
        return total;
    };
    CHECK(peak_in_tensors(decay) < 12);
    CHECK(peak_in_tensors(walk) < 12);
    CHECK(peak_in_tensors(many_sums) < 12);
}
