// Matrices that are badly scaled, and spectra with ties.

#include <cmath>

#include "ebb/core.hpp"
#include "support/gradient_check.hpp"

using namespace ebb;
using testing::relative_error;

namespace {

Tensor two_by_two(double a, double b, double c, double d) { return tensor({a, b, c, d}, {2, 2}, f64); }

/// The largest error of an entry against that entry, however small it is. A zero must be exact.
double entry_error(const Tensor& got, const Tensor& expected) {
    const Tensor errors = where(got == expected, 0, abs(got / expected - 1));
    return any_true(isnan(errors)) ? 1 : value(max(errors));
}

}  // namespace

TEST_CASE("expm gives each entry its digits, however the matrix is scaled") {
    const double c = std::cos(1), s = std::sin(1), e = std::numbers::e;
    for (const double big : {1e3, 1e15, 1e170, 1e300}) {
        INFO(big);
        CHECK(entry_error(expm(two_by_two(0, 1 / big, -big, 0)), two_by_two(c, s / big, -s * big, c)) < 1e-14);
        CHECK(entry_error(expm(two_by_two(1, big, 0, -1)), two_by_two(e, big * std::sinh(1), 0, 1 / e)) < 1e-13);
        CHECK(entry_error(expm(two_by_two(-big, 0, big, -1)), two_by_two(0, 0, big / (big - 1) / e, 1 / e)) < 1e-13);
    }
    CHECK(entry_error(expm(two_by_two(-300, 0, 0, 1e-9)), two_by_two(std::exp(-300), 0, 0, std::exp(1e-9))) < 1e-12);

    Rng rng(1);
    const Tensor a = randn({5, 5}, f64, rng), d = exp(linspace(-60, 60, 5, f64)), similar = outer(d, 1 / d);
    CHECK(entry_error(expm(a * similar), expm(a) * similar) < 1e-11);
    const auto traced = [](const Tensor& x) { return trace(expm(x)); };
    CHECK(entry_error(gradient(traced, a * similar), transpose(expm(a) * similar)) < 1e-11);
}

TEST_CASE("qr does not lose a small column or a small row") {
    for (const double big : {1e9, 1e170, 1e300}) {
        INFO(big);
        const auto [q, r] = qr(two_by_two(3, big, 4, 2 * big));
        CHECK(entry_error(q, two_by_two(0.6, -0.8, 0.8, 0.6)) < 1e-14);
        CHECK(entry_error(r, two_by_two(5, 2.2 * big, 0, 0.4 * big)) < 1e-14);
        CHECK(entry_error(qr(two_by_two(3 / big, 1 / big, 4 * big, 2 * big)).r,
                          two_by_two(4 * big, 2 * big, 0, 0.5 / big)) < 1e-14);
    }
    const Tensor hidden = tensor({1, 1, 0, 0, 3e-170, 1, 0, 4e-170, 2}, {3, 3}, f64);
    CHECK(entry_error(diag(qr(hidden).r), tensor({1, 5e-170, 0.4}, f64)) < 1e-14);
}

TEST_CASE("svd and eigh give the small values of a graded matrix their digits") {
    for (const double big : {1e9, 1e20, 1e150}) {
        INFO(big);
        const Tensor a = two_by_two(3, big, 4, 2 * big), values = tensor({std::sqrt(5) * big, 2 / std::sqrt(5)}, f64);
        CHECK(entry_error(svd(a).s, values) < 1e-14);
        CHECK(entry_error(svd(transpose(a)).s, values) < 1e-14);
        CHECK(entry_error(eigh(two_by_two(1, big / 2, big / 2, big * big)).values, tensor({0.75, big * big}, f64)) <
              1e-14);
    }
    // The product of the values is the determinant, which the scales only multiply.
    Rng rng(2);
    const Tensor d = tensor({1e-40, 1e50, 1, 1e-70, 1e60}, f64), b = randn({5, 5}, f64, rng);
    const Tensor positive = matmul(b, transpose(b)) + eye(5, f64), graded = positive * outer(d, d);
    const Eigensystem system = eigh(graded);
    CHECK_THAT(value(sum(log(system.values))), WithinAbs(value(logdet(positive)), 1e-11));
    CHECK(relative_error(matmul(system.vectors * system.values, transpose(system.vectors)), graded) < 1e-14);
    for (const Tensor& a : {b * d, transpose(b * d)}) {
        const auto [u, s, vh] = svd(a);
        CHECK_THAT(value(sum(log(s))), WithinAbs(value(slogdet(b).log_abs), 1e-11));
        CHECK(relative_error(matmul(u * s, vh), a) < 1e-14);
        const auto [q, r] = qr(a);
        CHECK(relative_error(matmul(q, r), a) < 1e-14);
    }
    const Tensor u = svd(outer(tensor({1, 2, 0, 0}, f64), tensor({1e30, 0, 1}, f64))).u;
    CHECK(relative_error(matmul(transpose(u), u), eye(3, f64)) < 1e-14);
}

