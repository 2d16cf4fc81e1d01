// The workloads in libtorch, on ATen's functions directly: the modules of torch::nn only add overhead.
#include <ATen/ATen.h>
#include <torch/csrc/autograd/autograd.h>

#include <cmath>
#include <cstring>
#include <numbers>

#include "../harness/harness.hpp"
#include "../harness/problems.hpp"

namespace {

using at::Tensor;
using bench::Case;
using Tensors = std::vector<Tensor>;

const double log_root_two_pi = 0.5 * std::log(2 * std::numbers::pi);

Tensor constant(const bench::Array& array, at::ScalarType dtype = at::kDouble) {
    return at::tensor(array.values, at::kDouble).view(array.shape).to(dtype).clone();
}

Tensor variable(const bench::Array& array, at::ScalarType dtype = at::kDouble) {
    return constant(array, dtype).requires_grad_();
}

Tensors parameters(const std::vector<bench::Layer>& layers, at::ScalarType dtype) {
    Tensors all;
    for (const auto& layer : layers)
        all.insert(all.end(), {variable(layer.weight, dtype), variable(layer.bias, dtype)});
    return all;
}

struct Result {
    Tensor value;
    Tensors arrays;
};

bench::Outcome read(const Result& result) {
    bench::Outcome outcome{result.value.item<double>()};
    for (const Tensor& array : result.arrays) {
        const Tensor plain = array.detach().to(at::kDouble).contiguous();
        outcome.arrays.emplace_back(plain.data_ptr<double>(), plain.data_ptr<double>() + plain.numel());
    }
    return outcome;
}

template <class Loss>
Case gradient_case(const Tensors& variables, Loss loss) {
    const auto call = [=] {
        const Tensor value = loss(variables);
        return Result{value, torch::autograd::grad({value}, variables)};
    };
    return bench::make_case(call, read);
}

/// torch::optim::Adam has no fused mode, so this calls the kernel behind Python's `Adam(fused=True)`.
template <class Loss>
Case step_case(const Tensors& variables, Loss loss) {
    Tensors means;
    Tensors squares;
    for (const Tensor& parameter : variables) {
        means.push_back(at::zeros_like(parameter));
        squares.push_back(at::zeros_like(parameter));
    }
    const Tensors steps(variables.size(), at::zeros({}));
    const auto call = [=] {
        const Tensor value = loss(variables);
        const Tensors gradients = torch::autograd::grad({value}, variables);
        const at::NoGradGuard no_grad;
        steps[0].add_(1);
        at::_fused_adam_(variables, gradients, means, squares, {}, steps, 1e-3, 0.9, 0.999, 0.0, 1e-8, false, false);
        return Result{value, variables};
    };
    return bench::make_case(call, read);
}

Tensor dense(const Tensors& p, std::size_t layer, const Tensor& x) {
    return at::linear(x, p[2 * layer], p[2 * layer + 1]);
}

Tensor classifier(const Tensors& p, const Tensor& x) {
    return dense(p, 2, dense(p, 1, dense(p, 0, x).relu_()).relu_());
}

Case linear_network(const bench::NetworkSize& size) {
    const bench::Network net = bench::network(size);
    return gradient_case(parameters(net.layers, at::kFloat), [x = constant(net.input, at::kFloat)](const Tensors& p) {
        Tensor h = x;
        for (std::size_t layer = 0; layer < p.size() / 2; ++layer) h = dense(p, layer, h);
        return h.sum();
    });
}

Case one_dense(const bench::NetworkSize& size, at::ScalarType dtype) {
    const bench::Network net = bench::network(size);
    return gradient_case(parameters(net.layers, dtype), [x = constant(net.input, dtype)[0]](const Tensors& p) {
        return at::addmv(p[1], p[0], x).tanh_().sum();
    });
}

Case sweep_network(const bench::Sizes& sizes) {
    const bench::Network net = bench::network(bench::sweep_network(sizes.get(0, 64), sizes.get(1, 64)));
    return gradient_case(parameters(net.layers, at::kFloat), [x = constant(net.input, at::kFloat)](const Tensors& p) {
        return dense(p, 1, dense(p, 0, x).relu_()).tanh_().sum();
    });
}

Case classifier_step(const bench::NetworkSize& size) {
    const bench::Network net = bench::network(size);
    const Tensor x = constant(net.input, at::kFloat);
    const Tensor labels = constant(net.labels, at::kLong);
    return step_case(parameters(net.layers, at::kFloat),
                     [=](const Tensors& p) { return at::cross_entropy_loss(classifier(p, x), labels); });
}

Case predict() {
    const bench::Network net = bench::network(bench::predict_1);
    auto call = [p = parameters(net.layers, at::kFloat),
                 row = std::vector<float>(net.input.values.begin(), net.input.values.end()),
                 logits = std::vector<float>(10)]() mutable -> const std::vector<float>& {
        const c10::InferenceMode inference;
        const Tensor y = classifier(p, at::from_blob(row.data(), {1, std::ssize(row)}));
        std::memcpy(logits.data(), y.const_data_ptr<float>(), y.nbytes());
        return logits;
    };
    return bench::make_case(call, [](const std::vector<float>& logits) {
        return bench::Outcome{logits[0], {{logits.begin(), logits.end()}}};
    });
}

Case vae(at::ScalarType dtype, bool step) {
    const bench::VaeProblem problem = bench::vae_problem();
    const auto loss = [x = constant(problem.images, dtype), noise = constant(problem.noise, dtype)](const Tensors& p) {
        const Tensor h = at::softplus(dense(p, 1, at::softplus(dense(p, 0, x))));
        const Tensor mean = dense(p, 2, h);
        const Tensor log_variance = dense(p, 3, h);
        const Tensor z = mean + (0.5 * log_variance).exp() * noise;
        const Tensor y = dense(p, 6, at::softplus(dense(p, 5, at::softplus(dense(p, 4, z))))).sigmoid();
        const Tensor likelihood = (x * (y + 1e-10).log() + (1 - x) * (1 - y + 1e-10).log()).sum();
        const Tensor kl = -0.5 * (1 + log_variance - mean.square() - log_variance.exp()).sum();
        return (kl - likelihood) / x.size(0);
    };
    const Tensors p = parameters(problem.layers, dtype);
    return step ? step_case(p, loss) : gradient_case(p, loss);
}

Case index_sum() {
    return gradient_case({variable(bench::loop_input(bench::loop_length))}, [](const Tensors& p) {
        // One unbind, where indexing would build a whole zero gradient for each element.
        Tensor z = at::zeros({}, at::kDouble);
        for (const Tensor& element : p[0].unbind()) z = z + element;
        return z;
    });
}

Case normal_loop() {
    return gradient_case({variable(bench::loop_input(bench::normal_count))}, [](const Tensors& p) {
        Tensor total = at::zeros({}, at::kDouble);
        for (const Tensor& x : p[0].unbind())
            total = total - (0.5 * (x / 3).square() + (std::log(3) + log_root_two_pi));
        return total;
    });
}

Tensor gaussian_density(const Tensor& x, const Tensor& mean, const Tensor& factor) {
    const Tensor z = at::linalg_solve_triangular(factor, (x - mean).unsqueeze(1), false);
    return -0.5 * z.square().sum() - factor.diagonal().log().sum() - static_cast<double>(x.size(0)) * log_root_two_pi;
}

Case mvnormal() {
    const bench::Gaussian g = bench::gaussian();
    return gradient_case({variable(g.x)}, [mean = constant(g.mean), factor = constant(g.factor)](const Tensors& p) {
        return gaussian_density(p[0], mean, factor);
    });
}

Case mvnormal_cov() {
    const bench::Gaussian g = bench::gaussian();
    return gradient_case({variable(g.x), variable(g.covariance)}, [mean = constant(g.mean)](const Tensors& p) {
        return gaussian_density(p[0], mean, at::linalg_cholesky(p[1]));
    });
}

Case bnn(bool linked) {
    const bench::BnnProblem problem = bench::bnn_problem();
    const auto density = [linked, x = constant(problem.features), y = constant(problem.targets)](const Tensors& p) {
        const Tensors parts = p[0].split_with_sizes({50, 5, 5, 1});
        const Tensor sigma = linked ? parts[3].exp() : parts[3];
        const Tensor log_sigma = linked ? parts[3] : sigma.log();
        const Tensor prediction = at::linear(x, parts[0].view({5, 10}), parts[1]).relu_().mv(parts[2]);
        const Tensor squares = p[0].narrow(0, 0, 60).square().sum() + ((y - prediction) / sigma).square().sum();
        const double power = (0.1 - 1) - 10 + (linked ? 1 : 0);  // Of sigma: its prior, the data, the Jacobian.
        return -0.5 * squares + power * log_sigma - sigma - (70 * log_root_two_pi + std::lgamma(0.1));
    };
    return gradient_case({variable(problem.position)}, density);
}

Case elementwise() {
    const bench::ElementwiseProblem problem = bench::elementwise_problem();
    const auto loss = [y = constant(problem.y, at::kFloat)](const Tensors& p) {
        const Tensor& a = p[0];
        const Tensor& b = p[1];
        return ((a * b + y).tanh() * (a - b).sigmoid() + 0.5 * (a - y).square() * (-b).exp()).sum();
    };
    return gradient_case({variable(problem.a, at::kFloat), variable(problem.b, at::kFloat)}, loss);
}

}  // namespace

