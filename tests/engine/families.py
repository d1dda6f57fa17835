"""A tokenizer.json of each family.

Those in `REPOSITORIES` are the published files. Llama 3, Llama 4 and Qwen are built from their
makers' vocabularies. The rest are stand-ins, with a real pipeline on another vocabulary: those
named `-split` have Whisper's, and those named `-style` have a small one that is trained here.
"""

import argparse
import inspect
import json
from functools import cache

import tokenizers

from tests.engine import tiktoken_files
from tests.engine.paths import on_general_path
from tests.engine.texts import PROSE
from tests.hub import REPOSITORIES, tokenizer_file
from tokenwire.engine import Tokenizer

_ENDINGS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_SYMBOLS = r" ?[^\s\p{L}\p{N}]+"
SPLITS = {
    "llama3": [rf"{_ENDINGS}|{_LEAD}\p{{L}}+|\p{{N}}{{1,3}}|{_SYMBOLS}[\r\n]*|{_SPACES}"],
    "qwen": [rf"{_ENDINGS}|{_LEAD}\p{{L}}+|\p{{N}}|{_SYMBOLS}[\r\n]*|{_SPACES}"],
    "llama4": [
        rf"{_LEAD}{_UPPER}*{_LOWER}+{_ENDINGS}?|{_LEAD}{_UPPER}+{_LOWER}*{_ENDINGS}?"
        rf"|\p{{N}}{{1,3}}|{_SYMBOLS}[\r\n/]*|{_SPACES}"
    ],
    "possessive-split": [
        rf"'(?i:[sdmt]|ll|ve|re)|{_LEAD}+\p{{L}}++|\p{{N}}{{1,3}}|{_SYMBOLS}+[\r\n]*+"
        r"|\s++$|\s*[\r\n]|\s+(?!\S)|\s"
    ],
    "thousands-split": [
        r"\d{1,3}(?=(?:\d{3})*\b)",
        rf"{_LEAD}\p{{L}}+|\p{{N}}+|{_SYMBOLS}|{_SPACES}",
    ],
    "deepseek-split": [
        r"\p{N}{1,3}",
        "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
        # Spelt as DeepSeek's file has it, since a peer may know a pattern only by its text.
        r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|"""
        "[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*|"
        "\\s*[\r\n]+|\\s+(?!\\S)|\\s+",
    ],
}
FAMILIES = [*REPOSITORIES, *SPLITS, "mistral-style", "llama2-style"]


def is_left_to_sweeps(name):
    """Whether a family takes seconds to load, or differs little from one that `make test` runs."""
    large = "llama4", "qwen", "xlm-roberta", "bert-multilingual"
    return name in (*large, "whisper", "possessive-split", "thousands-split", "llama2-style")


# How many special tokens follow the vocabulary, and the places of those that a text chat uses.
# The others are given reserved names, which need not be the ones that their makers gave them.
_BEGIN = "<|begin_of_text|>"
_LLAMA = {0: _BEGIN, 1: "<|end_of_text|>"}
_LLAMA3 = {6: "<|start_header_id|>", 7: "<|end_header_id|>", 8: "<|eom_id|>", 9: "<|eot_id|>"}
_LLAMA4 = {5: "<|header_start|>", 6: "<|header_end|>", 7: "<|eom|>", 8: "<|eot|>"}
_SPECIAL = {
    "llama3": (256, _LLAMA | _LLAMA3),
    "llama4": (2048, _LLAMA | _LLAMA4),
    "qwen": (3, {0: "<|endoftext|>", 1: "<|im_start|>", 2: "<|im_end|>"}),
}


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
        return _sentencepiece(legacy=name == "llama2-style")
    # Whisper's vocabulary has many languages in it, and so tokens that end inside a character.
    spec = _tiktoken(name) if name in tiktoken_files.FILES else json.loads(family_json("whisper"))
    stages = [*map(split, SPLITS[name]), byte_level()]
    return json.dumps(spec | {"pre_tokenizer": {"type": "Sequence", "pretokenizers": stages}})


# Loading costs more than most tests do, so tests share these three and must not change them.


@cache
def loaded(name):
    return Tokenizer.from_json(family_json(name))


@cache
def loaded_on_general_path(name):
    return on_general_path(family_json(name))


@cache
def loaded_in_reference(name):
    return tokenizers.Tokenizer.from_str(family_json(name))


def _tiktoken(name):
    count, named = _SPECIAL[name]
    special = [named.get(n, f"<|reserved_special_token_{n}|>") for n in range(count)]
    model = {"type": "BPE", **tiktoken_files.vocab_and_merges(name)}
    first = len(model["vocab"])
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    spec = {
        "version": "1.0",
        "added_tokens": [
            {"id": id, "content": content, "special": True, **flags}
            for id, content in enumerate(special, first)
        ],
        "post_processor": byte_level() | {"trim_offsets": False},
        "decoder": byte_level(),
    }
    if name == "qwen":
        return spec | {"normalizer": {"type": "NFC"}, "model": model}
    template = tokenizers.processors.TemplateProcessing(
        f"{_BEGIN} $A", f"{_BEGIN} $A {_BEGIN}:1 $B:1", [(_BEGIN, first)]
    )
    steps = [spec["post_processor"], json.loads(template.__getstate__())]
    return spec | {
        "post_processor": {"type": "Sequence", "processors": steps},
        "model": model | {"ignore_merges": True},
    }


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
