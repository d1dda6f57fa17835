"""Parses the structure of a pattern: alternatives, groups, repeats and anchors."""

from dataclasses import dataclass, replace
from functools import cache

from tokenwire.engine._text.charset import CharSet
from tokenwire.engine._text.oniguruma.classes import brackets, escaped_char, escaped_class
from tokenwire.engine._text.oniguruma.scanner import Scanner
from tokenwire.engine._text.tree import (
    ANY,
    TEXT_END,
    TEXT_START,
    Atomic,
    Chars,
    Look,
    Node,
    Repeat,
    can_be_empty,
    children,
    concat,
    either,
    walk,
)
from tokenwire.engine._text.unicode import charset, folds, long_folds

MAX_LENGTH = 20_000
MAX_COUNT = 100_000

_NEWLINE = Chars(CharSet.of("\n"))
_NOT_NEWLINE = Chars(~_NEWLINE.chars)
_LINE_END = Look(_NOT_NEWLINE, ahead=True, negated=True)
# No line starts after a newline that ends the text.
_LINE_START = concat(
    Look(_NOT_NEWLINE, ahead=False, negated=True), either(Look(ANY, ahead=True), TEXT_START)
)
_ESCAPES: dict[str, Node] = {
    "A": TEXT_START,
    "z": TEXT_END,
    "Z": Look(concat(Repeat(_NEWLINE, 0, 1), TEXT_END), ahead=True),
    "N": _NOT_NEWLINE,
    "O": ANY,
    "R": Atomic(
        either(
            concat(Chars(CharSet.of("\r")), _NEWLINE),
            Chars(CharSet.of("\n\v\f\r\x85\u2028\u2029")),
        )
    ),
}
_SIGNS = {"?": (0, 1), "*": (0, None), "+": (1, None)}
_REFUSED_GROUPS = {
    "?(": "a conditional",
    "?~": "an absent operator",
    "?#": "a comment",
    "?{": "a callout",
    "*": "a callout",
    "?": "an unknown kind of group",
}


def parse(source: str) -> Node:
    """Return the tree of an Oniguruma pattern, or raise a LoadError that names what is refused."""
    scanner = Scanner(source)
    if len(source) > MAX_LENGTH:
        scanner.refuse(f"over {MAX_LENGTH} characters")
    tree = _Parser(scanner).alternatives(_Scope())
    if not scanner.at_end():
        scanner.refuse("an unmatched )")
    if _unrolled_size(tree) > MAX_COUNT:
        scanner.refuse(f"repeats that multiply to over {MAX_COUNT}")
    return tree


@dataclass(frozen=True)
class _Scope:
    """The nesting depth, and the options that are in force at some point of a pattern."""

    depth: int = 0
    ignore_case: bool = False
    dot_takes_newline: bool = False


