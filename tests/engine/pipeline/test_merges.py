"""The kernel reads and derives the same merges for a model as Python does."""

import json
import os
from random import Random
from unittest import mock

import pytest

from tests.engine.paths import on_general_path
from tokenwire.engine import LoadError, Tokenizer, _kernel, models
from tokenwire.engine._formats.merges import with_merges

VOCAB = {token: id for id, token in enumerate(['"', "\\", "é", "🍵", '"\\', "é🍵", '"\\é🍵'])}
PAIRS = [('"', "\\"), ("é", "🍵"), ('"\\', "é🍵")]


def file(merges, vocab=VOCAB, **options):
    return json.dumps({"model": {"type": "BPE", "merges": merges, "vocab": vocab}}, **options)


@pytest.mark.parametrize("options", [{}, {"ensure_ascii": False, "indent": "\t"}])
@pytest.mark.parametrize(
    "merges", [PAIRS, [*map(" ".join, PAIRS)], [" ".join(PAIRS[0]), *PAIRS[1:]]]
)
def test_listed_merges_are_read_however_they_are_written(merges, options):
    texts = (json.dumps(each, **options).encode() for each in (VOCAB, merges))
    ids = _kernel.listed_merges(next(texts), len(VOCAB), next(texts))
    assert list(ids) == [0, 1, 4, 2, 3, 5, 4, 5, 6]
    tokenizer = Tokenizer.from_json("\ufeff" + file(merges, **options))
    assert (tokenizer.model.merges, tokenizer.encode('"\\é🍵').ids) == (PAIRS, [6])


@pytest.mark.parametrize(
    "text",
    [
        file(["#version: 0.2", *PAIRS]),
        file(PAIRS).replace("\\u00e9", "é", 1),
        file(PAIRS, VOCAB | {"twin": 0}),
        file(PAIRS).replace('"vocab": {', '"vocab": {"é": 9, '),
        json.dumps({"other": PAIRS} | json.loads(file(PAIRS))),
        file([]),
    ],
)
def test_unusual_files_are_left_to_python(text):
    assert Tokenizer.from_json(text).to_json() == on_general_path(text).to_json()


@pytest.mark.parametrize("bad", ["é", "é 🍵 é", ["é", "é"], ["é", "🍵", "é"], ["é", 1], None])
def test_a_bad_merge_is_named_by_its_place(bad):
    with pytest.raises(LoadError, match=r"merges\[3\]"):
        Tokenizer.from_json(file([*PAIRS, bad]))


@pytest.mark.parametrize("seed", range(10))
def test_implied_merges_equal_those_that_python_finds(seed):
    random = Random(seed)
    words = ("".join(random.choices("a▁é\0", k=random.randint(1, 5))) for _ in range(300))
    tokens = list(dict.fromkeys(words))
    vocab = {token: id for id, token in enumerate(["<s>", *sorted(tokens)])}
    scores = {token: -random.randrange(9) for token in tokens} if seed % 2 else None
    ours = with_merges(models.BPE(vocab), tokens, scores)
    with mock.patch.dict(os.environ, TOKENWIRE_PURE_PYTHON="1"):
        theirs = with_merges(models.BPE(vocab), tokens, scores)
    assert len(ours.merges) > 50
    assert (ours, ours._merge_ids) == (theirs, theirs._merge_ids)


def test_an_escaped_space_is_a_space():
    text = file(["a _"], {"a": 0, "_": 1, "a_": 2}).replace("_", "\\u0020")
    with pytest.raises(LoadError, match="not two tokens"):
        Tokenizer.from_json(text)
