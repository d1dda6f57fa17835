"""Lists every normalizer and pre-tokenizer, with every setting that changes what it does."""

from itertools import product
from typing import get_args

from scripts.unicode_tables import charsmap
from tests.engine.text.reference import real_charsmap
from tokenwire.engine import normalizers as n
from tokenwire.engine import pre_tokenizers as p
from tokenwire.engine._text.ops import Behavior

BOOLS = (False, True)

# Rules that start graphemes of every kind, and that delete, grow and shrink.
ODD_RULES = {
    "a": "",
    "b": "xyz",
    "c\u0301": "",
    "x\u0301": "Q",
    "y\u0301\u0302": "12345",
    "\r": "R",
    "\u0323": "",
    "\u0600": "P",
    "\u200d": "JJ",
    "©": "(c)",
    "क": "K",
    "가": "G",
    "\u1161": "V",
    "\u11a8": "T",
    "🇫": "F",
}

REWRITERS = {
    **{kind.__name__: kind for kind in (n.NFC, n.NFD, n.NFKC, n.NFKD)},
    **{kind.__name__: kind for kind in (n.Lowercase, n.StripAccents, n.Nmt, n.BertNormalizer)},
    **{
        f"Bert{flags}": lambda flags=flags: n.BertNormalizer(*flags)
        for flags in product(BOOLS, repeat=4)
    },
    "Precompiled": lambda: n.Precompiled(real_charsmap()),
    "Precompiled, odd rules": lambda: n.Precompiled(charsmap(ODD_RULES)),
}

OTHER_NORMALIZERS = [
    n.ByteLevel(),
    n.Prepend("▁"),
    n.Prepend("<é>"),
    n.Sequence([]),
    *(n.Strip(*sides) for sides in product(BOOLS, repeat=2)),
    *(
        n.Replace(pattern, content)
        for pattern in ({"String": " "}, {"String": "."}, {"Regex": r"\s{2,}|\p{M}+|(?<=.)$"})
        for content in ("", "▁", "<>")
    ),
]

PRE_TOKENIZERS = [
    p.BertPreTokenizer(),
    p.Whitespace(),
    p.WhitespaceSplit(),
    p.UnicodeScripts(),
    p.CharDelimiterSplit(" "),
    p.CharDelimiterSplit("."),
    p.Sequence([]),
    *map(p.Digits, BOOLS),
    *map(p.FixedLength, (1, 3, 2**40)),
    *map(p.Punctuation, get_args(Behavior)),
    *(p.ByteLevel(space, True, regex) for space, regex in product(BOOLS, repeat=2)),
    *(p.Metaspace(*options) for options in product("▁ ", ("always", "first", "never"), BOOLS)),
    *(
        p.Split(pattern, behavior, invert)
        for pattern in ({"String": " "}, {"String": ""}, {"Regex": r"\p{L}*|\d"})
        for behavior in get_args(Behavior)
        for invert in BOOLS
    ),
]
