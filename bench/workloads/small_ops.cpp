// Long chains of ops on a few elements, where all the cost is the library's own.
#include "cases.hpp"

namespace bench {
namespace {

using namespace ebb;

constexpr int turns = 100;

Tensor numbers(const Shape& shape, std::uint64_t stream) {
    Rng rng(1, stream);
    return uniform(shape, -0.5, 0.5, f64, rng);
}

auto tiny_add(const Sizes&) {
    const auto f = [](Tensor h, const Tensor& b) {
        for (int t = 0; t < turns; ++t) h = h + b;
        return sum(h);
    };
    return Problem{f, numbers({4}, 0), numbers({4}, 1)};
}

auto tiny_rnn(const Sizes&) {
    const auto f = [](Tensor h, const Tensor& w, const Tensor& b) {
        for (int t = 0; t < turns; ++t) h = tanh(matmul(w, h) + b);
        return sum(h);
    };
    return Problem{f, numbers({4}, 0), numbers({4, 4}, 1), numbers({4}, 2)};
}

auto tiny_hmm(const Sizes&) {
    const auto f = [](Tensor g, const Tensor& moves, const Tensor& seen) {
        for (int t = 0; t < turns; ++t) g = logsumexp(unsqueeze(g, 1) + moves, 0) + row(seen, t);
        return logsumexp(g);
    };
    return Problem{f, numbers({2}, 0), numbers({2, 2}, 1), numbers({turns, 2}, 2)};
}

}  // namespace

void add_small_ops(Suite& suite) {
    add_gradient(suite, "tiny_add", "plain", tiny_add);
    add_gradient(suite, "tiny_rnn", "plain", tiny_rnn);
    add_gradient(suite, "tiny_hmm", "plain", tiny_hmm);
}

}  // namespace bench
