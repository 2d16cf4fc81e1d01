// Trains an MLP on the program's own buffers, with only the modules that read no files.

#include <array>
#include <ebb/core.hpp>
#include <ebb/nn.hpp>
#include <ebb/optim.hpp>

using namespace ebb;

int main() {
    seed(1);
    const std::array<float, 8> inputs{0, 0, 0, 1, 1, 0, 1, 1};
    const std::array<std::int64_t, 4> answers{0, 1, 1, 0};
    const Tensor x = borrow(std::span{inputs}, {4, 2}), labels = borrow(std::span{answers}, {4});

    Chain model{Dense{2, 16, tanh}, Dense{16, 2}};
    Adam optimiser{0.05};
    const auto loss = [&](const Chain& m) { return cross_entropy(m(x), labels); };
    for (int step = 0; step < 200; ++step) optimiser.step(model, gradient(loss, model));
    return loss(model) < 0.1 ? 0 : 1;
}
