"""The inputs of every workload: the twin of harness/problems.cpp, which describes them."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
LOOP_LENGTH = 10_000
HESSIAN_LENGTH = 100
LOOP_ADDEND = 0.75
NORMAL_COUNT = 250
TABLE_ROWS = 1_000_000
NETWORKS = {
    "mlp_small": ([10, 32, 32, 1], 1000),
    "mlp_large": ([10, 1024, 1024, 1024, 1024, 1024, 1], 1000),
    "dense_10": ([10, 10], 1),
    "dense_128": ([128, 128], 1),
    "step_mnist": ([784, 256, 128, 10], 128),
    "step_tiny": ([8, 32, 16, 4], 64),
    "predict_1": ([784, 256, 128, 10], 1),
}


def uniform(stream: int, shape: Sequence[int], low: float = -1, high: float = 1) -> Array:
    z = np.arange(stream << 32, (stream << 32) + math.prod(shape), dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    unit = (z >> np.uint64(40)).astype(np.float64) * 2.0**-24
    return (low + (high - low) * unit).reshape(shape)


def _parameters(sizes: Sequence[tuple[int, int]], largest_bias: float) -> list[Array]:
    parameters = []
    for position, (inputs, outputs) in enumerate(sizes):
        limit = math.sqrt(6 / (inputs + outputs))
        parameters.append(uniform(100 + position, [outputs, inputs], -limit, limit))
        parameters.append(uniform(200 + position, [outputs], -largest_bias, largest_bias))
    return parameters


class Network(NamedTuple):
    parameters: list[Array]  # Weight [out, in], bias, weight, bias...
    input: Array
    labels: NDArray[np.int64]


def network(name: str) -> Network:
    widths, batch = NETWORKS[name]
    labels = uniform(2, [batch], 0, widths[-1]).astype(np.int64)
    return Network(_parameters(list(pairwise(widths)), 0.1), uniform(1, [batch, widths[0]]), labels)


class Vae(NamedTuple):
    parameters: list[Array]
    images: Array
    noise: Array


def vae() -> Vae:
    sizes = [(784, 500), (500, 500), (500, 20), (500, 20), (20, 500), (500, 500), (500, 784)]
    return Vae(_parameters(sizes, 0), uniform(1, [100, 784], 0, 1), uniform(2, [100, 20], -1.75, 1.75))


def loop_input(length: int) -> Array:
    return uniform(1, [length])


class Gaussian(NamedTuple):
    x: Array
    mean: Array
    factor: Array
    covariance: Array


def gaussian() -> Gaussian:
    n = NORMAL_COUNT
    factor = np.tril(uniform(3, [n, n], -0.05, 0.05)) + np.eye(n)
    return Gaussian(uniform(1, [n]), uniform(2, [n]), factor, factor @ factor.T)


class Bnn(NamedTuple):
    position: Array
    features: Array
    targets: Array


def bnn() -> Bnn:
    position = uniform(1, [61])
    position[60] = 0.75
    return Bnn(position, uniform(2, [10, 10]), uniform(3, [10]))


def elementwise() -> list[Array]:
    """a, b and y."""
    return [uniform(stream, [1 << 22]) for stream in (1, 2, 3)]


def model_parameters(shapes: Sequence[Sequence[int]]) -> list[Array]:
    limits = [0.1 if len(shape) == 1 else math.prod(shape[1:]) ** -0.5 for shape in shapes]
    return [uniform(100 + i, shape, -limits[i], limits[i]) for i, shape in enumerate(shapes)]


def _whole(stream: int, shape: Sequence[int], bound: int) -> NDArray[np.int64]:
    return uniform(stream, shape, 0, bound).astype(np.int64)


class Batch(NamedTuple):
    input: NDArray[Any]
    labels: NDArray[np.int64]


def text_batch() -> Batch:
    return Batch(_whole(1, [12, 64], 65), _whole(2, [12, 64], 65))


def sequence_batch() -> Batch:
    return Batch(uniform(1, [32, 64, 32]).astype(np.float32), _whole(2, [32], 10))


def image_batch() -> Batch:
    return Batch(uniform(1, [64, 3, 32, 32]).astype(np.float32), _whole(2, [64], 10))


def attention_operands() -> list[NDArray[np.float32]]:
    return [uniform(stream, [1, 4, 2048, 64]).astype(np.float32) for stream in (1, 2, 3)]


def table() -> NDArray[np.float32]:
    return uniform(1, [4096, 64], -0.25, 0.25).astype(np.float32)[_whole(2, [TABLE_ROWS], 4096)]


def fresh_pairs(call: int) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float32]]:
    left, right, targets = uniform(2000 + call, [3, 512], 0, 1)
    return (TABLE_ROWS * left).astype(np.int64), (TABLE_ROWS * right).astype(np.int64), targets.astype(np.float32)
