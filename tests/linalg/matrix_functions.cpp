// det, expm, qr and svd.

#include <cmath>
#include <limits>

#include "ebb/core.hpp"
#include "support/gradient_check.hpp"

using namespace ebb;
using testing::relative_error;

namespace {

constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

Tensor square_of(std::initializer_list<detail::ListEntry> entries, Index n) { return tensor(entries, {n, n}, f64); }

Tensor flat(const Tensor& x) { return reshape(x, {x.size()}); }

Tensor low_rank(Index m, Index n, Index rank, Rng& rng) {
    return matmul(cast(randint({m, rank}, -3, 4, rng), f64), cast(randint({rank, n}, -3, 4, rng), f64));
}

/// Laplace's expansion along row `i`, over the columns that are not `taken`.
Real expanded_det(const Tensor& a, Index i = 0, unsigned taken = 0) {
    if (i == a.shape(0)) return 1;
    Real total = 0;
    double sign = 1;
    for (Index j = 0; j < a.shape(0); ++j) {
        if ((taken >> j & 1) != 0) continue;
        total += sign * a(i, j) * expanded_det(a, i + 1, taken | 1U << j);
        sign = -sign;
    }
    return total;
}

double departure_from_orthonormal(const Tensor& columns) {
    return relative_error(matmul(transpose(columns), columns), eye(columns.shape(1), f64));
}

}  // namespace

TEST_CASE("det and its first two derivatives are the polynomial's, at every rank") {
    Rng rng(1);
    const auto by_factors = [](const Tensor& a) { return det(a); };
    const auto by_expansion = [](const Tensor& a) { return expanded_det(a); };
    for (Index n = 1; n <= 4; ++n) {
        for (Index rank = 0; rank <= n; ++rank) {
            for (const double noise : {0.0, 1e-13, 1e-7}) {
                INFO("n " << n << ", rank " << rank << ", noise " << noise);
                const Tensor a = low_rank(n, n, rank, rng) + noise * randn({n, n}, f64, rng);
                const double tolerance = 1e-13 * std::pow(1 + value(norm(a)), n);
                CHECK(abs(det(a) - expanded_det(a)) < tolerance);
                CHECK(norm(gradient(by_factors, a) - gradient(by_expansion, a)) < tolerance);
                CHECK(norm(hessian(by_factors, a) - hessian(by_expansion, a)) < tolerance);
            }
        }
    }
    CHECK(det(square_of({1, 2, 3, 4, 5, 6, 7, 8, 9}, 3)) == 0);
}

TEST_CASE("det overflows only if its value does") {
    const Tensor pivots = tensor({1e200, 1e200, -1e-200, 1e-200}, f64), a = diag(pivots);
    CHECK_THAT(value(det(a)), WithinRel(-1.0, 1e-15));
    CHECK(relative_error(diag(gradient([](const Tensor& x) { return det(x); }, a)) * pivots, -ones({4}, f64)) < 1e-15);
}

TEST_CASE("det has derivatives in batches, and a third one unless the matrix is singular") {
    check_op([](const Tensor& a) { return det(a); }, {{4, 4}});
    check_op(batch_det, {{2, 1, 3, 3}});
    const auto cofactors = [](const Tensor& a) { return gradient([](const Tensor& x) { return det(x); }, a); };
    check_op(cofactors, {{4, 4}});

    const auto curvature = [&](const Tensor& a) {
        return sum(square(gradient([&](const Tensor& x) { return sum(square(cofactors(x))); }, a)));
    };
    CHECK_THROWS_WITH(gradient(curvature, ones({3, 3}, f64)), ContainsSubstring("det: the matrix [3, 3] is singular"));
}

TEST_CASE("expm has its closed forms") {
    for (const double t : {0.0, 1e-9, 0.3, 40.0}) {
        const Tensor turn = square_of({std::cos(t), -std::sin(t), std::sin(t), std::cos(t)}, 2);
        CHECK(relative_error(expm(square_of({0, -t, t, 0}, 2)), turn) < 1e-13);
        // A matrix with too few eigenvectors.
        CHECK(relative_error(expm(square_of({t, 1, 0, t}, 2)), std::exp(t) * square_of({1, 1, 0, 1}, 2)) < 1e-13);
    }
    // The trace of exp(a) has the gradient exp(a)^T.
    const Tensor a = randn({12, 12}, f64);
    CHECK(relative_error(gradient([](const Tensor& x) { return trace(expm(x)); }, a), transpose(expm(a))) < 1e-12);
}

TEST_CASE("expm has derivatives, at zero too") {
    check_op(expm, {{3, 3}});
    check_op(expm, {{2, 2, 2}});
    check_op(expm, {{3, 3}}, {.low = 0, .high = 0});
}