TEST_CASE("solves, inverses, determinants, cholesky and norm do not depend on the units of rows and columns") {
    CHECK(entry_error(solve(two_by_two(1, 1e20, 1, 1), tensor({1e20, 2}, f64)), ones({2}, f64)) < 1e-15);
    const Tensor mixed = tensor({1, 2, 1e20, 3, 4, 2e20, 1e-17, 1, 0}, {3, 3}, f64), x = tensor({1, 2, 3e-20}, f64);
    CHECK(entry_error(solve(mixed, matmul(mixed, x)), x) < 1e-13);

    Rng rng(3);
    const Tensor b = randn({4, 4}, f64, rng), y = randn({4}, f64, rng);
    const Tensor rows = tensor({1e100, 1e-120, 1, 1e20}, f64), columns = tensor({1e-90, 1e30, 1e60, 1}, f64);
    const Tensor scales = outer(rows, columns), a = b * scales;
    CHECK(entry_error(solve(a, y * rows), solve(b, y) / columns) < 1e-11);
    CHECK(entry_error(inverse(a), inverse(b) / transpose(scales)) < 1e-11);
    CHECK_THAT(value(det(a)), WithinRel(value(det(b)), 1e-12));
    CHECK_THAT(value(slogdet(a).log_abs), WithinAbs(value(slogdet(b).log_abs), 1e-11));
    const auto determinant = [](const Tensor& m) { return det(m); };
    CHECK(entry_error(gradient(determinant, a), gradient(determinant, b) / scales) < 1e-11);
    CHECK(entry_error(gradient([&](const Tensor& z) { return dot(solve(a, z), columns); }, y),
                      sum(inverse(b), 0) / rows) < 1e-11);

    const Tensor extreme = two_by_two(1e200, 1e200, 1e-200, 2e-200);
    CHECK_THAT(value(det(extreme)), WithinRel(1.0, 1e-14));
    CHECK(entry_error(inverse(extreme), two_by_two(2e-200, -1e200, -1e-200, 1e200)) < 1e-14);
    CHECK(entry_error(gradient(determinant, extreme), two_by_two(2e-200, -1e-200, -1e200, 1e200)) < 1e-14);

    const Tensor positive = matmul(b, transpose(b));
    CHECK(entry_error(cholesky(positive * outer(rows, rows)), unsqueeze(rows, 1) * cholesky(positive)) < 1e-11);
    for (const double unit : {1e-200, 1e200})
        CHECK_THAT(value(norm(tensor({3 * unit, 4 * unit}, f64))), WithinRel(5 * unit, 1e-15));
}

TEST_CASE("a second derivative that depends on tied values throws, and one that does not is right") {
    const auto of_eigenvalues = [](const Tensor& a) { return sum(square(eigh(a).values - 1)); };
    const auto of_singular_values = [](const Tensor& a) { return sum(square(svd(a).s - 1)); };
    const auto squares = [](const Tensor& a) { return sum(square(svd(a).s)); };
    const Tensor identity = eye(2, f64), across = two_by_two(0, 1, 1, 0);
    CHECK_THROWS_WITH(hessian(of_eigenvalues, identity), StartsWith("eigh") && ContainsSubstring("repeated"));
    CHECK_THROWS_AS(hessian(of_eigenvalues, eye(2)), MatrixError);
    CHECK_THROWS_AS(hessian(of_eigenvalues, two_by_two(2, 0, 0, 2 + 1e-14)), MatrixError);
    CHECK_THROWS_AS(hvp(of_eigenvalues, identity, across), MatrixError);
    CHECK_THROWS_AS(gradient([&](const Tensor& a) { return jvp(of_eigenvalues, a, across).second; }, identity),
                    MatrixError);
    CHECK_THROWS_AS(jvp([&](const Tensor& a) { return gradient(of_eigenvalues, a); }, identity, across), MatrixError);
    CHECK_THROWS_AS(hessian(of_singular_values, identity), MatrixError);
    CHECK_THROWS_AS(hessian(squares, zeros({2, 2}, f64)), MatrixError);
    CHECK_THROWS_AS(hessian(squares, tensor({1, 0, 0, 0, 0, 0}, {3, 2}, f64)), MatrixError);
    CHECK_THROWS_AS(hessian(squares, zeros({1, 3}, f64)), MatrixError);

    CHECK(relative_error(hvp(of_eigenvalues, two_by_two(1, 0, 0, 1 + 1e-6), across), 2 * across) < 1e-8);
    CHECK(relative_error(hvp(squares, two_by_two(1, 0, 0, 0), across + identity), 2 * (across + identity)) < 1e-14);
    CHECK(jvp([](const Tensor& a) { return sum(eigh(a).values); }, identity, identity).second == 2);
    const auto largest = [](const Tensor& a) { return square(eigh(a).values[2]); };
    CHECK(check_gradient([&](const Tensor& a) { return gradient(largest, a); }, diag(tensor({1, 1, 3}, f64)))
              .fault.empty());
}

