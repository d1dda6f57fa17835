"""Parses the parts of a pattern that match one character: escapes, properties and brackets."""

from functools import reduce
from operator import and_

from tokenwire.engine._text.charset import CODE_POINTS, CharSet
from tokenwire.engine._text.oniguruma.scanner import Scanner
from tokenwire.engine._text.unicode import charset, folds, long_folds

_BEYOND_ASCII = CharSet.from_ranges([(0x80, 0xD800), (0xE000, CODE_POINTS)])
_CONTROLS = dict(zip("tnvfrabe", "\t\n\v\f\r\a\b\x1b", strict=True))
_SHORTHANDS = {"s": r"\p{space}", "d": r"\p{digit}", "h": r"\p{xdigit}", "w": r"\p{word}"}
_REFUSED = {
    **dict.fromkeys("123456789k", "a backreference"),
    **dict.fromkeys("XyY", "a grapheme operator"),
    **dict.fromkeys("pP", "a property that is not in braces"),
    "g": "a subexpression call",
    "G": "the search-start anchor",
    "K": "the keep operator",
}


def escaped_class(scanner: Scanner, *, in_brackets: bool) -> CharSet | None:
    r"""Parse a class such as `\s` or `\p{L}` after its backslash, or else return None."""
    if found := scanner.match("[sdhwSDHW]"):
        name, negated = _SHORTHANDS[found[0].lower()], found[0].isupper()
    elif found := scanner.match(r"([pP])\{(\^?)([\w -]*)\}"):
        name = rf"\p{{{''.join(filter(str.isalnum, found[3])).lower()}}}"
        negated = (found[1] == "P") != bool(found[2])
    else:
        return None
    # Outside brackets, Oniguruma counts ²³¹¼½¾ as word characters too.
    chars = _named(scanner, r"\w" if name == r"\p{word}" and not in_brackets else name)
    return ~chars if negated else chars


def escaped_char(scanner: Scanner) -> str:
    r"""Parse an escape such as `\n` or `\x{41}` after its backslash, and return its character."""
    if found := scanner.match(r"x\{([\da-fA-F]{1,8})\}|u([\da-fA-F]{4})"):
        code = int(found[1] or found[2], 16)
        if code >= CODE_POINTS or 0xD800 <= code < 0xE000:
            scanner.refuse("a code point that is not a character")
        return chr(code)
    if found := scanner.match(r"x([\da-fA-F]{1,2})|(0[0-7]{0,2})"):
        code = int(found[1], 16) if found[1] else int(found[2], 8)
        if code >= 0x80:
            scanner.refuse(rf"a raw byte; the character is written \x{{{code:X}}}")
        return chr(code)
    char = scanner.next()
    if char in _CONTROLS:
        return _CONTROLS[char]
    if char.isascii() and char.isalnum():
        scanner.refuse(f"{_REFUSED.get(char, 'the escape')} \\{char}")
    return char


def brackets(scanner: Scanner, depth: int, *, ignore_case: bool = False) -> CharSet:
    """Parse a class such as `[^a-z]` after its `[`, up to and including its `]`."""
    scanner.check_depth(depth)
    negated, start = scanner.take("^"), scanner.position
    operands = [_union(scanner, depth)]
    while scanner.take("&&"):
        operands.append(_union(scanner, depth))
    scanner.take("]")
    chars = reduce(and_, operands)
    # Oniguruma would treat such a class as a class of bytes, and match nothing beyond ASCII.
    if negated and "[^" in scanner.since(start) and not chars & _BEYOND_ASCII:
        scanner.refuse("a negated class inside another, which together exclude only ASCII")
    if ignore_case:
        if not negated and any(char in chars for char in long_folds()):
            scanner.refuse("a multi-character case fold in a class")
        chars |= CharSet.of("".join(group for char, group in folds().items() if char in chars))
    return ~chars if negated else chars


def _union(scanner: Scanner, depth: int) -> CharSet:
    """Parse a class's members up to `&&` or `]`. A `]` in the first position is a member."""
    if scanner.sees("&&"):
        scanner.refuse("an empty side of &&")
    ranges: list[tuple[int, int]] = []
    first = True
    while first or not scanner.sees("]", "&&"):
        first = False
        member = _member(scanner, depth)
        is_range = not scanner.sees("-]", "-&&") and scanner.take("-")
        last = _member(scanner, depth) if is_range else member
        if isinstance(member, str) and isinstance(last, str) and member <= last:
            ranges.append((ord(member), ord(last) + 1))
        elif isinstance(member, CharSet) and not is_range:
            ranges += member.ranges
        else:
            scanner.refuse("a range that runs backwards or has a class at one end")
        if scanner.sees("&&]"):
            scanner.refuse("an empty side of &&")
    return CharSet.from_ranges(ranges)


def _member(scanner: Scanner, depth: int) -> str | CharSet:
    """Parse one member of a class, which is either a character or a class of its own."""
    if found := scanner.match(r"\[:(\^?)([a-z]+):\]"):
        chars = _named(scanner, f"[:{found[2]}:]")
        return ~chars if found[1] else chars
    if scanner.sees("[:"):
        scanner.refuse("a malformed POSIX class")
    if scanner.take("["):
        return brackets(scanner, depth + 1)
    if scanner.take("\\"):
        named = escaped_class(scanner, in_brackets=True)
        return escaped_char(scanner) if named is None else named
    return scanner.next()


def _named(scanner: Scanner, name: str) -> CharSet:
    try:
        return charset(name)
    except KeyError:
        scanner.refuse(f"the unknown class {name}")
