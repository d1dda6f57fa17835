"""Broken files of every format are refused. CI also runs these tests under the sanitizers."""

import json
import resource
import signal
import struct
from contextlib import contextmanager
from random import Random

import psutil
import pytest

from tests.engine.formats import samples
from tests.sweeps import sampled, seeds
from tokenwire.engine import InputError, LoadError, Tokenizer

TEXT = "Green  tea <s>[CLS]<|im_end|> 茶の湯 1234\n"
FORMATS = "gguf", "gguf pieces", "bpe", "unigram", "tiktoken", "tekken", "vocab.txt", "vocab.json"


@pytest.fixture(scope="module")
def contents(tmp_path_factory):
    path = tmp_path_factory.mktemp("formats") / "file"
    small = {"vocab_size": 400, "normalization_rule_name": "identity"}
    bpe, unigram = (samples.trained_pieces(model_type=kind, **small) for kind in FORMATS[2:4])
    tokens, _ = samples.small_bpe()
    return {
        "gguf": samples.bpe_gguf(path).read_bytes(),
        "gguf pieces": samples.pieces_gguf(path, "t5", unigram).read_bytes(),
        "bpe": bpe,
        "unigram": unigram,
        "tiktoken": samples.tiktoken_file(),
        "tekken": samples.tekken_file(),
        "vocab.txt": b"[PAD]\n[UNK]\n[CLS]\n[SEP]\ntea\n##pot\ngreen\n",
        "vocab.json": json.dumps({token: id for id, token in enumerate(tokens)}).encode(),
    }


def load(folder, kind, content):
    (folder / "file").write_bytes(content)
    model_type = "bert" if kind == "vocab.txt" else "gpt2"
    (folder / "config.json").write_text(json.dumps({"model_type": model_type}))
    (folder / "merges.txt").write_text("\n".join(samples.small_bpe()[1]))
    return Tokenizer.from_file(folder / "file", pattern=r"\S+" if kind == "tiktoken" else None)


@contextmanager
def capped():
    """Limit the process to one more gigabyte and minute of CPU, far more than any load needs."""

    def give_up(*_):
        raise TimeoutError

    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**30, limits[1]))
    handler = signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, 60)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, handler)
        resource.setrlimit(resource.RLIMIT_AS, limits)


def mutated(random, content):
    # Headers and settings are at the ends, and are a small part of a file.
    at = random.choice([random.randrange(len(content))] * 2 + [random.randrange(400) - 200])
    at %= len(content)
    new = random.choice([b"", b"\0", b"\xff" * 8, b"\xff\x7f", b"9" * 9, random.randbytes(1)])
    return content[:at] + new + content[at + random.choice([0, len(new), len(new), 9, 10**6]) :]


@pytest.mark.parametrize("seed", seeds(8, quick=1))
@pytest.mark.parametrize("kind", sampled(FORMATS, every=2))
def test_a_mutated_file_works_or_gets_a_load_error(tmp_path, contents, kind, seed):
    random, outcomes = Random(f"{kind}{seed}"), set()
    for _ in range(60):
        with capped():
            try:
                tokenizer = load(tmp_path, kind, mutated(random, contents[kind]))
                tokenizer.decode(tokenizer.encode(TEXT).ids)
                outcomes.add(Tokenizer.from_json(tokenizer.to_json()).vocab_size > 0)
            except LoadError as error:
                outcomes.add(str(error).startswith((f"{tmp_path}/file: ", f"{tmp_path}/merges")))
            except InputError as error:
                outcomes.add("unknown token" in str(error))
    assert outcomes == {True}


@pytest.mark.parametrize("kind", ["gguf", "bpe", "tekken", "vocab.json"])
def test_a_file_that_is_cut_short_says_so(tmp_path, contents, kind):
    for size in range(20, len(contents[kind]) - 40, 53):
        with pytest.raises(LoadError, match=r"file: .*truncated"):
            load(tmp_path, kind, contents[kind][:size])


def test_an_empty_file_says_so_even_with_a_pattern(tmp_path):
    with pytest.raises(LoadError, match="file: it is empty"):
        load(tmp_path, "tiktoken", b"\n")


def gguf_with(value):
    return b"GGUF" + struct.pack("<IQQQ", 3, 0, 1, 1) + b"k" + value


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n", "LFS pointer"),
        (b"<!DOCTYPE html><title>Sign in</title>", "web page"),
        ('{"model": {}}'.encode("utf-16"), "UTF-16"),
        (b"#version: 0.2\na b\n", "only the merges"),
        (b"Dear diary,\n", "not a tokenizer.json, GGUF"),
        (b"GGUF" + struct.pack("<IQQ", 4, 0, 0), "version is 4"),
        (b"GGUF" + struct.pack(">IQQ", 3, 0, 0), "big-endian"),
        (b"GGUF" + struct.pack("<IQQ", 3, 0, 2**60), "keys"),
        (gguf_with(struct.pack("<IIQ", 9, 8, 2**60)), "past its end"),
        (gguf_with(struct.pack("<IIQ", 9, 6, 2**32)), "over 128 MiB"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_what_is_no_tokenizer_is_named_without_being_read_whole(tmp_path, content, cause):
    with (tmp_path / "file").open("wb") as file:
        file.write(content)
        file.truncate(1 << 36)
    with capped(), pytest.raises(LoadError, match=f"file: .*{cause}"):
        Tokenizer.from_file(tmp_path / "file")


def test_a_models_settings_are_no_tokenizer(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "gpt2"}')
    with pytest.raises(LoadError, match=r"config\.json: .*no vocabulary; give its folder"):
        Tokenizer.from_file(tmp_path / "config.json")
