"""Streams without stops: what is released, and when."""

import random
from array import array

import numpy as np
import pytest

from tests.engine.decoding import samples
from tests.engine.decoding.samples import (
    BYTE_LEVEL,
    FALLBACK,
    FUSE,
    LLAMA,
    byte_chars,
    byte_tokens,
    chain,
    ids_of,
    ours,
    replace,
    streamed,
)
from tests.engine.paths import on_general_path
from tokenwire.engine import Finish, InputError, UnsupportedError
from tokenwire.engine.unstable import Lockstep, prime


def check_stream_equals_decode(tokenizer, rng):
    ids, skip = samples.random_ids(rng, invalid=True), rng.random() < 0.5
    stream = tokenizer.decode_stream(skip_special_tokens=skip)
    text = "".join(streamed(stream, samples.groups(rng, ids)))
    assert text == tokenizer.decode(ids, skip_special_tokens=skip)
    assert stream.finish == Finish("closed", len(ids))


@pytest.mark.parametrize("decoder", samples.STREAMING, ids=str)
def test_the_joined_stream_equals_decode(decoder):
    tokenizer, rng = ours(decoder), random.Random(4)
    for _ in range(150):
        check_stream_equals_decode(tokenizer, rng)


@pytest.mark.sweep
def test_the_joined_stream_equals_decode_on_random_chains():
    rng, streaming = random.Random(5), 0
    for _ in range(200):
        tokenizer = ours(samples.random_chain(rng))
        try:
            tokenizer.decode_stream()
        except UnsupportedError:
            continue
        streaming += 1
        for _ in range(20):
            check_stream_equals_decode(tokenizer, rng)
    assert streaming > 160


@pytest.mark.parametrize(
    ("decoder", "ids", "texts"),
    [
        (BYTE_LEVEL, byte_chars("a水".encode()), ["a", "", "", "水", ""]),
        (BYTE_LEVEL, byte_chars("\ufffd".encode()), ["", "", "�", ""]),
        (BYTE_LEVEL, byte_chars(b"\x80\xff\xe6a\xe6"), ["�", "�", "", "�a", "", "�"]),
        (BYTE_LEVEL, byte_chars(b"\xed\xa0\xe0\x80\xf4\x90"), ["", "��", "", "��", "", "��", ""]),
        (LLAMA, byte_tokens(b"\n\xe2") + ids_of("▁a"), ["\n", "", "� a", ""]),
        (LLAMA, byte_tokens(b"\xf0\x9f"), ["", "", "��"]),
        (LLAMA, byte_tokens(b"\xc3") + ids_of("</s>") + byte_tokens(b"\xa9"), ["", "", "é", ""]),
        (LLAMA, ids_of("▁", "▁a"), ["", " a", ""]),
        (samples.WORD_PIECE, ids_of("a", "##a", "b", "."), ["a", "a", " b", ".", ""]),
        (samples.BPE, ids_of("a</w>", "b", "a</w>"), ["a", " b", "a", ""]),
        (samples.ctc(), ids_of("a", "a", "<pad>", "a", "|"), ["a", "", "", "a", " ", ""]),
        (chain(FUSE, replace("X", String="ab")), ids_of("aa", "b", "a"), ["a", "X", "", "a"]),
        (
            chain(FUSE, replace("X", Regex="ab?")),
            ids_of("b", "a", "b", "a"),
            ["b", "", "X", "", "X"],
        ),
        (chain(FUSE, replace("", Regex="\\A ")), ids_of(" ", "a", " "), ["", "a", " ", ""]),
        (chain(FUSE, samples.strip(0, 1)), ids_of("a", " ", " ", "b"), ["a", "", " ", " b", ""]),
    ],
)
def test_only_what_may_still_change_is_held(decoder, ids, texts):
    assert streamed(ours(decoder).decode_stream(), ids) == texts


@pytest.mark.parametrize(
    "pattern",
    [
        *("a{2,3}", "a{1,3}?b", "(?:a|ab){2}", "(?>ab|a)b", "a?", "b??", "a|", "^", "$", "\\B"),
        *(
            "(?<=a|b )a",
            "(?<!a\\b) ",
            "a(?!ab)",
            "(?=aa)",
            "(?<=a)(?=b)",
            "\\s\\z",
            "a?+a",
            "(?i)A.",
        ),
    ],
)
def test_a_short_pattern_streams_after_fuse_as_the_reference_decodes(pattern):
    decoder = chain(FUSE, replace("X", Regex=pattern))
    tokenizer, reference, rng = ours(decoder), samples.reference(decoder), random.Random(6)
    for _ in range(150):
        ids = ids_of(*rng.choices(["", "a", "b", "ab", "aa", " ", "\n", "水"], k=rng.randrange(8)))
        assert "".join(streamed(tokenizer.decode_stream(), ids)) == reference.decode(ids)


@pytest.mark.parametrize(
    "decoder",
    [
        chain(FUSE, replace("", Regex="a.*b")),
        chain(FALLBACK, samples.ctc()),
        chain(FUSE, BYTE_LEVEL),
    ],
)
def test_unbounded_hold_back_is_refused_and_decode_still_works(decoder):
    ids = ids_of("b", "a", "b", "Ġa")
    with pytest.raises(UnsupportedError, match="cannot stream"):
        ours(decoder).decode_stream()
    assert ours(decoder).decode(ids) == samples.reference(decoder).decode(ids)


