#include <Eigen/Core>

#include "kernels/gemm_backends.hpp"

namespace ebb::detail {
namespace {

using RowMajor = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Input = Eigen::Map<const RowMajor, Eigen::Unaligned, Eigen::OuterStride<>>;

template <class Body>
void with_map(Matrix<double> x, Index rows, Index columns, Body body) {
    if (x.column_stride == 1) {
        body(Input(x.data, rows, columns, Eigen::OuterStride<>(x.row_stride)));
    } else {
        body(Input(x.data, columns, rows, Eigen::OuterStride<>(x.column_stride)).transpose());
    }
}

}  // namespace

void gemm_eigen(const Product<double>& p) {
    Eigen::Map<RowMajor, Eigen::Unaligned, Eigen::OuterStride<>> c(p.c, p.m, p.n, Eigen::OuterStride<>(p.c_stride));
    for (Index row = 0; row < p.m && p.addend != p.c; ++row) {
        double* to = p.c + row * p.c_stride;
        p.addend == nullptr ? std::fill_n(to, p.n, 0) : std::copy_n(p.addend + row * p.addend_stride, p.n, to);
    }
    with_map(p.a, p.m, p.k,
             [&](const auto& a) { with_map(p.b, p.k, p.n, [&](const auto& b) { c.noalias() += p.scale * a * b; }); });
}

}  // namespace ebb::detail
