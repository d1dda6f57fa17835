"""The patterns with which published byte-level tokenizers split text, and their common parts."""

from tokenwire.engine.pre_tokenizers import ByteLevel, PreTokenizer, Sequence, Split

CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LEAD = r"[^\r\n\p{L}\p{N}]?"
SYMBOLS = r" ?[^\s\p{L}\p{N}]+"
SPACES = r"\s+(?!\S)|\s+"
LINES = rf"\s*[\r\n]+|{SPACES}"
_UPPER, _LOWER = r"\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}", r"\p{Ll}\p{Lm}\p{Lo}\p{M}"


def cased_words(upper: str, lower: str, ending: str = f"{CONTRACTIONS}?") -> str:
    """Return a pattern for words that also end where a capital follows a lowercase letter.

    It splits "camelCase" into "camel" and "Case". `upper` and `lower` are the contents of character
    classes, without the brackets.
    """
    return f"{LEAD}[{upper}]*[{lower}]+{ending}|{LEAD}[{upper}]+[{lower}]*{ending}"


GPT2 = rf"'s|'t|'re|'ve|'m|'ll|'d| ?\p{{L}}+| ?\p{{N}}+|{SYMBOLS}|{SPACES}"
_CL100K_WORDS = rf"{CONTRACTIONS}|{LEAD}\p{{L}}+|\p{{N}}{{1,3}}|{SYMBOLS}[\r\n]*"
CL100K = rf"{_CL100K_WORDS}|\s+\z|{LINES}"
LLAMA3 = f"{_CL100K_WORDS}|{LINES}"
QWEN = rf"{CONTRACTIONS}|{LEAD}\p{{L}}+|\p{{N}}|{SYMBOLS}[\r\n]*|{LINES}"
O200K = rf"{cased_words(_UPPER, _LOWER)}|\p{{N}}{{1,3}}|{SYMBOLS}[\r\n/]*|{LINES}"
_NOT_HAN = r"&&[^\p{Han}]"
KIMI = (
    rf"\p{{Han}}+|{cased_words(_UPPER + _NOT_HAN, _LOWER + _NOT_HAN)}"
    rf"|\p{{N}}{{1,3}}|{SYMBOLS}[\r\n]*|{LINES}"
)


def isolating(*patterns: str) -> list[PreTokenizer]:
    """Return a pre-tokenizer for each pattern, which keeps both matches and other text."""
    return [Split({"Regex": pattern}) for pattern in patterns]


def keeping(pattern: str) -> Split:
    """Return a pre-tokenizer that keeps the pattern's matches, and drops all other text."""
    return Split({"Regex": pattern}, "Removed", invert=True)


def to_bytes(*splits: PreTokenizer, add_prefix_space: bool = False) -> PreTokenizer:
    """Return a pre-tokenizer that applies the splits, and then writes each word as bytes."""
    return Sequence([*splits, ByteLevel(add_prefix_space, use_regex=False)])
