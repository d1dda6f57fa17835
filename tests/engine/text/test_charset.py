import random

from tokenwire.engine._text.charset import CODE_POINTS, EVERYTHING, NOTHING, CharSet, partition

# Neighbours at both ends of the code space, where ranges touch and complements begin.
CHARS = [*map(chr, range(6)), *map(chr, range(CODE_POINTS - 4, CODE_POINTS))]


def random_sets(rng, count):
    return [set(rng.sample(CHARS, rng.randint(0, len(CHARS)))) for _ in range(count)]


def test_operators_agree_with_python_sets():
    rng = random.Random(6)
    for _ in range(300):
        left, right = random_sets(rng, 2)
        a, b = CharSet.of(left), CharSet.of(right)
        assert (a | b, a & b, a - b) == tuple(
            map(CharSet.of, (left | right, left & right, left - right))
        )
        assert {char for char in CHARS if char not in ~a} == left
        assert (list(a), len(a)) == (sorted(left), len(left))


def test_ranges_are_sorted_and_merged():
    assert CharSet.from_ranges([(7, 9), (1, 5), (2, 3), (5, 6), (20, 20)]).ranges == (
        (1, 6),
        (7, 9),
    )
    assert (EVERYTHING.ranges, ~EVERYTHING) == (((0, CODE_POINTS),), NOTHING)


def test_partition_has_one_class_for_each_mix_of_sets():
    rng = random.Random(7)
    for count in range(8):
        sets = random_sets(rng, count)
        table, members = partition([CharSet.of(chars) for chars in sets])
        assert len(table) == CODE_POINTS
        probes = [*CHARS, "世"]
        for chars, classes in zip(sets, members, strict=True):
            assert {char for char in probes if ord(table[ord(char)]) in classes} == chars
        mixes = {tuple(char in chars for chars in sets) for char in probes}
        assert set(table) == set(map(chr, range(len(mixes))))
