#include "ebb/nn/dropout.hpp"

#include "ebb/core/detail/parallel.hpp"
#include "ebb/core/detail/track.hpp"
#include "kernels/dropout.hpp"
#include "layer_support.hpp"

namespace ebb {

using namespace detail;

namespace {

/// Linear and diagonal, and so its own adjoint.
Tensor masked(const Tensor& x, HashedMask mask) {
    Tensor y = uninitialised(x.shape(), x.dtype());
    with_float_type(x.dtype(), [&]<class T>(T) {
        const T* from = in<T>(x);
        T* to = out<T>(y);
        parallel_for(x.size(), 0.1,
                     [&](Index begin, Index end) { tuned<DropoutKernels<T>>().apply(mask, from, to, begin, end); });
    });
    if (auto node = track("dropout", y, x)) {
        node.rule([mask](Backward& back, const Tensor& dy) { back.add(0, masked(dy, mask)); });
    }
    return y;
}

double checked_rate(double rate) {
    if (!(rate >= 0 && rate <= 1)) fail("Dropout: expected a rate in [0, 1], got {}", rate);
    return rate;
}

}  // namespace

Dropout::Dropout(double probability) : rate(checked_rate(probability)) {}

Tensor Dropout::operator()(const Tensor& x) const { return (*this)(x, default_rng()); }

Tensor Dropout::operator()(const Tensor& x, Rng& rng) const {
    if (!trains(mode, "Dropout") || rate == 0) return x;
    require_floating("Dropout", x);
    return masked(x, {rng(), checked_rate(rate)});
}

std::string Dropout::label() const { return fmt::format("Dropout{{{}}}", rate); }

}  // namespace ebb
