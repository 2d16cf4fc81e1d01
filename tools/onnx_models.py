"""Small PyTorch models of each kind that load_onnx is meant for, and their export."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
import torchvision
from torch import Tensor, nn
from torch.nn import functional


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down = nn.Sequential(nn.Conv2d(3, 4, 3, padding=1, padding_mode="reflect"), nn.GroupNorm(2, 4), nn.SiLU())
        self.middle = nn.Sequential(nn.MaxPool2d(2), nn.Conv2d(4, 4, 3, padding=2, dilation=2), nn.InstanceNorm2d(4))
        self.up = nn.ConvTranspose2d(4, 2, 3, stride=2, padding=1, output_padding=1)
        self.last = nn.Sequential(nn.PReLU(14), nn.Conv2d(14, 2, 1))

    def forward(self, x: Tensor) -> Tensor:
        skip = self.down(x)
        low = self.middle(skip)
        smooth = functional.interpolate(low, size=skip.shape[2:], mode="bilinear")
        blocky = functional.interpolate(low, scale_factor=2)
        return self.last(torch.cat([skip, self.up(low), smooth, blocky], 1))


class Recurrent(nn.Module):
    def __init__(self, kind: type[nn.RNNBase]) -> None:
        super().__init__()
        self.tokens = nn.Embedding(11, 4)
        self.body = kind(4, 5, num_layers=2, bidirectional=True, batch_first=True)
        self.head = nn.Linear(10, 1)

    def forward(self, text: Tensor) -> Tensor:
        outputs, _ = self.body(self.tokens(text))
        return self.head(outputs)[:, -1]


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(11, 8)
        self.layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=0, activation="gelu", batch_first=True)

    def forward(self, text: Tensor) -> Tensor:
        padding = (text == 0) & (torch.arange(text.shape[1]) > 0)
        return self.layer(self.tokens(text), src_key_padding_mask=padding).mean(1)


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm, self.qkv, self.out = nn.LayerNorm(width), nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.feed = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        batch, length, width = x.shape
        parts = self.qkv(self.norm(x)).split(width, 2)
        q, k, v = (part.view(batch, length, self.heads, width // self.heads).transpose(1, 2) for part in parts)
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).reshape(batch, length, width))
        return x + self.feed(x)


class Gpt(nn.Module):
    def __init__(self, characters: int = 11, width: int = 8, heads: int = 2, depth: int = 1) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(characters, width), nn.Embedding(64, width)
        self.blocks = nn.Sequential(*(Block(width, heads) for _ in range(depth)), nn.LayerNorm(width))

    def forward(self, text: Tensor) -> Tensor:
        return self.blocks(self.tokens(text) + self.positions(torch.arange(text.shape[1]))) @ self.tokens.weight.T


class Decoder(nn.Module):
    """Attention written out, with rotary positions, an RMS norm and a gated layer."""

    def __init__(self) -> None:
        super().__init__()
        self.tokens, self.gain = nn.Embedding(11, 8), nn.Parameter(torch.ones(8))
        self.qkv, self.gates = nn.Linear(8, 24, bias=False), nn.Linear(8, 8)
        self.temperature = nn.Parameter(torch.tensor(0.7))

    def forward(self, text: Tensor) -> Tensor:
        x, length = self.tokens(text), text.shape[1]
        x = x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * self.gain
        q, k, v = self.qkv(x).reshape(-1, length, 3, 2, 4).permute(2, 0, 3, 1, 4).unbind(0)
        angles = (torch.arange(length)[:, None] * torch.tensor([1.0, 0.1])).repeat(1, 2)
        q, k = (z * angles.cos() + torch.cat([-z[..., 2:], z[..., :2]], -1) * angles.sin() for z in (q, k))
        scores = (q @ k.transpose(-2, -1) / 2).masked_fill(torch.ones(length, length).tril() == 0, -torch.inf)
        gate, up = self.gates((scores.softmax(-1) @ v).transpose(1, 2).flatten(2)).chunk(2, -1)
        return functional.gelu(gate, approximate="tanh") * up * self.temperature


class Standardised(nn.Module):
    """Buffers that look like weights, and parameters that look like the numbers in a formula."""

    mean: Tensor
    std: Tensor
    offsets: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor([1.0, 2.0, 3.0]))
        self.register_buffer("std", torch.tensor([4.0, 5.0, 6.0]))
        self.register_buffer("offsets", torch.tensor([7.0, 8.0]))
        self.gamma1, self.gamma_2 = nn.Parameter(torch.tensor(0.5)), nn.Parameter(torch.tensor(0.25))
        self.layer = nn.Linear(3, 2)

    def forward(self, x: Tensor) -> Tensor:
        return (self.layer((x - self.mean) / self.std) * self.gamma1 + 1.5) * self.gamma_2 + self.offsets


def mlp() -> nn.Module:
    return nn.Sequential(
        nn.Flatten(), nn.Linear(12, 6), nn.BatchNorm1d(6), nn.ReLU(), nn.Dropout(), nn.Linear(6, 3), nn.LogSoftmax(1)
    )


def resnet() -> nn.Module:
    shortcut = nn.Sequential(nn.Conv2d(4, 6, 1, 2, bias=False), nn.BatchNorm2d(6))
    block = torchvision.models.resnet.BasicBlock
    return nn.Sequential(
        *(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.MaxPool2d(3, 2, 1), block(4, 4), block(4, 6, 2, shortcut)),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(6, 3)),
    )


def mobilenet() -> nn.Module:
    version_3 = torchvision.models.mobilenetv3
    settings = version_3.InvertedResidualConfig(8, 3, 8, 8, True, "HS", 1, 1, 1)
    return nn.Sequential(
        *(torchvision.models.mobilenetv2.InvertedResidual(3, 8, 2, 2), nn.AvgPool2d(2, ceil_mode=True)),
        version_3.InvertedResidual(settings, nn.BatchNorm2d),
    )


@dataclass
class Case:
    make: Callable[[], nn.Module]
    sample: tuple[int, ...]  # A single length stands for text.
    exporters: tuple[str, ...] = ("script13", "script17", "script20", "dynamo18", "dynamo23")

    def input(self, batch: int) -> Tensor:
        return torch.randint(11, (batch, *self.sample)) if len(self.sample) == 1 else torch.randn(batch, *self.sample)

    def model(self) -> nn.Module:
        """In eval mode, with no two weights alike: exporters would make them one."""
        torch.manual_seed(1)
        model = self.make().eval()
        for tensor in model.state_dict().values():
            if tensor.is_floating_point():
                tensor += 0.05 * torch.rand_like(tensor) / max(1, tensor[0].numel() if tensor.dim() > 1 else 1)
        return model


FROM_14 = Case.exporters[1:]  # PyTorch cannot write attention at opset 13.
SMALL = {
    "mlp": Case(mlp, (3, 4)),
    "resnet": Case(resnet, (3, 12, 12)),
    "mobilenet": Case(mobilenet, (3, 10, 10)),
    "unet": Case(UNet, (3, 8, 6)),
    "lstm": Case(lambda: Recurrent(nn.LSTM), (6,)),
    "gru": Case(lambda: Recurrent(nn.GRU), (6,)),
    "rnn": Case(lambda: Recurrent(nn.RNN), (6,)),
    "encoder": Case(Encoder, (6,), FROM_14),
    "gpt": Case(Gpt, (6,), FROM_14),
    "decoder": Case(Decoder, (6,), FROM_14),
}
LARGE = {
    name: Case(getattr(torchvision.models, name), (3, 64, 64), ("script13", "dynamo18"))
    for name in ("resnet18", "mobilenet_v2", "mobilenet_v3_small")
}


def export(model: nn.Module, example: Tensor, path: Path, exporter: str, free_batch: bool = True) -> None:
    """`exporter` is "script" or "dynamo", and then the opset. The second keeps larger weights in a file beside."""
    dynamo = exporter.startswith("dynamo")
    axes = {"dynamic_shapes": [{0: "batch"}]} if dynamo else {"dynamic_axes": {"x": {0: "batch"}}}
    options = {"input_names": ["x"], "output_names": ["y"], "opset_version": int(exporter[-2:]), "verbose": False}
    torch.onnx.export(model, (example,), path, dynamo=dynamo, **options, **(axes if free_batch else {}))
