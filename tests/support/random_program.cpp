// A program is not stored: each run draws its steps anew from the seed. No draw may depend on a value.

#include "support/random_program.hpp"

#include <algorithm>

#include "ebb/core.hpp"

namespace ebb::testing {
namespace {

/// Functions that keep values near 1, on tensors and on `Real`s alike.
template <class T>
T unary(Index which, const T& x) {
    switch (which) {
        case 0: return tanh(x);
        case 1: return sin(x);
        case 2: return sigmoid(x);
        case 3: return softplus(x) - 0.5;
        case 4: return exp(-square(x));
        case 5: return log1p(x * x);
        case 6: return sqrt(1 + pow(x, 2)) - 1.2;
        case 7: return relu(x + 0.31);
        case 8: return abs(x - 0.17);
        case 9: return where(x > 0.23, log(x), 0.7 * x);  // the side not taken may be NaN
        case 10: return clamp(x, -0.83, 0.91);
        default: return 0.3 - x;
    }
}
constexpr Index unary_count = 12;

template <class A, class B>
auto binary(Index which, const A& a, const B& b) {
    switch (which) {
        case 0: return 0.6 * (a + b);
        case 1: return 0.7 * a - b / 2;
        case 2: return tanh(a * b);
        case 3: return a / (1.5 + square(b));
        case 4: return maximum(a, b);
        case 5: return minimum(a, 0.9 * b + 0.013);
        case 6: return pow(1.5 + sin(a), cos(b)) - 1;
        default: return atan2(a, 2 + cos(b));
    }
}
constexpr Index binary_count = 8;

/// The values of one run. Every tensor broadcasts to [rows, columns].
class Machine {
public:
    Machine(Rng rng, const ProgramOptions& options, const std::array<Tensor, 3>& arguments)
        : rng_(rng), options_(options), shape_(arguments[0].shape()), tensors_(arguments.begin(), arguments.end()) {}

    /// Runs the steps, and returns their names.
    std::string run() {
        using Step = std::pair<const char*, void (Machine::*)()>;
        static constexpr Step steps[] = {
            {"chain", &Machine::chain},   {"chain", &Machine::chain},     {"chain", &Machine::chain},
            {"scale", &Machine::scale},   {"scalars", &Machine::scalars}, {"loop", &Machine::loop},
            {"reduce", &Machine::reduce}, {"product", &Machine::product}, {"rearrange", &Machine::rearrange},
            {"assign", &Machine::assign}, {"update", &Machine::update},   {"branch", &Machine::branch},
            {"nest", &Machine::nest}};
        std::string names;
        for (int i = 0; i < options_.steps; ++i) {
            const auto& [name, step] = steps[rng_.below(std::ssize(steps) - (options_.nests ? 0 : 1))];
            names += fmt::format(" {}", name);
            (this->*step)();
        }
        return names;
    }

    /// A weighted mean of some of the values, so that others are dead.
    Real result() {
        Real total = 0;
        for (const Tensor& x : tensors_) {
            if (rng_.below(3) == 0) total += mean(x * uniform(x.shape(), 0.5, 1.5, x.dtype(), rng_));
        }
        for (const Real& x : scalars_) {
            if (rng_.below(3) == 0) total += rng_.uniform() * x;
        }
        return total;
    }

private:
    Tensor& any_tensor() { return tensors_[rng_.below(std::ssize(tensors_))]; }
    Tensor any_matrix() { return broadcast_to(any_tensor(), shape_); }

    /// An earlier scalar, an element, or a constant.
    Real any_scalar() {
        const Index kind = rng_.below(6);
        if (kind == 0) return rng_.uniform();
        if (kind < 3 && !scalars_.empty()) return scalars_[rng_.below(std::ssize(scalars_))];
        return any_element(any_tensor());
    }

    detail::Element any_element(Tensor& x) {
        if (x.rank() == 0) return x();
        const Index i = rng_.below(x.shape(0));
        return x.rank() == 1 ? x[i] : x(i, rng_.below(x.shape(1)));
    }

    Tensor any_positions(Index count, Index bound) { return cast(uniform({count}, f64, rng_) * bound, i64); }

    void chain() {
        Tensor x = any_tensor();
        for (Index left = 1 + rng_.below(options_.longest_chain); left > 0; --left) {
            const bool alone = rng_.below(2) == 0;
            const Index which = rng_.below(alone ? unary_count : binary_count);
            x = alone ? unary(which, x) : binary(which, x, any_tensor());
        }
        tensors_.push_back(x);
    }

    void scale() {
        const Tensor x = any_tensor();
        const Real s = any_scalar();
        const Index which = rng_.below(binary_count);
        tensors_.push_back(rng_.below(2) == 0 ? binary(which, x, s) : binary(which, s, x));
    }

    void scalars() {
        const Real a = any_scalar(), b = any_scalar();
        const Real joined = binary(rng_.below(binary_count), a, b);
        scalars_.push_back(unary(rng_.below(unary_count), joined));
    }

    void loop() {
        const Tensor x = any_matrix();
        Real z = any_scalar();
        for (Index j = 0; j < shape_[1]; ++j) z = 0.8 * sin(z) + 0.4 * x(j % shape_[0], j);
        scalars_.push_back(z);
    }

    void reduce() {
        const Tensor x = any_matrix();
        const auto count = static_cast<double>(x.size());
        switch (rng_.below(7)) {
            case 0: return scalars_.push_back(sum(x) / count);
            case 1: return scalars_.push_back(logsumexp(x) - std::log(count));
            case 2: return tensors_.push_back(mean(x, 0));
            case 3: return tensors_.push_back(max(x, 1, {.keep_dims = true}));
            case 4: return tensors_.push_back(softmax(x));
            case 5: return tensors_.push_back(mean(x, {0, 1}));
            default: return tensors_.push_back(cumsum(x, 1) / shape_[1]);
        }
    }

