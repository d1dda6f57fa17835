"""Stop strings, stop ids and `min_tokens` in a decode stream."""

import random

import pytest

from tests.engine.decoding import samples
from tests.engine.decoding.samples import (
    BYTE_LEVEL,
    FUSE,
    LLAMA,
    byte_chars,
    ids_of,
    ours,
    streamed,
)
from tokenwire.engine import AddedToken, Finish, Tokenizer, decoders, models


def run(tokens, **config):
    """Stream space-separated tokens through a decoder that only joins them."""
    vocabulary = list(dict.fromkeys(tokens.split()))
    stream = ours(FUSE, vocabulary).decode_stream(**config)
    return streamed(stream, map(vocabulary.index, tokens.split())), stream.finish


def on(stop, count):
    return Finish("stop_string", count, stop_string=stop)


@pytest.mark.parametrize(
    ("tokens", "stops", "config", "texts", "finish"),
    [
        ("there", ["re", "he"], {}, ["t", ""], on("he", 1)),
        ("abcd", ["abcd", "bc"], {}, ["a", ""], on("bc", 1)),
        ("abcd", ["c", "bc"], {}, ["ab", ""], on("c", 1)),
        ("abcd", ["bc", "c"], {}, ["a", ""], on("bc", 1)),
        ("boxes", ["ox"], {"include_stop": True}, ["box", ""], on("ox", 1)),
        ("bo xes", ["ox"], {"include_stop": True}, ["bo", "x", ""], on("ox", 2)),
        ("ST", ["STOP"], {}, ["", "ST"], Finish("closed", 1)),
        ("a a a b c", ["aab"], {}, ["", "", "a", "", "", ""], on("aab", 4)),
        ("ST OP", ["STOP"], {"min_tokens": 1}, ["", "", ""], on("STOP", 2)),
        ("STOP x", ["STOP"], {"min_tokens": 1}, ["STOP", "x", ""], Finish("closed", 2)),
        ("aa a", ["aa"], {"min_tokens": 1}, ["a", "", ""], on("aa", 2)),
        ("ab c", ["b", "abd"], {"min_tokens": 1}, ["", "abc", ""], Finish("closed", 2)),
    ],
)
def test_stop_strings(tokens, stops, config, texts, finish):
    assert run(tokens, stop_strings=stops, **config) == (texts, finish)


def test_stops_never_see_the_prompt():
    config = {"prompt_ids": [5, 0, 1, 0], "stop_strings": ["STOP"], "stop_ids": [5]}
    stream = ours(FUSE, ["ST", "OP"]).decode_stream(**config)
    assert streamed(stream, [1]) == ["OP", ""]
    assert stream.finish == Finish("closed", 1)


def test_a_special_token_stops_nothing_unless_asked():
    assert run("a </s> b") == (["a", "", "b", ""], Finish("closed", 3))


@pytest.mark.parametrize(
    ("config", "last"),
    [
        ({}, "ST"),
        ({"include_stop": True}, ""),
        ({"include_stop": True, "skip_special_tokens": False}, "</s>"),
    ],
)
def test_a_stop_id_releases_what_was_held_and_is_not_searched(config, last):
    texts, finish = run("ST </s> x", stop_strings=["STOP", "/"], stop_ids=[1], **config)
    assert texts[1:] == [last, "", ""]
    assert finish == Finish("stop_id", 2, stop_id=1)


@pytest.mark.parametrize(
    ("decoder", "ids", "text"),
    [
        (LLAMA, ids_of("a", "▁a"), "a a"),
        (samples.WORD_PIECE, ids_of("a", "b"), "a b"),
        (samples.BPE, ids_of("a</w>", "b"), "a b"),
        (samples.chain(FUSE, samples.replace("X", String="ab")), ids_of("a", "."), "a."),
        (BYTE_LEVEL, byte_chars("é".encode()), "��"),
    ],
)
def test_an_included_stop_id_follows_the_flush_in_context(decoder, ids, text):
    stream = ours(decoder).decode_stream(stop_ids=ids[-1:], include_stop=True)
    assert stream.step(ids) == text


def test_a_stop_id_within_min_tokens_is_ordinary():
    expected = ["a", "a", "", ""], Finish("stop_id", 3, stop_id=0)
    assert run("a a a", stop_ids=[0], min_tokens=2) == expected


@pytest.mark.parametrize(
    ("ending", "min_tokens", "text", "finish"),
    [
        ([], 0, "b", on("a�", 3)),
        ([], 2, "b", on("a�", 3)),
        ([], 3, "ba�", Finish("closed", 3)),
        (ids_of("</s>"), 0, "b", on("a�", 4)),
    ],
)
def test_flushed_bytes_are_searched(ending, min_tokens, text, finish):
    config = {"stop_strings": ["a�"], "stop_ids": ids_of("</s>"), "min_tokens": min_tokens}
    stream = ours(BYTE_LEVEL).decode_stream(**config)
    assert "".join(streamed(stream, byte_chars(b"ba\xe6") + ending)) == text
    assert stream.finish == finish


