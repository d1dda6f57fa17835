"""The kernel's table of decoding moves, against its twin."""

import copy
from array import array
from random import Random

import pytest

from tests.engine.families import loaded
from tokenwire.engine import _kernel
from tokenwire.engine._decoding.moves import PythonMoves, PythonPlace, python_move_each

RELEASES = ["", "a", "茶" * 3 + "ab", "茶" * 4, "z" * 200, "y" * 20_000]


def history(seed, moves_kind, place_kind, move_each):
    random, seen = Random(seed), []
    rows, places = [moves_kind() for _ in range(4)], {key: place_kind() for key in range(150)}
    for place in places.values():
        place._row, place._count = rows[0], 0
    ids = [-(2**31), -1, 2**31 - 1, *range(40)]
    for _ in range(12):
        for _ in range(30):
            random.choice(rows).add(
                random.choice(ids), random.choice(RELEASES), random.choice(rows)
            )
        keys, some = random.choices(range(160), k=300), random.choices(ids, k=300)
        seen.append(
            move_each(places, keys, memoryview(array("i", some)), str, random.choice([0, 10]))
        )
        seen += places[0]._walk([*some, 2**70], str), places[0]._walk([], str)
        seen.append(places[1]._move(2**70))
        seen += [(rows.index(place._row), place._count) for place in places.values()]
        seen += map(len, rows)
        if random.random() < 0.2:
            random.choice(rows).clear()
    for row in rows:
        row.clear()
    return seen


@pytest.mark.parametrize("seed", range(5))
def test_the_kernel_moves_as_python_does(seed):
    ours = history(seed, _kernel.Moves, _kernel.Place, _kernel.move_each)
    assert ours == history(seed, PythonMoves, PythonPlace, python_move_each)


def test_an_error_in_the_middle_of_a_step_passes_through():
    with pytest.raises(ZeroDivisionError):
        _kernel.move_each({}, [1, 2], memoryview(array("i", [0, 0])), lambda at: str(1 / at), 10)
    with pytest.raises(ZeroDivisionError):
        _kernel.Place()._walk([1, 0, 2], lambda id: str(1 / id))


def test_a_copy_of_a_stream_goes_its_own_way():
    tokenizer = loaded("gpt2")
    stream = tokenizer.decode_stream(stop_strings=["tea pot"])
    assert stream.step(tokenizer.encode_ids("green tea")) == "green "
    twin = copy.copy(stream)
    assert (twin.step(tokenizer.encode_ids(" pot")), twin.finish.token_count) == ("", 3)
    assert (stream.step(tokenizer.encode_ids(" cup")), stream.finish) == ("tea cup", None)
