"""The kernel decodes to the same text as the transducers that define decoding."""

import copy
import random
import sys
import tracemalloc
from array import array
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.engine.decoding import samples
from tests.engine.decoding.samples import (
    BYTE_LEVEL,
    FALLBACK,
    FUSE,
    LLAMA,
    WORD_PIECE,
    byte_chars,
    byte_tokens,
    chain,
    ids_of,
    metaspace,
    ours,
    replace,
    streamed,
    strip,
)
from tests.engine.families import FAMILIES, loaded, loaded_on_general_path
from tests.engine.paths import on_general_path
from tests.sweeps import seeds, sweeping
from tokenwire.engine import InputError, Tokenizer
from tokenwire.engine._decoding.fast_path import decline_each, take_each
from tokenwire.engine._decoding.stream import DecodeStream
from tokenwire.engine._text.byte_level import BYTE_CHARS

UNMARK = replace(" ", String="▁")
COMPILED = [
    *(None, BYTE_LEVEL, FALLBACK, FUSE, LLAMA, WORD_PIECE, metaspace(), metaspace("never")),
    chain(UNMARK, FALLBACK, FUSE),
    chain(metaspace(), FALLBACK, FUSE, strip(1, 0)),
    chain(FALLBACK, metaspace()),
    chain(FALLBACK, metaspace(), FUSE, strip(2, 0)),
    chain(FALLBACK, FUSE, UNMARK, strip(1, 0)),
    chain(FALLBACK, replace(" ", Regex="▁"), FUSE, replace("", Regex="(?<!\\n)^ ")),
    chain(replace("Ġ", String="</w>"), BYTE_LEVEL, strip(2, 0, "a")),
    chain(WORD_PIECE, BYTE_LEVEL),
]
LONG = ["tea " * 4, "茶" * 30, "Ġ" * 255, BYTE_CHARS[0xE6] * 20, "z" * 3000, "▁<0x41>"]
VOCABULARY = [*samples.VOCABULARY, *LONG]
# Every length of character, the ends of each range, and every way in which one can be invalid.
EDGES = bytes.fromhex("00 20 7f 80 81 8f 90 96 9f a0 bf c0 c1 c2 df e0 e2 ed ef f0 f4 f5 ff")


def both(decoder):
    text = samples.file_text(decoder, VOCABULARY)
    return Tokenizer.from_json(text), on_general_path(text)


def is_compiled(tokenizer):
    return tokenizer._detokenizer.table is not None


def random_ids(rng):
    ids = [rng.randrange(len(VOCABULARY))]
    for _ in range(rng.randint(1, 5)):
        edges = bytes(rng.choices(EDGES, k=rng.randint(1, 5)))
        others = [rng.choice([-1, 2**31, 2**70, *range(len(VOCABULARY))[-len(LONG) :]])]
        usual = samples.random_ids(rng, invalid=True)
        ids += rng.choice([byte_tokens(edges), byte_chars(edges), others, usual, usual])
    return ids[1:] or ids


def random_config(rng, text, ids):
    """Return stop options. The strings come from the text, so some match and others nearly do."""
    starts = rng.choices(range(len(text)), k=rng.randrange(4)) if text else []
    cuts = [text[at : at + rng.choice([1, 2, 3, 5, 40])] for at in starts]
    return {
        "stop_strings": [cut + rng.choice(["", "!", "!", "\ud800"]) for cut in cuts],
        "stop_ids": rng.choice([[], [], [2**40, *rng.sample(range(600), 9), rng.choice(ids)]]),
        "include_stop": rng.random() < 0.3,
        "min_tokens": rng.choice([0, 0, 4, 99]),
    }


