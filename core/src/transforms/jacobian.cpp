#include "ebb/core/jacobian.hpp"

#include "ebb/core/math.hpp"
#include "ebb/core/reduce.hpp"

namespace ebb::detail {
namespace {

/// Recording the transposed program costs about this many sweeps, which forward mode has to win back.
constexpr Index sweeps_to_transpose = 2;

/// What `read` makes of the sweep from each element of the call's result, stacked.
Tensor images_of_basis(const Call& call, FunctionRef<Tensor(const Adjoints&)> read) {
    PoolVector<Tensor> images;
    call.pull_back_basis([&](const Adjoints& adjoints) { images.push_back(read(adjoints)); });
    return stack(images);
}

/// A row for each element of the result, and `columns` in all for the arguments.
Tensor jacobian_matrix(const Linearised& f, Index columns, JacobianMode mode) {
    const Index rows = f.y.size();
    if (rows == 0 || columns == 0) return zeros({rows, columns});

    const bool automatic = mode == JacobianMode::automatic;
    if (automatic ? columns + sweeps_to_transpose < rows : mode == JacobianMode::forward) {
        try {
            Call transposed(f.call.name());
            const Tensor seed = transposed.watch(zeros_like(f.y));
            const Slot slot = operand(seed).slot;
            transposed.finish(f.read_gradient(f.call.pull_back(seed)));
            const auto read_column = [&](const Adjoints& adjoints) {
                return reshape(adjoints.of_tensor(slot), {rows});
            };
            return transpose(images_of_basis(transposed, read_column));
        } catch (const Error&) {
            // Some rule cannot be transposed. Any other error comes again below.
            if (!automatic) throw;
        }
    }
    return images_of_basis(f.call, f.read_gradient);
}

Shape block_shape(const char* op, const Tensor& result, const Tensor& argument) {
    if (result.rank() + argument.rank() > Shape::max_rank) {
        fail("{}: expected at most {} axes in all, got a result {} and an argument {}", op, Shape::max_rank,
             result.shape(), argument.shape());
    }
    Shape shape = result.shape();
    for (const Index length : argument.shape()) shape.push_back(length);
    return shape;
}

/// `matrix` cut along `axis` into the sizes of `arrays`.
std::vector<Tensor> split_like(const Tensor& matrix, std::span<const Tensor> arrays, Index axis) {
    if (arrays.size() == 1) return {matrix};
    PoolVector<Index> sizes;
    for (const Tensor& array : arrays) sizes.push_back(array.size());
    return split(matrix, sizes, axis);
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

Tensor end_to_end(std::initializer_list<Tensor> arrays) {
    if (arrays.size() == 1) return reshape(*arrays.begin(), {arrays.begin()->size()});
    PoolVector<Tensor> parts;
    for (const Tensor& array : arrays) parts.push_back(reshape(cast(array, f64), {array.size()}));
    return concat(parts);
}

PoolVector<Tensor> jacobian_blocks(const Linearised& f, std::span<const Tensor> results, JacobianMode mode) {
    require_floating("jacobian: the function's result", f.y);
    PoolVector<Shape> shapes;
    for (const Tensor& result : results) {
        for (const Tensor& argument : f.arguments) shapes.push_back(block_shape(f.call.name(), result, argument));
    }
    Index columns = 0;
    for (const Tensor& argument : f.arguments) columns += argument.size();

    PoolVector<Tensor> blocks;
    for (const Tensor& band : split_like(jacobian_matrix(f, columns, mode), results, 0)) {
        const std::vector<Tensor> parts = split_like(band, f.arguments, 1);
        for (std::size_t k = 0; k < parts.size(); ++k) {
            blocks.push_back(cast(reshape(parts[k], shapes[blocks.size()]), f.arguments[k].dtype()));
        }
    }
    return blocks;
}

}  // namespace ebb::detail
