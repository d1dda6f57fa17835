import random
import struct

import pytest

from scripts.unicode_tables import charsmap
from tests.engine.text.reference import real_charsmap, words
from tokenwire.engine import LoadError
from tokenwire.engine.normalizers import Precompiled

SMALL = charsmap({"a": "é", "é": "b"})


def with_unit(data, index, unit):
    return data[: 4 + 4 * index] + struct.pack("<I", unit) + data[8 + 4 * index :]


@pytest.mark.parametrize("length", [0, 3, 4, 1000, 177_000, 180_000])
def test_a_truncated_charsmap_is_refused(length):
    with pytest.raises(LoadError, match="precompiled_charsmap"):
        Precompiled(real_charsmap()[:length])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (bytes(64), "truncated"),
        (with_unit(SMALL, 0, 1 << 30), "link"),
        (with_unit(SMALL, 256 ^ ord("a"), 1 << 30 | ord("a")), "link"),
        (with_unit(SMALL, 512, 1 << 31 | 99), "replacement is missing"),
        (with_unit(SMALL, 512, 1 << 31 | 1), "not UTF-8"),
        (SMALL + b"\xff", "not UTF-8"),
        (charsmap({"a": "b" * 2000}), "too long"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_corrupt_charsmap_is_refused(data, cause):
    with pytest.raises(LoadError, match=cause):
        Precompiled(data)


def test_a_trie_that_loops_is_refused():
    units = [0, *(byte << 10 | byte for byte in range(1, 256))]
    with pytest.raises(LoadError, match="too many paths"):
        Precompiled(struct.pack("<257I", 1024, *units))


def test_a_damaged_charsmap_is_refused_or_works():
    rng = random.Random(3)
    used = [index for index, byte in enumerate(SMALL) if byte]
    refused = 0
    for _ in range(150):
        data = bytearray(SMALL)
        data[rng.choice(used)] = rng.randrange(256)
        try:
            normalizer = Precompiled(bytes(data))
        except LoadError:
            refused += 1
        else:
            assert words(normalizer, "aé\u0301世")[0].endswith("世")
    assert 0 < refused < 150