TEST_CASE("qr and svd leave no residual, at any shape, rank and scale") {
    Rng rng(2);
    for (const Shape& shape : {Shape{1, 1}, Shape{1, 4}, Shape{5, 1}, Shape{6, 6}, Shape{9, 4}, Shape{60, 70}}) {
        const Index m = shape[0], n = shape[1], k = std::min(m, n);
        for (const Tensor& plain : {randn(shape, f64, rng), low_rank(m, n, k / 2, rng), ones(shape, f64)}) {
            for (const double scale : {1.0, 1e-200, 1e200}) {
                INFO(shape << " at " << scale);
                const Tensor a = scale * plain;
                const auto [q, r] = qr(a);
                CHECK(relative_error(matmul(q, r), a) < 1e-13);
                CHECK(departure_from_orthonormal(q) < 1e-13);
                CHECK((all_true(tril(r, -1) == 0) && all_true(diag(r) >= 0)));

                const auto [u, s, vh] = svd(a);
                CHECK(relative_error(matmul(u * s, vh), a) < 1e-13);
                CHECK(departure_from_orthonormal(u) < 1e-13);
                CHECK(departure_from_orthonormal(transpose(vh)) < 1e-13);
                CHECK((all_true(slice(s, 0, 0, k - 1) >= slice(s, 0, 1, k)) && min(s) >= 0));
                const Tensor fixed = m < n ? transpose(u) : vh;
                CHECK(all_true(max(fixed, 1) + min(fixed, 1) > -1e-8));
            }
        }
    }
}

TEST_CASE("svd finds values whose squares are lost in rounding") {
    const Tensor values = exp(linspace(0, -30, 20, f64));
    const Tensor a = matmul(qr(randn({30, 20}, f64)).q * values, qr(randn({20, 20}, f64)).q);
    CHECK(relative_error(svd(a).s, values) < 1e-14);
}

TEST_CASE("qr and svd have derivatives") {
    for (const Shape& shape : {Shape{3, 3}, Shape{5, 2}, Shape{2, 4}, Shape{2, 3, 2}, Shape{2, 2, 3}, Shape{1, 1}}) {
        check_op(
            [](const Tensor& a) {
                const auto [q, r] = qr(a);
                return concat({flat(q), flat(r)});
            },
            {shape});
        check_op(
            [](const Tensor& a) {
                const auto [u, s, vh] = svd(a);
                return concat({flat(u), flat(s), flat(vh)});
            },
            {shape});
    }
}

TEST_CASE("a gradient through qr or svd throws only where it needs what does not exist") {
    const Tensor twice = diag(tensor({3, 1, 1}, f64)), deficient = tensor({1, 2, 2, 4, 3, 6}, {3, 2}, f64);
    CHECK_THROWS_WITH(gradient([](const Tensor& a) { return sum(qr(a).q); }, deficient),
                      ContainsSubstring("qr: the matrix [3, 2]") && ContainsSubstring("column 1"));
    CHECK_THROWS_WITH(gradient([](const Tensor& a) { return sum(svd(a).vh); }, twice), EndsWith("is repeated"));
    CHECK_THROWS_WITH(gradient([](const Tensor& a) { return sum(svd(a).u); }, deficient), EndsWith("is zero"));

    CHECK(relative_error(gradient([](const Tensor& a) { return sum(svd(a).s); }, twice), eye(3, f64)) < 1e-15);
    CHECK(check_gradient([](const Tensor& a) { return sum(row(svd(a).vh, 0)); }, twice).fault.empty());
    // The null vector of a tall matrix, as in total least squares.
    CHECK(check_gradient([](const Tensor& a) { return sum(row(svd(a).vh, 1)); }, deficient).fault.empty());
}

TEST_CASE("det, expm, qr and svd have the same gradient under checkpoint") {
    const auto all = [](const Tensor& a) { return det(a) * expm(a) + qr(a).q * svd(a).vh; };
    const Tensor a = randn({3, 3}, f64), plain = gradient([&](const Tensor&x) { return sum(all(x)); }, a);
    CHECK(relative_error(gradient([&](const Tensor& x) { return sum(checkpoint(all)(x)); }, a), plain) < 1e-13);
}

TEST_CASE("det, expm, qr and svd take empty matrices, and name bad ones") {
    CHECK(det(zeros({0, 0})) == 1);
    CHECK(batch_det(zeros({0, 3, 3})).shape() == Shape{0});
    CHECK(qr(zeros({2, 0, 3})).r.shape() == Shape{2, 0, 3});
    CHECK(svd(zeros({4, 0})).u.shape() == Shape{4, 0});
    const auto all = [](const Tensor& a) { return sum(batch_det(a)) + sum(expm(a)) + sum(qr(a).q) + sum(svd(a).u); };
    for (const Shape& shape : {Shape{0, 0}, Shape{0, 2, 2}}) CHECK(gradient(all, zeros(shape)).shape() == shape);

    const Tensor batch = stack({eye(2, f64), square_of({0, not_a_number, 0, 1}, 2)});
    CHECK(relative_error(batch_det(batch), tensor({1, not_a_number}, f64)) == 0);
    CHECK(all_true(isnan(row(expm(batch), 1))));
    CHECK(all_true(isnan(gradient([](const Tensor& a) { return det(a); }, row(batch, 1)))));
    CHECK_THROWS_WITH(qr(batch), "qr: matrix 1 of the batch [2, 2, 2] holds a NaN or an infinity");
    CHECK_THROWS_AS(svd(batch), MatrixError);
    CHECK_THROWS_WITH(det(batch), EndsWith("batch_det takes a batch"));
    CHECK_THROWS_WITH(expm(zeros({2, 3})), "expm: expected a square matrix, got shape [2, 3]");
    CHECK_THROWS_WITH(svd(zeros({3})), "svd: expected a matrix, got shape [3]");
    CHECK_THROWS_WITH(qr(zeros({2, 2}, i64)), StartsWith("qr:"));
}
