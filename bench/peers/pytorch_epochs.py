"""Times PyTorch's epochs on MNIST, to set beside those of ebb's examples. See docs/performance.md."""

import argparse
import gzip
import math
import statistics
import struct
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy


class Task(NamedTuple):
    model: nn.Module
    batch: int
    loss: Callable[[Tensor, Tensor], Tensor]
    score: Callable[[Tensor, Tensor], str]


def read_idx(path: Path) -> Tensor:
    content = path.read_bytes() if path.exists() else gzip.decompress(path.with_suffix(".gz").read_bytes())
    rank = content[3]
    shape = struct.unpack_from(f">{rank}I", content, 4)
    return torch.frombuffer(bytearray(content), dtype=torch.uint8, offset=4 + 4 * rank, count=math.prod(shape)).view(
        shape
    )


def read_split(folder: Path, split: str) -> tuple[Tensor, Tensor]:
    images = read_idx(folder / f"{split}-images-idx3-ubyte")
    return images.flatten(1) / 255, read_idx(folder / f"{split}-labels-idx1-ubyte").long()


def classifier(model: nn.Module) -> Task:
    def accuracy(x: Tensor, labels: Tensor) -> str:
        return f"test accuracy {(model(x).argmax(1) == labels).float().mean():.2%}"

    return Task(model, 128, lambda x, labels: cross_entropy(model(x), labels), accuracy)


def mlp() -> Task:
    return classifier(
        nn.Sequential(nn.Linear(784, 256), nn.ReLU(True), nn.Linear(256, 128), nn.ReLU(True), nn.Linear(128, 10))
    )


def lenet() -> Task:
    model = nn.Sequential(
        nn.Unflatten(1, (1, 28, 28)),
        *[nn.Conv2d(1, 6, 5, padding=2), nn.ReLU(True), nn.MaxPool2d(2)],
        *[nn.Conv2d(6, 16, 5), nn.ReLU(True), nn.MaxPool2d(2)],
        nn.Flatten(),
        *[nn.Linear(400, 120), nn.ReLU(True), nn.Linear(120, 84), nn.ReLU(True), nn.Linear(84, 10)],
    )
    return classifier(model.to(memory_format=torch.channels_last))  # type: ignore[call-overload]


def vae() -> Task:
    encoder = nn.Sequential(nn.Linear(784, 500), nn.Softplus(), nn.Linear(500, 500), nn.Softplus())
    mean_head, log_variance_head = nn.Linear(500, 20), nn.Linear(500, 20)
    decoder = nn.Sequential(nn.Linear(20, 500), nn.Softplus(), nn.Linear(500, 500), nn.Softplus(), nn.Linear(500, 784))

    def loss(x: Tensor, _: Tensor) -> Tensor:
        h = encoder(x)
        mean, log_variance = mean_head(h), log_variance_head(h)
        logits = decoder(mean + (0.5 * log_variance).exp() * torch.randn_like(mean))
        kl = -0.5 * (1 + log_variance - mean.square() - log_variance.exp()).sum()
        return (binary_cross_entropy_with_logits(logits, x, reduction="sum") + kl) / len(x)

    model = nn.ModuleList([encoder, mean_head, log_variance_head, decoder])
    return Task(model, 100, loss, lambda x, labels: f"test -ELBO {loss(x, labels):.1f} nats")


def train(name: str, task: Task, folder: Path, epochs: int) -> None:
    images, labels = read_split(folder, "train")
    for parameter in task.model.parameters():
        (nn.init.xavier_uniform_ if parameter.dim() > 1 else nn.init.zeros_)(parameter)
    optimiser = torch.optim.Adam(task.model.parameters(), lr=1e-3, fused=True)
    seconds = []
    for _ in range(epochs):
        start = time.perf_counter()
        for rows in torch.split(torch.randperm(len(images)), task.batch):
            optimiser.zero_grad()
            torch.autograd.backward(task.loss(images[rows], labels[rows]))
            optimiser.step()
        seconds.append(time.perf_counter() - start)
    with torch.inference_mode():
        score = task.score(*read_split(folder, "t10k"))
    each = " ".join(f"{epoch:.2f}" for epoch in seconds)
    print(f"{name}: median epoch {statistics.median(seconds):.2f} s ({each}), {score}", flush=True)


def main() -> None:
    tasks = {task.__name__: task for task in [mlp, vae, lenet]}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", choices=tasks)
    parser.add_argument("--data", type=Path, required=True, help="a folder with MNIST's four IDX files, gzipped or not")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    if arguments.epochs < 1 or arguments.threads < 1:
        parser.error("--epochs and --threads must be at least 1")
    torch.set_num_threads(arguments.threads)
    torch.manual_seed(0)
    try:
        for name in arguments.models:
            train(name, tasks[name](), arguments.data, arguments.epochs)
    except OSError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
