"""From a line of pytorch_ops.py to a case of the harness: the twin of survey/survey.cpp.

A case's name is `family/name(inputs)`. With `@channels_last` after it, its images and filters get that layout.
"""

import math
import re
from collections.abc import Callable, Sequence
from functools import lru_cache

import torch
from harness import Case, Outcome, serve
from problems import uniform
from pytorch_ops import LAYERS, OPS, STEPS
from torch import Tensor

ADJOINT_STREAM = 8
WEIGHT_STREAM = 9
Call = Callable[[], Sequence[Tensor]]


@lru_cache(maxsize=16)
def units(stream: int, size: int) -> Tensor:
    return torch.from_numpy(uniform(stream, [size], 0, 1))


def drawn(stream: int, shape: Sequence[int], low: float = -1, high: float = 1) -> Tensor:
    return (low + (high - low) * units(stream, math.prod(shape))).reshape(shape)


def input_from(stream: int, text: str) -> Tensor:
    lengths, *marks = text.split(":")
    shape = [int(length) for length in lengths.split("x")]
    if "mask" in marks:
        return drawn(stream, shape) > 0
    if "u8" in marks:
        return drawn(stream, shape, 0, 256).byte()
    if marks and marks[-1].startswith("below"):
        return drawn(stream, shape, 0, int(marks[-1].removeprefix("below"))).long()
    x = drawn(stream, shape, *((0.1, 0.9) if "positive" in marks else (1.1, 3) if "large" in marks else (-1, 1)))
    if "spd" in marks:
        x = (x + x.mT) / (2 * math.sqrt(shape[-1])) + 2 * torch.eye(shape[-1])
    if "rows" in marks:
        x = x.softmax(-1)
    if "signs" in marks:
        x = torch.ones_like(x).copysign(x)
    return (x if "f64" in marks else x.float()).requires_grad_(not {"fixed", "rows", "signs"} & set(marks))


def laid_out(x: Tensor, channels_last: bool) -> Tensor:
    """`x` with elements of its own: a view that is never read would cost nothing."""
    return x.contiguous(memory_format=torch.channels_last) if channels_last and x.dim() == 4 else x.contiguous()


def passes(f: Callable[..., Tensor], texts: list[str], weights: list[Tensor], channels_last: bool) -> Call:
    given = [input_from(stream, text) for stream, text in enumerate(texts)]
    inputs = [laid_out(x.detach(), channels_last).requires_grad_(x.requires_grad) for x in given]
    variables = [x for x in inputs if x.requires_grad] + weights
    first = f(*inputs)
    if not first.requires_grad:
        return lambda: [laid_out(f(*inputs), channels_last)]
    dy = laid_out(drawn(ADJOINT_STREAM, first.shape).to(first.dtype), channels_last)

    def call() -> list[Tensor]:
        y = laid_out(f(*inputs), channels_last)
        return [y, *(laid_out(dx, channels_last) for dx in torch.autograd.grad(y, variables, dy))]

    return call


def layer_passes(layer: torch.nn.Module, texts: list[str], channels_last: bool) -> Call:
    weights = [weight for _, weight in sorted(layer.named_parameters())]
    for position, weight in enumerate(weights):
        bound = 1 if weight.dim() < 2 else math.sqrt(len(weight) / weight.numel())
        values = drawn(WEIGHT_STREAM + position, weight.shape, -bound, bound).to(weight.dtype)
        weight.data = laid_out(values, channels_last)
    forward = (lambda x: layer(x)[0]) if isinstance(layer, torch.nn.RNNBase) else layer
    return passes(forward, texts, [weight for weight in weights if weight.requires_grad], channels_last)


def steps(name: str, texts: list[str]) -> Call:
    weights = [input_from(2 * k, text).detach() for k, text in enumerate(texts)]
    gradients = [input_from(2 * k + 1, text).detach() for k, text in enumerate(texts)]
    for weight, gradient in zip(weights, gradients, strict=True):
        weight.grad = gradient
    change = STEPS[name](weights, gradients)

    def call() -> list[Tensor]:
        change()
        return weights + gradients

    return call


def open_case(case: str) -> Case:
    family, name, inputs, layout = re.split(r"[/()]", case)
    texts = inputs.split(",") if inputs else []
    if name in STEPS:
        call = steps(name, texts)
    elif name in LAYERS:
        call = layer_passes(LAYERS[name](), texts, bool(layout))
    else:
        call = passes(OPS[name], texts, [], bool(layout))

    def read(results: Sequence[Tensor]) -> Outcome:
        arrays = [result.detach().double() for result in results]
        if family == "random":
            arrays = [torch.stack([x.mean(), x.square().mean().sqrt()]) for x in arrays]
        return results[0].numel(), [array.numpy() for array in arrays]

    call()
    return Case(call, read)


class AnyCase(dict[str, Callable[[], Case]]):
    """ebb's side lists the cases."""

    def __missing__(self, case: str) -> Callable[[], Case]:
        return lambda: open_case(case)


if __name__ == "__main__":
    serve(AnyCase())
