#include "ebb/core/shape.hpp"

#include <algorithm>
#include <ostream>

#include "ebb/core/dtype.hpp"

namespace ebb {

using detail::fail;

void Shape::too_many_axes() { fail("shape: expected at most {} axes, got more", max_rank); }

void Shape::no_such_axis(Index axis) const { fail("shape: {} has no axis {}", *this, axis); }

std::string to_string(DType dtype) {
#define EBB_NAME(name, Element) #name,
    constexpr std::array names{EBB_DTYPES(EBB_NAME)};
#undef EBB_NAME
    return names.at(static_cast<std::size_t>(dtype));
}

void detail::no_kernel_for(DType dtype) { fail("this op has no kernel for {}; cast the tensor to f32", dtype); }

std::string to_string(const Shape& shape) {
    std::string text = "[";
    for (const Index length : shape) text += (text.size() > 1 ? ", " : "") + std::to_string(length);
    return text + "]";
}

std::ostream& operator<<(std::ostream& stream, const Shape& shape) { return stream << to_string(shape); }

namespace detail {

Index count_unusual(const Shape& shape) {
    // Empty axes do not excuse the others, whose products the kernels take.
    Index count = 1;
    bool empty = false;
    for (const Index length : shape) {
        if (length < 0) fail("shape: expected lengths of 0 or more, got {} in {}", length, shape);
        empty = empty || length == 0;
        if (__builtin_mul_overflow(count, std::max<Index>(length, 1), &count) || count > most_elements) {
            fail("shape: the size of {} overflows; expected at most {} elements", shape, most_elements);
        }
    }
    return empty ? 0 : count;
}

Index element_count(Index planes, Index rows, Index columns) { return element_count({planes, rows, columns}); }

int resolve_axis(const char* op, Index axis, const Shape& shape) {
    if (axis < -shape.rank() || axis >= shape.rank()) fail("{}: a tensor of shape {} has no axis {}", op, shape, axis);
    return static_cast<int>(axis < 0 ? axis + shape.rank() : axis);
}

Shape broadcast_shapes(const char* op, const Shape& a, const Shape& b) {
    Shape result = a.rank() >= b.rank() ? a : b;
    for (int axis = -std::min(a.rank(), b.rank()); axis < 0; ++axis) {
        const Index left = a.end()[axis], right = b.end()[axis];
        if (left != right && left != 1 && right != 1)
            fail("{}: expected shapes that broadcast, got {} and {}", op, a, b);
        result[axis] = left == 1 ? right : left;
    }
    return result;
}

Shape sub_shape(const Shape& shape, int first, int last) {
    Shape part;
    for (int axis = first; axis < last; ++axis) part.push_back(shape.begin()[axis]);
    return part;
}

AxisSplit split_at(const Shape& shape, int first, int last) {
    AxisSplit split{1, 1, 1};
    for (int axis = 0; axis < shape.rank(); ++axis) {
        (axis < first ? split.outer : axis < last ? split.length : split.inner) *= shape.begin()[axis];
    }
    return split;
}

}  // namespace detail
}  // namespace ebb
