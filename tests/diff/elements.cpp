// Tensors that are read and written by element, against the same loops on vectors of `Real`s.

#include "checks.hpp"
#include "support/thresholds.hpp"

using namespace ebb;
using testing::relative_error, testing::under;

namespace {

/// The damped wave of the benchmark on a line, for anything with `[]`.
template <class Array>
Real wave(Array u, Array old, Index size, const Real& a) {
    const Real c = sum(full({1}, 0.5 * a, f64));  // a value with a slot of its own
    for (int step = 0; step < 6; ++step) {
        for (Index i = 1; i + 1 < size; ++i)
            old[i] = 2 * u[i] - old[i] + (i % 2 == 0 ? a : c) * (u[i - 1] + u[i + 1] - 2 * u[i]);
        std::swap(u, old);
    }
    Real total = 0;
    for (Index i = 0; i < size; ++i) total += u[i] * u[i];
    return total;
}

/// A seeded mix of element accesses and whole-tensor steps on [4, 16], done on a tensor and on a vector side by side.
std::array<Real, 2> mixed_steps(std::uint64_t seed, const Tensor& x) {
    constexpr Index rows = 4, columns = 16, size = rows * columns;
    Rng rng(seed);
    const auto below = [&](Index count) { return static_cast<Index>(rng() % static_cast<std::uint64_t>(count)); };
    Tensor t = seed % 2 == 0 ? x : zeros({rows, columns}, x.dtype());
    std::vector<Real> v(size);
    for (Index i = 0; i < size && seed % 2 == 0; ++i) v[i] = x(i / columns, i % columns);

    std::array<Real, 2> totals;
    for (int step = 0; step < 60; ++step) {
        const Index r = below(rows), c = below(columns), at = r * columns + c, other = below(size), kind = below(15);
        const Real input = x(other / columns, other % columns);
        if (kind < 4) {
            t(r, c) = sin(t(other / columns, other % columns)) * input;
            v[at] = sin(v[other]) * input;
        } else if (kind == 4) {
            t(r, c) = 0.5;
            v[at] = 0.5;
        } else if (kind == 5) {
            t(r, c) += 3 * input;
            v[at] += 3 * input;
        } else if (kind == 6) {
            totals[0] += sum(square(row(t, r)));
            for (Index j = 0; j < columns; ++j) totals[1] += square(v[r * columns + j]);
        } else if (kind == 7) {
            set_row(t, r, cos(row(x, r)));
            for (Index j = 0; j < columns; ++j) v[r * columns + j] = cos(x(r, j));
        } else if (kind == 8) {
            const Tensor before = t;
            t(r, c) *= input;
            totals[0] += before(r, c) * t(r, c);
            totals[1] += v[at] * (v[at] * input);
            v[at] *= input;
        } else if (kind == 9) {
            const Tensor flat = reshape(t, {size});
            totals[0] += flat[at] * flat[other];
            totals[1] += v[at] * v[other];
        } else if (kind == 10) {
            t = reshape(std::move(t), {size});
            t[at] = 2 * t[other];
            t = reshape(std::move(t), {rows, columns});
            v[at] = 2 * v[other];
        } else if (kind == 11) {
            totals[0] += stop_gradient(t)(r, c) * 0 + std::as_const(t)(r, c);
            totals[1] += v[at];
        } else {
            totals[0] += t(r, c) * input;
            totals[1] += v[at] * input;
        }
    }
    totals[0] += sum(t * t);
    for (const Real& element : v) totals[1] += element * element;
    return totals;
}

}  // namespace

