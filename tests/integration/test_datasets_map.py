"""Hugging Face's `datasets` maps and caches with a patched tokenizer as with an unpatched one."""

import datasets
import pytest
from datasets.fingerprint import Hasher

from tests.engine.texts import PROSE
from tests.engine.transformers.support import counting_backend_calls, load, patched_as_shipped


def tokenizing(tok):
    def tokenize(rows):
        batch = tok(rows["text"], truncation=True, max_length=64, return_offsets_mapping=True)
        batch["word_ids"] = [batch.word_ids(row) for row in range(len(rows["text"]))]
        return batch

    return tokenize


@pytest.mark.parametrize("processes", [None, 2])
def test_map_gives_the_same_rows(processes):
    data, tokenize = datasets.Dataset.from_dict({"text": PROSE * 20}), tokenizing(load("roberta"))
    expected = data.map(tokenize, batched=True).to_dict()
    with patched_as_shipped(), counting_backend_calls() as backend_calls:
        # The workers are forked from a process that has an engine.
        tokenize({"text": PROSE * 20})
        backend_calls.side_effect = AssertionError("the backend was asked to encode")
        assert data.map(tokenize, batched=True, num_proc=processes).to_dict() == expected


def test_the_fingerprint_depends_on_neither_the_patch_nor_use():
    tokenize = tokenizing(load("bert"))
    expected = Hasher.hash(tokenize)
    with patched_as_shipped():
        assert Hasher.hash(tokenize) == expected
        tokenize({"text": PROSE})
        assert Hasher.hash(tokenize) == expected
