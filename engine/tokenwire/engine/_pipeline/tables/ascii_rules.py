"""Recognizing the splits for which the kernel has a shortcut on ASCII text, in split_ascii.c.

Patterns are compared by what they do to ASCII, so `\\p{L}` and `[\\p{L}\\p{M}]` count as the same.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache
from itertools import product

from tokenwire.engine._native import kernel
from tokenwire.engine._text.charset import CharSet
from tokenwire.engine._text.ops import Split
from tokenwire.engine._text.pattern import Pattern
from tokenwire.engine._text.tree import Chars, Concat, Either, Node, can_be_empty, walk

# A pattern's alternatives, in order.
_Options = tuple[Node, ...]

# The characters that the shortcut takes.
_PLAIN = "\t\n\r" + "".join(map(chr, range(0x20, 0x7F)))
_SYMBOL, _LEAD = r"[!-/:-@\[-`{-~]", r"[^\r\nA-Za-z0-9]?"
_ENDING = "(?:'[sS]|'[tT]|'[rR][eE]|'[vV][eE]|'[mM]|'[lL][lL]|'[dD])"
_SPACES = r"[\t\n\r ]+(?![!-~])|[\t\n\r ]+"
_LINES = rf"[\t\n\r ]*[\r\n]+|{_SPACES}"
_GPT2 = rf"'s|'t|'re|'ve|'m|'ll|'d| ?[A-Za-z]+| ?[0-9]+| ?{_SYMBOL}+|{_SPACES}"
_DEEPSEEK = rf"{_SYMBOL}[A-Za-z]+|[\t 0-9]?[A-Za-z]+| ?{_SYMBOL}+[\r\n]*|{_LINES}"


def ascii_rules(ops: Sequence[Split]) -> int:
    """Return the kernel's rules for splits that start on a whole text, or 0 if it has none."""
    # A pattern that matches every character gives the same pieces if its gaps are dropped.
    keeps_matches = [(op.behavior, op.invert) for op in ops] == [("Removed", True)]
    if not keeps_matches and any(op.behavior != "Isolated" for op in ops):
        return 0
    patterns = tuple(filter(None, (_options(op.pattern.tree) for op in ops)))
    # Most other splits have one alternative, and need not pay for the known ones to be parsed.
    return _known().get(patterns, 0) if patterns and len(patterns[-1]) > 1 else 0


@cache
def _known() -> dict[tuple[_Options, ...], int]:
    lines, endings = kernel.HAS_LINE_RULES, kernel.HAS_CONTRACTIONS
    capitals, groups = kernel.CUTS_AT_CAPITALS, kernel.GROUPS_DIGITS
    cased = f"{_LEAD}[A-Z]*[a-z]+@|{_LEAD}[A-Z]+[a-z]*@"
    words = {
        _parsed(f"{_ENDING}|{_LEAD}[A-Za-z]+"): endings,
        _parsed(cased.replace("@", f"{_ENDING}?")): endings | capitals,
        _parsed(cased.replace("@", "")): capitals,
    }
    numbers = {_parsed("[0-9]"): 0, _parsed("[0-9]{1,3}"): groups}
    rests = {
        _parsed(rf" ?{_SYMBOL}+[\r\n]*|{_LINES}"): 0,
        _parsed(rf" ?{_SYMBOL}+[\r\n/]*|{_LINES}"): kernel.ATTACHES_SLASHES,
    }
    known = {
        (_parsed(_GPT2),): endings,
        (_parsed("[0-9]{1,3}"), _parsed(_DEEPSEEK)): lines | groups | kernel.ISOLATES_DIGITS,
    }
    for word, number, rest in product(words, numbers, rests):
        known[(word + number + rest,)] = lines | words[word] | numbers[number] | rests[rest]
    return known


def _parsed(source: str) -> _Options:
    return _options(Pattern.regex(source).tree)


def _options(node: Node) -> _Options:
    """Return a pattern's alternatives as they are on plain text, less those for other text only."""
    if isinstance(node, Either):
        return tuple(each for option in node.options for each in _options(option))
    plain = _on_plain_text(node)
    has_chars = any(isinstance(each, Chars) and each.chars for each in walk(plain))
    return (plain,) if has_chars or can_be_empty(node) else ()


@lru_cache(maxsize=256)
def _on_plain_text(node: Node) -> Node:
    match node:
        case Chars(chars):
            return Chars(CharSet.of(filter(chars.__contains__, _PLAIN)))
        case Concat(items):
            return Concat(tuple(map(_on_plain_text, items)))
        case Either(options):
            return Either(tuple(map(_on_plain_text, options)))
    return replace(node, item=_on_plain_text(node.item))
