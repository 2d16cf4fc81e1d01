// Eigen's factorisations on `Real`, where zeros tempt them to skip steps. eigen_refused.cxx has the others.

#include <Eigen/Dense>
#include <Eigen/Sparse>

#include "checks.hpp"
#include "ebb/eigen.hpp"

using namespace ebb;

namespace {

using RealMatrix = Eigen::MatrixX<Real>;
using RealVector = Eigen::VectorX<Real>;
using RealSparse = Eigen::SparseMatrix<Real>;

Tensor second_differences() { return tensor({2, -1, 0, -1, 2, -1, 0, -1, 2}, {3, 3}, f64); }

/// Holds `solver(a, b)`, for a symmetric `a`, to the first and second derivatives of ebb's solve.
void check_solver(const std::function<RealVector(const RealMatrix&, const RealVector&)>& solver) {
    const auto loss = [](const auto& solution) {
        return [=](const Tensor& both) {
            const Tensor a = slice(both, 0, 0, 3);
            return sum(square(solution(a + transpose(a), row(both, 3)) - tensor({1, 2, 3}, f64)));
        };
    };
    const auto by_eigen =
        loss([&](const Tensor& a, const Tensor& b) { return from_eigen(solver(to_eigen(a), to_eigen(b))); });
    const auto by_ebb = loss([](const Tensor& a, const Tensor& b) { return solve(a, b); });
    for (const Tensor& a : {eye(3, f64) / 2, diag(tensor({1, 3, 2}, f64)), second_differences()}) {
        for (const Tensor& b : {zeros({1, 3}, f64), tensor({0, 1, 0}, {1, 3}, f64)}) {
            CHECK_CLOSE(gradient(by_eigen, concat({a, b})), gradient(by_ebb, concat({a, b})));
            CHECK_CLOSE(hessian(by_eigen, concat({a, b})), hessian(by_ebb, concat({a, b})));
        }
    }
}

template <class Solver>
RealVector solved_sparsely(const RealMatrix& a, const RealVector& b) {
    const Solver solver(RealSparse(a.sparseView()));
    return solver.solve(b);
}

}  // namespace

TEST_CASE("Eigen's dense solvers differentiate at the identity, at diagonal matrices and at zeros") {
    check_solver([](const RealMatrix& a, const RealVector& b) -> RealVector { return a.partialPivLu().solve(b); });
    check_solver([](const RealMatrix& a, const RealVector& b) -> RealVector { return a.fullPivLu().solve(b); });
    check_solver([](const RealMatrix& a, const RealVector& b) -> RealVector { return a.llt().solve(b); });
    check_solver([](const RealMatrix& a, const RealVector& b) -> RealVector { return a.ldlt().solve(b); });
    check_solver([](const RealMatrix& a, const RealVector& b) -> RealVector { return a.inverse() * b; });
    check_solver(
        [](const RealMatrix& a, const RealVector& b) -> RealVector { return Eigen::Matrix3<Real>(a).inverse() * b; });
}

TEST_CASE("Eigen's sparse solvers differentiate there too") {
    check_solver(solved_sparsely<Eigen::SimplicialLDLT<RealSparse>>);
    check_solver(solved_sparsely<Eigen::SimplicialLLT<RealSparse>>);
    check_solver(solved_sparsely<Eigen::SparseLU<RealSparse>>);

    const auto misfit = [](const Tensor& b) {
        const RealVector u =
            solved_sparsely<Eigen::SimplicialLDLT<RealSparse>>(to_eigen(second_differences()), to_eigen(b));
        return sum(square(from_eigen(u) - 1));
    };
    CHECK_CLOSE(gradient(misfit, zeros({3}, f64)), tensor({-3, -4, -3}, f64));
}

TEST_CASE("Eigen's LU refuses a singular matrix that is being differentiated") {
    const auto determinant = [](const Tensor& a) { return to_eigen(a).determinant(); };
    const Tensor singular = tensor({0, 1, 2, 0, 3, 4, 0, 5, 7}, {3, 3}, f64);
    CHECK(determinant(singular) == 0);
    CHECK_THROWS_WITH(gradient(determinant, singular), ContainsSubstring("ebb::det"));
    CHECK_CLOSE(gradient(determinant, eye(3, f64)), eye(3, f64));
}
