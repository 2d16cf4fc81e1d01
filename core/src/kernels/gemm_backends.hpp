#pragma once

#include "kernels/gemm.hpp"

namespace ebb::detail {

/// Our own register-tiled kernel, on one thread. It has no set-up cost, and takes any shape.
template <class T>
void gemm_tiled(const Product<T>& product);

/// For large products, on `thread_count()` threads. oneDNN's takes no scale, and no addend but a bias.
void gemm_onednn(const Product<float>& product);

/// For large products, on one thread.
void gemm_eigen(const Product<double>& product);

}  // namespace ebb::detail
