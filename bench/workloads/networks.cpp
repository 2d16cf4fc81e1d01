// Dense networks: gradients, training steps and inference.
#include <ebb/nn.hpp>
#include <ebb/optim.hpp>

#include "cases.hpp"

namespace bench {
namespace {

using namespace ebb;

Dense dense(const Layer& layer, DType dtype, Activation activation = nullptr) {
    return Dense{to_tensor(layer.weight, dtype), to_tensor(layer.bias, dtype), activation};
}

Chain chain(const Network& net, Activation hidden, Activation last = nullptr) {
    Chain model;
    for (const Layer& layer : net.layers)
        model.push_back(dense(layer, f32, &layer == &net.layers.back() ? last : hidden));
    return model;
}

auto sum_of_outputs(const NetworkSize& size, Activation hidden = nullptr, Activation last = nullptr) {
    const Network net = network(size);
    return Problem{[x = to_tensor(net.input, f32)](const Chain& m) { return sum(m(x)); }, chain(net, hidden, last)};
}

auto one_dense(const NetworkSize& size, DType dtype) {
    const Network net = network(size);
    return Problem{[x = tensor(net.input.values, dtype)](const Dense& layer) { return sum(layer(x)); },
                   dense(net.layers[0], dtype, tanh)};
}

auto classifier(const NetworkSize& size) {
    const Network net = network(size);
    const auto loss = [x = to_tensor(net.input, f32), labels = to_tensor(net.labels, i64)](const Chain& m) {
        return cross_entropy(m(x), labels);
    };
    return Problem{loss, chain(net, relu)};
}

struct Vae {
    Chain encoder;
    Dense mean, log_variance;
    Chain decoder;
    EBB_FIELDS(encoder, mean, log_variance, decoder)
};

auto vae(DType dtype) {
    const VaeProblem problem = vae_problem();
    const auto layer = [&](int i, Activation activation = nullptr) {
        return dense(problem.layers[i], dtype, activation);
    };
    const Vae model{Chain{layer(0, softplus), layer(1, softplus)}, layer(2), layer(3),
                    Chain{layer(4, softplus), layer(5, softplus), layer(6)}};
    const auto loss = [x = to_tensor(problem.images, dtype), noise = to_tensor(problem.noise, dtype)](const Vae& m) {
        const Tensor h = m.encoder(x);
        const Tensor mu = m.mean(h);
        const Tensor log_variance = m.log_variance(h);
        const Tensor y = sigmoid(m.decoder(mu + exp(0.5 * log_variance) * noise));
        const Real likelihood = sum(x * log(y + 1e-10) + (1 - x) * log(1 - y + 1e-10));
        const Real kl = -0.5 * sum(1 + log_variance - square(mu) - exp(log_variance));
        return (kl - likelihood) / static_cast<double>(x.shape(0));
    };
    return Problem{loss, model};
}

/// The gradient of a model's loss in both styles, and compiled.
template <class Make>
void add_styles(Suite& suite, const std::string& workload, Make make) {
    add_gradient(suite, workload, "explicit", [=](const Sizes&) { return make(); });
    suite.add(workload + "/implicit", [=] {
        const auto problem = make();
        const auto& model = std::get<0>(problem.arguments);
        const auto call = [loss = problem.function, model, ps = params(model)] {
            return value_and_gradient([&] { return loss(model); }, ps);
        };
        return make_case(call, read_all);
    });
}

/// One Adam step on `tree`, a model or its `Params`. What is checked is the parameters after it.
template <class Tree, class Differentiate>
Case step_case(const Tree& tree, Differentiate differentiate) {
    auto call = [tree, differentiate = std::move(differentiate), optimiser = Adam{1e-3}]() mutable {
        const auto [loss, gradients] = differentiate(tree);
        optimiser.step(tree, gradients);
        return loss;
    };
    return make_case(std::move(call), [tree](double loss) { return read_all(ValueAndGradient<Tree>{loss, tree}); });
}

template <class Make>
void add_steps(Suite& suite, const std::string& workload, Make make) {
    suite.add(workload + "/explicit", [=] {
        const auto problem = make();
        return step_case(std::get<0>(problem.arguments),
                         [loss = problem.function](const auto& model) { return value_and_gradient(loss, model); });
    });
    suite.add(workload + "/compiled", [=] {
        const auto problem = make();
        return step_case(std::get<0>(problem.arguments), compile(problem.function));
    });
    suite.add(workload + "/implicit", [=] {
        const auto problem = make();
        const auto& model = std::get<0>(problem.arguments);
        return step_case(params(model), [loss = problem.function, model](const Params& ps) {
            return value_and_gradient([&] { return loss(model); }, ps);
        });
    });
}

/// `mixed_<workload>`: a step in mixed precision, and the same in f32.
template <class Make>
void add_mixed_step(Suite& suite, const std::string& workload, Make make) {
    const auto add = [&](const char* variant, auto in_precision) {
        suite.add("mixed_" + workload + variant, [=] {
            const auto problem = make();
            const auto loss = in_precision(problem.function);
            return step_case(std::get<0>(problem.arguments),
                             [=](const auto& model) { return value_and_gradient(loss, model); });
        });
    };
    add("/mixed", [](auto loss) { return mixed_precision(loss); });
    add("/f32", [](auto loss) { return loss; });
}

/// Without a layer. This variant also differentiates in x, which the peers are spared.
Case plain_dense_128() {
    const Network net = network(dense_128);
    const auto call = [weight = to_tensor(net.layers[0].weight, f32), input = tensor(net.input.values, f32),
                       bias = to_tensor(net.layers[0].bias, f32)] {
        const auto f = [](const Tensor& w, const Tensor& x, const Tensor& b) { return sum(tanh(matmul(w, x) + b)); };
        return value_and_gradient(f, weight, input, bias);
    };
    return make_case(call, [](const auto& result) {
        return Outcome{result.value,
                       {std::get<0>(result.gradient).to_vector(), std::get<2>(result.gradient).to_vector()}};
    });
}

Case pullback_10() {
    const auto problem = one_dense(dense_10, f64);
    const auto pulled = pullback(problem.function, std::get<0>(problem.arguments));
    return make_case([back = pulled.second] { return back(1.0); },
                     [y = value(pulled.first)](const Dense& gradient) {
                         return read_all(ValueAndGradient<Dense>{y, gradient});
                     });
}

Case predict_one_row() {
    const Network net = network(predict_1);
    auto call = [model = chain(net, relu), row = std::vector<float>(net.input.values.begin(), net.input.values.end()),
                 logits = std::vector<float>(10)]() mutable -> const std::vector<float>& {
        predict(model, row, logits);
        return logits;
    };
    return make_case(call, [](const auto& logits) { return Outcome{logits[0], {{logits.begin(), logits.end()}}}; });
}

}  // namespace

void add_networks(Suite& suite) {
    add_styles(suite, "mlp_small", [] { return sum_of_outputs(mlp_small); });
    add_styles(suite, "mlp_large", [] { return sum_of_outputs(mlp_large); });
    add_styles(suite, "dense_10", [] { return one_dense(dense_10, f64); });
    add_styles(suite, "dense_128", [] { return one_dense(dense_128, f32); });
    suite.add("dense_128/plain", plain_dense_128);
    add_styles(suite, "vae_f32", [] { return vae(f32); });
    add_styles(suite, "vae_f64", [] { return vae(f64); });
    add_steps(suite, "step_vae", [] { return vae(f32); });
    add_steps(suite, "step_mnist", [] { return classifier(step_mnist); });
    add_steps(suite, "step_tiny", [] { return classifier(step_tiny); });
    add_mixed_step(suite, "step_vae", [] { return vae(f32); });
    add_mixed_step(suite, "step_mnist", [] { return classifier(step_mnist); });
    for (const bool mixed : {true, false}) {
        suite.add(mixed ? "mixed_mlp_large/mixed" : "mixed_mlp_large/f32", [=] {
            const auto call = [mixed, problem = sum_of_outputs(mlp_large)] {
                const Chain& model = std::get<0>(problem.arguments);
                return mixed ? value_and_gradient(mixed_precision(problem.function), model)
                             : value_and_gradient(problem.function, model);
            };
            return make_case(call, read_all);
        });
    }
    suite.add("pullback_10/explicit", pullback_10);
    suite.add("predict_1/plain", predict_one_row);
    add_gradient(suite, "sweep_network", "explicit", [](const Sizes& sizes) {
        return sum_of_outputs(sweep_network(sizes.get(0, 64), sizes.get(1, 64)), relu, tanh);
    });
}

}  // namespace bench