@pytest.mark.parametrize(
    ("decoder", "prompt", "ids", "text"),
    [
        (LLAMA, ids_of("▁a"), ids_of("▁a"), " a"),
        (LLAMA, ids_of("▁a", *["</s>"] * 9), ids_of("▁a"), " a"),
        (LLAMA, ids_of("</s>"), ids_of("▁a"), "a"),
        (LLAMA, byte_tokens(b"\x8c\xb6"), byte_tokens("水".encode()), "水"),
        (BYTE_LEVEL, byte_chars(b"tea \xf0\x9f"), byte_chars(b"\x8d\xb5!"), "🍵!"),
        (BYTE_LEVEL, byte_chars(b"tea \xf0\x9f"), [], "�"),
        (samples.WORD_PIECE, ids_of("a"), ids_of("b"), " b"),
        (samples.BPE, ids_of("a</w>"), ids_of("b"), " b"),
        (samples.ctc(), ids_of("a"), ids_of("a", "b"), "b"),
        (chain(FUSE, samples.strip(0, 1)), ids_of("a", " "), ids_of("b"), " b"),
        (chain(FUSE, replace("X", String="aab")), ids_of("b", "aa"), ids_of("a", "."), "a."),
        (chain(FUSE, replace("X", String="aab")), ids_of("b", "aa"), [], ""),
    ],
)
def test_the_prompt_gives_context_and_no_text(decoder, prompt, ids, text):
    tokenizer = ours(decoder)
    whole, sliced = tokenizer.decode_stream(prompt_ids=prompt), tokenizer.decode_stream()
    for token_id in prompt:
        list(prime(sliced, [[token_id]]))
    for stream in (whole, sliced):
        assert "".join(streamed(stream, ids)) == text
        assert stream.finish.token_count == len(ids)


def test_text_that_a_decoder_makes_from_nothing_is_not_taken_for_a_prompt():
    tokenizer = ours(chain(FUSE, samples.ctc(delimiter="")))
    assert tokenizer.decode_stream().close() == tokenizer.decode([]) == " "


def test_unknown_and_skipped_ids_give_no_text_and_count():
    stream = ours(None).decode_stream()
    ids = [*ids_of("a", "</s>"), -200, 9999, 2**70, *ids_of("b")]
    assert streamed(stream, ids) == ["a", "", "", "", "", " b", ""]
    assert stream.finish.token_count == 6


def test_a_finished_stream_stays_as_it_finished():
    stream = ours(BYTE_LEVEL).decode_stream()
    stream.step(byte_chars(b"\xe6"))
    assert stream.finish is None
    assert [stream.close(), *streamed(stream, ids_of("a"))] == ["�", "", ""]
    assert stream.finish == Finish("closed", 1)


def test_step_takes_numpy_values():
    [a] = ids_of("a")
    steps = [np.int32(a), np.array(a), np.array([a]), np.array([a, a]), np.array([]), iter([a])]
    assert streamed(ours(FUSE).decode_stream(), steps) == ["a", "a", "a", "aa", "", "a", ""]


@pytest.mark.parametrize("bad", [1.0, "a", None, [1, 1.0], [[1]], np.float32(1), np.ones(1)])
def test_a_step_with_a_bad_id_consumes_nothing(bad):
    stream = ours(None).decode_stream()
    with pytest.raises(InputError, match="integers"):
        stream.step(bad)
    assert streamed(stream, ids_of("a")) == ["a", ""]
    assert stream.finish.token_count == 1


@pytest.mark.parametrize(
    "config",
    [
        *({"stop_strings": bad} for bad in ("STOP", ["ok", ""], [b"x"], None)),
        *({name: [1.5]} for name in ("stop_ids", "prompt_ids", "resume_ids")),
        *({"min_tokens": bad} for bad in (-1, 1.5, "2")),
        {"stop_ids": 2},
    ],
)
def test_a_bad_config_names_its_field(config):
    with pytest.raises(InputError, match=next(iter(config))):
        ours(None).decode_stream(**config)


def test_a_lockstep_applies_entries_in_order_and_points_out_the_unusual():
    tokenizer = ours(FUSE)
    streams = {7: tokenizer.decode_stream(stop_strings=["ab"]), 8: tokenizer.decode_stream()}
    keys, ids = [7, 8, 9, 7, 7, 8], ids_of("aa", "a", "a", "b", "a", "b")
    lockstep = Lockstep(map(streams.get, keys))
    assert lockstep.step(array("i", ids).tobytes()) == ["a", "a", "", "", "", "b"]
    assert (lockstep.ended, lockstep.deltas) == ([2, 3, 4], [])
    assert streams[7].finish == Finish("stop_string", 2, stop_string="ab")
    assert streams[8].finish is None


@pytest.mark.parametrize(
    ("decoder", "cycle"),
    [
        (BYTE_LEVEL, byte_chars(b"\xff")),
        (BYTE_LEVEL, byte_chars(b"\xf0\x9f")),
        (LLAMA, byte_tokens(b"\x80")),
        (LLAMA, byte_tokens("🍵".encode())),
        (LLAMA, ids_of("</s>")),
        (LLAMA, ids_of("a")),
        (chain(FUSE, samples.strip(0, 2, "a")), ids_of("a")),
        (chain(FUSE, replace("", Regex="(?<=a)ab")), ids_of("a")),
    ],
)
def test_a_long_run_cycles_through_a_few_states(decoder, cycle):
    tokenizer = on_general_path(samples.file_text(decoder))
    stream = tokenizer.decode_stream(stop_strings=["aaab", "��!"])
    stream.step(cycle * 1000)
    assert stream.finish is None
    assert tokenizer._detokenizer._feed_one.cache_info().currsize < 20
