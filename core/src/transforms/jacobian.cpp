#include "ebb/core/jacobian.hpp"

#include "ebb/core/math.hpp"
#include "ebb/core/reduce.hpp"

namespace ebb::detail {
namespace {

/// Recording the transposed program costs about this many sweeps, which forward mode has to win back.
constexpr Index sweeps_to_transpose = 2;

/// The images of the unit vectors under a linear map from tensors like `like`, stacked.
Tensor images_of_basis(FunctionRef<Tensor(const Tensor&)> map, const Tensor& like) {
    PoolVector<Tensor> images;
    images.reserve(static_cast<std::size_t>(like.size()));
    for (Index i = 0; i < like.size(); ++i) {
        Tensor unit = zeros_like(like);
        write_element(unit, i, 1);
        images.push_back(reshape(map(unit), {-1}));
    }
    return stack(images);
}

}  // namespace

Real along(const char* op, const Tensor& gradient, const Tensor& direction) {
    if (direction.shape() != gradient.shape() || direction.dtype() != gradient.dtype()) {
        fail("{}: expected a direction like the argument, {}{}, got {}{}", op, gradient.dtype(), gradient.shape(),
             direction.dtype(), direction.shape());
    }
    return sum(gradient * direction);
}

Real along_tree(const char* op, TreeRef gradient, TreeRef direction) {
    const PoolVector<Cell*> gradients = param_cells(gradient), directions = matching_cells(op, gradient, direction);
    Real total = 0;
    for (std::size_t i = 0; i < gradients.size(); ++i) {
        if (!gradients[i]->unused) total += along(op, read_cell(*gradients[i]), read_cell(*directions[i]));
    }
    return total;
}

Tensor jacobian_of(FunctionRef<Tensor(const Tensor&)> f, const Tensor& x, JacobianMode mode) {
    require_floating("jacobian", x);
    const auto [y, back] = pullback(f, x);
    require_floating("jacobian: the function's result", y);
    if (y.rank() + x.rank() > Shape::max_rank) {
        fail("jacobian: expected at most {} axes in all, got a result {} and an argument {}", Shape::max_rank,
             y.shape(), x.shape());
    }
    Shape shape = y.shape();
    for (const Index length : x.shape()) shape.push_back(length);
    if (element_count(shape) == 0) return zeros(shape, x.dtype());

    const bool automatic = mode == JacobianMode::automatic;
    if (automatic ? x.size() + sweeps_to_transpose < y.size() : mode == JacobianMode::forward) {
        try {
            const auto push = pullback(back, zeros_like(y)).second;
            return cast(reshape(transpose(images_of_basis(push, x)), shape), x.dtype());
        } catch (const Error&) {
            // Some rule cannot be transposed. Any other error comes again below.
            if (!automatic) throw;
        }
    }
    return reshape(images_of_basis(back, y), shape);
}

}  // namespace ebb::detail
