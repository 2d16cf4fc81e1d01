#include "kernels/layout/copy.hpp"

#include "ebb/core/detail/base/parallel.hpp"
#include "kernels/tuned/transpose.hpp"

namespace ebb::detail::EBB_SET {
namespace {

constexpr double copy_ns = 0.05;

/// Calls `body(T{})` with a type as wide as an element, which is all that moving one needs.
EBB_INLINE void with_width(DType dtype, auto body) {
    switch (element_bytes(dtype)) {
        case 1: return body(std::uint8_t{});
        case 2: return body(std::uint16_t{});
        case 4: return body(float{});
        case 8: return body(double{});
        default: no_kernel_for(dtype);
    }
}

template <class T>
EBB_INLINE void copy_run(const T* from, Index stride, Index count, T* to) {
    if constexpr (std::is_floating_point_v<T>) {
        // Runs are often a few elements long, where one partial move beats any loop.
        if (stride == 1) return simd::for_each_part<T>(0, count, [&](auto part) { part.store(to, part.load(from)); });
        if (stride == 0) {
            using Vec = simd::Vec<T>;
            typename simd::Native<T>::Int bits;  // as an integer, since these may be the bits of one
            std::memcpy(&bits, from, sizeof bits);
            const Vec copies = Vec::from_bits(typename Vec::Ints{} + bits);
            return simd::for_each_part<T>(0, count, [=](auto part) { part.store(to, copies); });
        }
    }
    for (Index i = 0; i < count; ++i) std::memcpy(to + i, from + i * stride, sizeof(T));
}

void fill_elements(DType dtype, const void* element, Index count, void* to) {
    with_width(dtype, [=]<class T>(T) {
        parallel_for(count, copy_ns, [=](Index begin, Index end) {
            copy_run(static_cast<const T*>(element), 0, end - begin, static_cast<T*>(to) + begin);
        });
    });
}

[[gnu::noinline]] void copy_range(DType dtype, const Strided& view, const void* from, Index begin, Index count,
                                  void* to) {
    with_width(dtype, [&]<class T>(T) {
        view.for_each_run(begin, count, [=](Index done, Index offset, Index run, Index stride) {
            copy_run(static_cast<const T*>(from) + offset, stride, run, static_cast<T*>(to) + done);
        });
    });
}

void copy_view(DType dtype, const Strided& view, const void* from, Index count, void* to) {
    const auto matrix = view.transposed_matrix();
    if (!matrix || !is_floating(dtype)) {
        return parallel_for(count, 2 * copy_ns, [&](Index begin, Index end) {
            copy_range(dtype, view, from, begin, end - begin, advanced(to, dtype, begin));
        });
    }
    // A matrix moves a square of registers at a time.
    const Index rows = (*matrix)[0], columns = (*matrix)[1];
    with_float_type(dtype, [&]<class T>(T) {
        for (Index begin = 0; begin < count; begin += rows * columns) {
            view.for_each_run(begin, 1, [&](Index, Index offset, Index, Index stride) {
                simd::transpose(static_cast<const T*>(from) + offset, stride, rows, columns,
                                static_cast<T*>(to) + begin, rows);
            });
        }
    });
}

template <class From, class To>
void convert_run(const From* __restrict from, Index count, To* __restrict to) {
#pragma omp simd
    for (Index i = 0; i < count; ++i) {
        if constexpr (std::is_same_v<To, BFloat16>) {
            to[i].bits = BFloat16(+from[i]).bits;  // compilers vectorise the store of a number, and not of a struct
        } else {
            to[i] = static_cast<To>(from[i]);
        }
    }
}

void convert_elements(DType from_dtype, const void* from, Index count, DType to_dtype, void* to) {
    parallel_for(count, 2 * copy_ns, [=](Index begin, Index end) {
        with_stored_type(from_dtype == boolean ? u8 : from_dtype, [=]<class From>(From) {
            with_stored_type(to_dtype, [=]<class To>(To) {
                convert_run(static_cast<const From*>(from) + begin, end - begin, static_cast<To*>(to) + begin);
            });
        });
    });
}

constexpr CopyKernels copy_kernels{fill_elements, copy_range, copy_view, convert_elements};

}  // namespace
}  // namespace ebb::detail::EBB_SET

EBB_PROVIDE(copy_kernels)
