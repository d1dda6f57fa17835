"""The kernel reads passages of a reply for the reader, and must release just what that would."""

import json
import random
import sys
from array import array
from functools import cache
from unittest import mock

import pytest

from tests.engine.chat.support import call
from tests.engine.paths import copy_on_general_path
from tests.engine.replies.support import (
    EOS,
    TOOLS,
    calls_made,
    hermes,
    ids_of,
    joined,
    meaning,
    model,
    prompt_of,
    read,
    stepped,
)
from tests.engine.replies.test_properties import (
    NO_REASONING,
    WORDS,
    mangled,
    turn,
    written,
)
from tests.sweeps import sampled, seeds
from tokenwire.engine import ChatDelta
from tokenwire.engine._replies.reader import ReplyReader
from tokenwire.engine.unstable import REASONING, Lockstep, size_of

# Real tokens start and end anywhere: inside a marker, an escape or a run of white space.
PIECES = ["\n</", '",', '"}', ' "', "\\n", "\\\\", '\\"', "a\\", "\\u00", "e9", ">\n", "\n\n", " <"]
PIECES += ["tea", " \n", "``", "')", "param", "  ", "é\u3000", "N\nE", "ND ", "x" * 700]
ODD = ["\\u00e9", "\\u12", "\\q", "\\'", "\x00", "\x1f", "\x7f", "\r\n", "\u3000", "\x85", "```"]
ODD += ["\\n", '\\"', "<think>", "\n</think>", "\n</parameter>", "x" * 700, " " * 700, *PIECES]
OPEN_STRING = '<tool_call>{"name": "brew", "arguments": {"leaf": "'
CODE = 'def brew(leaf):\n    """Steep it."""\n\treturn "茶 🍵\\n" + leaf\n\n' * 100


@cache
def both(name):
    compiled = model(name).add_tokens(PIECES)
    return compiled, copy_on_general_path(compiled)


def check_agreement(name, ids, **config):
    ours, theirs = (each.decode_chat_stream(tools=TOOLS, **config) for each in both(name))
    for at, id in enumerate(ids):
        assert ours.step(id) == theirs.step(id), (both(name)[0].decode(ids[: at + 1]), config)
    assert (ours.close(), ours.finish) == (theirs.close(), theirs.finish)


@pytest.mark.parametrize("name", sampled(EOS, every=3))
@pytest.mark.parametrize("seed", seeds(5, quick=1))
def test_each_id_releases_what_the_reader_alone_would(name, seed):
    rng, tokenizer = random.Random(f"{name} {seed}"), both(name)[0]
    for _ in range(25):
        prompt, ids, _ = turn(name, rng)
        text = model(name).decode(ids, skip_special_tokens=False)
        words = rng.choice([WORDS, WORDS + ODD, ["a", "tea ", "\\n", "\n", *PIECES[:3]]])
        for at in sorted(rng.choices(range(len(text)), k=rng.randrange(4)), reverse=True):
            text = text[:at] + "".join(rng.choices(words, k=12)) + text[at:]
        ids = ids_of(tokenizer, text)
        ids = mangled(ids, rng, tokenizer.vocab_size) if rng.random() < 0.3 else ids
        start = rng.choice([0, 0, rng.randrange(len(ids) + 1)])
        check_agreement(
            name,
            ids[start:],
            prompt_ids=prompt + ids[:start],
            stop_strings=rng.choice([[], ["END", "\n\n"], ["a 🍵!", "  \nEN", " <b>="]]),
            include_stop=rng.random() < 0.3,
            min_tokens=rng.choice([0, 0, 30]),
            skip_special_tokens=rng.random() < 0.7,
            return_parts=rng.random() < 0.5,
        )


def test_the_kernel_knows_white_space_as_python_does():
    compiled = both("qwen3")[0]
    spaces = [chr(code) for code in range(sys.maxunicode + 1) if chr(code).isspace()]
    near = {chr(ord(space) + step) for space in spaces for step in (-1, 0, 1)}
    check_agreement("qwen3", ids_of(compiled, "".join(f"ab{char}" for char in sorted(near))))


