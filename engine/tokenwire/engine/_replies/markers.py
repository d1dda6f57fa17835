r"""Compares and splits *markers*: the fixed texts that a template writes around a reply's parts.

A marker keeps the template's exact text, so that it can be forced on a model. Models are careless
about white space, so markers are compared and matched by their *atoms*, which are the tags, words
and brackets in them. `<tool_call>\n<function=` has the atoms `<tool_call>` and `<function=`.
"""

import re
from functools import lru_cache

from tokenwire.engine._text.prefixes import shared_length

# A *hole* is a placeholder in a marker for text that varies. Each is one private-use character.
CAPTURE = "\ue000"  # a word that the reader keeps, such as a call's id
WORD = "\ue001"  # a word that the reader ignores, such as a call's number
TOOL_NAME = "\ue002"  # the tool's name, where a template writes it a second time
ANYTHING = "\ue003"  # any short text without "="
ANY_TAG = "\ue004"  # a tag such as `<tools>`
ANY_END_TAG = "\ue005"  # a tag such as `</tools>` or `<|tools_end|>`
FENCE = "\ue006"  # three backticks, and perhaps the name of a language
_HOLES = "\ue000-\ue006"

HOLE = re.compile(f"[{_HOLES}]")
# A namespace is a token such as `]<]minimax[>[`, which some models write in front of every tag.
_NAMESPACE = r"(?:\]<\]\w+\[>\[)?"
TAG = re.compile(
    r"<\|(?:open|close)\|>\w+<\|sep\|>|\[/?[A-Z][A-Z_ ]+\]|◁/?\w+▷"
    rf"|{_NAMESPACE}<(?!\|open\|>|\])[^<>\n{_HOLES}]+>"
)
_OPEN_TAG = re.compile(rf"{_NAMESPACE}<(?:\|open\|>)?[^<>]*\Z")
_ALONE = rf"""{_HOLES}\[\](){{}},:;"'"""
_ATOM = re.compile(
    rf"{TAG.pattern}|(?:{_NAMESPACE}<)?[^\s<>={_ALONE}]+=?|{_NAMESPACE}<|[{_ALONE}=]|>+"
)


def atoms(marker: str) -> list[str]:
    """Split a marker into atoms: `<call> [ARGS]{` gives `<call>`, `[ARGS]` and `{`."""
    return _ATOM.findall(marker)


def joined(*markers: str) -> str:
    """Return one marker that matches these markers in turn, with any white space between them."""
    return "\n".join(marker.strip() for marker in markers if marker.strip())


def distinct(*markers: str) -> tuple[str, ...]:
    """Return the markers that have text, without those that repeat an earlier one's atoms."""
    found: dict[tuple[str, ...], str] = {}
    for each in filter(has_text, markers):
        found.setdefault(tuple(atoms(each)), each)
    return tuple(found.values())


def padding(marker: str) -> str:
    """Return the white space that a marker starts with."""
    return marker[: len(marker) - len(marker.lstrip())]


def shown(marker: str) -> str:
    """Return a marker on one line, for people to read."""
    marker = marker.replace(TOOL_NAME, "NAME").replace(ANYTHING, "...")
    return " ".join(HOLE.sub("WORD", marker).split())


def common_prefix(first: str, second: str) -> str:
    """Return the start of `first` that `second` also starts with: `<a>` for `<a>b` and `<a>c`."""
    return first[: _offset(first, shared_length(atoms(first), atoms(second)))]


def common_suffix(first: str, second: str) -> str:
    """Return the end of `first` that `second` also ends with: `<a>` for `b<a>` and `c<a>`."""
    own = atoms(first)
    return first[_offset(first, len(own) - shared_length(own[::-1], atoms(second)[::-1])) :]


def remove_prefix(marker: str, *starts: str) -> str:
    """Remove each of `starts` in turn from the marker's start, if it is there."""
    for start in map(atoms, starts):
        if atoms(marker)[: len(start)] == start:
            marker = marker[_offset(marker, len(start)) :]
    return marker


def remove_suffix(marker: str, end: str) -> str:
    """Remove `end` from the marker's end, if it is there, and keep the white space before it."""
    common = common_suffix(marker, end).lstrip()
    return marker.removesuffix(common) if atoms(common) == atoms(end) else marker


def before(marker: str, part: str) -> str:
    """Return the marker up to `part`, or the whole marker if it does not contain `part`."""
    own, wanted = atoms(marker), atoms(part)
    places = (at for at in range(len(own)) if wanted and own[at : at + len(wanted)] == wanted)
    return next((marker[: _offset(marker, at)] for at in places), marker)


def through_first_tag(marker: str) -> str:
    """Return `x<a>` for `x<a><b>`, and all of a marker that has no tag."""
    return marker[: found.end()] if (found := TAG.search(marker)) else marker


def from_last_tag(marker: str) -> str:
    """Return `<b>x` for `<a><b>x`, and all of a marker that has no tag."""
    return marker[max((found.start() for found in TAG.finditer(marker)), default=0) :]


def leading(marker: str) -> str:
    r"""Return the start of a marker, which every variant of it has and by which it is recognized.

    That is the marker through its first tag, or else through its first "=".
    `<tool_call>\n<function=` gives `<tool_call>`, `<invoke name="` gives `<invoke name=`, and
    `to=functions.` gives `to=`.
    """
    marker = through_first_tag(marker.lstrip())
    return marker if has_tag(marker) else "".join(marker.partition("=")[:2])


def open_tag(marker: str) -> str:
    """Return the tag that a marker leaves open: `<invoke name="` for `<calls><invoke name="`."""
    found = _OPEN_TAG.search(marker)
    return found[0] if found else ""


@lru_cache(maxsize=1024)
def pieces(marker: str) -> tuple[str, ...]:
    """Split a marker into the pieces that a model may leave out.

    These are its atoms, except that a hole stays with the atom before it. So `[ID]HOLE[ARGS]` has
    the pieces `[ID]HOLE` and `[ARGS]`, and `" n="HOLE">` has `"`, `n="HOLE`, `"` and `>`.
    """
    found: list[str] = []
    for atom in atoms(marker):
        is_attached = bool(found and HOLE.fullmatch(atom))
        if is_attached and found[-1] == '"' and found[1:]:
            atom = found.pop() + atom
        found.append(found.pop() + atom if is_attached else atom)
    return tuple(found)


def has_text(marker: str) -> bool:
    """Return whether a marker has more than holes and white space, which would match anywhere."""
    return bool(HOLE.sub("", marker).strip())


def has_tag(marker: str) -> bool:
    """Return whether a marker contains a whole tag, such as `<think>` or `[ARGS]`."""
    return bool(TAG.search(marker))


def starts_with_tag(marker: str) -> bool:
    """Return whether a marker starts with a whole tag, after any white space."""
    return bool(TAG.match(marker.lstrip()))


def _offset(marker: str, count: int) -> int:
    """Return where the first `count` atoms end."""
    return [0, *(found.end() for found in _ATOM.finditer(marker))][count]