    void product() {
        const Tensor a = any_matrix(), b = any_matrix();
        const bool whole = rng_.below(2) == 0;
        tensors_.push_back(tanh(whole ? matmul(a, matmul(transpose(b), a)) / a.size()
                                      : unsqueeze(matmul(a, row(b, 0)), 1) / shape_[1]));
    }

    void rearrange() {
        const Tensor x = any_matrix();
        const Index axis = rng_.below(2), length = shape_[axis], cut = rng_.below(length);
        switch (rng_.below(6)) {
            case 0: return tensors_.push_back(concat({slice(x, axis, cut, length), slice(x, axis, 0, cut)}, axis));
            case 1: return tensors_.push_back(gather(x, any_positions(length, length), axis));
            case 2: return tensors_.push_back(reshape(transpose(x), shape_));
            case 3: return tensors_.push_back(row(x, rng_.below(shape_[0])));
            case 4: return tensors_.push_back(x);  // a second holder, for mutation to step around
            default: break;
        }
        std::vector<Real> elements(shape_[1]);
        std::generate(elements.begin(), elements.end(), [&] { return any_scalar(); });
        tensors_.push_back(stack(elements, options_.dtype));
    }

    void assign() {
        Tensor& x = any_tensor();
        for (Index left = 1 + rng_.below(3); left > 0; --left) {
            const Real s = any_scalar();
            switch (rng_.below(4)) {
                case 0: any_element(x) = s; break;
                case 1: any_element(x) += 0.5 * s; break;
                case 2: any_element(x) *= cos(s); break;
                default: {
                    detail::Element first = any_element(x);
                    swap(std::move(first), any_element(x));
                }
            }
        }
    }

    void update() {
        const Tensor source = any_matrix();
        const Real s = any_scalar();
        const Index i = rng_.below(shape_[0]), j = rng_.below(shape_[1]);
        const Tensor positions = any_positions(shape_[0], shape_[0]);
        if (rng_.below(4) == 0) tensors_.push_back(zeros(shape_, options_.dtype));
        Tensor& x = rng_.below(2) == 0 ? tensors_.back() : any_tensor();
        if (x.shape() != shape_) x = broadcast_to(x, shape_);
        switch (rng_.below(6)) {
            case 0: return set_row(x, i, sin(row(x, 0)) * row(source, i));
            case 1: return set_slice(x, 1, j, shape_[1], slice(source, 1, 0, shape_[1] - j));
            case 2: return set_slice(x, 1, 0, j, s);
            case 3: x = scatter(std::move(x), positions, source); break;
            case 4: x = scatter_add(std::move(x), positions, 0.3 * source); break;
            default: x -= 0.4 * source;
        }
    }

    void branch() {
        const Real condition = any_scalar(), a = any_scalar();
        const Tensor x = any_tensor();
        if (condition > rng_.uniform() - 0.5) {
            scalars_.push_back(sin(a * condition));
            tensors_.push_back(cos(x));
        } else {
            scalars_.push_back(-a);
            tensors_.push_back(x * sin(a));
        }
    }

    /// The gradient of a shorter program, which also captures this one's values.
    void nest() {
        const Rng rng(rng_());
        const auto inner = [&](const Tensor& x, const Real& s) {
            Machine machine = *this;
            machine.rng_ = rng;
            machine.options_.steps = 3;
            machine.options_.nests = ++machine.depth_ < 2;
            machine.tensors_ = {x, sin(x) * s, tensors_.back()};
            machine.scalars_ = {s, scalars_.empty() ? 0.5 : scalars_.back()};
            machine.run();
            return machine.result() + s * mean(sin(machine.tensors_.back() * x));
        };
        const Tensor x = any_tensor();
        const Real s = any_scalar();
        const auto [dx, ds] = gradient(inner, x, s);
        tensors_.push_back(tanh(dx));
        scalars_.push_back(tanh(ds));
    }

    Rng rng_;
    ProgramOptions options_;
    Shape shape_;
    int depth_ = 0;
    std::vector<Tensor> tensors_;
    std::vector<Real> scalars_;
};

}  // namespace

RandomProgram::RandomProgram(std::uint64_t seed, ProgramOptions options) : seed_(seed), options_(options) {
    const auto side = static_cast<Index>(std::sqrt(static_cast<double>(options.size)));
    rows_ = std::max<Index>(1, side - Rng(seed, 1).below(side / 2 + 1));
    columns_ = std::max<Index>(1, options.size / rows_);
}

std::array<Tensor, 3> RandomProgram::arguments(std::uint64_t draw) const {
    Rng rng(seed_, 2 + draw);
    const auto drawn = [&](const Shape& shape) { return uniform(shape, -1.5, 1.5, options_.dtype, rng); };
    return {drawn({rows_, columns_}), drawn({columns_}), drawn({rows_, 1})};
}

Tensor RandomProgram::results(const Tensor& matrix, const Tensor& vector, const Tensor& column) const {
    Machine machine(Rng(seed_), options_, {matrix, vector, column});
    machine.run();
    return stack({machine.result(), machine.result(), machine.result()});
}

Real RandomProgram::operator()(const Tensor& matrix, const Tensor& vector, const Tensor& column) const {
    const Tensor y = results(matrix, vector, column);
    return y[0] + sin(y[1]) * y[2];
}

std::string RandomProgram::describe() const {
    return fmt::format("seed {}, [{}, {}]:{}", seed_, rows_, columns_,
                       Machine(Rng(seed_), options_, arguments()).run());
}

}  // namespace ebb::testing
