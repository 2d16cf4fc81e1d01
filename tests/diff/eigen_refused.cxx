// Each of these must fail to compile, with a message that names the way out. CMakeLists.txt lists the messages.

#include <Eigen/Dense>
#include <Eigen/Sparse>

#include "ebb/eigen.hpp"

using Dense = Eigen::MatrixX<ebb::Real>;
using Sparse = Eigen::SparseMatrix<ebb::Real>;

Eigen::SelfAdjointEigenSolver<Dense> symmetric;
Eigen::EigenSolver<Dense> general;
Eigen::GeneralizedEigenSolver<Dense> pencil;
Eigen::RealSchur<Dense> schur;
Eigen::HouseholderQR<Dense> plain_qr;
Eigen::ColPivHouseholderQR<Dense> pivoted_qr;
Eigen::FullPivHouseholderQR<Dense> fully_pivoted_qr;
Eigen::CompleteOrthogonalDecomposition<Dense> orthogonal;
Eigen::JacobiSVD<Dense> small_svd;
Eigen::BDCSVD<Dense> large_svd;
Eigen::SparseQR<Sparse, Eigen::COLAMDOrdering<int>> sparse_qr;
Eigen::IncompleteLUT<ebb::Real> incomplete;
Eigen::ConjugateGradient<Sparse> iterative;