@pytest.mark.parametrize("name", sampled(EOS, every=3))
@pytest.mark.parametrize("return_parts", [False, True])
def test_the_reader_sees_few_ids_of_long_texts(name, return_parts):
    tokenizer, body = model(name), CODE.replace('"', "") if "lfm" in name else CODE
    reasoning = None if name in NO_REASONING else CODE.strip()
    message = {"role": "assistant", "content": "", "reasoning_content": reasoning}
    calls = {"tool_calls": [call({"body": body}, name="write")]}
    for reply in message | calls, message | {"content": CODE.strip()}:
        prompt, text = written(name, reply)
        ids = ids_of(tokenizer, text)
        stream = tokenizer.decode_chat_stream(
            prompt_ids=prompt, tools=TOOLS, stop_strings=["\n\nUser"], return_parts=return_parts
        )
        with mock.patch.object(
            ReplyReader, "feed", autospec=True, side_effect=ReplyReader.feed
        ) as feed:
            content, _, found = joined(stepped(stream, ids))
        assert feed.call_count < 200 < len(ids) / 20
        assert content == reply["content"]
        assert [json.loads(each[2]) for each in found] == [{"body": body}] * (not content)


@pytest.mark.parametrize(
    ("start", "unit"), [("", "a"), *((OPEN_STRING, unit) for unit in ("\t", '\\"\\n\n'))]
)
def test_catching_up_with_the_kernel_is_little_work(start, unit):
    tokenizer = model("qwen3")
    stream = tokenizer.decode_chat_stream(tools=TOOLS, stop_strings=["ab" + "c" * 1000])
    stream.step(ids_of(tokenizer, start + "xx"))
    assert max(calls_made(stream, id) for id in ids_of(tokenizer, unit * 3000)) < 1000


@pytest.mark.parametrize("quote", ["'", '"'])
def test_a_string_keeps_its_meaning_however_its_escapes_and_raw_characters_mix(quote):
    rng, other = random.Random(quote), "'\"".replace(quote, "")
    meanings = {"\\\\": "\\", "\\n": "\n", '\\"': '"', "\\u00e9": "é", "\t": "\t", "n": "n"}
    meanings[other] = other
    for _ in range(100):
        pieces = ["n", *rng.choices(list(meanings), k=12)]
        text = hermes("brew", f'{{"leaf": {quote}{"".join(pieces)}{quote}}}')
        expected = {"leaf": "".join(map(meanings.get, pieces))}
        for tokenizer in both("qwen3"):
            assert meaning(read(tokenizer, text))[2] == [("brew", expected)]


def test_a_step_of_many_streams_labels_reasoning_and_arguments():
    tokenizer = model("qwen3")
    starts = "Tea", "<think>Hm", '<tool_call>{"name": "brew", "arguments": {"leaf": "Kee'
    config = {"tools": TOOLS, "prompt_ids": prompt_of(tokenizer)}
    streams = [
        tokenizer.decode_chat_stream(resume_ids=ids_of(tokenizer, start), **config)
        for start in starts
    ]
    lockstep = Lockstep(streams * 2)
    releases = lockstep.step(array("i", ids_of(tokenizer, 'a\t\t ""')).tobytes())
    assert releases[:5] == ["a", "", (0, "\\t"), "", (REASONING, '\t"')]
    assert (type(releases[5]), lockstep.ended, lockstep.deltas) == (ChatDelta, [], [5])


def test_a_call_is_counted_as_kept_while_the_kernel_reads_it():
    tokenizer = model("qwen3")
    stream = tokenizer.decode_chat_stream(tools=TOOLS)
    stream.step(ids_of(tokenizer, OPEN_STRING))
    for size in range(1000, 30_000, 1000):
        stream.step(ids_of(tokenizer, "x" * 1000))
        assert size_of(stream) > 4 * size