def test_a_character_belongs_to_the_id_that_completes_it():
    for min_tokens, text in [(2, ""), (3, "水")]:
        stream = ours(BYTE_LEVEL).decode_stream(stop_strings=["水"], min_tokens=min_tokens)
        assert stream.step(byte_chars("水".encode())) == text


def test_many_long_stops():
    stops = ["a" * 1023 + chr(ord("b") + n) for n in range(64)]
    texts, finish = run("a " * 1500 + "c", stop_strings=stops)
    assert texts == [""] * 1023 + ["a"] * 477 + ["", ""]
    assert finish == on(stops[1], 1501)


def model(pieces, ids, stop_strings, stop_ids, include_stop, min_tokens):
    """Return all the text released after 0, 1, 2... ids and after closing, and the finish."""
    text, released = "", [""]
    for count, token_id in enumerate(ids, 1):
        left = len(ids) - count + 2
        if count > min_tokens and token_id in stop_ids:
            text += pieces[token_id] * include_stop
            return released + [text] * left, Finish("stop_id", count, stop_id=token_id)
        for char in pieces[token_id]:
            text += char
            for stop in stop_strings:
                if count > min_tokens and text.endswith(stop):
                    text = text if include_stop else text.removesuffix(stop)
                    return released + [text] * left, on(stop, count)
        held = [n for stop in stop_strings for n in range(len(stop)) if text.endswith(stop[:n])]
        released.append(text if include_stop else text[: len(text) - max(held, default=0)])
    return [*released, text], Finish("closed", len(ids))


def test_any_stops_grouping_and_resume_point_follow_a_naive_model():
    pieces = ["a", "b", "水", "aa", "ab", "ba水", "abab", ""]
    tokenizer, rng, reasons = ours(FUSE, pieces), random.Random(7), set()
    for _ in range(300):
        stops = [
            "".join(rng.choices("aab水", k=rng.randint(1, 6))) for _ in range(rng.randrange(4))
        ]
        stop_ids = rng.sample(range(len(pieces)), rng.choice([0, 0, 1]))
        for _ in range(15):
            config = {"stop_strings": stops, "stop_ids": stop_ids}
            config |= {"include_stop": rng.random() < 0.3, "min_tokens": rng.choice([0, 0, 2, 6])}
            ids = rng.choices(range(len(pieces)), k=rng.randrange(12))
            released, finish = model(pieces, ids, **config)
            at = rng.choice([0, rng.randint(0, len(ids))])
            stream = tokenizer.decode_stream(resume_ids=ids[:at], **config)
            text = released[at]
            for group in samples.groups(rng, ids[at:]):
                text += stream.step(group)
                at += len(group)
                assert text == released[at], (config, ids)
            assert (text + stream.close(), stream.finish) == (released[-1], finish), (config, ids)
            reasons.add(finish.reason)
    assert reasons == {"closed", "stop_string", "stop_id"}


def test_resuming_inside_a_character_or_a_stop_loses_and_repeats_nothing():
    tokenizer, ids = ours(BYTE_LEVEL), byte_chars("水 é🍵 é!x".encode())
    config = {"prompt_ids": ids[:1], "stop_strings": [" é!"]}
    texts = streamed(tokenizer.decode_stream(**config), ids[1:])
    assert "".join(texts) == "水 é🍵"
    for at in range(len(ids)):
        stream = tokenizer.decode_stream(resume_ids=ids[1 : 1 + at], **config)
        assert (stream.finish is not None) == (at >= len(ids) - 2)
        assert streamed(stream, ids[1 + at :]) == texts[at:]
        assert stream.finish == on(" é!", len(ids) - 2)


@pytest.mark.parametrize(
    ("config", "text", "finish"),
    [
        ({}, "ab", on("<end>", 3)),
        ({"include_stop": True}, "ab", on("<end>", 3)),
        ({"skip_special_tokens": False}, "ab", on("<end>", 3)),
        ({"skip_special_tokens": False, "include_stop": True}, "ab<end>", on("<end>", 3)),
        ({"min_tokens": 3}, "aba", on("<end>", 5)),
        ({"stop_ids": [2]}, "ab", Finish("stop_id", 3, stop_id=2)),
    ],
)
def test_a_string_that_spells_a_special_token_stops_at_that_token(config, text, finish):
    model, end = models.WordLevel({"a": 0, "b": 1}), AddedToken("<end>", special=True)
    tokenizer = Tokenizer(model, decoder=decoders.Fuse(), added_tokens=[end])
    stream = tokenizer.decode_stream(stop_strings=["<end>", "bb"], **config)
    assert (stream.step([0, 1, 2, 0, 2]), stream.finish) == (text, finish)
