"""The families that are built from tiktoken files are the models' own."""

import pytest

from tests.engine.families import is_left_to_sweeps, loaded
from tests.sweeps import sweeping


@pytest.mark.parametrize(
    ("name", "size", "text", "ids"),
    sweeping(
        [
            ("llama3", 128_256, "Hello world!<|eot_id|>", [128000, 9906, 1917, 0, 128009]),
            ("llama4", 202_048, "Hello world!<|eot|>", [200000, 19873, 3817, 13, 200008]),
            ("qwen", 151_646, "Hello world!你好<|im_end|>", [9707, 1879, 0, 108386, 151645]),
        ],
        when=lambda case: is_left_to_sweeps(case[0]),
    ),
)
def test_known_ids(name, size, text, ids):
    assert loaded(name).vocab_size == size
    assert loaded(name).encode(text).ids == ids


@pytest.mark.parametrize(
    ("name", "count"),
    sweeping(
        [("llama3", 280_147), ("llama4", 439_802), ("qwen", 294_166)],
        when=lambda case: is_left_to_sweeps(case[0]),
    ),
)
def test_every_way_to_join_two_tokens_is_a_merge(name, count):
    assert len(loaded(name).model.merges) == count