def check_agreement(compiled, general, rng, ids):
    skip = rng.random() < 0.5
    text = general.decode(ids, skip_special_tokens=skip)
    assert compiled.decode(ids, skip_special_tokens=skip) == text, ids
    start = rng.choice([0, 0, rng.randrange(len(ids))])
    config = random_config(rng, text, ids) | {"skip_special_tokens": skip}
    ours, theirs = (t.decode_stream(prompt_ids=ids[:start], **config) for t in (compiled, general))
    assert streamed(ours, ids[start:]) == streamed(theirs, ids[start:]), (ids, start, config)
    assert ours.finish == theirs.finish


@pytest.mark.parametrize("decoder", COMPILED, ids=str)
@pytest.mark.parametrize("seed", seeds(6, quick=1))
def test_random_ids_and_stops_give_what_the_transducers_give(decoder, seed):
    (compiled, general), rng = both(decoder), random.Random(seed)
    assert is_compiled(compiled) and not is_compiled(general)
    for id in range(-1, len(VOCABULARY) + 1):
        assert compiled.token_bytes(id) == general.token_bytes(id), id
    for _ in range(200):
        check_agreement(compiled, general, rng, random_ids(rng))


@pytest.mark.parametrize("seed", seeds(10, quick=1))
def test_any_compiled_chain_gives_what_the_transducers_give(seed):
    rng, tried = random.Random(seed), 0
    parts = [*samples.PARTS, *[FALLBACK, FUSE, UNMARK, metaspace(), strip(1, 0)] * 4]
    while tried < 15:
        decoder = chain(*rng.choices(parts, k=rng.randint(2, 4)))
        if is_compiled(ours(decoder, ["a"])):
            compiled, general = both(decoder)
            for _ in range(40):
                check_agreement(compiled, general, rng, random_ids(rng))
            tried += 1


@pytest.mark.parametrize("name", sweeping(FAMILIES, when=lambda name: name != "mistral-style"))
def test_every_id_of_a_real_tokenizer_gives_what_the_transducers_give(name):
    compiled, general, rng = loaded(name), loaded_on_general_path(name), random.Random(name)
    assert is_compiled(compiled)
    ids = rng.sample(range(compiled.vocab_size), compiled.vocab_size)
    for at in range(0, len(ids), 50):
        some = ids[at : at + 50]
        check_agreement(compiled, general, rng, some)
        assert compiled.token_bytes(some[0]) == general.token_bytes(some[0])


def test_a_decoder_that_multiplies_text_makes_no_table():
    tokenizer = ours(chain(*[replace("a" * 100, String="a")] * 5), ["a", "b"])
    assert not is_compiled(tokenizer)
    assert tokenizer.decode([1]) == "b"


@pytest.mark.parametrize("include_stop", [False, True])
def test_only_a_stop_leaves_the_kernel(include_stop, monkeypatch):
    tokenizer, declined = loaded("gpt2"), []
    stream = tokenizer.decode_stream(stop_strings=["\nUser:", " teas"], include_stop=include_stop)
    step = DecodeStream._step
    monkeypatch.setattr(DecodeStream, "_step", lambda s, id: (declined.append(id), step(s, id))[1])
    ids = tokenizer.encode_ids("Green tea 🍵\nUse 水.\n" * 500 + "User:")
    text = "".join(map(stream.step, ids))
    assert text.endswith("水.\nUser:" if include_stop else "水.")
    assert declined == [ids[-1]]


@pytest.mark.parametrize(
    "form",
    [
        *(tuple, iter, np.array, lambda ids: array("i", ids), lambda ids: array("H", ids)),
        *(lambda ids: np.array(ids, np.int32), lambda ids: np.array(ids, ">i4")),
        *(lambda ids: np.repeat(ids, 2)[::2], lambda ids: [*map(np.int64, ids)]),
    ],
)
def test_decode_takes_ids_in_any_container(form):
    assert ours(LLAMA).decode(form(ids_of("▁a", "b", "▁a"))) == "ab a"
    assert ours(LLAMA).decode(form([])) == ""


def test_a_masked_id_is_refused():
    with pytest.raises(InputError, match="integers"):
        ours(FUSE).decode(np.ma.array(ids_of("a", "b"), mask=[False, True]))


