"""Tokenizers in the styles of known models, questions to put to them, and the `tokenizers` package's answers.

check_tokenizers.py uses them at full size. Run by itself, this writes small ones for the tests and the fuzzer:

.deps/judges/bin/python tools/tokenizer_cases.py
"""

import json
import random
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, pre_tokenizers, trainers

Json = dict[str, Any]

AWKWARD = [
    "",
    " ",
    "Hello, world! It's 2024; we'll SEE what they'Ve done. I do not know",
    "  two  spaces \t tab\r\n\r\n line \n\n  end  ",
    "caf\xe9 cafe\u0301 A\u030a \u212b \ufb01n \u1e9b\u0323 q\u0307\u0323 \u0130stanbul "
    "\u039f\u0394\u039f\u03a3 '\u017f",
    "\u4f60\u597d\u3002\u30ab\u3099\uff76\uff9e \ud55c\u1112\u1161\u11ab \U00020000\U0002b820",
    "\U0001f468\u200d\U0001f469\u200d\U0001f467 \U0001f1eb\U0001f1f7\u2764\ufe0f\U0001fae0",
    "\u0645\u064e\u0631\u062d\u0628\u0627 \u05e9\u05c1\u05b8 \u0915\u094d\u0937\u093f \u0e19\u0e49\u0e33",
    "\0a\x04\x0b\x1c\x7f\x85b\xa0c\xad\u180e\u200b\u2028d\u3000\ufeff\ufffd\ue000\U0010ffff\u088f\u1734\u166d",
    "1234567 3.14 \u0663\u0664\xb2\xbd\u2167 a_b $5+<x>^`|~\u2014\xbf\u2581 \u2581\u2581x ## ##ing <0x41>",
    "<s>a</s> b <s> [CLS]c [MASK] <|endoftext|><|im_end|>\n<|im_ <mask> d  <mask>e<unk>",
]

LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
SIGN = "\u2581"
BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(256)]


def part(kind: str, **fields: Any) -> Json:
    return {"type": kind, **fields}


def byte_level(add_prefix_space: bool = False, use_regex: bool = True) -> Json:
    return part("ByteLevel", add_prefix_space=add_prefix_space, trim_offsets=True, use_regex=use_regex)


def split(regex: str, behavior: str = "Isolated", invert: bool = False) -> Json:
    return part("Split", pattern={"Regex": regex}, behavior=behavior, invert=invert)


def metaspace(scheme: str, splits: bool) -> Json:
    return part("Metaspace", replacement=SIGN, prepend_scheme=scheme, split=splits)


def replace(old: str, new: str, kind: str = "String") -> Json:
    return part("Replace", pattern={kind: old}, content=new)


def bert_normalizer(lowercase: bool, strip_accents: bool | None = None, clean: bool = True) -> Json:
    return part(
        "BertNormalizer", clean_text=clean, handle_chinese_chars=clean, strip_accents=strip_accents, lowercase=lowercase
    )


def added(content: str, **flags: bool) -> Json:
    plain = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}
    return {"id": 0, "content": content, **plain, **flags}


def begin_with(token: str, token_id: int) -> Json:
    def slots(text: str, type_id: int) -> list[Json]:
        return [{"SpecialToken": {"id": token, "type_id": type_id}}, {"Sequence": {"id": text, "type_id": type_id}}]

    tokens = {token: {"id": token, "ids": [token_id], "tokens": [token]}}
    return part("TemplateProcessing", single=slots("A", 0), pair=slots("A", 0) + slots("B", 1), special_tokens=tokens)


def bpe(**fields: Any) -> Json:
    return part("BPE", vocab={}, merges=[], **fields)


def train(spec: Json, text: str, size: int, special: list[str], **options: Any) -> Json:
    tokenizer = Tokenizer.from_str(json.dumps(spec))
    trainer = trainers.BpeTrainer if spec["model"]["type"] == "BPE" else trainers.WordPieceTrainer
    settings = trainer(vocab_size=size, special_tokens=special, show_progress=False, **options)
    tokenizer.train_from_iterator(text.splitlines(keepends=True), settings)
    return json.loads(tokenizer.to_str())


