#include <limits>

#include "checks.hpp"

using namespace ebb;
using testing::relative_error;

namespace {

constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// Far from singular, with a positive definite symmetric part, for entries within [-2, 2].
Tensor dominant(const Tensor& a) { return a + (2 * a.shape(-1) + 1) * eye(a.shape(-1), a.dtype()); }

Tensor symmetrised(const Tensor& a) { return (a + transpose(a)) / 2; }

/// Eigenvalues that are well apart.
Tensor spread(const Tensor& a) { return symmetrised(a) + diag(10 * arange(a.shape(-1), a.dtype())); }

Tensor matrix(std::initializer_list<detail::ListEntry> entries, Index n) { return tensor(entries, {n, n}, f64); }

}  // namespace

TEST_CASE("products of vectors and parts of matrices have their values") {
    const Tensor u = tensor({1, 2, 3}, f64), v = tensor({4, 5}, f64), a = tensor({1, 2, 3, 4, 5, 6}, {2, 3}, f64);
    CHECK(dot(u, u) == 14);
    CHECK_CLOSE(outer(v, u), tensor({4, 8, 12, 5, 10, 15}, {2, 3}, f64));
    CHECK_CLOSE(diag(v), matrix({4, 0, 0, 5}, 2));
    CHECK_CLOSE(diag(a), tensor({1, 5}, f64));
    CHECK_CLOSE(diag(transpose(a)), tensor({1, 5}, f64));
    CHECK(trace(a) == 6);
    CHECK_CLOSE(tril(a), tensor({1, 0, 0, 4, 5, 0}, {2, 3}, f64));
    CHECK_CLOSE(triu(a, 1), tensor({0, 2, 3, 0, 0, 6}, {2, 3}, f64));
    CHECK_CLOSE(tril(a, std::numeric_limits<Index>::max()), a);
    CHECK_CLOSE(triu(a, std::numeric_limits<Index>::min()), a);
    CHECK(value(logdet(matrix({0, -2, 3, 1}, 2))) == Approx(std::log(6.0)).epsilon(1e-12));
    CHECK(value(slogdet(matrix({0, 2, 3, 1}, 2)).sign) == -1);
}

TEST_CASE("factorisations and solves leave no residual, on both sides of every tile size") {
    Rng rng(1);
    for (const Index n : {1, 2, 3, 4, 5, 7, 8, 9, 11, 12, 13, 15, 16, 17, 24, 31, 33, 50, 131}) {
        INFO("n = " << n);
        const Tensor noise = uniform({n, n}, -2, 2, f64, rng), a = dominant(noise), identity = eye(n, f64);
        const Tensor factor = cholesky(symmetrised(a));
        CHECK_CLOSE(matmul(factor, transpose(factor)), symmetrised(a));
        CHECK(norm(triu(factor, 1)) == 0);
        CHECK_CLOSE(matmul(detail::inverse_from_cholesky(factor + triu(noise, 1)), symmetrised(a)), identity);
        CHECK(relative_error(matmul(inverse(noise), noise), identity) < 1e-9);
        CHECK(value(logdet(symmetrised(a))) == Approx(2 * value(sum(log(diag(factor))))).epsilon(1e-12));

        const Eigensystem system = eigh(symmetrised(noise));
        CHECK_CLOSE(matmul(system.vectors * system.values, transpose(system.vectors)), symmetrised(noise));
        CHECK(all_true(slice(system.values, 0, 1, n) >= slice(system.values, 0, 0, n - 1)));

        for (const Shape& shape : {Shape{n}, Shape{n, 1}, Shape{n, 5}, Shape{n, 37}}) {
            const Tensor b = randn(shape, f64, rng);
            CHECK(relative_error(matmul(noise, solve(noise, b)), b) < 1e-9);
            for (const int form : {0, 1, 2, 3}) {
                const TriangularOptions options{.upper = form >= 2, .transposed = form % 2 == 1};
                const Tensor part = *options.upper ? triu(a) : tril(a);
                const Tensor x = solve_triangular(where(part == 0, not_a_number, a), b, options);
                CHECK_CLOSE(matmul(options.transposed ? transpose(part) : part, x), b);
            }
        }
    }
}

TEST_CASE("the rules of vectors and of parts of matrices match finite differences") {
    check_op(dot, {{4}, {4}});
    check_op(outer, {{3}, {2}});
    check_op(diag, {{3}});
    check_op(diag, {{2, 4}});
    check_op(trace, {{3, 3}});
    check_op([](const Tensor& a) { return tril(a, -1) + 2 * triu(a); }, {{2, 3, 4}});
}

