"""The workloads in JAX. Every call is one jitted function; data is an argument, so XLA cannot fold it away."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jax_models
import numpy as np
import problems
from harness import Case, Outcome, serve
from jax import Array, lax
from jax.nn import log_softmax, relu, sigmoid, softplus
from jax.scipy.linalg import solve_triangular
from jax.scipy.stats import norm
from jax_setup import configure
from problems import LOG_ROOT_TWO_PI

Arrays = list[Array]


class Problem(NamedTuple):
    """`loss(variables, *data)`. Matrices among the variables are transposed: weights are [in, out], as in Flax."""

    loss: Callable[..., Array]
    variables: Arrays
    data: Sequence[Array] = ()


def arrays(values: Sequence[problems.Array], dtype: Any = np.float64) -> Arrays:
    return [jnp.asarray(value.astype(dtype)) for value in values]


def weights(values: Sequence[problems.Array], dtype: Any) -> Arrays:
    return arrays([value.T for value in values], dtype)


def read(result: tuple[Array, Arrays]) -> Outcome:
    return result[0], [np.array(array).T for array in result[1]]


def gradient(problem: Problem) -> Case:
    function = jax.jit(jax.value_and_grad(problem.loss))
    _, variables, data = problem

    def call() -> Any:
        result = function(variables, *data)
        result[1][0].block_until_ready()  # The outputs of one computation become ready together.
        return result

    return Case(call, read)


def step(problem: Problem) -> Case:
    @partial(jax.jit, donate_argnums=0)
    def update(state: Any, *data: Array) -> tuple[Array, Any]:
        variables, means, squares, count = state
        value, gradients = jax.value_and_grad(problem.loss)(variables, *data)
        count += 1
        rate, correction = 1e-3 / (1 - 0.9**count), lax.rsqrt(1 - 0.999**count)
        means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, means, gradients)
        squares = jax.tree.map(lambda s, g: 0.999 * s + 0.001 * g * g, squares, gradients)
        variables = jax.tree.map(
            lambda v, m, s: v - rate * m / (jnp.sqrt(s) * correction + 1e-8), variables, means, squares
        )
        return value, (variables, means, squares, count)

    def zeros() -> Arrays:
        return [jnp.zeros_like(variable) for variable in problem.variables]

    state = (problem.variables, zeros(), zeros(), jnp.zeros((), np.float32))

    def call() -> Any:
        nonlocal state
        value, state = update(state, *problem.data)
        return value.block_until_ready(), state[0]

    return Case(call, read)


def dense(p: Arrays, layer: int, x: Array) -> Array:
    return x @ p[2 * layer] + p[2 * layer + 1]


def classify(p: Arrays, x: Array) -> Array:
    return dense(p, 2, relu(dense(p, 1, relu(dense(p, 0, x)))))


def linear_network(name: str) -> Problem:
    def loss(p: Arrays, x: Array) -> Array:
        for layer in range(len(p) // 2):
            x = dense(p, layer, x)
        return x.sum()

    net = problems.network(name)
    return Problem(loss, weights(net.parameters, np.float32), arrays([net.input], np.float32))


def one_dense(name: str, dtype: Any) -> Problem:
    def loss(p: Arrays, x: Array) -> Array:
        return jnp.tanh(dense(p, 0, x)).sum()

    net = problems.network(name)
    return Problem(loss, weights(net.parameters, dtype), arrays([net.input[0]], dtype))


def classifier(name: str) -> Problem:
    def loss(p: Arrays, x: Array, labels: Array) -> Array:
        return -jnp.take_along_axis(log_softmax(classify(p, x)), labels[:, None], axis=1).mean()

    net = problems.network(name)
    data = [jnp.asarray(net.input, np.float32), jnp.asarray(net.labels, np.int32)]
    return Problem(loss, weights(net.parameters, np.float32), data)


def predict() -> Case:
    net = problems.network("predict_1")
    function = jax.jit(partial(classify, weights(net.parameters, np.float32)))
    row, logits = net.input.astype(np.float32), np.empty((1, 10), np.float32)
    return Case(lambda: np.copyto(logits, np.asarray(function(row))), lambda _: (logits[0, 0], [logits]))


def vae(dtype: Any) -> Problem:
    def loss(p: Arrays, x: Array, noise: Array) -> Array:
        h = softplus(dense(p, 1, softplus(dense(p, 0, x))))
        mean, log_variance = dense(p, 2, h), dense(p, 3, h)
        z = mean + jnp.exp(0.5 * log_variance) * noise
        y = sigmoid(dense(p, 6, softplus(dense(p, 5, softplus(dense(p, 4, z))))))
        likelihood = jnp.sum(x * jnp.log(y + 1e-10) + (1 - x) * jnp.log(1 - y + 1e-10))
        kl = -0.5 * jnp.sum(1 + log_variance - mean**2 - jnp.exp(log_variance))
        return (kl - likelihood) / len(x)

    problem = problems.vae()
    return Problem(loss, weights(problem.parameters, dtype), arrays([problem.images, problem.noise], dtype))


def scan_sum(term: Callable[[Any], Array], elements: Any, length: int | None = None) -> Array:
    """A Python loop would be unrolled into minutes of compiling, so the loops are scans."""
    return lax.scan(lambda z, element: (z + term(element), None), jnp.zeros(()), elements, length)[0]


def index_sum() -> Problem:
    return Problem(lambda p: scan_sum(lambda x: x, p[0]), arrays([problems.loop_input(problems.LOOP_LENGTH)]))


def loop_add() -> Problem:
    def loss(p: Arrays) -> Array:
        return scan_sum(lambda _: p[0], None, problems.LOOP_LENGTH)

    return Problem(loss, [jnp.asarray(problems.LOOP_ADDEND, np.float64)])


def rosenbrock() -> Problem:
    def loss(p: Arrays) -> Array:
        return scan_sum(lambda x: 100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2, (p[0][:-1], p[0][1:]))

    return Problem(loss, arrays([problems.loop_input(problems.LOOP_LENGTH)]))


def rosenbrock_hessian() -> Case:
    """On whole arrays, which here is several times quicker than a scan."""
    function = jax.jit(jax.hessian(lambda x: jnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)))
    (x,) = arrays([problems.loop_input(problems.HESSIAN_LENGTH)])
    return Case(lambda: function(x).block_until_ready(), lambda hessian: (0.0, [np.array(hessian)]))


def normal_loop() -> Problem:
    def loss(p: Arrays) -> Array:
        return scan_sum(lambda x: norm.logpdf(x, 0, 3), p[0])

    return Problem(loss, arrays([problems.loop_input(problems.NORMAL_COUNT)]))


def gaussian_density(x: Array, mean: Array, factor: Array) -> Array:
    z = solve_triangular(factor, x - mean, lower=True)
    return -0.5 * z @ z - jnp.log(jnp.diagonal(factor)).sum() - len(x) * LOG_ROOT_TWO_PI


def mvnormal() -> Problem:
    x, mean, factor, _ = arrays(problems.gaussian())
    # As a constant, the factor is laid out for LAPACK once, when compiling, instead of in every call.
    return Problem(lambda p: gaussian_density(p[0], mean, factor), [x])


def mvnormal_cov() -> Problem:
    x, mean, _, covariance = arrays(problems.gaussian())
    return Problem(lambda p: gaussian_density(p[0], mean, jnp.linalg.cholesky(p[1])), [x, covariance])


def bnn(linked: bool) -> Problem:
    position, x, y = arrays(problems.bnn())

    def density(p: Arrays) -> Array:
        w, last = p[0][:60], p[0][60]
        sigma, log_sigma = (jnp.exp(last), last) if linked else (last, jnp.log(last))
        prediction = relu(x @ w[:50].reshape(5, 10).T + w[50:55]) @ w[55:]
        prior = norm.logpdf(w).sum() + (0.1 - 1) * log_sigma - sigma - math.lgamma(0.1)
        return prior + norm.logpdf(y, prediction, sigma).sum() + (last if linked else 0)

    return Problem(density, [position])


def elementwise() -> Problem:
    def loss(p: Arrays, y: Array) -> Array:
        a, b = p
        return jnp.sum(jnp.tanh(a * b + y) * sigmoid(a - b) + 0.5 * (a - y) ** 2 * jnp.exp(-b))

    a, b, y = arrays(problems.elementwise(), np.float32)
    return Problem(loss, [a, b], [y])


if __name__ == "__main__":
    configure()
    serve(
        {
            "mlp_small/jit": lambda: gradient(linear_network("mlp_small")),
            "mlp_large/jit": lambda: gradient(linear_network("mlp_large")),
            "dense_10/jit": lambda: gradient(one_dense("dense_10", np.float64)),
            "dense_128/jit": lambda: gradient(one_dense("dense_128", np.float32)),
            "vae_f32/jit": lambda: gradient(vae(np.float32)),
            "vae_f64/jit": lambda: gradient(vae(np.float64)),
            "step_vae/jit": lambda: step(vae(np.float32)),
            "step_mnist/jit": lambda: step(classifier("step_mnist")),
            "step_tiny/jit": lambda: step(classifier("step_tiny")),
            "predict_1/jit": predict,
            "index_sum/scan": lambda: gradient(index_sum()),
            "loop_add/scan": lambda: gradient(loop_add()),
            "rosenbrock/scan": lambda: gradient(rosenbrock()),
            "cliff_hessian/jit": rosenbrock_hessian,
            "normal_loop/scan": lambda: gradient(normal_loop()),
            "mvnormal/jit": lambda: gradient(mvnormal()),
            "mvnormal_cov/jit": lambda: gradient(mvnormal_cov()),
            "bnn_unlinked/jit": lambda: gradient(bnn(linked=False)),
            "bnn_linked/jit": lambda: gradient(bnn(linked=True)),
            "elementwise/jit": lambda: gradient(elementwise()),
            **jax_models.CASES,
        }
    )
