#include "ebb/core/detail/transforms/formula.hpp"

#include "ebb/core/detail/tape/call.hpp"

namespace ebb::detail {

void backward_by_formula(Backward& back, const Tensor& dy, std::span<const Tensor> inputs,
                         FunctionRef<Tensor(std::span<const Tensor>)> formula) {
    Call call("gradient");
    PoolVector<Tensor> watched;
    for (const Tensor& x : inputs) watched.push_back(back.needs(watched.size()) ? call.watch(x) : x);
    call.finish(formula(watched));
    const Adjoints adjoints = call.pull_back(dy);
    for (std::size_t k = 0; k < inputs.size(); ++k) {
        if (back.needs(k)) back.add(k, adjoints.of_tensor(operand(watched[k]).slot));
    }
}

}  // namespace ebb::detail