TEST_CASE("the rules of factorisations match finite differences in every single entry") {
    for (const Shape& shape : {Shape{1, 1}, Shape{4, 4}, Shape{2, 3, 3}, Shape{19, 19}}) {
        check_op([](const Tensor& a) { return cholesky(symmetrised(dominant(a))); }, {shape});
        check_op([](const Tensor& a) { return 10 * inverse(dominant(a)); }, {shape});
        check_op([](const Tensor& a) { return slogdet(-dominant(a)).log_abs; }, {shape});
        check_op([](const Tensor& a) { return 100 * detail::inverse_from_cholesky(dominant(a)); }, {shape});
        check_op([](const Tensor& a) { return eigh(spread(a)).values / 100; }, {shape});
        check_op([](const Tensor& a) { return eigh(spread(a)).vectors; }, {shape});
    }
    check_op([](const Tensor& a) { return logdet(dominant(a)); }, {{4, 4}});
}

TEST_CASE("the rules of solves match finite differences, with batches that broadcast") {
    const std::pair<Shape, Shape> systems[] = {{{3, 3}, {3}},       {{3, 3}, {3, 2}},    {{2, 3, 3}, {3}},
                                               {{3, 3, 3}, {3, 3}}, {{3, 3}, {2, 3, 1}}, {{2, 1, 2, 2}, {3, 2, 2}},
                                               {{18, 18}, {18}},    {{18, 18}, {18, 17}}};
    for (const auto& [left, right] : systems) {
        // Reversing the rows makes the factorisation pivot.
        const auto pivoted = [](const Tensor& a, const Tensor& b) {
            return solve(gather(dominant(a), a.shape(-1) - 1 - arange(a.shape(-1)), -2), b);
        };
        check_op(pivoted, {left, right});
        for (const int form : {0, 1, 2, 3}) {
            const TriangularOptions options{.upper = form >= 2, .transposed = form % 2 == 1};
            check_op([=](const Tensor& a, const Tensor& b) { return solve_triangular(dominant(a), b, options); },
                     {left, right});
        }
    }
    Rng rng(2);
    CHECK_GRADIENT(solve, randn({6, 6}, f64, rng), randn({6, 2}, f64, rng));
}

TEST_CASE("linear algebra works in forward mode") {
    seed(1);
    const auto f = [](const Tensor& x) {
        const Tensor a = dominant(x);
        return solve(a, cholesky(symmetrised(a))) + inverse(a) * logdet(a) + eigh(spread(x)).vectors;
    };
    const Tensor x = uniform({3, 3}, -1, 1, f64);
    CHECK_CLOSE(jacobian(f, x, {.mode = JacobianMode::forward}), jacobian(f, x, {.mode = JacobianMode::reverse}));
}

TEST_CASE("a matrix with no answer gives an error that says why") {
    const Tensor rank_two = matrix({0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9}, 3), b = ones({3}, f64);
    CHECK_THROWS_AS(inverse(rank_two), MatrixError);
    CHECK_THROWS_WITH(solve(rank_two, b), StartsWith("solve:") && ContainsSubstring("singular"));
    CHECK_THROWS_WITH(logdet(zeros({2, 2})), StartsWith("logdet:") && ContainsSubstring("singular"));
    CHECK_THROWS_WITH(logdet(matrix({0, 1, 1, 0}, 2)), ContainsSubstring("negative determinant"));
    CHECK_THROWS_WITH(solve_triangular(diag(tensor({1, 0, 1}, f64)), b), ContainsSubstring("singular: entry (1, 1)"));
    CHECK_THROWS_WITH(cholesky(matrix({1, 2, 2, 1}, 2)), ContainsSubstring("not positive definite"));
    CHECK_THROWS_WITH(cholesky(outer(tensor({0.1, 0.3}, f64), tensor({0.1, 0.3}, f64))),
                      ContainsSubstring("not positive definite"));
    CHECK_THROWS_WITH(cholesky(matrix({1, not_a_number, 0, 1}, 2)), ContainsSubstring("NaN"));
    CHECK_THROWS_WITH(cholesky(stack({eye(2), -eye(2)})), ContainsSubstring("matrix 1 of the batch"));
    CHECK_THROWS_WITH(eigh(matrix({1, not_a_number, 0, 1}, 2)), ContainsSubstring("NaN"));
}

