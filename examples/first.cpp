// A first program: a small network learns a sine wave.

#include <ebb/ebb.hpp>

using namespace ebb;

int main() {
    seed(1);

    // 200 noisy points, one to a row.
    const Tensor x = uniform({200, 1}, -3, 3);
    const Tensor y = sin(x) + 0.1 * randn({200, 1});

    const Chain model{Dense{1, 32, tanh}, Dense{32, 1}};
    Adam opt{0.01};
    fmt::print("{}\n", model);

    // A loss is an ordinary function of the model.
    const auto error = [&](const Chain& m) { return mse(m(x), y); };

    for (int step = 1; step <= 1000; ++step) {
        // The gradient is a Chain too, with a derivative in place of each weight.
        const auto [loss, g] = value_and_gradient(error, model);
        opt.step(model, g);
        if (step % 200 == 0) fmt::print("step {:4}  loss {:.4f}\n", step, loss);
    }

    const double guess = value(model(tensor({1.0})));
    fmt::print("sin(1) is about {:.2f}\n", guess);
}