TEST_CASE("a simulation on tensors has the derivatives of one on vectors, and about its tape") {
    constexpr Index size = 2000;
    const auto on_tensors = [](const Real& c) {
        const Tensor start = sin(arange(size, f64));
        return wave(start, start, size, c);
    };
    const auto on_vectors = [](const Real& c) {
        const std::vector<double> start = sin(arange(size, f64)).to_vector();
        return wave<std::vector<Real>>({start.begin(), start.end()}, {start.begin(), start.end()}, size, c);
    };
    CHECK(gradient(on_tensors, 0.2) == Approx(gradient(on_vectors, 0.2)).epsilon(1e-12));
    CHECK(hessian(on_tensors, 0.2) == Approx(hessian(on_vectors, 0.2)).epsilon(1e-12));
    CHECK(check_gradient(on_tensors, 0.2));

    const auto tape_of = [](auto f) {
        const std::size_t before = memory_stats().in_use;
        const auto kept = pullback(f, 0.2);
        return static_cast<double>(memory_stats().in_use - before);
    };
    CHECK(tape_of(on_tensors) < 1.25 * tape_of(on_vectors));
}

TEST_CASE("elements and whole-tensor steps mix in any order, with a table and without") {
    const Tensor x = randn({4, 16}, f64), direction = randn({4, 16}, f64);
    const detail::Thresholds forced[] = {
        {}, {.table_elements = 0}, {.elements_per_node = 2}, {.elements_per_node = 1000}};
    for (std::uint64_t seed = 0; seed < 24; ++seed) {
        INFO("seed " << seed);
        const auto on_tensor = [=](const Tensor& at) { return mixed_steps(seed, at)[0]; };
        const auto on_vector = [=](const Tensor& at) { return mixed_steps(seed, at)[1]; };
        const Tensor expected = gradient(on_vector, x), second = hvp(on_vector, x, direction);
        for (const detail::Thresholds& thresholds : forced) {
            under(thresholds, [&] {
                CHECK(relative_error(gradient(on_tensor, x), expected) < 1e-12);
                CHECK(relative_error(hvp(on_tensor, x, direction), second) < 1e-11);
                CHECK(value(jvp(on_tensor, x, direction).second) ==
                      Approx(value(sum(expected * direction))).epsilon(1e-10));
                CHECK(relative_error(cast(gradient(on_tensor, cast(x, f32)), f64), expected) < 1e-4);
            });
        }
    }
}

TEST_CASE("a written tensor checks its indices, and is an ordinary one after its call") {
    Tensor kept;
    const auto f = [&](const Real& a) {
        kept = zeros({2, 3}, f64);
        kept(1, 2) = a * a;
        CHECK_THROWS_WITH(kept(2, 0), ContainsSubstring("[2, 0] is out of range"));
        CHECK_THROWS_WITH(kept(0, -1), ContainsSubstring("out of range"));
        CHECK_THROWS_WITH(kept[5], ContainsSubstring("expected 2 indices"));
        return Real(kept(1, 2)) * stop_gradient(kept)(1, 2);
    };
    const auto changes = {+[](Tensor& t) { t(1, 2) = 7; }, +[](Tensor& t) { t.mutable_data<double>()[5] = 7; },
                          +[](Tensor& t) { set_row(t, 1, full({3}, 7, f64)); },
                          +[](Tensor& t) {
                              t = reshape(std::move(t), {6}), t[5] = 7, t = reshape(std::move(t), {2, 3});
                          }};
    for (const auto change : changes) {
        CHECK(gradient(f, 3.0) == 54);
        CHECK(gradient([&](const Real& b) { return b * kept(1, 2); }, 1.0) == 9);
        change(kept);
        CHECK(kept(1, 2) == 7);
        CHECK(sum(slice(kept, 1, 2, 3)) == 7);
    }
}

TEST_CASE("tensors that a loop has read are ordinary constants after their call") {
    Tensor view, input;
    const auto f = [&](const Tensor& x) {
        Tensor t = x * 1;
        t[0] = 2 * x[1];
        view = reshape(t, {2, 2});
        input = x;
        return view(0, 0) + input[0];
    };
    gradient(f, ones({4}, f64));
    view.mutable_data<double>()[0] = 99;
    CHECK(view(0, 0) == 99);

    const Param p{ones({1}, f64)}, q{ones({1}, f64)};
    for (const Real& stale : {p[0] * input[0], sum(p * input[0]), sum(p * input)}) {
        CHECK_THROWS_WITH(gradient([&] { return stale * q[0]; }, params(p, q)), ContainsSubstring("before the call"));
    }
}