TEST_CASE("a triangle is left unread only on request, and a matrix that must be symmetric is") {
    const Tensor upper = matrix({1, 2, 0, 1}, 2), lower = transpose(upper), b = ones({2}, f64);
    CHECK_THROWS_WITH(solve_triangular(upper, b),
                      ContainsSubstring("above its diagonal") && ContainsSubstring(".upper"));
    CHECK_THROWS_AS(solve_triangular(upper + lower, b, {.transposed = true}), MatrixError);
    CHECK_THROWS_WITH(solve_triangular(upper, b, {.upper = false}), ContainsSubstring("name the other"));
    CHECK_THROWS_WITH(solve_triangular(stack({upper, lower}), b, {.upper = true}), ContainsSubstring("matrix 1"));
    CHECK_CLOSE(solve_triangular(upper, b, {.upper = true}), tensor({-1, 1}, f64));
    CHECK_CLOSE(solve_triangular(lower + 1e-15, b), tensor({1, -1}, f64));

    const Tensor a = matrix({4, 1, 1, 3}, 2);
    for (const DType dtype : {f32, f64}) {
        CHECK_THROWS_WITH(cholesky(cast(tril(a), dtype)), ContainsSubstring("entry (1, 0) is 1 and (0, 1) is 0"));
        CHECK_THROWS_WITH(eigh(cast(upper, dtype)), ContainsSubstring("not symmetric"));
    }
    Tensor large = eye(40, f64);
    large(37, 2) = 0.1;
    CHECK_THROWS_WITH(cholesky(large), ContainsSubstring("entry (37, 2)"));
    CHECK_CLOSE(eigh(matrix({0, 1, 0, 1, 0, 1e-17, 0, -1e-17, 0}, 3)).values, tensor({-1, 0, 1}, f64));

    // A finite difference in a single entry is near enough.
    CHECK_GRADIENT([](const Tensor& x) { return cholesky(x) + eigh(x).vectors; }, a);
    CHECK_GRADIENT([](const Tensor& x, const Tensor& y) { return solve_triangular(x, y); }, lower, b);
}

TEST_CASE("a badly scaled matrix is not singular, and a NaN passes through a solve") {
    const Tensor scaled = diag(tensor({1e-150, 1.0, 1e150}, f64));
    CHECK_CLOSE(matmul(inverse(scaled), scaled), eye(3, f64));
    CHECK(value(cholesky(scaled)(0, 0)) == Approx(1e-75).epsilon(1e-12));
    CHECK(isnan(sum(solve(matrix({not_a_number, 1, 1, 2}, 2), ones({2}, f64)))));
}

TEST_CASE("repeated eigenvalues stop only a gradient that needs their vectors") {
    const Tensor a = diag(tensor({1, 1, 3}, f64));
    CHECK_CLOSE(gradient([](const Tensor& x) { return sum(square(eigh(x).values)); }, a), 2 * a);
    CHECK_GRADIENT([](const Tensor& x) { return slice(eigh(x).vectors, 1, 2, 3); }, a);
    CHECK_THROWS_WITH(gradient([](const Tensor& x) { return sum(eigh(x).vectors); }, a), ContainsSubstring("repeated"));
}

TEST_CASE("linear algebra names wrong shapes and dtypes, and takes empty matrices") {
    CHECK_THROWS_WITH(cholesky(ones({2, 3})), "cholesky: expected a square matrix, got shape [2, 3]");
    CHECK_THROWS_WITH(inverse(ones({2})), StartsWith("inverse: expected a square matrix"));
    CHECK_THROWS_WITH(solve(eye(2), ones({3})), ContainsSubstring("[2, 2]") && ContainsSubstring("[3]"));
    CHECK_THROWS_WITH(solve(eye(2), ones({2}, f64)), ContainsSubstring("one dtype"));
    CHECK_THROWS_WITH(logdet(eye(2, i64)), ContainsSubstring("f32 or f64"));
    CHECK_THROWS_WITH(dot(ones({2}), ones({1})), ContainsSubstring("[2] and [1]"));
    CHECK_THROWS_WITH(diag(ones({2, 2, 2})), StartsWith("diag:"));

    const auto everything = [](const Tensor& a) {
        return logdet(a) + sum(cholesky(a) + inverse(a) + solve(a, a) + solve_triangular(a, a) + eigh(a).vectors) +
               trace(a);
    };
    const auto [y, da] = value_and_gradient(everything, zeros({0, 0}, f64));
    CHECK(y == 0);
    CHECK(da.shape() == Shape{0, 0});
    CHECK(solve(eye(2), zeros({2, 0})).shape() == Shape{2, 0});
    CHECK(cholesky(zeros({0, 2, 2})).shape() == Shape{0, 2, 2});
}
