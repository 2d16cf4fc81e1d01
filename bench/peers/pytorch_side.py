"""The workloads in PyTorch: eager, and under torch.compile where arithmetic outweighs its guards."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import problems
import pytorch_language_models
import pytorch_models
import torch
from harness import Case, Outcome, serve
from problems import LOG_ROOT_TWO_PI
from torch import Tensor
from torch.nn.functional import cross_entropy, linear, softplus

Tensors = Sequence[Tensor]


class Problem(NamedTuple):
    loss: Callable[[Tensors], Tensor]
    variables: list[Tensor]


def tensors(arrays: Sequence[problems.Array], dtype: torch.dtype = torch.float64) -> list[Tensor]:
    return [torch.tensor(array, dtype=dtype) for array in arrays]


def read(result: tuple[Tensor, Tensors]) -> Outcome:
    value, arrays = result
    return value.item(), [array.detach().numpy() for array in arrays]


def eager_gradient(problem: Problem) -> Case:
    variables = [variable.requires_grad_() for variable in problem.variables]

    def call() -> tuple[Tensor, Tensors]:
        value = problem.loss(variables)
        return value, torch.autograd.grad(value, variables)

    return Case(call, read)


def eager_step(problem: Problem) -> Case:
    variables = [variable.requires_grad_() for variable in problem.variables]
    optimiser = torch.optim.Adam(variables, lr=1e-3, fused=True)

    def call() -> tuple[Tensor, Tensors]:
        optimiser.zero_grad()
        value = problem.loss(variables)
        torch.autograd.backward(value)
        optimiser.step()
        return value, variables

    return Case(call, read)


def compiled(function: Callable[[], Any]) -> Case:
    torch.compiler.reset()  # Or the guards of every earlier workload are tried first.
    return Case(torch.compile(function, fullgraph=True, dynamic=False), read)


def compiled_gradient(problem: Problem) -> Case:
    """Forward and backward as one graph, which fuses more than compiling the loss alone."""
    gradient_and_value = torch.func.grad_and_value(problem.loss)
    return compiled(lambda: gradient_and_value(problem.variables)[::-1])


def compiled_step(problem: Problem) -> Case:
    """Adam is spelled out so that it joins the same graph."""
    gradient_and_value = torch.func.grad_and_value(problem.loss)
    moments = [(torch.zeros_like(variable), torch.zeros_like(variable)) for variable in problem.variables]
    decays = torch.tensor([0.9, 0.999])
    powers = torch.ones(2)

    def call() -> tuple[Tensor, Tensors]:
        gradients, value = gradient_and_value(problem.variables)
        powers.mul_(decays)
        rate, correction = 1e-3 / (1 - powers[0]), (1 - powers[1]).rsqrt()
        for variable, gradient, (mean, square) in zip(problem.variables, gradients, moments, strict=True):
            mean.lerp_(gradient, 0.1)
            square.lerp_(gradient * gradient, 0.001)
            variable.sub_(rate * mean / (square.sqrt() * correction + 1e-8))
        return value, problem.variables

    return compiled(call)


def dense(p: Tensors, layer: int, x: Tensor) -> Tensor:
    return linear(x, p[2 * layer], p[2 * layer + 1])


def classify(p: Tensors, x: Tensor) -> Tensor:
    return dense(p, 2, dense(p, 1, dense(p, 0, x).relu_()).relu_())


def linear_network(name: str) -> Problem:
    net = problems.network(name)
    x, *parameters = tensors([net.input, *net.parameters], torch.float32)

    def loss(p: Tensors) -> Tensor:
        h = x
        for layer in range(len(p) // 2):
            h = dense(p, layer, h)
        return h.sum(dtype=x.dtype)

    return Problem(loss, parameters)


def one_dense(name: str, dtype: torch.dtype) -> Problem:
    net = problems.network(name)
    x, *parameters = tensors([net.input[0], *net.parameters], dtype)
    return Problem(lambda p: torch.addmv(p[1], p[0], x).tanh_().sum(), parameters)


def classifier(name: str) -> Problem:
    net = problems.network(name)
    x, *parameters = tensors([net.input, *net.parameters], torch.float32)
    labels = torch.tensor(net.labels)
    return Problem(lambda p: cross_entropy(classify(p, x), labels), parameters)


def predict() -> Case:
    net = problems.network("predict_1")
    parameters = tensors(net.parameters, torch.float32)
    row, logits = net.input.astype(np.float32), np.empty((1, 10), np.float32)

    def call() -> None:
        with torch.inference_mode():
            logits[:] = classify(parameters, torch.from_numpy(row)).numpy()

    return Case(call, lambda _: (logits[0, 0], [logits]))


def vae(dtype: torch.dtype) -> Problem:
    problem = problems.vae()
    x, noise, *parameters = tensors([problem.images, problem.noise, *problem.parameters], dtype)

    def loss(p: Tensors) -> Tensor:
        h = softplus(dense(p, 1, softplus(dense(p, 0, x))))
        mean, log_variance = dense(p, 2, h).to(dtype), dense(p, 3, h).to(dtype)
        z = mean + (0.5 * log_variance).exp() * noise
        y = dense(p, 6, softplus(dense(p, 5, softplus(dense(p, 4, z))))).to(dtype).sigmoid()
        likelihood = (x * (y + 1e-10).log() + (1 - x) * (1 - y + 1e-10).log()).sum()
        kl = -0.5 * (1 + log_variance - mean.square() - log_variance.exp()).sum()
        return (kl - likelihood) / len(x)

    return Problem(loss, parameters)


def scalar_loop(length: int, term: Callable[[Tensor], Tensor]) -> Problem:
    def loss(p: Tensors) -> Tensor:
        z = p[0].new_zeros(())
        for element in p[0].unbind():  # Indexing would build a whole zero gradient for each element.
            z = z + term(element)
        return z

    return Problem(loss, tensors([problems.loop_input(length)]))


def normal_density(x: Tensor) -> Tensor:
    return -0.5 * (x / 3).square() - (math.log(3) + LOG_ROOT_TWO_PI)


def gaussian_density(x: Tensor, mean: Tensor, factor: Tensor) -> Tensor:
    z: Tensor = torch.linalg.solve_triangular(factor, (x - mean)[:, None], upper=False)
    return -0.5 * z.square().sum() - factor.diagonal().log().sum() - len(x) * LOG_ROOT_TWO_PI


def mvnormal() -> Problem:
    x, mean, factor, _ = tensors(problems.gaussian())
    return Problem(lambda p: gaussian_density(p[0], mean, factor), [x])


def mvnormal_cov() -> Problem:
    x, mean, _, covariance = tensors(problems.gaussian())
    return Problem(lambda p: gaussian_density(p[0], mean, torch.linalg.cholesky(p[1])), [x, covariance])


def bnn(linked: bool) -> Problem:
    position, x, y = tensors(problems.bnn())
    power = (0.1 - 1) - 10 + linked  # Of sigma: its prior, the data, the Jacobian.

    def density(p: Tensors) -> Tensor:
        hidden, bias, output, last = torch.split(p[0], [50, 5, 5, 1])
        sigma, log_sigma = (last.exp(), last) if linked else (last, last.log())
        prediction = linear(x, hidden.view(5, 10), bias).relu_().mv(output)
        squares = p[0][:60].square().sum() + ((y - prediction) / sigma).square().sum()
        return -0.5 * squares + power * log_sigma - sigma - (70 * LOG_ROOT_TWO_PI + math.lgamma(0.1))

    return Problem(density, [position])


def elementwise() -> Problem:
    *variables, y = tensors(problems.elementwise(), torch.float32)

    def loss(p: Tensors) -> Tensor:
        a, b = p
        return ((a * b + y).tanh() * (a - b).sigmoid() + 0.5 * (a - y).square() * (-b).exp()).sum()

    return Problem(loss, variables)


def under_autocast(problem: Problem) -> Problem:
    def loss(p: Tensors) -> Tensor:
        with torch.autocast("cpu", torch.bfloat16):
            return problem.loss(p)

    return Problem(loss, problem.variables)


PROBLEMS: dict[str, Callable[[], Problem]] = {
    "mlp_small": lambda: linear_network("mlp_small"),
    "mlp_large": lambda: linear_network("mlp_large"),
    "dense_10": lambda: one_dense("dense_10", torch.float64),
    "dense_128": lambda: one_dense("dense_128", torch.float32),
    "vae_f32": lambda: vae(torch.float32),
    "vae_f64": lambda: vae(torch.float64),
    "step_vae": lambda: vae(torch.float32),
    "step_mnist": lambda: classifier("step_mnist"),
    "step_tiny": lambda: classifier("step_tiny"),
    "index_sum": lambda: scalar_loop(problems.LOOP_LENGTH, lambda x: x),
    "normal_loop": lambda: scalar_loop(problems.NORMAL_COUNT, normal_density),
    "mvnormal": mvnormal,
    "mvnormal_cov": mvnormal_cov,
    "bnn_unlinked": lambda: bnn(linked=False),
    "bnn_linked": lambda: bnn(linked=True),
    "elementwise": elementwise,
    "mixed_step_vae": lambda: under_autocast(vae(torch.float32)),
    "mixed_step_mnist": lambda: under_autocast(classifier("step_mnist")),
    "mixed_mlp_large": lambda: under_autocast(linear_network("mlp_large")),
}
COMPILED = ["mlp_small", "vae_f32", "vae_f64", "step_vae", "step_mnist", "step_tiny", "elementwise"]
COMPILED += ["mixed_step_vae", "mixed_step_mnist"]


def open_case(workload: str, compile_it: bool) -> Case:
    gradient, step = (compiled_gradient, compiled_step) if compile_it else (eager_gradient, eager_step)
    return (step if "step_" in workload else gradient)(PROBLEMS[workload]())


if __name__ == "__main__":
    serve(
        {f"{workload}/eager": partial(open_case, workload, False) for workload in PROBLEMS}
        | {f"{workload}/compiled": partial(open_case, workload, True) for workload in COMPILED}
        | {"predict_1/eager": predict}
        | pytorch_models.CASES
        | pytorch_language_models.CASES
    )
