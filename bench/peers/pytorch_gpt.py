"""Trains the gpt example's model in PyTorch, to set its time and loss beside ebb's. See docs/performance.md."""

import argparse
import math
import time
from pathlib import Path

import torch
from pytorch_models import Gpt
from torch import Tensor
from torch.nn.functional import cross_entropy

STEPS, WARM_UP, BATCH, CONTEXT = 2000, 100, 12, 64


def rate_at(step: int) -> float:
    if step < WARM_UP:
        return 1e-3 * (step + 1) / WARM_UP
    return 1e-4 + 9e-4 * (1 + math.cos(math.pi * (step - WARM_UP) / (STEPS - WARM_UP))) / 2


def loss_at(model: Gpt, text: Tensor, starts: Tensor) -> Tensor:
    windows = text[starts[:, None] + torch.arange(CONTEXT + 1)]
    return cross_entropy(model(windows[:, :-1]).flatten(0, 1), windows[:, 1:].flatten())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the tiny Shakespeare, which has 65 characters")
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    torch.manual_seed(0)
    text = torch.tensor(list(arguments.data.read_bytes())).unique(return_inverse=True)[1]
    cut = len(text) * 9 // 10

    model = Gpt()
    for name, weight in model.named_parameters():
        if weight.dim() == 2:
            torch.nn.init.normal_(weight, std=0.02 / math.sqrt(8) if ".out." in name or ".down." in name else 0.02)
    groups = [
        {"params": [weight for weight in model.parameters() if weight.dim() == rank], "weight_decay": decay}
        for rank, decay in [(2, 0.1), (1, 0.0)]
    ]
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)

    start = time.perf_counter()
    for step in range(STEPS):
        for group in optimiser.param_groups:
            group["lr"] = rate_at(step)
        optimiser.zero_grad()
        torch.autograd.backward(loss_at(model, text, torch.randint(cut - CONTEXT, (BATCH,))))
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
    seconds = time.perf_counter() - start

    starts = torch.arange(cut, len(text) - CONTEXT, CONTEXT)
    with torch.inference_mode():
        total = sum(float(loss_at(model, text, some)) * len(some) for some in starts.split(64))
    print(f"{STEPS} steps in {seconds:.1f} s, validation loss {total / len(starts):.4f}")


if __name__ == "__main__":
    main()
