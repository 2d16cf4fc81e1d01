// From a line of the survey to a case of the harness: the twin of peers/pytorch_survey.py.

#include "survey.hpp"

#include <map>
#include <sstream>

#include "../harness/problems.hpp"

namespace bench {
namespace {

using namespace ebb;
using Tensors = std::vector<Tensor>;

/// Where the random streams of each kind of array begin. Those of the inputs begin at 0.
constexpr std::uint64_t adjoint_stream = 8, weight_stream = 9;

std::vector<std::string> split_at(char separator, const std::string& text) {
    std::vector<std::string> parts;
    std::istringstream stream(text);
    for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
    return parts;
}

Tensor drawn(std::uint64_t stream, const Shape& shape, double low = -1, double high = 1) {
    return tensor(uniform_array(stream, Extents(shape.begin(), shape.end()), low, high).values, shape);
}

/// Large results are lazy, so a timed call must read them.
Tensor computed(Tensor x) {
    keep(detail::in<void>(x));
    return x;
}

struct Input {
    Tensor values;
    bool differentiated;
};

Input input_from(std::uint64_t stream, const std::string& text) {
    const std::vector<std::string> marks = split_at(':', text);
    const auto has = [&](const char* mark) { return std::find(marks.begin(), marks.end(), mark) != marks.end(); };
    std::vector<Index> lengths;
    for (const std::string& length : split_at('x', marks[0])) lengths.push_back(std::stol(length));
    const Shape shape(lengths);

    if (has("mask")) return {drawn(stream, shape) > 0, false};
    if (has("u8")) return {cast(drawn(stream, shape, 0, 256), u8), false};
    if (marks.back().starts_with("below")) {
        return {cast(drawn(stream, shape, 0, std::stod(marks.back().substr(5))), i64), false};
    }
    Tensor x = has("positive") ? drawn(stream, shape, 0.1, 0.9)
               : has("large")  ? drawn(stream, shape, 1.1, 3)
                               : drawn(stream, shape);
    if (has("spd")) x = (x + transpose(x)) / (2 * std::sqrt(shape[-1])) + 2 * eye(shape[-1], f64);
    if (has("rows")) x = softmax(x);
    if (has("signs")) x = copysign(1, x);
    return {cast(x, has("f64") ? f64 : f32), !has("fixed") && !has("rows") && !has("signs")};
}

/// `call` runs once first, so that neither side counts what a first call sets up as the case's memory.
Case case_of(const std::function<Tensors()>& call, bool is_random) {
    call();
    release_memory();
    return make_case(call, [is_random](const Tensors& results) {
        Outcome outcome{static_cast<double>(results[0].size())};
        for (const Tensor& result : results) {
            const Tensor x = cast(result, f64);
            outcome.arrays.push_back(is_random ? std::vector{value(mean(x)), std::sqrt(value(mean(x * x)))}
                                               : x.to_vector());
        }
        return outcome;
    });
}

/// The result of `f`, and the gradients in the inputs and then in `variables` for a fixed adjoint of it.
Case passes(const std::function<Tensor(const Tensors&)>& f, const std::string& inputs, std::vector<Param> variables,
            bool is_random) {
    Tensors constants(3);
    std::map<std::size_t, Param> tracked;
    const std::vector<std::string> texts = split_at(',', inputs);
    for (std::size_t k = 0; k < texts.size(); ++k) {
        const Input input = input_from(k, texts[k]);
        constants.at(k) = computed(input.values);
        if (!input.differentiated) continue;
        variables.insert(variables.begin() + std::ssize(tracked), Param(input.values));
        tracked.emplace(k, variables[tracked.size()]);
    }
    const Tensor first = f(constants);
    if (variables.empty() || !detail::is_floating(first.dtype())) {
        return case_of([=] { return Tensors{computed(f(constants))}; }, is_random);
    }

    // A loss of sum(y * dy) would add two passes of its own.
    Tensor dy = computed(cast(drawn(adjoint_stream, first.shape()), first.dtype()));
    const auto seeded = custom_rule(
        "seeded", [](const Tensor&) { return 0.0; }, [dy](const Real&, const Real&, const Tensor&) { return dy; });
    const auto call = [=, all = params(variables)] {
        Tensors results;
        const auto loss = [&] {
            Tensors given = constants;
            for (const auto& input : tracked) given[input.first] = input.second;
            const Tensor y = computed(f(given));
            results.push_back(stop_gradient(y));
            return seeded(y);
        };
        const Grads gradients = gradient(loss, all);
        for (const Param& variable : variables) results.push_back(computed(gradients[variable]));
        return results;
    };
    return case_of(call, is_random);
}

/// Fills all the parameters, and returns those that are trained.
std::vector<Param> filled_parameters(const AnyLayer& layer) {
    std::map<std::string, Param> by_name;
    for (const auto& [name, param] : params(layer).named()) by_name.emplace(name, param);
    std::vector<Param> trainable;
    std::uint64_t stream = weight_stream;
    for (auto& [name, param] : by_name) {
        const Tensor old = param;
        const double bound =
            old.rank() < 2 ? 1 : std::sqrt(static_cast<double>(old.shape(0)) / static_cast<double>(old.size()));
        param = computed(cast(drawn(stream++, old.shape(), -bound, bound), old.dtype()));
        if (!param.frozen()) trainable.push_back(param);
    }
    return trainable;
}

}  // namespace

Tensor branching(const Tensor& a, const Tensor& b) {
    return elementwise([](auto x, auto y) { return x > y ? x * y : x; }, a, b);
}

void Family::add(const char* name, const char* inputs, const std::function<Case(const std::string&)>& open) const {
    for (const std::string& set : *inputs != 0 ? split_at(' ', inputs) : std::vector<std::string>(1)) {
        suite_->add(fmt::format("{}/{}({})", name_, name, set), [=] { return open(set); });
    }
}

void Family::op(const char* name, const char* inputs, Op call) const {
    add(name, inputs, [call, is_random = name_ == "random"](const std::string& set) {
        return passes([call](const Tensors& x) { return call(x[0], x[1], x[2]); }, set, {}, is_random);
    });
}

void Family::layer(const char* name, const char* inputs, AnyLayer (*make)()) const {
    add(name, inputs, [make, is_random = name_ == "random"](const std::string& set) {
        const AnyLayer made = make();
        return passes([made](const Tensors& x) { return made(x[0]); }, set, filled_parameters(made), is_random);
    });
}

void Family::step(const char* name, const char* inputs, Step (*make)()) const {
    add(name, inputs, [make](const std::string& set) {
        std::vector<Param> weights, gradients;
        for (const std::string& text : split_at(',', set)) {
            weights.emplace_back(computed(input_from(2 * weights.size(), text).values));
            gradients.emplace_back(computed(input_from(2 * gradients.size() + 1, text).values));
        }
        const auto call = [change = make(), both = std::array{params(weights), params(gradients)}] {
            change(both[0], both[1]);
            Tensors results;
            for (const Params& tree : both) {
                for (const Param& param : tree) results.push_back(computed(param));
            }
            return results;
        };
        return case_of(call, false);
    });
}

}  // namespace bench

int main(int argc, char** argv) {
    bench::Suite suite;
    bench::add_core_ops(suite);
    bench::add_module_ops(suite);
    return bench::run(suite, argc, argv);
}
