"""Judges ebb::pretrained by transformers and PEFT, on real weights. It downloads about 1.2 GB the first time.

micromamba create --prefix .deps/transformers --channel conda-forge pytorch-cpu transformers peft
./run build for_transformers
.deps/transformers/bin/python tools/check_pretrained.py build/conda/tests/readers/for_transformers [MODEL...]
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from huggingface_hub import snapshot_download
from safetensors.torch import load_file, save_file
from torch import Tensor

MODELS = [
    "distilbert/distilgpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "sentence-transformers/all-MiniLM-L6-v2",
    "google-bert/bert-base-uncased",
]
TEXTS = ["The capital of France is Paris, and the capital of Italy is", "Naïve résumés cost 12 €."]
TOLERANCE = 2e-4  # Of the largest entry. ebb computes in f32, and the judges in f64, so the error is ebb's own.


def error(ours: Tensor, theirs: Tensor) -> float:
    return float((ours - theirs.detach()).abs().max() / theirs.detach().abs().max())


def compare(program: Path, folder: Path, work: Path) -> Iterator[tuple[str, float]]:
    """Each thing that is compared, and its error."""
    family = transformers.AutoConfig.from_pretrained(folder).model_type
    decodes = family != "bert"
    loader = transformers.AutoModelForCausalLM if decodes else transformers.AutoModel

    def load(path: Path) -> Any:
        model, report = loader.from_pretrained(path, dtype=torch.float64, output_loading_info=True)
        assert not report["missing_keys"], report
        return model

    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, padding_side="right")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    batch = tokenizer(TEXTS, padding=True, return_tensors="pt")
    ids, real = batch.input_ids, batch.attention_mask.bool()
    prompt = ids[:1, :6].clone()
    save_file({"ids": ids, "real": real, "prompt": prompt}, work / "inputs.safetensors")

    def output(model: Any) -> Tensor:
        with torch.no_grad():
            return model(input_ids=ids, attention_mask=real)[0][real]

    model = load(folder)
    theirs = {"base": output(model)}
    if decodes:
        settings = {"max_new_tokens": 12, "do_sample": False, "repetition_penalty": 1.0, "eos_token_id": []}
        theirs["greedy"] = model.generate(prompt, pad_token_id=tokenizer.pad_token_id, **settings)[0, 6:]
    elif (folder / "modules.json").exists():  # Mean pooling and normalising, as MiniLM's card has it.
        sums = torch.stack([states.sum(0) for states in theirs["base"].split(real.sum(1).tolist())])
        theirs["pooled"] = torch.nn.functional.normalize(sums)
    else:
        theirs["pooled"] = model(ids, attention_mask=real).pooler_output

    adapted = peft.get_peft_model(model, peft.LoraConfig(r=4, lora_alpha=8, fan_in_fan_out=family == "gpt2")).eval()
    factors = {name: weight for name, weight in adapted.named_parameters() if weight.requires_grad}
    for weight in factors.values():
        weight.detach().copy_(0.03 * torch.randn(weight.shape))
    adapted.save_pretrained(work / "from_peft")
    theirs["adapted"] = output(adapted)
    if decodes:
        logits = adapted(ids, attention_mask=real).logits[:, :-1]  # Its own loss would round them to f32.
        theirs["loss"] = torch.nn.functional.cross_entropy(logits[real[:, 1:]], ids[:, 1:][real[:, 1:]])
    else:
        theirs["loss"] = adapted(ids, attention_mask=real)[0][:, 0].tanh().square().mean()
    gradients = torch.autograd.grad(theirs["loss"], list(factors.values()))

    second_target = {"gpt2": "c_fc", "bert": "key"}.get(family, "o_proj")
    subprocess.run([program, "decoder" if decodes else "encoder", folder, work, second_target], check=True)
    ours = load_file(work / "results.safetensors")
    for name, tensor in theirs.items():
        if name == "greedy":
            yield "greedy tokens that differ", float((ours[name] != tensor).sum())
        else:
            yield name, error(ours[name][real] if name in {"base", "adapted"} else ours[name], tensor)
    found = load_file(work / "gradients" / "adapter_model.safetensors")
    ordered = [found[name.replace(".default", "")] for name in factors]
    yield "gradients", error(*(torch.cat([part.flatten() for part in side]) for side in [ordered, gradients]))

    tuned = ours["tuned"][real]
    assert error(tuned, theirs["adapted"]) > 10 * TOLERANCE, "ebb's training step changed too little to be seen"
    yield "ebb's adapter in PEFT", error(tuned, output(peft.PeftModel.from_pretrained(load(folder), work / "from_ebb")))
    yield "ebb's merged model in transformers", error(tuned, output(load(work / "merged")))
    assert transformers.AutoTokenizer.from_pretrained(work / "merged")(TEXTS[0]).input_ids == ids[0, real[0]].tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("program", type=Path, help="the built for_transformers")
    parser.add_argument("models", nargs="*", default=MODELS, help="folders, or names on the hub")
    arguments = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    failed = False
    for name in arguments.models:
        wanted = ["*.json", "*.txt", "model*.safetensors"]
        folder = Path(name if Path(name).is_dir() else snapshot_download(name, allow_patterns=wanted))
        print(name)
        with tempfile.TemporaryDirectory() as work:
            for what, found in compare(arguments.program, folder, Path(work)):
                print(f"  {what:<36} {found:.1e}{'' if found <= TOLERANCE else '  FAILED'}", flush=True)
                failed |= not found <= TOLERANCE
    sys.exit(failed)


if __name__ == "__main__":
    main()
