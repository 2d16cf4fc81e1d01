"""What the survey needs that PyTorch has no single call for, written as its users would."""

from collections.abc import Callable
from functools import cache
from itertools import count
from typing import Any

import torch
from torch import Tensor, nn

Step = Callable[[], Any]


class SelfAttention(nn.MultiheadAttention):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x, x, x, need_weights=False)[0]


class LoraLinear(nn.Linear):
    def __init__(self, width: int, rank: int) -> None:
        super().__init__(width, width)
        self.requires_grad_(False)
        self.lora_a, self.lora_b = nn.Linear(width, rank, bias=False), nn.Linear(rank, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x) + self.lora_b(self.lora_a(x))


def angles(length: int, width: int) -> Tensor:
    return torch.outer(torch.arange(length), 10_000 ** (-torch.arange(0, width, 2) / width))


@cache
def _turns(length: int, width: int) -> tuple[Tensor, Tensor]:
    both = angles(length, width).repeat(1, 2)
    return both.cos(), both.sin()


def rotary(x: Tensor) -> Tensor:
    cosines, sines = _turns(*x.shape[-2:])
    first, second = x.chunk(2, -1)
    return x * cosines + torch.cat([-second, first], -1) * sines


def focal(terms: Tensor) -> Tensor:
    return (torch.expm1(-terms) ** 2 * terms).mean()


def random_crop(images: Tensor, side: int) -> Tensor:
    corners = torch.randint(images.shape[-1] - side + 1, (len(images), 2)).tolist()
    return torch.stack([image[:, y : y + side, x : x + side] for image, (y, x) in zip(images, corners, strict=True)])


def random_flip(images: Tensor) -> Tensor:
    chosen = (torch.rand(len(images)) < 0.5).nonzero().flatten()
    return images.index_copy(0, chosen, images.index_select(0, chosen).flip(-1))


def normalize_images(images: Tensor, mean: list[float], deviation: list[float]) -> Tensor:
    white = 1 if images.is_floating_point() else 255
    centre, spread = (white * torch.tensor(numbers).view(-1, 1, 1) for numbers in (mean, deviation))
    return (images - centre if white == 1 else images.float().sub_(centre)).div_(spread)


def stepping(optimiser: Callable[..., Any], **options: float) -> Callable[[list[Tensor], list[Tensor]], Step]:
    return lambda weights, _: optimiser(weights, **options).step


def lion(weights: list[Tensor], gradients: list[Tensor], rate: float) -> Step:
    means = [torch.zeros_like(weight) for weight in weights]

    def step() -> None:
        for weight, gradient, mean in zip(weights, gradients, means, strict=True):
            weight.add_(mean.lerp(gradient, 0.1).sign_(), alpha=-rate)
            mean.lerp_(gradient, 0.01)

    return step


def muon(weight: Tensor, gradient: Tensor, rate: float) -> Step:
    """For a wide matrix, in f32. PyTorch's own rounds to bf16, which is slow on most processors."""
    mean = torch.zeros_like(weight)

    def step() -> None:
        x = gradient.lerp(mean.lerp_(gradient, 0.05), 0.95)
        x.div_(x.norm())
        for _ in range(5):
            gram = x @ x.T
            x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
        weight.mul_(1 - 0.1 * rate).add_(x, alpha=-rate)

    return step


def clip_ever_lower(weights: list[Tensor], limit: float, factor: float) -> Step:
    """With a limit that stayed, only the first call would have anything to clip."""
    calls = count(1)
    return lambda: nn.utils.clip_grad_norm_(weights, limit * factor ** next(calls))


def accumulate(weights: list[Tensor], gradients: list[Tensor], batches: int) -> None:
    totals = torch._foreach_mul(gradients, 1 / batches)
    for _ in range(batches - 1):
        torch._foreach_add_(totals, gradients, alpha=1 / batches)
    for weight, total in zip(weights, totals, strict=True):
        weight.set_(total)
