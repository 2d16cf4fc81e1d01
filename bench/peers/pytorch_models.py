"""The whole models in PyTorch, with fused AdamW, fused attention, channels last and SparseAdam."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from typing import Any

import problems
import torch
from harness import Case, Outcome
from torch import Tensor, nn
from torch.nn import functional as fn

RATE = 1e-5


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.qkv, self.out = nn.Linear(128, 384, bias=False), nn.Linear(128, 128, bias=False)
        self.up, self.down = nn.Linear(128, 512, bias=False), nn.Linear(512, 128, bias=False)
        self.norm1, self.norm2 = nn.LayerNorm(128, bias=False), nn.LayerNorm(128, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (part.unflatten(2, (4, 32)).transpose(1, 2) for part in self.qkv(self.norm1(x)).split(128, 2))
        x = x + self.out(fn.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2))
        return x + self.down(fn.gelu(self.up(self.norm2(x))))


class Gpt(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(65, 128), nn.Embedding(64, 128)
        self.blocks = nn.Sequential(*(Block() for _ in range(4)))
        self.norm = nn.LayerNorm(128, bias=False)

    def forward(self, text: Tensor) -> Tensor:
        return fn.linear(self.norm(self.blocks(self.tokens(text) + self.positions.weight)), self.tokens.weight)


class SequenceClassifier(nn.Module):
    def __init__(self, cell: Callable[..., nn.Module]) -> None:
        super().__init__()
        self.cell, self.head = cell(32, 128, batch_first=True), nn.Linear(128, 10)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.cell(x)[0][:, -1])


def normalised_convolution(inputs: int, outputs: int, kernel: int, stride: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs))


class BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.first = normalised_convolution(inputs, outputs, 3, stride)
        self.second = normalised_convolution(outputs, outputs, 3, 1)
        self.shortcut = nn.Identity() if stride == 1 else normalised_convolution(inputs, outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x).relu_()).add_(self.shortcut(x)).relu_()


def resnet() -> nn.Module:
    stem = [normalised_convolution(3, 16, 3, 1), nn.ReLU(inplace=True)]
    blocks = [BasicBlock(16, 16, 1), BasicBlock(16, 32, 2), BasicBlock(32, 64, 2)]
    model = nn.Sequential(*stem, *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10))
    return model.to(memory_format=torch.channels_last)


def read(result: tuple[Tensor, Sequence[Tensor]]) -> Outcome:
    return result[0].item(), [variable.grad.numpy() for variable in result[1]]


def compiled(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, dynamic=False)


def step(
    make: Callable[[], nn.Module], draw: Callable[[], problems.Batch], compile_it: bool, mixed: bool = False
) -> Case:
    model, batch = make(), draw()
    variables = list(model.parameters())
    drawn = problems.model_parameters([variable.shape for variable in variables])
    with torch.no_grad():
        for (name, variable), values in zip(model.named_parameters(), drawn, strict=True):
            is_gain = variable.ndim == 1 and name.endswith("weight")
            variable.copy_(torch.tensor(values + is_gain))
    x, labels = torch.tensor(batch.input), torch.tensor(batch.labels).flatten()
    if x.ndim == 4:
        x = x.contiguous(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(variables, lr=RATE, fused=True)

    def loss() -> Tensor:
        with torch.autocast("cpu", torch.bfloat16, enabled=mixed):
            return fn.cross_entropy(model(x).flatten(0, -2), labels)

    forward = compiled(loss) if compile_it else loss

    def call() -> Any:
        optimiser.zero_grad()
        value = forward()
        value.backward()
        optimiser.step()
        return value, variables

    return Case(call, read)


def attention(compile_it: bool) -> Case:
    variables = [torch.tensor(operand, requires_grad=True) for operand in problems.attention_operands()]

    def loss() -> Tensor:
        return fn.scaled_dot_product_attention(*variables, is_causal=True).square().sum()

    forward = compiled(loss) if compile_it else loss

    def call() -> Any:
        for variable in variables:
            variable.grad = None
        value = forward()
        value.backward()
        return value, variables

    return Case(call, read)


def embedding() -> Case:
    table = nn.Embedding.from_pretrained(torch.from_numpy(problems.table()), freeze=False, sparse=True)
    optimiser = torch.optim.SparseAdam(table.parameters(), lr=RATE)
    calls = count()

    def call() -> Any:
        left, right, targets = map(torch.from_numpy, problems.fresh_pairs(next(calls)))
        optimiser.zero_grad()
        value = fn.mse_loss((table(left) * table(right)).sum(1), targets)
        value.backward()
        optimiser.step()
        return value, left

    return Case(call, lambda result: (result[0].item(), [table.weight.grad.to_dense()[result[1]].numpy()]))


COMPILED: dict[str, Callable[[bool], Case]] = {
    "step_gpt": partial(step, Gpt, problems.text_batch),
    "attention": attention,
    "step_resnet": partial(step, resnet, problems.image_batch),
}

# torch.compile takes neither recurrent layers nor sparse gradients.
CASES: dict[str, Callable[[], Case]] = {
    **{f"{workload}/eager": partial(make, False) for workload, make in COMPILED.items()},
    **{f"{workload}/compiled": partial(make, True) for workload, make in COMPILED.items()},
    "step_lstm/eager": partial(step, partial(SequenceClassifier, nn.LSTM), problems.sequence_batch, False),
    "step_gru/eager": partial(step, partial(SequenceClassifier, nn.GRU), problems.sequence_batch, False),
    "step_embedding/eager": embedding,
    "mixed_step_gpt/eager": partial(step, Gpt, problems.text_batch, False, True),
    "mixed_step_gpt/compiled": partial(step, Gpt, problems.text_batch, True, True),
    "mixed_step_resnet/eager": partial(step, resnet, problems.image_batch, False, True),
    "mixed_step_resnet/compiled": partial(step, resnet, problems.image_batch, True, True),
    "mixed_step_lstm/eager": partial(step, partial(SequenceClassifier, nn.LSTM), problems.sequence_batch, False, True),
}