TEST_CASE("a tensor of any rank is read and written by element, in its own shape and as a view") {
    const DType dtype = GENERATE(f32, f64);
    const auto check = [&](const Shape& shape, auto... last) {
        const auto f = [&](const Tensor& x) {
            Tensor t = 2 * x;
            const Real read = std::as_const(t)(last...) * t(last...);
            t(last...) = read;
            t(last...) *= x(last...);
            const Tensor copy = t, flat = reshape(t, {t.size()});
            CHECK_THROWS_WITH(t(last..., 0), ContainsSubstring("indices for shape"));
            CHECK_THROWS_WITH(x(last..., 0), ContainsSubstring("indices for shape"));
            return t(last...) + copy(last...) + flat[t.size() - 1] + sum(t);
        };
        Tensor expected = full(shape, 2, dtype);
        expected(last...) = 4 * 12 * 9;  // four times the slope of 4 x^3
        CHECK(gradient(f, full(shape, 3, dtype)).to_vector() == expected.to_vector());
    };
    check({});
    check({5}, 4);
    check({2, 3}, 1, 2);
    check({3, 1}, 2, 0);
    check({2, 3, 4}, 1, 2, 3);
    for (const Index many : {65'535, 65'536, 65'537}) {
        check({many, 1, 2}, many - 1, 0, 1);
        check({1, many, 1}, 0, many - 1, 0);
    }
    check({1, 2, 1, 2}, 0, 1, 0, 1);
}

TEST_CASE("a tensor whose elements a loop has reached may be reshaped, moved and replaced") {
    const bool written = GENERATE(false, true);
    const auto f = [=](const Tensor& x) {
        Tensor t = x * 1;
        if (written) t(0, 0) = x(0, 0);
        Real total = t(1, 2);
        t = reshape(std::move(t), {3, 2});
        CHECK_THROWS_WITH(t(1, 2), ContainsSubstring("out of range"));
        total += 10 * t(2, 0);
        Tensor moved = std::move(t);
        CHECK_THROWS(t(0, 0));  // NOLINT(bugprone-use-after-move,clang-analyzer-cplusplus.Move): it is empty
        total += 100 * moved(1, 1);
        const Tensor constant = stop_gradient(moved);
        total += constant(0, 1);
        moved = 1000 * moved;
        return total + moved(1, 0);
    };
    CHECK(gradient(f, ones({2, 3}, f64)).to_vector() == std::vector<double>{0, 0, 1000, 100, 10, 1});
}

TEST_CASE("an inner gradient may use a tensor that the outer one has written by element") {
    const auto outer = [](const Real& a) {
        Tensor t = zeros({3}, f64);
        t[0] = a * a;
        t[2] = a;
        return gradient([&](const Real& b) { return sum(t * b * b); }, a);
    };
    CHECK(gradient(outer, 2.0) == Approx(2 * (3 * 4 + 2 * 2)).epsilon(1e-14));
}

TEST_CASE("a loop that alternates elements and rows of a large tensor costs what it touches") {
    constexpr Index rows = 4000, columns = 32;
    const auto f = [](const Tensor& x) {
        Tensor t = x * 1;
        Real total = 0;
        for (Index i = 1; i < rows; ++i) {
            t(i, 0) = t(i - 1, 1) * 0.5;
            total += sum(row(t, i));
            set_row(t, i, row(t, i) * 0.9);
        }
        return total;
    };
    const std::size_t before = memory_stats().in_use;
    const auto kept = pullback(f, ones({rows, columns}, f64));
    CHECK(memory_stats().in_use - before < rows * 4000);
}
