// A primitive takes a millisecond to make, so each leaves the rows and the depth to run time. One of those is the
// batch in every product of a layer, and a new batch size then costs only its descriptors.

#include <array>
#include <cstdlib>
#include <string_view>

#include "ebb/core/detail/kernels/elementwise.hpp"
#include "ebb/core/threads.hpp"
#include "kernels/onednn.hpp"
#include "kernels/products/gemm_backends.hpp"

namespace ebb::detail {
namespace {

constexpr Index any_length = DNNL_RUNTIME_DIM_VAL;

/// A product without its arrays.
struct Form {
    Index m, n, k;
    std::array<Index, 2> a_strides, b_strides;
    Index c_stride;
    bool accumulates;
    int threads;
    dnnl::memory::data_type operands;

    bool operator==(const Form&) const = default;

    /// The same with what the primitive learns at run time left open.
    Form general() const {
        const auto open = [](std::array<Index, 2> strides) {
            return strides[1] == 1 ? std::array<Index, 2>{any_length, 1} : std::array<Index, 2>{1, any_length};
        };
        return {any_length, n, any_length, open(a_strides), open(b_strides), c_stride, accumulates, threads, operands};
    }

    std::array<dnnl::memory::desc, 3> layouts() const {
        const auto layout = [](Index rows, Index columns, dnnl::memory::data_type type, std::array<Index, 2> strides) {
            return dnnl::memory::desc({rows, columns}, type, dnnl::memory::dims{strides[0], strides[1]});
        };
        return {layout(m, k, operands, a_strides), layout(k, n, operands, b_strides),
                layout(m, n, dnnl::memory::data_type::f32, {c_stride, 1})};
    }
};

/// The GEMM takes its packing space from malloc on every call. glibc maps a block that large afresh, and pays a third
/// of the product's time in page faults, until it has seen a larger one freed.
void teach_malloc_large_blocks() {
    void* volatile block = std::malloc(16 << 20);
    std::free(block);
}

/// Of oneDNN's implementations we take its GEMM. The others are tuned for fixed sizes and weights packed ahead of time.
onednn::Primitive make_primitive(const Form& form) {
    teach_malloc_large_blocks();
    dnnl::primitive_attr attributes = onednn::attributes();
    if (form.accumulates) {
        dnnl::post_ops add_to_c;
        add_to_c.append_sum();
        attributes.set_post_ops(add_to_c);
    }
    const auto offers = [&, layouts = form.layouts()] {
        return onednn::describe<dnnl::matmul>(attributes, layouts[0], layouts[1], layouts[2]);
    };
    dnnl::matmul::primitive_desc offer = offers();
    do {
        if (std::string_view(offer.impl_info_str()).starts_with("gemm:jit")) return onednn::Primitive(offer);
    } while (offer.next_impl());
    return onednn::Primitive(offers());
}

onednn::Kernel make_kernel(const Form& form) {
    thread_local RecentlyUsed<Form, onednn::Primitive> primitives;
    const auto [a, b, c] = form.layouts();
    return {primitives.get(form.general(), [&] { return make_primitive(form.general()); }),
            {{DNNL_ARG_SRC, a}, {DNNL_ARG_WEIGHTS, b}, {DNNL_ARG_DST, c}}};
}

onednn::Kernel& kernel_for(const Form& form) {
    thread_local RecentlyUsed<Form, onednn::Kernel> kernels;
    return kernels.get(form, [&] { return make_kernel(form); });
}

}  // namespace

template <class Operand>
void gemm_onednn(const Product<float, Operand>& p) {
    const Form form{p.m,
                    p.n,
                    p.k,
                    {p.a.row_stride, p.a.column_stride},
                    {p.b.row_stride, p.b.column_stride},
                    p.c_stride,
                    p.addend == p.c,
                    thread_count(),
                    std::is_same_v<Operand, float> ? dnnl::memory::data_type::f32 : dnnl::memory::data_type::bf16};
    try {
        const onednn::Threads threads;
        kernel_for(form).run({p.a.data, p.b.data, p.c});
    } catch (...) {
        onednn::rethrow("matmul");
    }
    if (p.addend == nullptr || form.accumulates) return;
    // oneDNN would add a bias in a slower pass than this.
    const ValueKernel add = kernels_of(Function::add_2, f32).value;
    for (Index row = 0; row < p.m; ++row) {
        add(p.n, p.c + row * p.c_stride, p.c + row * p.c_stride, p.addend + row * p.addend_stride);
    }
}

template void gemm_onednn(const Product<float>&);
template void gemm_onednn(const Product<float, BFloat16>&);

}  // namespace ebb::detail
