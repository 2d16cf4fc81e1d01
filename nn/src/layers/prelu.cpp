#include "ebb/nn/prelu.hpp"

#include "ebb/core/create.hpp"
#include "ebb/core/layout.hpp"
#include "ebb/core/math.hpp"
#include "layer_support.hpp"

namespace ebb {

using namespace detail;

PRelu::PRelu(AnyInteger channels, const PReluOptions& options) {
    if (!is_floating(options.dtype)) not_floating("PRelu", options.dtype);
    if (!std::isfinite(options.slope)) fail("PRelu: expected a finite slope, got {}", options.slope);
    weight = Param(full({positive("PRelu", "number of channels", channels.value)}, options.slope, options.dtype));
}

Tensor PRelu::operator()(const Tensor& x) const {
    Shape slopes;
    if (weight.size() != 1) {
        require_channels(*this, weight, weight.size(), x);
        slopes.push_back(weight.size());
        while (slopes.rank() < x.rank() - 1) slopes.push_back(1);
    }
    if (x.dtype() != weight.dtype()) wrong_input_dtype(label(), weight, x);
    return leaky_relu(x, reshape(weight, slopes));
}

std::string PRelu::label() const {
    return fmt::format("PRelu{{{}{}}}", weight.size(), label_options(nullptr, true, weight.dtype()));
}

}  // namespace ebb