class _Parser:
    """A recursive-descent parser, whose methods each consume one construct from the scanner."""

    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner
        # The last few consecutive literals that ignore case. They are kept to detect a text such as
        # "ss", which would also match "ß".
        self._caseless = ""

    def alternatives(self, scope: _Scope) -> Node:
        """Parse options that are separated by `|`, up to a `)` or the end of the pattern."""
        self._scanner.check_depth(scope.depth)
        options = [self._sequence(scope)]
        while self._scanner.take("|"):
            self._caseless = ""
            options.append(self._sequence(scope))
        return either(*options)

    def _sequence(self, scope: _Scope) -> Node:
        items = []
        while not (self._scanner.at_end() or self._scanner.sees("|", ")")):
            if found := self._scanner.match(r"\(\?([a-zA-Z-]+)\)"):
                # An option applies up to the end of its group, so `a(?i)b|c` is `a(?i:b|c)`.
                items.append(self.alternatives(self._inner(scope, found[1])))
            else:
                items.append(self._repeated(self._atom(scope), scope.depth))
        return concat(*items)

    def _inner(self, scope: _Scope, options: str = "") -> _Scope:
        """Return the scope inside a group that has options such as "i" or "m-i"."""
        if unknown := options.strip("im-"):
            self._scanner.refuse(f"the option (?{unknown[0]})")
        on, _, off = options.partition("-")
        return replace(
            scope,
            depth=scope.depth + 1,
            ignore_case=(scope.ignore_case or "i" in on) and "i" not in off,
            dot_takes_newline=(scope.dot_takes_newline or "m" in on) and "m" not in off,
        )

    def _atom(self, scope: _Scope) -> Node:
        scanner = self._scanner
        if scanner.take("("):
            group = self._group(scope)
            if not scanner.take(")"):
                scanner.refuse("an unclosed (")
            return group
        if self._quantifier(ANY) is not None:
            scanner.refuse("a repeat of nothing")
        escaped = scanner.take("\\")
        node = self._escape() if escaped else self._operator(scope)
        if node is not None:
            self._caseless = ""
            return node
        return self._literal(escaped_char(scanner) if escaped else scanner.next(), scope)

    def _operator(self, scope: _Scope) -> Node | None:
        scanner = self._scanner
        if scanner.take("["):
            return Chars(brackets(scanner, scope.depth, ignore_case=scope.ignore_case))
        if scanner.take("."):
            return ANY if scope.dot_takes_newline else _NOT_NEWLINE
        if scanner.take("^"):
            return _LINE_START
        return _LINE_END if scanner.take("$") else None

    def _escape(self) -> Node | None:
        if found := self._scanner.match(f"[{''.join(_ESCAPES)}]"):
            return _ESCAPES[found[0]]
        if found := self._scanner.match("[bB]"):
            return _word_boundary(wanted=found[0] == "b")
        # Oniguruma ignores the case of a class only inside brackets, so `(?i)\p{Lu}` matches no
        # lowercase letter.
        chars = escaped_class(self._scanner, in_brackets=False)
        return None if chars is None else Chars(chars)

    def _literal(self, char: str, scope: _Scope) -> Node:
        if not scope.ignore_case:
            self._caseless = ""
            return Chars(CharSet.of(char))
        self._caseless = self._caseless[-2:] + _fold(char)
        if char in long_folds() or self._caseless.endswith(_fold_expansions()):
            self._scanner.refuse("a multi-character case fold, such as ss for ß")
        return Chars(CharSet.of(folds().get(char, char)))

    def _group(self, scope: _Scope) -> Node:
        scanner = self._scanner
        if found := scanner.match(r"\?([a-zA-Z-]*):"):
            return self.alternatives(self._inner(scope, found[1]))
        if scanner.take("?>"):
            return Atomic(self.alternatives(self._inner(scope)))
        if found := scanner.match(r"\?(<?)([=!])"):
            item = self.alternatives(self._inner(scope))
            # An atomic group keeps its first match, and which match is first depends on the
            # direction in which an engine runs a look-behind.
            if found[1] and any(isinstance(node, Atomic) for node in walk(item)):
                scanner.refuse("an atomic group or possessive repeat in a look-behind")
            return Look(item, ahead=not found[1], negated=found[2] == "!")
        if not scanner.match(r"\?<[a-zA-Z_]\w*>|\?'[a-zA-Z_]\w*'"):
            for opening, construct in _REFUSED_GROUPS.items():
                if scanner.sees(opening):
                    scanner.refuse(construct)
        return self.alternatives(self._inner(scope))

    def _repeated(self, item: Node, depth: int) -> Node:
        """Apply each quantifier that follows an item: `a{1,3}+` is `(?:a{1,3})+`."""
        while (repeated := self._quantifier(item)) is not None:
            item, depth = repeated, depth + 1
            self._scanner.check_depth(depth)
        return item

    def _quantifier(self, item: Node) -> Node | None:
        scanner = self._scanner
        if found := scanner.match(r"([?*+])([?+]?)"):
            repeat = self._repeat(item, *_SIGNS[found[1]], greedy=found[2] != "?")
            return Atomic(repeat) if found[2] == "+" else repeat
        if found := scanner.match(r"\{(\d+)\}"):
            count = self._count(found[1])
            return self._repeat(item, count, count, greedy=True)
        if found := scanner.match(r"\{(?!,\})(\d*),(\d*)\}(\??)"):
            most = self._count(found[2]) if found[2] else None
            return self._repeat(item, self._count(found[1] or "0"), most, greedy=not found[3])
        return None

    def _count(self, digits: str) -> int:
        if len(digits) > 9 or int(digits) > MAX_COUNT:
            self._scanner.refuse(f"a repeat count over {MAX_COUNT}")
        return int(digits)

    def _repeat(self, item: Node, least: int, most: int | None, *, greedy: bool) -> Node:
        if most is not None and most < least:
            self._scanner.refuse("a repeat whose bounds are reversed")
        if (most is None or most > 1) and can_be_empty(item):
            self._scanner.refuse("a repeat of something that can match nothing")
        return Repeat(item, least, most, greedy)


def _word_boundary(*, wanted: bool) -> Node:
    word = Chars(charset(r"\w"))
    return either(
        concat(Look(word, ahead=False), Look(word, ahead=True, negated=wanted)),
        concat(Look(word, ahead=False, negated=True), Look(word, ahead=True, negated=not wanted)),
    )


def _fold(char: str) -> str:
    return folds().get(char, char)[0]


@cache
def _fold_expansions() -> tuple[str, ...]:
    return tuple("".join(map(_fold, expansion)) for expansion in long_folds().values())


def _unrolled_size(node: Node) -> int:
    """Estimate a tree's size in a matcher, which copies an item for each required repeat."""
    inner = sum(map(_unrolled_size, children(node))) or 1
    return inner * max(node.least, 1) if isinstance(node, Repeat) else inner
