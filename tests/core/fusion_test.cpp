// Fusion changes the time and the rounding: not the order of the memory used, not who may read, and nothing later.

#include <algorithm>
#include <cstring>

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

/// Where the unfused result has left the range of its dtype, the fused one may still be finite.
bool agree_to_rounding(const Values& fused, const Values& plain, DType dtype) {
    const auto largest_finite = [](auto begin, auto end) {
        double largest = 0;
        std::for_each(begin, end,
                      [&](double x) { largest = std::isfinite(x) ? std::max(largest, std::abs(x)) : largest; });
        return largest;
    };
    const double tolerance = dtype == f32 ? 2e-5 : 1e-13, tiny = dtype == f32 ? 1e-38 : 1e-308;
    const double allowed = tolerance * largest_finite(plain.begin(), plain.end() - 1) + tiny;
    const auto agrees = [=](double x, double y) { return !std::isfinite(y) || std::abs(x - y) <= allowed; };
    const bool same_loss = fused.back() == plain.back() || (std::isnan(fused.back()) && std::isnan(plain.back()));
    return same_loss && std::equal(fused.begin(), fused.end() - 1, plain.begin(), agrees);
}

/// The second call must repeat the first exactly, since nothing is learned from one for the next.
template <class F>
bool fusion_is_unseen(const F& f, T a, T b, T c) {
    const auto run = [&] { return outcome(f, a, b, c); };
    const Values first = under(only_fused, run), second = under(only_fused, run);
    return std::memcmp(first.data(), second.data(), first.size() * sizeof(double)) == 0 &&
           agree_to_rounding(first, under(as_if_small, run), a.dtype());
}

bool is_pending(T x) { return detail::is_pending(detail::storage_of(x)); }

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
        CHECK(relative_error(fused, under(as_if_small, [&] { return gradient(f, x); })) < 1e-6);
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

TEST_CASE("fused losses agree with unfused ones, at every magnitude") {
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
        [](T x, T u, T v) { return 0.3 * sum(where(x > u, clamp(x * v, -1, 2), stop_gradient(x * u) * x)); },
        [](T x, T u, T v) { return 3 * mean(cast(square(cast(x + u, f64)), x.dtype()) * (x < v)); },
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

TEST_CASE("a weight that changes, or is zero, scales the gradient of the same one group") {
    const Tensor x = randn({large}, f64);
    double weight = 0;
    const auto annealed = compile([&](T v) { return weight * sum(tanh(v) * v); });
    for (const double next : {0.0, 0.25, 1.0, 7.0, -0.5}) {
        weight = next;
        CHECK(max(abs(annealed(x).gradient - weight * (tanh(x) + x * (1 - square(tanh(x)))))) < 1e-13);
    }
    CHECK((annealed.plan().groups.size() == 1 && annealed.plan().rebuilds == 1));
}

TEST_CASE("a fused sum can be swept many times, and forwards") {
    const Tensor x = randn({large}, f64), direction = randn({large}, f64);
    const auto f = [](T v) { return sum(sin(v) * 2); };
    const auto [y, back] = pullback(f, x);
    for (const double seed : {3.0, 1.0, 3.0}) CHECK(relative_error(back(seed), 2 * seed * cos(x)) < 1e-14);
    CHECK(value(jvp(f, x, direction).second) == Approx(value(sum(2 * cos(x) * direction))).epsilon(1e-10));
}

TEST_CASE("comparisons, where, clamp and casts join a group") {
    const Tensor bytes = cast(randint({large}, 0, 256), u8);
    const auto fast = compile([&](T x) { return sum(where(x > 0, clamp(x, 0, 1), cast(bytes, f32) * x)); });
    const Tensor x = randn({large}), dx = fast(x).gradient;
    CHECK(fast.plan().groups.size() == 1);
    for (Index i = 0; i < large; i += 997) CHECK(dx[i] == (x[i] > 1 ? 0 : x[i] > 0 ? 1 : bytes[i]));
}

TEST_CASE("groups form outside gradient calls, and never read memory that the program can still write") {
    Tensor x = ones({large});
    const Tensor later = exp(x - 1) * 2;
    CHECK(is_pending(later));
    x[0] = 5;
    CHECK(later[0] == 2);

    const std::span<float> elements = x.mutable_data<float>();
    const Tensor doubled = x * 2, half = slice(x, 0, 0, large / 2);
    elements[1] = 7;
    CHECK((doubled[1] == 2 && half[1] == 1));

    reset_peak_memory();
    const Tensor bytes = ones({large}, u8);
    const std::size_t before = memory_stats().peak;
    CHECK(sum(bytes) == large);
    CHECK(memory_stats().peak - before < large / 4);
}
