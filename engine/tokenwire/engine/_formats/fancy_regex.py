"""Translates a pattern from the syntax of Rust's fancy_regex to Oniguruma's.

tiktoken, tekken and format 2.0 of tokenizer.json use fancy_regex. The two dialects look alike but
differ in meaning, so a construct is copied only if it is known to mean the same in both. Flags are
applied here, and never passed on: `m` has another meaning in Oniguruma, and its `i` also matches
one letter against several, such as "ß" against "ss".
"""

import re
import string
from dataclasses import dataclass

from tokenwire.engine._errors import LoadError

_ESCAPE = r"\\[pPxuU]\{[^}]*\} | \\[pP]\w | \\x\w\w | \\u\w{4} | \\U\w{8} | \\."
_LEXEME = re.compile(
    _ESCAPE + r"| \(\?P?<\w+> | \(\?(?:<?[=!]|>|[ims-]*[:)]) | \([?*].? | \[\^?\]?"
    r"| \{(?:\d+|\d*,\d*)\}[?+]? | [?*+][?+]? | .",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_CLASS_LEXEME = re.compile(
    _ESCAPE + r"| \[:\^?\w+:\] | \[\^?\]? | -- | ~~ | [a-z]-[a-z] | [A-Z]-[A-Z] | \d-\d | .",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_SAME_ESCAPE = re.compile(r"\\(?:[AzdDsShHafnrtv]|[^\w<>])")
_FLAGS = re.compile(r"\(\?([ims]*)-?([ims]*)([:)])")

# Rust's word characters are those of Oniguruma's `[\w]`, plus the zero-width joiner and non-joiner.
_WORD = r"[\w\x{200C}\x{200D}]"
_WORD_START, _WORD_END = f"(?<!{_WORD})(?={_WORD})", f"(?<={_WORD})(?!{_WORD})"
_WORD_ESCAPES = {
    r"\w": _WORD,
    r"\W": "[^" + _WORD[1:],
    r"\b": f"(?:{_WORD_START}|{_WORD_END})",
    r"\B": f"(?!{_WORD_START}|{_WORD_END})",
    r"\<": f"(?:{_WORD_START})",
    r"\>": f"(?:{_WORD_END})",
}
_ANCHORS = ("^", "$", r"\A", r"\z", r"\b", r"\B", r"\<", r"\>")
_LOOKAROUNDS = ("(?=", "(?!", "(?<=", "(?<!")
# For each of these lexemes: the flag that affects it, and its translations with and without the
# flag.
_FLAGGED = {
    ".": ("s", r"[\s\S]", "."),
    "^": ("m", r"(?<![^\n])", r"\A"),
    "$": ("m", r"(?![^\n])", r"\z"),
}
_CASES = {c: c + c.swapcase() for c in string.ascii_letters} | {
    **dict.fromkeys("sS", "sS\N{LATIN SMALL LETTER LONG S}"),
    **dict.fromkeys("kK", "kK\N{KELVIN SIGN}"),
}


def to_oniguruma(pattern: str, path: str) -> str:
    r"""Translate a pattern to Oniguruma's syntax: `(?i:a)b$` becomes `(?:[aA])b\z`.

    Raise LoadError if there is no exact translation. `path` is the pattern's place in its file, for
    that error.
    """
    translation = _Translation()
    position = 0
    while found := (_CLASS_LEXEME if translation.classes else _LEXEME).match(pattern, position):
        if not translation.add(found[0]):
            raise LoadError(
                f"{found[0]!r}, character {position + 1} of this fancy_regex pattern, "
                f"is not supported there - at `{path}`"
            )
        position = found.end()
    return "".join(translation.parts)


@dataclass
class _Group:
    """A group that has been opened and not yet closed. The whole pattern counts as one."""

    # The index of the group's opening in `_Translation.parts`.
    start: int
    flags: set[str]
    looks_around: bool = False
    # How many atoms of the current alternative cannot match the empty text.
    solid_atoms: int = 0
    empty_alternative: bool = False


class _Translation:
    """A translation in progress, which takes a pattern one lexeme at a time.

    The private methods that take a lexeme return its translation, or None if it has no exact one.
    """

    def __init__(self) -> None:
        self.parts: list[str] = []
        # The number of open character classes.
        self.classes = 0
        self._groups = [_Group(0, set())]
        # The index in `parts` of the atom that a quantifier would repeat, or None if there is
        # nothing that may be repeated.
        self._atom: int | None = None

    @property
    def _flags(self) -> set[str]:
        return self._groups[-1].flags

    def add(self, lexeme: str) -> bool:
        """Append the translation of the next lexeme. Return False if it has none."""
        text = self._in_class(lexeme) if self.classes else self._outside_class(lexeme)
        if text is not None:
            self.parts.append(text)
        return text is not None

    def _outside_class(self, lexeme: str) -> str | None:
        if lexeme[0] in "?*+" or (lexeme[0] == "{" and len(lexeme) > 1):
            return self._repetition(lexeme)
        self._atom = None
        if lexeme[0] == "(":
            return self._open(lexeme)
        if lexeme in ("|", ")"):
            return self._end_alternative(lexeme)
        if lexeme not in _ANCHORS:
            self._solid_atom(len(self.parts))
        if lexeme[0] == "[":
            return self._in_class(lexeme)
        if lexeme in _FLAGGED:
            flag, with_flag, without_flag = _FLAGGED[lexeme]
            return with_flag if flag in self._flags else without_flag
        if "i" in self._flags and lexeme in _CASES:
            return f"[{_CASES[lexeme]}]"
        return _WORD_ESCAPES.get(lexeme) or self._item(lexeme)

    def _in_class(self, lexeme: str) -> str | None:
        if lexeme.startswith("[:") or lexeme in ("--", "~~", r"\b"):
            # POSIX classes match only ASCII in Rust, and only Rust has these operators.
            return None
        if lexeme[0] == "[":
            self.classes += 1
            return lexeme.replace("]", r"\]")
        if lexeme == "]":
            self.classes -= 1
            return lexeme
        if "i" in self._flags and lexeme[0] in _CASES:
            letters = map(chr, range(ord(lexeme[0]), ord(lexeme[-1]) + 1))
            return "".join(_CASES[letter] for letter in letters) or None
        if "i" in self._flags and lexeme == "-":
            # Any other range may include letters, whose other cases would be missed.
            return None
        return _WORD_ESCAPES[lexeme] if lexeme in (r"\w", r"\W") else self._item(lexeme)

    def _item(self, lexeme: str) -> str | None:
        if _SAME_ESCAPE.fullmatch(lexeme):
            return lexeme
        if lexeme[0] != "\\":
            cased = lexeme.lower() != lexeme.upper()
            return None if cased and "i" in self._flags else lexeme
        kind, name = lexeme[1:2], lexeme[2:].strip("{}")
        if "i" in self._flags or (not name.isidentifier() and not name.isalnum()):
            return None
        return rf"\{kind if kind in 'pP' else 'x'}{{{name}}}"

    def _open(self, lexeme: str) -> str | None:
        flags = self._flags
        if found := _FLAGS.fullmatch(lexeme):
            on, off, end = found.groups()
            flags = (flags | set(on)) - set(off)
            if end == ")":
                self._groups[-1].flags = flags
                # Inside a group, the scope of such flags depends on the kind of group.
                return "" if len(self._groups) == 1 else None
        self._groups.append(_Group(len(self.parts), flags, lexeme in _LOOKAROUNDS))
        if lexeme in (*_LOOKAROUNDS, "(?>"):
            return lexeme
        return "(?:" if lexeme[-1] in "(:>" else None

    def _end_alternative(self, lexeme: str) -> str | None:
        group = self._groups[-1]
        group.empty_alternative |= not group.solid_atoms
        group.solid_atoms = 0
        if lexeme == ")":
            if len(self._groups) == 1:
                return None
            self._groups.pop()
            if not group.empty_alternative and not group.looks_around:
                self._solid_atom(group.start)
        return lexeme

    def _solid_atom(self, start: int) -> None:
        """Record an atom that cannot match the empty text.

        Only such atoms may be repeated, because the two engines differ in how they leave a loop
        that matched nothing.
        """
        self._atom = start
        self._groups[-1].solid_atoms += 1

    def _repetition(self, lexeme: str) -> str | None:
        atom, self._atom = self._atom, None
        if atom is None:
            return None
        lexeme = lexeme.replace("{,", "{0,")
        if re.match(r"[?*]|\{0+[,}]", lexeme):
            self._groups[-1].solid_atoms -= 1
        if lexeme[0] != "{":
            return lexeme
        # `{n,m}+` is possessive in Rust, but Oniguruma would repeat the repetition.
        if lexeme[-1] == "+":
            self.parts[atom] = "(?>" + self.parts[atom]
            return lexeme[:-1] + ")"
        # `{n}?` is the same as `{n}` in Rust, but Oniguruma would make it optional.
        return lexeme if "," in lexeme else lexeme.removesuffix("?")
