#include <array>
#include <string_view>

#include "ebb/core/threads.hpp"
#include "kernels/gemm_backends.hpp"
#include "kernels/onednn.hpp"

namespace ebb::detail {
namespace {

/// oneDNN's first choice is tuned for weights that were packed ahead of time. On plain layouts its GEMM, which it
/// offers later, is up to a fifth faster.
template <class Describe>
dnnl::matmul::primitive_desc preferring_gemm(Describe describe) {
    dnnl::matmul::primitive_desc offer = describe();
    do {
        if (std::string_view(offer.impl_info_str()).starts_with("gemm:jit")) return offer;
    } while (offer.next_impl());
    return describe();
}

onednn::Kernel make_kernel(const Product<float>& p) {
    const auto layout = [](Index rows, Index columns, Index row_stride, Index column_stride) {
        return dnnl::memory::desc({rows, columns}, dnnl::memory::data_type::f32,
                                  dnnl::memory::dims{row_stride, column_stride});
    };
    const auto a = layout(p.m, p.k, p.a.row_stride, p.a.column_stride);
    const auto b = layout(p.k, p.n, p.b.row_stride, p.b.column_stride);
    const auto c = layout(p.m, p.n, p.c_stride, 1);
    const auto bias = p.addend != nullptr ? layout(1, p.n, p.n, 1) : dnnl::memory::desc();
    return {preferring_gemm([&] { return onednn::describe<dnnl::matmul>(onednn::attributes(), a, b, bias, c); }),
            {{DNNL_ARG_SRC, a}, {DNNL_ARG_WEIGHTS, b}, {DNNL_ARG_BIAS, bias}, {DNNL_ARG_DST, c}}};
}

}  // namespace

void gemm_onednn(const Product<float>& p) {
    using Key = std::array<Index, 10>;
    thread_local onednn::RecentlyUsed<Key, onednn::Kernel> kernels;
    const Key key{p.m,
                  p.n,
                  p.k,
                  p.a.row_stride,
                  p.a.column_stride,
                  p.b.row_stride,
                  p.b.column_stride,
                  p.c_stride,
                  p.addend != nullptr,
                  thread_count()};
    try {
        const onednn::Threads threads;
        kernels.get(key, [&] { return make_kernel(p); }).run({p.a.data, p.b.data, p.addend, p.c});
    } catch (const dnnl::error& error) {
        onednn::rethrow("matmul", error);
    }
}

}  // namespace ebb::detail
