// Products of vectors, and the parts of a matrix.

#include "ops/matrix.hpp"

#include <algorithm>

#include "ebb/core/create.hpp"
#include "ebb/core/detail/track.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/matmul.hpp"
#include "ebb/core/reduce.hpp"

namespace ebb {

using detail::Backward;

namespace detail {

Matrices square_matrices(const char* op, const Tensor& a) {
    require_floating(op, a);
    if (a.rank() < 2 || a.shape(-1) != a.shape(-2)) fail("{}: expected a square matrix, got shape {}", op, a.shape());
    const Index n = a.shape(-1);
    return {n == 0 ? element_count(batch_shape(a)) : a.size() / (n * n), n};
}

void bad_matrix(const char* op, const Tensor& a, Index which, std::string_view problem) {
    const std::string matrix = a.rank() == 2 ? "the matrix" : fmt::format("matrix {} of the batch", which);
    throw MatrixError(fmt::format("{}: {} {} {}", op, matrix, a.shape(), problem));
}

Tensor symmetric_part(const Tensor& a) { return 0.5 * (a + transpose(a)); }

}  // namespace detail

namespace {

void require_vectors(const char* op, const Tensor& a, const Tensor& b) {
    if (a.rank() != 1 || b.rank() != 1) {
        detail::fail("{}: expected two vectors, got shapes {} and {}", op, a.shape(), b.shape());
    }
    detail::require_floating(op, a);
    detail::require_same_dtype(op, a, b);
}

/// Copies `count` elements, `from_step` apart in `from`, to places `to_step` apart in `to`.
void copy_spaced(const Tensor& from, Index from_step, Tensor& to, Index to_step, Index count) {
    detail::with_type(from.dtype(), [&]<class T>(T) {
        const T* source = detail::in<T>(from);
        T* target = detail::out<T>(to);
        for (Index i = 0; i < count; ++i) target[i * to_step] = source[i * from_step];
    });
}

Tensor on_diagonal(const Tensor& x, Index rows, Index columns);

Tensor diagonal_of(const Tensor& a) {
    const Index rows = a.shape(0), columns = a.shape(1);
    Tensor y = detail::uninitialised({std::min(rows, columns)}, a.dtype());
    copy_spaced(a, columns + 1, y, 1, y.size());
    if (auto node = detail::track("diag", y, a)) {
        node.rule([rows, columns](Backward& back, const Tensor& dy) { back.add(0, on_diagonal(dy, rows, columns)); });
    }
    return y;
}

Tensor on_diagonal(const Tensor& x, Index rows, Index columns) {
    Tensor y = zeros({rows, columns}, x.dtype());
    detail::writable_data(y);
    copy_spaced(x, 1, y, columns + 1, x.size());
    if (auto node = detail::track("diag", y, x)) {
        node.rule([](Backward& back, const Tensor& dy) { back.add(0, diagonal_of(dy)); });
    }
    return y;
}

Tensor triangle_of(const Tensor& a, Index diagonal, bool upper) {
    const char* op = upper ? "triu" : "tril";
    if (a.rank() < 2) detail::fail("{}: expected a matrix, got shape {}", op, a.shape());
    const Index rows = a.shape(-2), columns = a.shape(-1);
    const Index edge = std::clamp(diagonal, -rows, columns) + (upper ? 0 : 1);
    Tensor y = detail::uninitialised(a.shape(), a.dtype());
    detail::with_type(a.dtype(), [&]<class T>(T) {
        const T* from = detail::in<T>(a);
        T* to = detail::out<T>(y);
        for (Index line = 0; line * columns < a.size(); ++line, from += columns, to += columns) {
            const Index cut = std::clamp<Index>(line % rows + edge, 0, columns);
            const Index begin = upper ? cut : 0, end = upper ? columns : cut;
            for (Index i = 0; i < columns; ++i) to[i] = i >= begin && i < end ? from[i] : T{};
        }
    });
    if (auto node = detail::track(op, y, a)) {
        node.rule([=](Backward& back, const Tensor& dy) { back.add(0, triangle_of(dy, diagonal, upper)); });
    }
    return y;
}

}  // namespace

Real dot(const Tensor& a, const Tensor& b) {
    require_vectors("dot", a, b);
    if (a.size() != b.size()) detail::fail("dot: expected equal lengths, got shapes {} and {}", a.shape(), b.shape());
    return sum(a * b);
}

Tensor outer(const Tensor& a, const Tensor& b) {
    require_vectors("outer", a, b);
    return detail::product(unsqueeze(a, 1), unsqueeze(b, 0));
}

Tensor diag(const Tensor& x) {
    if (x.rank() == 1) return on_diagonal(x, x.size(), x.size());
    if (x.rank() != 2) detail::fail("diag: expected a vector or a matrix, got shape {}", x.shape());
    return diagonal_of(x);
}

Real trace(const Tensor& a) {
    if (a.rank() != 2) detail::fail("trace: expected a matrix, got shape {}", a.shape());
    return sum(diagonal_of(a));
}

Tensor tril(const Tensor& a, Index diagonal) { return triangle_of(a, diagonal, false); }
Tensor triu(const Tensor& a, Index diagonal) { return triangle_of(a, diagonal, true); }

}  // namespace ebb
