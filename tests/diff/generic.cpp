// `Real` in code that knows nothing of it: templates, the standard library and Eigen.

#include <Eigen/LU>
#include <algorithm>
#include <complex>
#include <numeric>
#include <sstream>

#include "checks.hpp"
#include "ebb/eigen.hpp"

using namespace ebb;
using namespace std;

namespace {

template <class T>
T newton_root(const T& square) {
    T root = 1;
    while (abs(root * root - square) > 4 * numeric_limits<T>::epsilon() * square) root = (root + square / root) / 2;
    return root;
}

template <class T>
T power(const T& x, int n) {
    return n == 0 ? T(1) : n % 2 == 1 ? x * power(x, n - 1) : power(x * x, n / 2);
}

}  // namespace

TEST_CASE("one template serves doubles, Reals and dual numbers") {
    CHECK(newton_root(4.0) == Approx(2).epsilon(1e-12));
    CHECK(gradient(newton_root<Real>, 4.0) == Approx(0.25).epsilon(1e-12));
    CHECK(forward_gradient([](auto x) { return newton_root(x); }, 4.0) == Approx(0.25).epsilon(1e-12));
    CHECK(gradient([](Real x) { return power(x, 5); }, 2.0) == 80);
    CHECK(hessian([](Real x) { return power(x, 5); }, 2.0) == 160);
}

TEST_CASE("Reals keep their derivatives through the standard algorithms") {
    const vector x{3.0, 1.0, 2.0};
    const auto ranked = [](vector<Real> v) {
        sort(v.begin(), v.end());
        const vector weights{1.0, 10.0, 100.0};
        return inner_product(v.begin(), v.end(), weights.begin(), Real(0));
    };
    CHECK(gradient(ranked, x) == vector{100.0, 1.0, 10.0});

    const auto mixed = [](vector<Real> v) {
        partial_sum(v.begin(), v.end(), v.begin(), multiplies<>());
        transform(v.begin(), v.end(), v.begin(), [](Real t) { return sin(t); });
        v.insert(v.begin(), 40, v[1]);
        rotate(v.begin(), v.begin() + 7, v.end());
        swap(v[0], v[35]);
        return accumulate(v.begin(), v.end(), Real(0)) * *max_element(v.begin(), v.end()) + std::min(v[0], v[1]);
    };
    CHECK_GRADIENT(mixed, vector{0.3, 1.1, 2.0});
}

TEST_CASE("matrices convert to Eigen and back in their logical order") {
    const Tensor x = tensor({1, 2, 3, 4, 5, 6}, {2, 3}, f64);
    const Eigen::MatrixXd plain = to_eigen<double>(x);
    CHECK(plain(0, 2) == 3);
    CHECK_CLOSE(from_eigen(plain), x);
    CHECK_CLOSE(from_eigen(plain.transpose()), transpose(x));
    CHECK_CLOSE(from_eigen(plain.col(1)), tensor({2, 5}, f64));
    CHECK(from_eigen(Eigen::Vector2f(1, 2)).dtype() == f32);
    CHECK(from_eigen(Eigen::Vector2i(1, 2)).dtype() == i64);
    CHECK_THROWS_WITH(to_eigen(ones({1, 2, 3})), ContainsSubstring("[1, 2, 3]"));
    CHECK_THROWS_WITH(gradient([](const Tensor& w) { return to_eigen<double>(w)(0, 0); }, x),
                      ContainsSubstring("drop the gradient"));
}

TEST_CASE("Eigen's products and arrays differentiate") {
    const auto f = [](const Tensor& a, const Tensor& b) {
        const auto left = to_eigen(a), right = to_eigen(b);
        const Eigen::MatrixX<Real> product = left * right;
        return from_eigen(2.0 * product.array().sin() / left.norm() + right(0, 0));
    };
    check_op(f, {{2, 3}, {3, 2}});
    check_op(f, {{9, 10}, {10, 11}});
    check_op(f, {{9, 10}, {10}});
}

TEST_CASE("Eigen's solvers differentiate, at exact zeros too") {
    const auto by_lu = [](const Tensor& a, const Tensor& b) {
        const Eigen::VectorX<Real> x = to_eigen(a).partialPivLu().solve(Eigen::VectorX<Real>(to_eigen(b)));
        return from_eigen(x);
    };
    CHECK_GRADIENT(by_lu, tensor({1, 4, 0, 3, 1, 2, 0, 1, 5}, {3, 3}, f64), tensor({1, 2, 3}, f64));
    CHECK_GRADIENT(by_lu, eye(3, f64), tensor({0, 1, 0}, f64));
}

namespace {

/// Code that was written for doubles.
template <class T>
T as_written_for_doubles(T x) {
    const double table[] = {1, 10, 100};
    const T before = x++;
    const T floored = std::max(x, std::numeric_limits<T>::epsilon());
    return max(before * x, floored) + min(x, 0.5) + ldexp(x, 2) * table[static_cast<int>(before)] +
           hypot(x, before, x) * static_cast<double>(lround(x));
}

}  // namespace

TEST_CASE("code for doubles compiles with Real and Dual, and neither becomes a double") {
    const double expected = 4 + 4 * 10 + 3 * (2 * 2.5 + 1.5) / std::hypot(2.5, 1.5, 2.5);
    CHECK(gradient(as_written_for_doubles<Real>, 1.5) == Approx(expected).epsilon(1e-14));
    CHECK(forward_gradient([](auto x) { return as_written_for_doubles(x); }, 1.5) == Approx(expected).epsilon(1e-14));
    static_assert(!is_constructible_v<double, Real> && !is_constructible_v<bool, Real> &&
                  !is_convertible_v<Real, int> && !is_constructible_v<double, Dual<1>>);

    const auto rotated = [](const Real& x) {
        return (2.0 * complex<Real>(x, 1) * complex<Real>(0, x) / 4 - 1.0).imag();
    };
    CHECK(gradient(rotated, 3.0) == 3);

    Tensor counts = zeros({2});
    CHECK((counts[0]++ == 0 && ++counts[0] == 2 && counts[0] == 2));

    ostringstream text;
    text << Dual<1>(2.5, {1});
    CHECK(text.str() == "2.5");
}

TEST_CASE("Eigen's doubles go with Real and Dual") {
    const Eigen::MatrixXd a = Eigen::MatrixXd::Random(20, 20);
    const Eigen::VectorXd x = Eigen::VectorXd::Random(20);
    const Eigen::VectorXd g = gradient([&](const Eigen::VectorX<Real>& v) { return (a * v).squaredNorm(); }, x);
    CHECK((g - 2 * a.transpose() * a * x).norm() < 1e-12);

    const Eigen::MatrixXd h = gradient([&](const Eigen::MatrixX<Real>& m) { return (a * m * a).eval().trace(); }, a);
    CHECK((h - (a * a).transpose()).norm() < 1e-12);

    const Eigen::Vector3<Dual<1>> v(Dual<1>(1, {1}), 2, 3);
    const Eigen::Vector3<Dual<1>> turned = Eigen::Matrix3d::Constant(2) * v;
    CHECK((value(turned[1]) == 12 && turned[1].partials[0] == 2));
}
