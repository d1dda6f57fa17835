"""Random Oniguruma patterns, valid or not, and texts for them to match."""

LETTERS = "aabbcsStKkAB1 -]\n\réÉ²ſßяЯ世_"
ATOMS = [
    *"aaabbcstkAB1 -]}{,é.^$",
    *(f"\\{letter}" for letter in "sSdDwWhHbBAzZRNOnrt.-]0"),
    *(r"\p{L}", r"\P{L}", r"\p{^Lu}", r"\p{Ll}", r"\p{Han}", r"\p{Word}", r"\x41", r"\x{e9}", "я"),
]
MEMBERS = [
    *"abcsK1 --^]éÉя",
    *("a-c", "A-Z", "+--", "à-ÿ", "&&", "&&", r"\]", r"\n", r"\b", r"\x{100}-\x{4e17}"),
    *(r"\s", r"\S", r"\w", r"\W", r"\d", r"\H", r"\p{Lu}", r"\P{Ll}", "[:alpha:]", "[:^upper:]"),
]
QUANTIFIERS = ["?", "*", "+", "??", "*?", "+?", "?+", "*+", "++"]
QUANTIFIERS += ["{2}", "{0}", "{1}", "{1,2}", "{,2}", "{2,}", "{1,3}?", "{2,2}?", "{0,1}"]
GROUPS = ["(", "(?:", "(?:", "(?>", "(?=", "(?!", "(?<=", "(?<!", "(?i:", "(?-i:", "(?m:", "(?<n>"]


def random_pattern(rng, depth=2):
    options = (
        "".join(_item(rng, depth) for _ in range(rng.choice((0, 1, 1, 1, 2, 2, 3))))
        for _ in range(rng.choice((1, 1, 2, 3)))
    )
    return "|".join(options)


def random_subject(rng):
    return "".join(rng.choices(rng.sample(LETTERS, rng.randint(2, 8)), k=rng.randint(1, 10)))


def _item(rng, depth):
    kind = rng.random()
    if kind < 0.03:
        return "(?i)"
    if kind < 0.25:
        atom = _brackets(rng, 2)
    elif kind < 0.5 and depth:
        atom = f"{rng.choice(GROUPS)}{random_pattern(rng, depth - 1)})"
    else:
        atom = rng.choice(ATOMS)
    return atom + "".join(rng.choices(QUANTIFIERS, k=rng.choice((0, 0, 0, 0, 0, 1, 1, 1, 2))))


def _brackets(rng, depth):
    members = (
        _brackets(rng, depth - 1) if depth and rng.random() < 0.15 else rng.choice(MEMBERS)
        for _ in range(rng.randint(1, 4))
    )
    return f"[{rng.choice(('', '', '^'))}{''.join(members)}]"
