"""Compares ebb's tokenizers with the `tokenizers` package: on a long text, on awkward Unicode and on random strings.

micromamba create --prefix .deps/judges --file third_party/environment-judges.yml
./run data && ./run build for_tokenizers
.deps/judges/bin/python tools/check_tokenizers.py build/conda/tests/readers/for_tokenizers TEXT_FILE

It downloads the tokenizers of some real models, and trains others on the text in the styles of Llama and Qwen.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from huggingface_hub import snapshot_download
from tokenizer_cases import AWKWARD, Json, answer, questions, single_parts, styles
from tokenizers import Tokenizer

MODELS = [
    "distilbert/distilgpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "sentence-transformers/all-MiniLM-L6-v2",
    "google-bert/bert-base-uncased",
    "google-bert/bert-base-multilingual-cased",
    "FacebookAI/roberta-base",
]
# The parts that look a character up in Unicode's tables.
WITH_TABLES = ("NF", "Lower", "StripAccents", "Bert", "Whitespace", "GPT", "Llama", "Digits", "Punctuation")


def random_texts(count: int) -> list[str]:
    """Scraps of the awkward texts, joined in new ways."""
    draw = random.Random(0)
    whole = " ".join(AWKWARD)
    starts = [draw.choices(range(len(whole)), k=draw.randrange(1, 9)) for _ in range(count)]
    return ["".join(whole[at : at + draw.choice([1, 1, 2, 4, 14])] for at in scraps) for scraps in starts]


def every_character() -> list[Json]:
    """Each character of the planes in use, between a letter and a mark, and after a digit."""
    codes = [*range(0xD800), *range(0xE000, 0x20000), *range(0x20000, 0x34000, 16), *range(0x2F800, 0x2FA20)]
    return [{"encode": f"a{chr(code)}\u0323 1{chr(code)}!"} for code in [*codes, *range(0xE0000, 0xE0200)]]


def compare(program: Path, name: str, folder: Path, asked: list[Json], tokenizer: Tokenizer) -> bool:
    lines = "".join(json.dumps(question) + "\n" for question in asked)
    output = subprocess.run([program, folder], input=lines, stdout=subprocess.PIPE, text=True, check=True).stdout
    settings = folder / "config.json"
    pad_id = json.loads(settings.read_text()).get("pad_token_id", 0) if settings.exists() else 0
    results = zip(asked, map(json.loads, output.splitlines()), strict=True)
    wrong = [(question, ours) for question, ours in results if ours != answer(tokenizer, question, pad_id)]
    print(f"{name}: {len(asked) - len(wrong)} of {len(asked)} equal", flush=True)
    for question, ours in wrong[:3]:
        print(f"  {question!a:.200}\n    ebb {ours!a:.200}\n    not {answer(tokenizer, question, pad_id)!a:.200}")
    return not wrong


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("program", type=Path)
    parser.add_argument("text", type=Path)
    parser.add_argument("--only", default="", help="the tokenizers whose name holds this")
    parser.add_argument("--every-character", action="store_true", help="also try each one by itself; takes minutes")
    arguments = parser.parse_args()
    text = arguments.text.read_text(encoding="utf-8")
    short = AWKWARD + random_texts(1000)

    with tempfile.TemporaryDirectory() as scratch:
        folders = {}
        for name in (name for name in MODELS if arguments.only in name):
            folders[name] = Path(snapshot_download(name, allow_patterns=["*token*.json", "config.json"]))
        parts = single_parts()
        for name, spec in (styles(text, 4000) | parts).items():
            if arguments.only in name:
                folders[name] = Path(scratch, name)
                folders[name].mkdir()
                (folders[name] / "tokenizer.json").write_text(json.dumps(spec))

        passed = True
        for name, folder in folders.items():
            tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
            asked = questions(tokenizer, short if name in parts else [text, *short], 100)
            if arguments.every_character and name in parts and name.startswith(WITH_TABLES):
                asked += every_character()
            passed &= compare(arguments.program, name, folder, asked, tokenizer)
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