TEST_CASE("matrices that are large enough for LAPACK's blocked code are factorised to working precision") {
    Rng rng(4);
    const auto is_orthonormal = [](const Tensor& q) {
        return relative_error(matmul(transpose(q), q), eye(q.shape(-1), f64)) < 1e-13;
    };
    // Square, tall, tall enough for a QR first, and wide.
    for (const Shape& shape : {Shape{140, 140}, Shape{90, 60}, Shape{150, 40}, Shape{40, 150}}) {
        const Index k = std::min(shape[0], shape[1]);
        const Tensor left = qr(randn({shape[0], k}, f64, rng)).q, right = qr(randn({shape[1], k}, f64, rng)).q;
        // Ties, a spread of twelve digits, and zeros.
        const Tensor values = concat({ones({5}, f64), exp(linspace(-1, -28, k - 8, f64)), zeros({3}, f64)}, 0);
        const Tensor a = matmul(left * values, transpose(right));
        for (const double unit : {1.0, 1e-290, 1e290}) {
            INFO(shape[0] << " by " << shape[1] << " times " << unit);
            const auto [u, s, vh] = svd(a * unit);
            CHECK(relative_error(s / unit, values) < 1e-14);
            CHECK(relative_error(matmul(u * (s / unit), vh), a) < 1e-13);
            CHECK((is_orthonormal(u) && is_orthonormal(transpose(vh))));

            const auto [q, r] = qr(a * unit);
            CHECK(relative_error(matmul(q, r / unit), a) < 1e-13);
            CHECK((is_orthonormal(q) && all_true(r == triu(r)) && all_true(diag(r) >= 0)));
            if (shape[0] != shape[1]) continue;

            const Tensor symmetric = matmul(left * -values, transpose(left));
            const Eigensystem system = eigh(symmetric * unit);
            CHECK(relative_error(system.values / unit, -values) < 1e-14);
            CHECK(relative_error(matmul(system.vectors * -values, transpose(system.vectors)), symmetric) < 1e-13);
            CHECK(is_orthonormal(system.vectors));
        }
    }
}

TEST_CASE("determinants and solves agree on both sides of the size at which LAPACK takes over") {
    Rng rng(5);
    for (const Index n : {31, 32, 70}) {
        INFO(n);
        // The determinant of q d q^T is that of d.
        const Tensor q = qr(randn({n, n}, f64, rng)).q, x = randn({n}, f64, rng);
        const Tensor d = concat({full({1}, -3, f64), linspace(0.5, 2, n - 1, f64)}, 0);
        const Tensor a = matmul(q * d, transpose(q));
        const double expected = -std::exp(value(sum(log(abs(d)))));
        CHECK_THAT(value(det(a)), WithinRel(expected, 1e-12));
        CHECK(relative_error(solve(a, matmul(a, x)), x) < 1e-12);
        const auto determinant = [](const Tensor& m) { return det(m); };
        CHECK(relative_error(gradient(determinant, a), expected * matmul(q / d, transpose(q))) < 1e-12);

        // Near a singular matrix the gradient cannot come from the inverse. It tends to one of rank 1.
        const Tensor first = slice(q, 1, 0, 1), along = matmul(first, transpose(first));
        CHECK(relative_error(gradient(determinant, a + (3 + 1e-12) * along), expected / -3 * along) < 1e-10);

        const Tensor is_first = arange(n) == 0;
        CHECK_THAT(value(slogdet(where(is_first, 1e-310 * a, a)).log_abs),
                   WithinAbs(std::log(-expected) + std::log(1e-310), 1e-9));
        CHECK(value(det(where(is_first, 0, a))) == 0);
        CHECK(any_true(isnan(solve(where(is_first, std::nan(""), a), x))));
    }
}

TEST_CASE("singular vectors that are read late are those that a gradient call finds at once") {
    Rng rng(6);
    Tensor a = randn({2, 4, 6}, f32, rng);
    const Tensor original = a + 0;
    const SvdFactors late = svd(a);
    a *= 0;
    gradient(
        [&](const Tensor& m) {
            const auto [u, s, vh] = svd(m);
            CHECK((all_true(u == late.u) && all_true(s == late.s) && all_true(vh == late.vh)));
            return sum(s);
        },
        original);
}
