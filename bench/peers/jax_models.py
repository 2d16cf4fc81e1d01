"""The whole models in JAX. Each parameter has its axes reversed, so that weights are [..., in, out] as in Flax."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import problems
from harness import Case
from jax import Array, lax
from jax.nn import dot_product_attention, gelu, log_softmax, relu, sigmoid

RATE = 1e-5


class Variable(NamedTuple):
    shape: Sequence[int]  # As PyTorch has it.
    is_gain: bool = False


Model = Callable[[Iterator[Array], Array], Array]  # From the parameters, taken in order, and a batch to logits.


def step(model: Model, variables: Sequence[Variable], x: Any, labels: Any) -> Case:
    def loss(p: list[Array], x: Array, labels: Array) -> Array:
        return -jnp.take_along_axis(log_softmax(model(iter(p), x)), labels[..., None], axis=-1).mean()

    @partial(jax.jit, donate_argnums=0)
    def update(state: Any, x: Array, labels: Array) -> Any:
        p, means, squares, count = state
        value, gradients = jax.value_and_grad(loss)(p, x, labels)
        count += 1
        rate, correction = RATE / (1 - 0.9**count), lax.rsqrt(1 - 0.999**count)
        means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, means, gradients)
        squares = jax.tree.map(lambda s, g: 0.999 * s + 0.001 * g * g, squares, gradients)
        p = jax.tree.map(
            lambda v, m, s: (1 - 0.01 * RATE) * v - rate * m / (jnp.sqrt(s) * correction + 1e-8), p, means, squares
        )
        return value, gradients, (p, means, squares, count)

    drawn = problems.model_parameters([variable.shape for variable in variables])
    p = [jnp.asarray(values.T + each.is_gain, np.float32) for values, each in zip(drawn, variables, strict=True)]
    state = (p, jax.tree.map(jnp.zeros_like, p), jax.tree.map(jnp.zeros_like, p), jnp.zeros((), np.float32))
    data = jnp.asarray(x), jnp.asarray(labels)

    def call() -> Any:
        nonlocal state
        value, gradients, state = update(state, *data)
        return value.block_until_ready(), gradients

    return Case(call, lambda result: (result[0], [np.array(gradient).T for gradient in result[1]]))


def standardised(x: Array, axes: int | tuple[int, ...]) -> Array:
    return (x - x.mean(axes, keepdims=True)) * lax.rsqrt(x.var(axes, keepdims=True) + 1e-5)


def causal_attention(q: Array, k: Array, v: Array) -> Array:
    """Of [batch, length, heads, width]."""
    return dot_product_attention(q, k, v, is_causal=True)


def gpt() -> Case:
    def model(p: Iterator[Array], text: Array) -> Array:
        tokens = next(p)
        x = tokens.T[text] + next(p).T
        for _ in range(4):
            qkv, out, up, down, norm1, norm2 = (next(p) for _ in range(6))
            heads = (standardised(x, -1) * norm1 @ qkv).reshape(*text.shape, 12, 32)
            x += causal_attention(*jnp.split(heads, 3, axis=2)).reshape(x.shape) @ out
            x += gelu(standardised(x, -1) * norm2 @ up, approximate=False) @ down
        return standardised(x, -1) * next(p) @ tokens

    gain = Variable([128], is_gain=True)
    block = [*map(Variable, [(384, 128), (128, 128), (512, 128), (128, 512)]), gain, gain]
    return step(model, [Variable((65, 128)), Variable((64, 128)), *4 * block, gain], *problems.text_batch())


def attention() -> Case:
    function = jax.jit(jax.value_and_grad(lambda operands: jnp.square(causal_attention(*operands)).sum()))
    operands = [jnp.asarray(operand.swapaxes(1, 2)) for operand in problems.attention_operands()]
    return Case(
        lambda: jax.block_until_ready(function(operands)),
        lambda result: (result[0], [np.array(gradient).swapaxes(1, 2) for gradient in result[1]]),
    )


def lstm_cell(u: Array, v: Array, state: list[Array]) -> list[Array]:
    i, f, g, o = jnp.split(u + v, 4, axis=1)
    c = sigmoid(f) * state[1] + sigmoid(i) * jnp.tanh(g)
    return [sigmoid(o) * jnp.tanh(c), c]


def gru_cell(u: Array, v: Array, state: list[Array]) -> list[Array]:
    (ur, uz, un), (vr, vz, vn) = jnp.split(u, 3, axis=1), jnp.split(v, 3, axis=1)
    z = sigmoid(uz + vz)
    return [(1 - z) * jnp.tanh(un + sigmoid(ur + vr) * vn) + z * state[0]]


def sequence_classifier(cell: Callable[[Array, Array, list[Array]], list[Array]], gates: int, states: int) -> Case:
    def model(p: Iterator[Array], x: Array) -> Array:
        weight_ih, weight_hh, bias_ih, bias_hh, weight, bias = p
        first = states * [jnp.zeros((x.shape[1], 128), x.dtype)]
        last, _ = lax.scan(lambda s, u: (cell(u, s[0] @ weight_hh + bias_hh, s), None), first, x @ weight_ih + bias_ih)
        return last[0] @ weight + bias

    rows = 128 * gates
    shapes = [(rows, 32), (rows, 128), (rows,), (rows,), (10, 128), (10,)]
    x, labels = problems.sequence_batch()
    return step(model, [Variable(shape) for shape in shapes], x.swapaxes(0, 1), labels)


def resnet() -> Case:
    """Images are [batch, width, height, channels], to suit the reversed kernels. It keeps no running statistics."""
    blocks = [(16, 16, 1), (16, 32, 2), (32, 64, 2)]

    def normalised_convolution(p: Iterator[Array], x: Array, stride: int) -> Array:
        kernel = next(p)
        padding = 2 * [2 * (len(kernel) // 2,)]
        y = lax.conv_general_dilated(x, kernel, (stride, stride), padding, dimension_numbers=("NHWC", "HWIO", "NHWC"))
        return standardised(y, (0, 1, 2)) * next(p) + next(p)

    def model(p: Iterator[Array], x: Array) -> Array:
        x = relu(normalised_convolution(p, x, 1))
        for _, _, stride in blocks:
            y = normalised_convolution(p, relu(normalised_convolution(p, x, stride)), 1)
            x = relu(y + (x if stride == 1 else normalised_convolution(p, x, stride)))
        return x.mean((1, 2)) @ next(p) + next(p)

    def unit(inputs: int, outputs: int, kernel: int) -> list[Variable]:
        return [Variable((outputs, inputs, kernel, kernel)), Variable([outputs], is_gain=True), Variable([outputs])]

    variables = unit(3, 16, 3)
    for inputs, outputs, stride in blocks:
        variables += unit(inputs, outputs, 3) + unit(outputs, outputs, 3)
        variables += [] if stride == 1 else unit(inputs, outputs, 1)
    x, labels = problems.image_batch()
    return step(model, [*variables, Variable((10, 64)), Variable([10])], x.transpose(0, 3, 2, 1), labels)


CASES: dict[str, Callable[[], Case]] = {
    "step_gpt/jit": gpt,
    "attention/jit": attention,
    "step_lstm/scan": partial(sequence_classifier, lstm_cell, gates=4, states=2),
    "step_gru/scan": partial(sequence_classifier, gru_cell, gates=3, states=1),
    "step_resnet/jit": resnet,
}
