"""A tokenizer.json of each family. A gated one has its real pipeline and another vocabulary."""

import argparse
import inspect
import json
from functools import cache

import tokenizers

from tests.engine.texts import PROSE
from tests.hub import REPOSITORIES, tokenizer_file

_ENDINGS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_SYMBOLS = r" ?[^\s\p{L}\p{N}]+"
SPLITS = {
    "llama3": [rf"{_ENDINGS}|{_LEAD}\p{{L}}+|\p{{N}}{{1,3}}|{_SYMBOLS}[\r\n]*|{_SPACES}"],
    "qwen": [rf"{_ENDINGS}|{_LEAD}\p{{L}}+|\p{{N}}|{_SYMBOLS}[\r\n]*|{_SPACES}"],
    "o200k": [
        rf"{_LEAD}{_UPPER}*{_LOWER}+{_ENDINGS}?|{_LEAD}{_UPPER}+{_LOWER}*{_ENDINGS}?"
        rf"|\p{{N}}{{1,3}}|{_SYMBOLS}[\r\n/]*|{_SPACES}"
    ],
    "possessive": [
        rf"'(?i:[sdmt]|ll|ve|re)|{_LEAD}+\p{{L}}++|\p{{N}}{{1,3}}|{_SYMBOLS}+[\r\n]*+"
        r"|\s++$|\s*[\r\n]|\s+(?!\S)|\s"
    ],
    "deepseek": [
        r"\p{N}{1,3}",
        "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
        r"[!-/:-@\[-`{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+"
        rf"| ?[\p{{P}}\p{{S}}]+[\r\n]*|{_SPACES}",
    ],
}
FAMILIES = [*REPOSITORIES, *SPLITS, "mistral", "llama2"]


def split(pattern, behavior="Isolated", invert=False):
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": behavior, "invert": invert}


def byte_level(use_regex=False, add_prefix_space=False):
    flags = {"add_prefix_space": add_prefix_space, "trim_offsets": True, "use_regex": use_regex}
    return {"type": "ByteLevel", **flags}


@cache
def family_json(name):
    if name in REPOSITORIES:
        return tokenizer_file(name).read_text()
    if name not in SPLITS:
        return _sentencepiece(legacy=name == "llama2")
    # Whisper's vocabulary has many languages in it, and so tokens that end inside a character.
    spec = json.loads(family_json("whisper"))
    stages = [*map(split, SPLITS[name]), byte_level()]
    spec["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": stages}
    spec["normalizer"] = {"type": "NFC"} if name == "qwen" else None
    if name == "llama3":
        spec["model"]["ignore_merges"] = True
        del spec["model"]["merges"][-5000:]
    return json.dumps(spec)


def _sentencepiece(legacy):
    model = tokenizers.models.BPE(unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    tokenizer = tokenizers.Tokenizer(model)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    special = ["<unk>", "<s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=2000, special_tokens=special, show_progress=False
    )
    tokenizer.train_from_iterator([*PROSE[:3], *inspect.getsource(argparse).split("\n")], trainer)
    spec = json.loads(tokenizer.to_str())
    spec["added_tokens"] = [{**token, "normalized": legacy} for token in spec["added_tokens"][:2]]
    spec["pre_tokenizer"] |= {"prepend_scheme": "first", "split": False}
    if legacy:
        swap = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
        steps = [{"type": "Prepend", "prepend": "▁"}, swap]
        spec |= {"normalizer": {"type": "Sequence", "normalizers": steps}, "pre_tokenizer": None}
    unswap = {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}
    strip = {"type": "Strip", "content": " ", "start": 1, "stop": 0}
    steps = [unswap, {"type": "ByteFallback"}, {"type": "Fuse"}, strip]
    return json.dumps(spec | {"decoder": {"type": "Sequence", "decoders": steps}})
