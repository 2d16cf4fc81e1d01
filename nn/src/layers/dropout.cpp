#include "ebb/nn/dropout.hpp"

#include "ebb/core/create.hpp"
#include "ebb/core/detail/base/parallel.hpp"
#include "ebb/core/detail/ops/apply.hpp"
#include "ebb/core/math.hpp"
#include "kernels/dropout.hpp"
#include "layer_support.hpp"

namespace ebb {

using namespace detail;

namespace {

/// Linear and diagonal, and so its own adjoint.
struct Drop {
    static constexpr const char* name = "dropout";
    HashedMask mask;

    void list(Attributes& attributes) const { attributes.add_number("rate", mask.rate); }
    void compute(Tensor& y, const Tensor& x) const {
        with_float_type(x.dtype(), [&]<class T>(T) {
            const T* from = in<T>(x);
            T* to = out<T>(y);
            parallel_for(x.size(), 0.1,
                         [&](Index begin, Index end) { tuned<DropoutKernels<T>>().apply(mask, from, to, begin, end); });
        });
    }
    void backward(Backward& back, const Tensor& dy) const { back.add(0, apply(*this, dy)); }
};

double checked_rate(const char* layer, double rate) {
    if (!(rate >= 0 && rate <= 1)) fail("{}: expected a rate in [0, 1], got {}", layer, rate);
    return rate;
}

}  // namespace

Dropout::Dropout(double probability) : rate(checked_rate("Dropout", probability)) {}

Tensor Dropout::operator()(const Tensor& x) const { return (*this)(x, default_rng()); }

Tensor Dropout::operator()(const Tensor& x, Rng& rng) const {
    if (rate == 0 || !trains(mode, "Dropout")) return x;
    require_floating("Dropout", x);
    return detail::apply(Drop{{rng(), checked_rate("Dropout", rate)}}, x);
}

std::string Dropout::label() const { return fmt::format("Dropout{{{}}}", rate); }

ChannelDropout::ChannelDropout(double probability) : rate(checked_rate("ChannelDropout", probability)) {}

Tensor ChannelDropout::operator()(const Tensor& x) const { return (*this)(x, default_rng()); }

Tensor ChannelDropout::operator()(const Tensor& x, Rng& rng) const {
    if (x.rank() < 2) wrong_input_shape(label(), identity(mode), "[batch, channels, ...]", x);
    if (rate == 0 || !trains(mode, "ChannelDropout")) return x;
    require_floating("ChannelDropout", x);
    Shape channels{x.shape(0), x.shape(1)};
    while (channels.rank() < x.rank()) channels.push_back(1);
    const Drop drop{{rng(), checked_rate("ChannelDropout", rate)}};
    return strong_product(x, detail::apply(drop, ones(channels, x.dtype())));
}

std::string ChannelDropout::label() const { return fmt::format("ChannelDropout{{{}}}", rate); }

}  // namespace ebb
