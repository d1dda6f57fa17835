"""The kernel's caches and buffers are bounded, whatever text comes."""

from random import Random

import psutil
import pytest

from tests.engine.families import family_json
from tokenwire.engine import Tokenizer

MEGABYTE = 10**6
# Random bytes become words of about eight letters, which hardly ever come twice.
LETTERS = (b"    abcdefghijklmnopqrstuvwxyzAE" * 8)[:256]


@pytest.mark.parametrize(("name", "megabytes"), [("llama3", 1000), ("bert", 100), ("t5", 100)])
def test_memory_stays_flat_over_words_that_never_repeat(name, megabytes):
    tokenizer, random = Tokenizer.from_json(family_json(name)), Random(0)
    process, sizes = psutil.Process(), []
    for _ in range(megabytes):
        text = random.randbytes(MEGABYTE).translate(LETTERS).decode()
        assert len(tokenizer.encode_ids(text)) > MEGABYTE // 10
        assert tokenizer.encode(text[:2000] + " 茶e\u0301").offsets
        sizes.append(process.memory_info().rss)
    assert max(sizes[20:]) < max(sizes[:20]) + 8 * MEGABYTE
