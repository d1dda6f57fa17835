"""Says a pattern of Rust's fancy_regex, as tiktoken and format 2.0 have, in Oniguruma's syntax.

The dialects share most of their spelling and differ quietly in meaning, so only what is known to
mean the same is copied. Flags are applied here and none is passed on: `m` is another flag in
Oniguruma, and its `i` also matches one letter against several ("ß" and "ss").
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

# Rust's word characters are those of Oniguruma's bracketed \w, and the two joiners.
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
# A lexeme's flag, its meaning with that flag, and its meaning without.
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
    """The same pattern in the other dialect. `path` is its place in the file, for errors."""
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
    start: int  # Its first part.
    flags: set[str]
    looks_around: bool = False
    solid_atoms: int = 0  # Those of the current alternative that cannot match the empty text.
    empty_alternative: bool = False


class _Translation:
    """Each method gives a lexeme's translation, or None if it has no exact one."""

    def __init__(self) -> None:
        self.parts: list[str] = []
        self.classes = 0  # How many are open.
        self._groups = [_Group(0, set())]
        # What a repetition here would repeat: its first part, if it can be repeated at all.
        self._atom: int | None = None

    @property
    def _flags(self) -> set[str]:
        return self._groups[-1].flags

    def add(self, lexeme: str) -> bool:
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
            return None  # POSIX classes are ASCII only in Rust, and only Rust has these operators.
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
            return None  # Any other range may take in letters.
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
                # Inside a group, how far such flags reach depends on the kind of group.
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
        """Only these may be repeated: the engines leave a loop that matched nothing differently."""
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
        if lexeme[-1] == "+":  # Possessive, where Oniguruma would repeat the repetition.
            self.parts[atom] = "(?>" + self.parts[atom]
            return lexeme[:-1] + ")"
        # A lazy {n} is {n}, where Oniguruma would make it optional.
        return lexeme if "," in lexeme else lexeme.removesuffix("?")
