"""Compiles each kind of `Rewrite` to the tables that engine/kernel/rewrite.c runs."""

from array import array
from collections.abc import Mapping
from functools import cache, lru_cache

from tokenwire.engine._native import kernel
from tokenwire.engine._packing import Strings, bits_by_code_point, padded, strings
from tokenwire.engine._text import graphemes
from tokenwire.engine._text.charset import CODE_POINTS, NOTHING, CharSet, partition
from tokenwire.engine._text.charsmap import Charsmap
from tokenwire.engine._text.forms import NormalForm, combining_classes, compositions
from tokenwire.engine._text.ops import Rewrite
from tokenwire.engine._text.rewrites import CharMap

_CHAR_BITS = 21


@lru_cache(maxsize=16)
def rewrite_tables(op: Rewrite) -> tuple[int, tuple[object, ...]]:
    """Return the kernel's constant for this kind of rewrite, and the rewrite's tables."""
    if isinstance(op, CharMap):
        return kernel.CHAR_MAP, (_traits(op, op.padded), _by_code_point(op.replacements))
    if isinstance(op, NormalForm):
        tables = _by_code_point(op.decompositions), _combining_classes()
        return kernel.NORMAL_FORM, (_traits(op), *tables, _compositions() if op.composes else b"")
    assert isinstance(op, Charsmap)
    classes, moves = _grapheme_automaton()
    keys, values = (strings(list(texts)) for texts in (op.rules, op.rules.values()))
    return kernel.CHARSMAP, (_traits(op), values, classes, b"", keys, moves)


def _traits(op: Rewrite, spaced_out: CharSet = NOTHING) -> bytes:
    """Return a byte of flags for each code point. CUT marks those that the rewrite must look at."""
    return bits_by_code_point(
        {
            kernel.CUT: op.changed | op.binds_previous | op.binds_next,
            kernel.BINDS_PREVIOUS: op.binds_previous,
            kernel.BINDS_NEXT: op.binds_next,
            kernel.PADDED: spaced_out,
        }
    )


def _by_code_point(texts: Mapping[str, str]) -> Strings:
    """Return the replacement of each code point, up to the last one that has a replacement."""
    joined, offsets = bytearray(), array("I", [0])
    for char in sorted(texts):
        if gap := ord(char) + 1 - len(offsets):
            offsets += offsets[-1:] * gap
        joined += texts[char].encode()
        offsets.append(len(joined))
    return Strings(padded(bytes(joined)), offsets.tobytes())


@cache
def _combining_classes() -> bytes:
    table = bytearray(CODE_POINTS)
    for char, number in combining_classes().items():
        table[ord(char)] = number
    return bytes(table)


@cache
def _compositions() -> bytes:
    """Return the sorted compositions, each packed as two characters and their composite."""
    entries = (
        (ord(first) << _CHAR_BITS | ord(second)) << _CHAR_BITS | ord(composite)
        for (first, second), composite in compositions().items()
    )
    return array("Q", sorted(entries)).tobytes()


@cache
def _grapheme_automaton() -> tuple[bytes, bytes]:
    """Return each code point's grapheme class, and the transitions by state and class."""
    table, _ = partition(graphemes.classes())
    classes, moves = table.encode("latin-1"), bytearray(256 * len(graphemes.GraphemeState))
    for kind in range(256):
        if (code := classes.find(kind)) < 0:
            break
        for ending in graphemes.GraphemeState:
            joins, then = graphemes.step(ending, chr(code))
            moves[ending << 8 | kind] = then | (0 if joins else kernel.NEW_GRAPHEME)
    return classes, bytes(moves)
