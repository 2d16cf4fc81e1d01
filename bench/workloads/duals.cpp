// `Dual<15>` beside the dual number of a textbook, which knows nothing of poles.
#include <ebb/core/dual.hpp>

#include "../harness/problems.hpp"
#include "workloads.hpp"

namespace bench {
namespace {

constexpr std::size_t directions = 15;

struct Textbook {
    double primal = 0;
    std::array<double, directions> partials{};
};

template <class Partial>
Textbook with_partials(double primal, Partial partial) {
    Textbook y{primal};
    for (std::size_t k = 0; k < directions; ++k) y.partials[k] = partial(k);
    return y;
}

Textbook operator+(const Textbook& a, const Textbook& b) {
    return with_partials(a.primal + b.primal, [&](std::size_t k) { return a.partials[k] + b.partials[k]; });
}
Textbook operator-(const Textbook& a, const Textbook& b) {
    return with_partials(a.primal - b.primal, [&](std::size_t k) { return a.partials[k] - b.partials[k]; });
}
Textbook operator*(const Textbook& a, const Textbook& b) {
    return with_partials(a.primal * b.primal,
                         [&](std::size_t k) { return a.partials[k] * b.primal + b.partials[k] * a.primal; });
}
Textbook operator/(const Textbook& a, const Textbook& b) {
    const double inverse = 1 / b.primal, y = a.primal * inverse;
    return with_partials(y, [&](std::size_t k) { return (a.partials[k] - y * b.partials[k]) * inverse; });
}
Textbook sqrt(const Textbook& x) {
    const double y = std::sqrt(x.primal), slope = 0.5 / y;
    return with_partials(y, [&](std::size_t k) { return slope * x.partials[k]; });
}

template <class D>
D bends(const std::vector<D>& x) {
    D total{};
    for (std::size_t i = 0; i + 2 < x.size(); ++i) {
        const D u = x[i + 1] - x[i], v = x[i + 2] - x[i + 1];
        total = total + u * v / sqrt(u * u + v * v);
    }
    return total;
}

template <class D>
Case gradient_in() {
    const Array at = loop_input(directions);
    std::vector<D> x(directions);
    for (std::size_t k = 0; k < directions; ++k) {
        x[k].primal = at.values[k];
        x[k].partials[k] = 1;
    }
    const auto read = [](const D& y) { return Outcome{y.primal, {{y.partials.begin(), y.partials.end()}}}; };
    return make_case([x] { return bends(x); }, read);
}

}  // namespace

void add_duals(Suite& suite) {
    suite.add("cliff_dual/plain", gradient_in<ebb::Dual<directions>>);
    suite.add("cliff_dual/textbook", gradient_in<Textbook>);
}

}  // namespace bench