def styles(text: str, merges: int) -> dict[str, Json]:
    """A tokenizer.json for each family, trained on `text`."""
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    untrained = {"model": bpe(), "pre_tokenizer": byte_level(), "decoder": byte_level()}
    gpt2 = train(untrained, text, 258 + merges, ["<|endoftext|>", "<|im_end|>"], initial_alphabet=alphabet)

    def splitting(*steps: Json) -> Json:
        return {"pre_tokenizer": part("Sequence", pretokenizers=list(steps))}

    llama3 = gpt2 | splitting(split(LLAMA3_WORDS), byte_level(use_regex=False))
    # With half of the merges gone, ignore_merges alone reaches many tokens.
    first_half = gpt2["model"]["merges"][: merges // 2]
    llama3["model"] = gpt2["model"] | {"ignore_merges": True, "merges": first_half}
    llama3["post_processor"] = part("Sequence", processors=[byte_level(), begin_with("<|endoftext|>", 0)])
    qwen2 = gpt2 | splitting(split(LLAMA3_WORDS.replace("{1,3}", "")), byte_level(use_regex=False))

    llama2: Json = {"model": bpe(unk_token="<unk>", fuse_unk=True, byte_fallback=True)}
    llama2["pre_tokenizer"] = metaspace("always", True)
    llama2 = train(llama2, text, 319 + merges, ["<unk>", "<s>", "</s>", *BYTE_TOKENS], limit_alphabet=60)
    strip = part("Strip", content=" ", start=1, stop=0)
    llama2 |= {
        "added_tokens": llama2["added_tokens"][:3],
        "pre_tokenizer": metaspace("first", False),
        "post_processor": begin_with("<s>", 1),
        "decoder": part("Sequence", decoders=[replace(SIGN, " "), part("ByteFallback"), part("Fuse"), strip]),
    }
    prepend = part("Sequence", normalizers=[part("Prepend", prepend=SIGN), replace(" ", SIGN)])

    pieces = part("WordPiece", vocab={}, unk_token="[UNK]", continuing_subword_prefix="##", max_input_chars_per_word=9)
    bert = {"model": pieces, "normalizer": bert_normalizer(True), "pre_tokenizer": part("BertPreTokenizer")}
    bert = train(bert, text, 125 + merges, ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"], limit_alphabet=60)
    bert["post_processor"] = part("BertProcessing", cls=["[CLS]", 2], sep=["[SEP]", 3])
    bert["decoder"] = part("WordPiece", prefix="##", cleanup=True)

    suffixed = {"model": bpe(unk_token="<unk>"), "pre_tokenizer": part("Whitespace")}
    affixes = {"end_of_word_suffix": "</w>", "continuing_subword_prefix": "##"}
    suffixed = train(suffixed, text, 150 + merges, ["<unk>"], limit_alphabet=40, **affixes)
    suffixed["decoder"] = part("BPEDecoder", suffix="</w>")
    roberta = part("RobertaProcessing", cls=["a", 0], sep=["b", 1], trim_offsets=True, add_prefix_space=False)
    return {
        "gpt2": gpt2,
        "smollm2": gpt2 | splitting(part("Digits", individual_digits=True), byte_level()),
        "roberta": gpt2 | {"pre_tokenizer": byte_level(add_prefix_space=True), "post_processor": roberta},
        "llama3": llama3,
        "qwen2": qwen2 | {"normalizer": part("NFC")},
        "llama2": llama2,
        "llama2_legacy": llama2 | {"normalizer": prepend, "pre_tokenizer": None},
        "fused_unknown": llama2 | {"model": llama2["model"] | {"byte_fallback": False}},
        "bert": bert,
        "affixes": suffixed,
    }


def single_parts() -> dict[str, Json]:
    """Each part before a model that hides nothing: its ids are a word's bytes, and then those of "|"."""
    model = bpe(byte_fallback=True, end_of_word_suffix="|") | {"vocab": {t: i for i, t in enumerate(BYTE_TOKENS)}}
    first = {"pre_tokenizer": metaspace("first", False)}
    cases: dict[str, Json] = {}
    for kind in ["NFC", "NFD", "NFKC", "NFKD", "Lowercase", "StripAccents", "ByteLevel"]:
        cases[kind] = {"normalizer": part(kind)}
    cases["Strip"] = {"normalizer": part("Strip", strip_left=True, strip_right=True), **first}
    cases["Replace"] = {"normalizer": replace(r"\s{2,}|^\d|\p{L}$", "_", "Regex"), **first}
    cases["BertNormalizer cased"] = {"normalizer": bert_normalizer(False)}
    cases["BertNormalizer accents"] = {"normalizer": bert_normalizer(False, True, clean=False)}
    for kind in ["Whitespace", "WhitespaceSplit", "BertPreTokenizer"]:
        cases[kind] = {"pre_tokenizer": part(kind)}
    cases["GPT-2's words"] = {"pre_tokenizer": byte_level()}
    cases["Llama 3's words"] = {"pre_tokenizer": split(LLAMA3_WORDS)}
    cases["Digits"] = {"pre_tokenizer": part("Digits", individual_digits=False)}
    cases["Punctuation"] = {"pre_tokenizer": part("Punctuation", behavior="Contiguous")}
    cases["CharDelimiterSplit"] = {"pre_tokenizer": part("CharDelimiterSplit", delimiter="e")}
    for behavior in ["Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"]:
        cases[f"Split {behavior}"] = {"pre_tokenizer": split("[ l]", behavior)}
        cases[f"Split {behavior} inverted"] = {"pre_tokenizer": split("[ l]", behavior, invert=True)}
    cases["Split empty matches"] = {"pre_tokenizer": split("l*", "MergedWithPrevious")}
    for scheme in ["always", "first", "never"]:
        steps = part("Sequence", pretokenizers=[split(","), metaspace(scheme, True)])
        decoder = part("Sequence", decoders=[part("ByteFallback"), metaspace(scheme, True)])
        cases[f"Metaspace {scheme}"] = {"pre_tokenizer": steps, "decoder": decoder, "added_tokens": [added("<s>")]}
    strip = part("Strip", content="e", start=2, stop=0)
    late = [part("ByteFallback"), strip, part("Fuse"), replace("ll", "L"), part("Strip", content="|", start=0, stop=0)]
    cases["steps after Fuse"] = {"decoder": part("Sequence", decoders=late), "added_tokens": [added("ell")]}
    tokens = [
        added("<mask>", lstrip=True),
        added("<s>", rstrip=True),
        added("<|im_", special=False),
        added("<|im_end|>"),
        added("It", single_word=True),
        added("e", single_word=True, special=False),
        added("WORLD", normalized=True, special=False),
        added("  ", normalized=True, special=False),
    ]
    cases["added tokens"] = {"normalizer": part("Lowercase"), "added_tokens": tokens}
    return {name: {"model": model, **case} for name, case in cases.items()}


def answer(tokenizer: Tokenizer, question: Json, pad_id: int = 0) -> Any:
    special = question.get("special_tokens", True)
    if "decode" in question:
        return tokenizer.decode(question["decode"], skip_special_tokens=not special)
    tokenizer.encode_special_tokens = question.get("plain_text", False)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    if "max_length" in question:
        tokenizer.enable_truncation(question["max_length"])
    if "encode" in question:
        return tokenizer.encode(question["encode"], add_special_tokens=special).ids
    tokenizer.enable_padding(pad_id=pad_id)
    texts = list(zip(question["first"], question["second"], strict=True)) if "second" in question else question["first"]
    rows = tokenizer.encode_batch(texts, add_special_tokens=special)
    return {
        "ids": [i for row in rows for i in row.ids],
        "mask": [i for row in rows for i in row.attention_mask],
        "type_ids": [i for row in rows for i in row.type_ids],
    }


def questions(tokenizer: Tokenizer, texts: list[str], rounds: int) -> list[Json]:
    """Encodes and decodes each text. Then, `rounds` times, some random ids and batches."""
    asked: list[Json] = []
    for text in texts:
        asked += [{"encode": text}, {"decode": answer(tokenizer, {"encode": text}), "special_tokens": False}]
    draw = random.Random(0)
    for _ in range(rounds):
        ids = draw.choices(range(draw.choice([min(300, tokenizer.get_vocab_size()), tokenizer.get_vocab_size()])), k=12)
        first, second = ([text[: draw.randrange(12)] for text in draw.choices(AWKWARD, k=3)] for _ in range(2))
        limits = {"max_length": draw.randrange(6, 16), "special_tokens": draw.random() < 0.7}
        asked += [{"decode": ids}, {"first": first, **limits}, {"first": first, "second": second, **limits}]
    if rounds:
        asked.append({"encode": AWKWARD[-1], "plain_text": True, "special_tokens": False})
    return asked


def write_fixtures() -> None:
    tests = Path(__file__).parent.parent / "tests"
    text = "\n".join([*AWKWARD, *AWKWARD[2:4] * 5])
    models: list[Json] = []  # Many cases share one, and give its place here.
    cases = []
    families = styles(text, 60)
    specs = families | single_parts()
    for name, spec in specs.items():
        tokenizer = Tokenizer.from_str(json.dumps(spec))
        if name in families:
            asked = questions(tokenizer, AWKWARD, 2)
        else:
            normalizes = name[:2] == "NF" or name.startswith(("Bert", "Lower", "StripA"))
            chosen = AWKWARD[4:6] + AWKWARD[8:9] if normalizes else [AWKWARD[2][:22] + AWKWARD[9][:22], AWKWARD[3][:14]]
            asked = questions(tokenizer, chosen + AWKWARD[-1:] * ("added_tokens" in spec), 0)
            asked = [question for question in asked if "encode" in question or "added_tokens" in spec]
        if spec["model"] not in models:
            models.append(spec["model"])
        parts = spec | {"model": models.index(spec["model"])}
        cases.append({"name": name, "parts": parts, "checks": [[q, answer(tokenizer, q)] for q in asked]})

    def lines(entries: list[Json]) -> str:
        return ",\n".join(json.dumps(entry, separators=(",", ":")) for entry in entries)

    (tests / "fixtures/tokenizers.json").write_text(
        f'{{"models":[\n{lines(models)}\n],"cases":[\n{lines(cases)}\n]}}\n'
    )

    # The vocabulary of a fuzzer's seed is small, so that mutations hit the rest.
    seeds = tests / "fuzz/corpus/tokenizer"
    seeds.mkdir(exist_ok=True)
    tiny = {token: i for i, token in enumerate(["<unk>", "[UNK]", "a", "b", "ab", "##b", SIGN, "<0xC3>", "<0xA9>"])}
    settings = {"pad_token": "<p>", "model_max_length": 8, "added_tokens_decoder": {"9": added("b1", rstrip=True)}}
    for name in ["roberta", "qwen2", "llama2", "llama2_legacy", "bert", "added tokens", "Replace", "steps after Fuse"]:
        model = specs[name]["model"] | {"vocab": tiny} | ({} if name == "bert" else {"merges": [["a", "b"]]})
        seed = [lines([specs[name] | {"model": model}]), "ab a\xe9\u0323  <s> b1 <mask>", lines([settings])]
        (seeds / name.replace(" ", "_").lower()).write_text("\0".join(seed), encoding="utf-8")


if __name__ == "__main__":
    write_fixtures()
