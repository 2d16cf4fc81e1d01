#include "ebb/nn/flatten.hpp"

#include "ebb/core/layout.hpp"

namespace ebb {

using namespace detail;

Tensor Flatten::operator()(const Tensor& x) const {
    const int first = resolve_axis("Flatten", first_axis, x.shape());
    Shape shape = sub_shape(x.shape(), 0, first);
    shape.push_back(element_count(sub_shape(x.shape(), first, x.rank())));
    return reshape(x, shape);
}

std::string Flatten::label() const { return first_axis == 1 ? "Flatten{}" : fmt::format("Flatten{{{}}}", first_axis); }

}  // namespace ebb
