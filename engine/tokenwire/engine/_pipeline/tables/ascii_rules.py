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

# The alternatives of a pattern, in order.
_Options = tuple[Node, ...]

# The characters that the shortcut handles. Text made only of these is called simple.
_SIMPLE = "\t\n\r" + "".join(map(chr, range(0x20, 0x7F)))
_SYMBOL, _LEAD = r"[!-/:-@\[-`{-~]", r"[^\r\nA-Za-z0-9]?"
_CONTRACTION = "(?:'[sS]|'[tT]|'[rR][eE]|'[vV][eE]|'[mM]|'[lL][lL]|'[dD])"
_CASED_WORDS = _LEAD + "[A-Z]*[a-z]+{end}|" + _LEAD + "[A-Z]+[a-z]*{end}"
_SPACES = r"[\t\n\r ]+(?![!-~])|[\t\n\r ]+"
_LINES = rf"[\t\n\r ]*[\r\n]+|{_SPACES}"
_GPT2 = rf"'s|'t|'re|'ve|'m|'ll|'d| ?[A-Za-z]+| ?[0-9]+| ?{_SYMBOL}+|{_SPACES}"
_DEEPSEEK = rf"{_SYMBOL}[A-Za-z]+|[\t 0-9]?[A-Za-z]+| ?{_SYMBOL}+[\r\n]*|{_LINES}"


def ascii_rules(ops: Sequence[Split]) -> int:
    """Return the kernel's flags for a series of splits, or 0 if it has no shortcut for them.

    The series must start with the first split of the pipeline, whose input is a whole text.
    """
    # The known patterns match every character, so keeping only the matches is the same as isolating
    # them.
    keeps_matches = [(op.behavior, op.invert) for op in ops] == [("Removed", True)]
    if not keeps_matches and any(op.behavior != "Isolated" for op in ops):
        return 0
    patterns = tuple(filter(None, (_options(op.pattern.tree) for op in ops)))
    # Most other splits have one alternative. Ruling them out first avoids parsing the known
    # patterns.
    return _known().get(patterns, 0) if patterns and len(patterns[-1]) > 1 else 0


@cache
def _known() -> dict[tuple[_Options, ...], int]:
    """Return the kernel's flags for each known series of patterns."""
    llama3, contractions = kernel.IS_LIKE_LLAMA3, kernel.HAS_CONTRACTIONS
    capitals, groups = kernel.CUTS_AT_CAPITALS, kernel.GROUPS_DIGITS
    # A pattern like Llama 3's joins one form of words, one of numbers and one of symbols.
    words = {
        _parsed(f"{_CONTRACTION}|{_LEAD}[A-Za-z]+"): contractions,
        _parsed(_CASED_WORDS.format(end=f"{_CONTRACTION}?")): contractions | capitals,
        _parsed(_CASED_WORDS.format(end="")): capitals,
    }
    numbers = {_parsed("[0-9]"): 0, _parsed("[0-9]{1,3}"): groups}
    symbols = {
        _parsed(rf" ?{_SYMBOL}+[\r\n]*|{_LINES}"): 0,
        _parsed(rf" ?{_SYMBOL}+[\r\n/]*|{_LINES}"): kernel.ATTACHES_SLASHES,
    }
    known = {
        (_parsed(_GPT2),): contractions,
        (_parsed("[0-9]{1,3}"), _parsed(_DEEPSEEK)): llama3 | groups | kernel.ISOLATES_DIGITS,
    }
    for word, number, symbol in product(words, numbers, symbols):
        known[(word + number + symbol,)] = llama3 | words[word] | numbers[number] | symbols[symbol]
    return known


def _parsed(source: str) -> _Options:
    return _options(Pattern.regex(source).tree)


def _options(node: Node) -> _Options:
    """Return a pattern's alternatives for simple text, leaving out any that need other text."""
    if isinstance(node, Either):
        return tuple(each for option in node.options for each in _options(option))
    simple = _on_simple_text(node)
    has_chars = any(isinstance(each, Chars) and each.chars for each in walk(simple))
    return (simple,) if has_chars or can_be_empty(node) else ()


@lru_cache(maxsize=256)
def _on_simple_text(node: Node) -> Node:
    """Return the pattern with each of its character sets reduced to the simple characters."""
    match node:
        case Chars(chars):
            return Chars(CharSet.of(filter(chars.__contains__, _SIMPLE)))
        case Concat(items):
            return Concat(tuple(map(_on_simple_text, items)))
        case Either(options):
            return Either(tuple(map(_on_simple_text, options)))
    return replace(node, item=_on_simple_text(node.item))
