// Products of vectors, and the parts of a matrix.

#include "ops/linalg/matrix.hpp"

#include <algorithm>
#include <cstring>

#include "ebb/core/create.hpp"
#include "ebb/core/detail/ops/apply.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/matmul.hpp"
#include "ebb/core/reduce.hpp"

namespace ebb {

using detail::apply, detail::Attributes, detail::Backward;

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
    detail::with_stored_type(from.dtype(), [&]<class T>(T) {
        const T* source = detail::in<T>(from);
        T* target = detail::out<T>(to);
        for (Index i = 0; i < count; ++i) target[i * to_step] = source[i * from_step];
    });
}

/// The diagonal of a matrix [rows, columns]; or, `embedding`, that matrix from its diagonal.
struct Diagonal {
    static constexpr const char* name = "diag";
    Index rows, columns;
    bool embedding;

    Shape shape(const Tensor&) const { return embedding ? Shape{rows, columns} : Shape{std::min(rows, columns)}; }
    void compute(Tensor& y, const Tensor& x) const {
        if (!embedding) return copy_spaced(x, columns + 1, y, 1, y.size());
        std::memset(detail::out<void>(y), 0, detail::byte_count(detail::storage_of(y)));
        copy_spaced(x, 1, y, columns + 1, x.size());
    }
    void backward(Backward& back, const Tensor& dy) const {
        back.add(0, apply(Diagonal{rows, columns, !embedding}, dy));
    }
};

Tensor diagonal_of(const Tensor& a) { return apply(Diagonal{a.shape(0), a.shape(1), false}, a); }

/// As a sum of products it would find its gradients for an adjoint of 1, and then scale them in a second pass.
struct Dot {
    static constexpr const char* name = "dot";
    Tensor a = {}, b = {};

    Real result(const Tensor& left, const Tensor& right) const {
        return sum(stop_gradient(left) * stop_gradient(right));
    }
    void save(detail::Needs needs, const Real&, const Tensor& left, const Tensor& right) {
        if (needs(1)) a = left;
        if (needs(0)) b = right;
    }
    void backward(Backward& back, const Real& dy) const {
        if (back.needs(0)) back.add(0, strong_product(dy, b));
        if (back.needs(1)) back.add(1, strong_product(dy, a));
    }
};

struct KeepTriangle {
    const char* name;
    Index diagonal;
    bool upper;

    void list(Attributes& attributes) const { attributes.add("diagonal", diagonal); }
    void compute(Tensor& y, const Tensor& a) const {
        if (a.rank() < 2) detail::fail("{}: expected a matrix, got shape {}", name, a.shape());
        const Index rows = a.shape(-2), columns = a.shape(-1);
        const Index edge = std::clamp(diagonal, -rows, columns) + (upper ? 0 : 1);
        std::memset(detail::out<void>(y), 0, detail::byte_count(detail::storage_of(y)));
        for (Index line = 0; line * columns < a.size(); ++line) {
            const Index cut = std::clamp<Index>(line % rows + edge, 0, columns);
            const Index begin = line * columns + (upper ? cut : 0), count = upper ? columns - cut : cut;
            std::memcpy(detail::advanced(detail::out<void>(y), a.dtype(), begin),
                        detail::advanced(detail::in<void>(a), a.dtype(), begin),
                        count * detail::element_bytes(a.dtype()));
        }
    }
    void backward(Backward& back, const Tensor& dy) const { back.add(0, apply(*this, dy)); }
};

}  // namespace

Real dot(const Tensor& a, const Tensor& b) {
    require_vectors("dot", a, b);
    if (a.size() != b.size()) detail::fail("dot: expected equal lengths, got shapes {} and {}", a.shape(), b.shape());
    return detail::is_tracing() ? sum(a * b) : apply(Dot{}, a, b);
}

Tensor outer(const Tensor& a, const Tensor& b) {
    require_vectors("outer", a, b);
    return detail::product(unsqueeze(a, 1), unsqueeze(b, 0));
}

Tensor diag(const Tensor& x) {
    if (x.rank() == 1) return apply(Diagonal{x.size(), x.size(), true}, x);
    if (x.rank() != 2) detail::fail("diag: expected a vector or a matrix, got shape {}", x.shape());
    return diagonal_of(x);
}

Real trace(const Tensor& a) {
    if (a.rank() != 2) detail::fail("trace: expected a matrix, got shape {}", a.shape());
    return sum(diagonal_of(a));
}

Tensor tril(const Tensor& a, Index diagonal) { return apply(KeepTriangle{"tril", diagonal, false}, a); }
Tensor triu(const Tensor& a, Index diagonal) { return apply(KeepTriangle{"triu", diagonal, true}, a); }

}  // namespace ebb
