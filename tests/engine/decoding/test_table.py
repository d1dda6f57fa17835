"""Memory is bounded whatever callers send, and forgetting moves changes no text."""

import gc
import random
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.engine.decoding import samples
from tests.engine.decoding.samples import BYTE_LEVEL, LLAMA, byte_chars, byte_tokens, ids_of, ours
from tests.sweeps import sampled
from tokenwire.engine._decoding import table


@pytest.mark.parametrize(
    ("decoder", "cycle"),
    [
        (BYTE_LEVEL, byte_chars(b"\xff")),
        (BYTE_LEVEL, byte_chars(b"\xf0\x9f")),
        (LLAMA, byte_tokens(b"\x80")),
        (LLAMA, byte_tokens("🍵".encode())),
        (LLAMA, ids_of("</s>")),
        (LLAMA, ids_of("a")),
        (samples.chain(samples.FUSE, samples.strip(0, 2, "a")), ids_of("a")),
        (samples.chain(samples.FUSE, samples.replace("", Regex="(?<=a)ab")), ids_of("a")),
    ],
)
def test_a_long_run_goes_round_a_few_states(decoder, cycle):
    tokenizer = ours(decoder)
    stream = tokenizer.decode_stream(stop_strings=["aaab", "��!"])
    stream.step(cycle * 10_000)
    rows = tokenizer._detokenizer._table._rows.values()
    assert stream.finish is None
    assert len(rows) < 20
    assert sum(map(len, rows)) < 20


def send_new_ids(tokenizer, n):
    tokenizer.decode(range(1000 + n * 20, 1020 + n * 20))


def send_a_huge_id(tokenizer, n):
    tokenizer.decode([(1 << 100_000) + n])


def send_a_new_config(tokenizer, n):
    stops = ["a" * 500 + str(n), "b" * 5000 + str(n)]
    tokenizer.decode_stream(stop_strings=stops, stop_ids=[-n]).step(ids_of("aa") * 5)


@pytest.mark.parametrize(
    "send", sampled([send_new_ids, send_a_huge_id, send_a_new_config], every=3)
)
def test_memory_stays_within_the_budget(send, monkeypatch):
    monkeypatch.setattr(table, "_BUDGET", 200_000)
    tokenizer, sizes = ours(LLAMA), []
    gc.collect()
    tracemalloc.start()
    try:
        for n in range(600):
            send(tokenizer, n)
            sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert max(sizes) < 300_000


def test_threads_get_exact_text_while_the_table_is_wiped_under_them(monkeypatch):
    def generate(tokenizer, seed):
        rng = random.Random(seed)
        ids = [i for _ in range(40) for i in samples.random_ids(rng, invalid=True)]
        stream = tokenizer.decode_stream(stop_strings=["a\x07", "  \x07", "🍵é"])
        return samples.streamed(stream, ids), stream.finish, tokenizer.decode(ids)

    alone, shared = ours(LLAMA), ours(LLAMA)
    expected = [generate(alone, seed) for seed in range(40)]
    monkeypatch.setattr(table, "_BUDGET", 8000)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(generate, [shared] * 40, range(40))) == expected
    finally:
        sys.setswitchinterval(interval)