int main(int argc, char** argv) {
    bench::Suite suite;
    suite.add("mlp_small/eager", [] { return linear_network(bench::mlp_small); });
    suite.add("mlp_large/eager", [] { return linear_network(bench::mlp_large); });
    suite.add("dense_10/eager", [] { return one_dense(bench::dense_10, at::kDouble); });
    suite.add("dense_128/eager", [] { return one_dense(bench::dense_128, at::kFloat); });
    suite.add("vae_f32/eager", [] { return vae(at::kFloat, false); });
    suite.add("vae_f64/eager", [] { return vae(at::kDouble, false); });
    suite.add("step_vae/eager", [] { return vae(at::kFloat, true); });
    suite.add("step_mnist/eager", [] { return classifier_step(bench::step_mnist); });
    suite.add("step_tiny/eager", [] { return classifier_step(bench::step_tiny); });
    suite.add("predict_1/eager", predict);
    suite.add("index_sum/eager", index_sum);
    suite.add("normal_loop/eager", normal_loop);
    suite.add("mvnormal/eager", mvnormal);
    suite.add("mvnormal_cov/eager", mvnormal_cov);
    suite.add("bnn_unlinked/eager", [] { return bnn(false); });
    suite.add("bnn_linked/eager", [] { return bnn(true); });
    suite.add("elementwise/eager", elementwise);
    suite.add("sweep_network/eager", sweep_network);
    return bench::run(suite, argc, argv);
}