def test_a_wide_id_is_not_taken_for_its_low_bits():
    [a] = ids_of("a")
    assert ours(FUSE).decode(np.array([a, a + 2**32, a - 2**32])) == "a"
    assert ours(FUSE).token_bytes(a + 2**32) is None


def test_step_takes_its_argument_by_name_too():
    stream = ours(FUSE).decode_stream()
    assert stream.step(ids=ids_of("a")[0]) + stream.step(ids=ids_of("b")) == "ab"
    for arguments, keywords in ((), {}), ((1, 2), {}), ((), {"id": 1}), ((1,), {"ids": 1}):
        with pytest.raises(TypeError):
            stream.step(*arguments, **keywords)


@pytest.mark.parametrize("tag", [0, 10])
def test_a_step_of_many_streams_gives_what_each_would_alone(tag):
    def history(take):
        rng, seen = random.Random(tag), []
        streams = {n: tokenizer.decode_stream(stop_strings=["a" * n + "b"]) for n in range(150)}
        for _ in range(20):
            keys = rng.choices(range(160), k=300)
            ids = array("i", rng.choices([*range(-1, 40), *range(len(VOCABULARY))[-6:]], k=300))
            chosen = tuple(map(streams.get, keys))

            def alone(index, id, chosen=chosen):
                return chosen[index].step(id) if chosen[index] else ""

            seen.append(take(chosen, ids.tobytes(), alone, tag))
        return seen, [(stream.close(), stream.finish) for stream in streams.values()]

    tokenizer = ours(LLAMA, VOCABULARY)
    assert history(take_each) == history(decline_each)


def test_an_error_in_the_middle_of_a_step_passes_through():
    with pytest.raises(ZeroDivisionError):
        take_each((None, None), array("i", [1, 0]).tobytes(), lambda _, id: str(1 / id), 10)


def test_a_copy_of_a_stream_is_independent():
    tokenizer = loaded("gpt2")
    stream = tokenizer.decode_stream(stop_strings=["tea pot"])
    assert stream.step(tokenizer.encode_ids("green tea")) == "green "
    twin = copy.copy(stream)
    assert (twin.step(tokenizer.encode_ids(" pot")), twin.finish.token_count) == ("", 3)
    assert (stream.step(tokenizer.encode_ids(" cup")), stream.finish) == ("tea cup", None)
    assert copy.copy(twin).step(tokenizer.encode_ids(" cup")) == ""


@pytest.mark.parametrize("decoder", [LLAMA, samples.BPE], ids=["compiled", "general"])
def test_what_callers_send_is_not_kept(decoder):
    def send(n):
        tokenizer.decode([*range(1000 + n * 20, 1020 + n * 20), (1 << 100_000) + n])
        stops = ["a" * 500 + str(n), "b" * 5000 + str(n)]
        tokenizer.decode_stream(stop_strings=stops, stop_ids=[-n]).step(ids_of("aa") * 5)

    tokenizer = ours(decoder)
    tracemalloc.start()
    try:
        for n in range(300):
            send(n)
        assert tracemalloc.get_traced_memory()[0] < 50_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("decoder", [LLAMA, samples.BPE], ids=["compiled", "general"])
def test_threads_get_exact_text_from_one_tokenizer(decoder):
    def generate(tokenizer, seed):
        rng = random.Random(seed)
        ids = [i for _ in range(40) for i in samples.random_ids(rng, invalid=True)]
        stream = tokenizer.decode_stream(stop_strings=["a\x07", "  \x07", "🍵é"])
        return streamed(stream, ids), stream.finish, tokenizer.decode(ids)

    alone, shared = ours(decoder), ours(decoder)
    expected = [generate(alone, seed) for seed in range(20)]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(generate, [shared] * 20, range(20))) == expected
    finally:
        sys.setswitchinterval(interval)
