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
    } else if (stride == 1 && count > 8) {
        return void(std::memcpy(to, from, count * sizeof(T)));
    } else if (stride == 0 && sizeof(T) == 1 && count > 8) {
        return void(std::memset(to, *from, count));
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
        T* const copies = static_cast<T*>(to);
        // Short runs that repeat are copied from those already written, twice as many each time.
        const Index period = view.period(), read = period != 0 && period < 16 ? std::min(count, 8 * period) : count;
        view.for_each_run(begin, read, [=](Index done, Index offset, Index run, Index stride) {
            copy_run(static_cast<const T*>(from) + offset, stride, run, copies + done);
        });
        for (Index done = read; done < count; done *= 2)
            copy_run(copies, 1, std::min(done, count - done), copies + done);
    });
}

void copy_rows(DType dtype, Index rows, Index width, const void* from, void* to, Index stride) {
    with_width(dtype, [=]<class T>(T) {
        const auto* source = static_cast<const T*>(from);
        auto* target = static_cast<T*>(to);
        parallel_for(rows, 1 + copy_ns * static_cast<double>(width), [=](Index begin, Index end) {
            if (width == 1) {
                for (Index i = begin; i < end; ++i) std::memcpy(target + i * stride, source + i, sizeof(T));
            } else {
                for (Index i = begin; i < end; ++i) copy_run(source + i * width, 1, width, target + i * stride);
            }
        });
    });
}

/// Floats move a square of registers at a time, and narrower elements a square that stays in the cache.
template <class T>
void transpose_matrix(const T* from, Index stride, Index rows, Index columns, T* to) {
    if constexpr (std::is_floating_point_v<T>) {
        simd::transpose(from, stride, rows, columns, to, rows);
    } else {
        constexpr Index side = 64;
        T square[side * side];
        for (Index top = 0; top < rows; top += side) {
            for (Index left = 0; left < columns; left += side) {
                const Index height = std::min(side, rows - top), width = std::min(side, columns - left);
                const T* corner = from + top * stride + left;
                Index step = stride;
                if (stride > side) {  // Rows that lie a power of two apart would evict one another.
                    for (Index i = 0; i < height; ++i) copy_run(corner + i * stride, 1, width, square + i * side);
                    corner = square;
                    step = side;
                }
                for (Index j = 0; j < width; ++j) copy_run(corner + j, step, height, to + (left + j) * rows + top);
            }
        }
    }
}

void copy_view(DType dtype, const Strided& view, const void* from, Index count, void* to) {
    const auto matrix = view.transposed_matrix();
    if (!matrix) {
        return parallel_for(count, 2 * copy_ns, [&](Index begin, Index end) {
            copy_range(dtype, view, from, begin, end - begin, advanced(to, dtype, begin));
        });
    }
    const Index rows = (*matrix)[0], columns = (*matrix)[1];
    with_width(dtype, [&]<class T>(T) {
        for (Index begin = 0; begin < count; begin += rows * columns) {
            view.for_each_run(begin, 1, [&](Index, Index offset, Index, Index stride) {
                transpose_matrix(static_cast<const T*>(from) + offset, stride, rows, columns,
                                 static_cast<T*>(to) + begin);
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

constexpr CopyKernels copy_kernels{fill_elements, copy_range, copy_view, copy_rows, convert_elements};

}  // namespace
}  // namespace ebb::detail::EBB_SET

EBB_PROVIDE(copy_kernels)
