"""The twin of workloads/language_models.cpp, in transformers and PEFT."""

from collections.abc import Callable
from functools import partial
from typing import Any

import problems
import torch
from harness import Case
from torch import Tensor

VOCABULARY, WIDTH = 49_152, 576


def drawn(position: int, shape: torch.Size) -> Tensor:
    limit = shape[1] ** -0.5
    return torch.from_numpy(problems.uniform(100 + position, shape, -limit, limit)).float()


def token_ids(length: int) -> Tensor:
    return torch.from_numpy(problems.uniform(1, [1, length], 0, VOCABULARY)).long()


def llama() -> Any:
    import transformers  # Here, since it takes seconds that the other workloads need not wait.

    config = transformers.LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=WIDTH,
        intermediate_size=1536,
        num_hidden_layers=30,
        num_attention_heads=9,
        num_key_value_heads=3,
        tie_word_embeddings=True,
        eos_token_id=None,
    )
    model = transformers.LlamaForCausalLM(config).eval().requires_grad_(False)
    table = model.model.embed_tokens.weight
    table.copy_(drawn(0, table.shape).bfloat16())
    blocks = [[weight for weight in layer.parameters() if weight.dim() == 2] for layer in model.model.layers]
    for position, copies in enumerate(zip(*blocks, strict=True), start=1):
        numbers = drawn(position, copies[0].shape).bfloat16()
        for weight in copies:
            weight.copy_(numbers)
    return model


def lora_step(mixed: bool) -> Case:
    import peft

    model = peft.get_peft_model(llama(), peft.LoraConfig(r=8, lora_alpha=8))
    factors = [weight for weight in model.parameters() if weight.requires_grad]
    for position, weight in enumerate(factors, start=10):
        weight.detach().copy_(0.1 * drawn(position, weight.shape))
    optimiser = torch.optim.AdamW(factors, lr=1e-5, fused=True)
    ids = token_ids(256)

    def call() -> Tensor:
        optimiser.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=mixed):
            loss = model(ids, labels=ids, use_cache=False).loss
        loss.backward()
        optimiser.step()
        return loss

    return Case(call, lambda loss: (loss.item(), [torch.cat([weight.grad.flatten() for weight in factors]).numpy()]))


def generation() -> Case:
    model, prompt = llama(), token_ids(16)

    def call() -> Tensor:
        with torch.inference_mode():
            return model.generate(prompt, max_new_tokens=32, do_sample=False)[0, 16:]

    return Case(call, lambda tokens: (0, [tokens.numpy()]))


CASES: dict[str, Callable[[], Case]] = {
    "step_lora/eager": partial(lora_step, False),
    "mixed_step_lora/eager": partial(lora_step, True),
    "generate/eager": generation,
}
