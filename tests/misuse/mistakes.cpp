// Common mistakes, each chosen by a macro, beside the nearest code that is right.

#include <ebb/core.hpp>
#include <ebb/nn.hpp>

using namespace ebb;

namespace {

struct Masked {
    Dense inner{2, 2};
    EBB_FIELDS(inner)
    Tensor operator()(const Tensor& x, const Tensor& mask) const { return inner(x) * mask; }
};

struct Owner {
    std::unique_ptr<Dense> inner;
    int unlisted = 0;
    EBB_FIELDS(inner)
};

}  // namespace

void make_mistake(const Dense& dense, const Tensor& x) {
    const auto masked = [](const Tensor& in, const Tensor& mask) { return in * mask; };
#if defined(MUTABLE_MODEL)
    value_and_gradient([&](Dense& m) { return sum(m(x)); }, dense);
#elif defined(MASKED_LAYER)
    const Chain chain{dense, relu, Masked{}};
#elif defined(MASKED_LAMBDA)
    const Chain chain{dense, relu, masked};
#elif defined(UNCOPYABLE_MODEL)
    static_cast<void>(clone(Owner{}));
#endif
    value_and_gradient([&](const Dense& m) { return sum(Masked{m}(x, x)); }, dense);
    const Parallel joined{masked, {dense}};
    const Chain listed{std::vector<AnyLayer>{dense, relu}}, braced({dense, relu});
    params(Owner{});
}
