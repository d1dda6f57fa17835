import random
import re

import pytest
import tokenizers

from tests.engine.text.random_patterns import random_pattern, random_subject
from tests.engine.text.reference import assert_same_as_reference, random_texts, words
from tokenwire.engine import LoadError
from tokenwire.engine._text.pattern import Pattern
from tokenwire.engine.pre_tokenizers import Split

CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
UPPER, LOWER = r"\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}", r"\p{Ll}\p{Lm}\p{Lo}\p{M}"


def cased_words(upper, lower):
    lead = r"[^\r\n\p{L}\p{N}]?"
    return (
        rf"{lead}[{upper}]*[{lower}]+{CONTRACTIONS}?|{lead}[{upper}]+[{lower}]*{CONTRACTIONS}?"
        r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|" + SPACES
    )


FAMILIES = {
    "gpt2": r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+",
    "llama3": CONTRACTIONS
    + r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|"
    + SPACES,
    "qwen": CONTRACTIONS + r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|" + SPACES,
    "o200k": cased_words(UPPER, LOWER),
    "kimi": r"[\p{Han}]+|" + cased_words(UPPER + r"&&[^\p{Han}]", LOWER + r"&&[^\p{Han}]"),
    "deepseek": r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+"""
    "|[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*|" + SPACES,
    "deepseek cjk": "[一-龥\u3040-ゟ゠-ヿ]+",
    "cl100k": r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+"
    r"| ?[^\s\p{L}\p{N}]++[\r\n]*+|\s++$|\s*[\r\n]|\s+(?!\S)|\s",
    "clip": r"<\|startoftext\|>|<\|endoftext\|>|'s|'t|'re|'ve|'m|'ll|'d"
    r"|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+",
    "bloom": r" ?[^(\s|[.,!?…。，、।۔،])]+",
    "digits from the right": r"\d{1,3}(?=(?:\d{3})*\b)",
    "thousands": r"(?=(\d{3})+(?!\d))",
    "start of text": r"(?<!\n)^",
}


@pytest.mark.parametrize("family", FAMILIES)
def test_the_patterns_of_real_tokenizers_split_as_in_the_reference(family):
    texts = [*random_texts(8, 400), "I'LL pay 1234567 <|endoftext|>  \r\n\n x'ſ HTTPServer's  "]
    assert_same_as_reference(texts, pre_tokenizer=Split({"Regex": FAMILIES[family]}))


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (r"\p{N}{1,3}+", ["1234567"]),
        (r"\p{N}{3}+", ["123456", "7"]),
        ("a{2}?b", ["x", "b", " ", "aab"]),
        ("a{,2}b{,}{", ["a", "aab{,}{"]),
        ("^a", ["a", "\n", "a", "b"]),
        ("\n^", ["a", "\n", "b\n"]),
        ("a$", ["a", "\nb", "a", "\nc"]),
        (r"\s++$", ["a  \nb", "  "]),
        (r"a\Z", ["b", "a", "\n"]),
        ("(?m:a.b)", ["x", "a\nb", "x"]),
        (r"\h+", ["z", "1f", " z"]),
        (r"\R", ["a", "\r\n", "\x85", "b"]),
        ("[a-z&&[^aeiou]]+", ["t", "ea", "p", "o", "t"]),
        ("[a||b]+", ["x", "a|b", "x"]),
        ("[+--]+", ["a", "+,-", "b"]),
        ("[]a]+", ["b", "]a", "b"]),
        (r"\x{41}\u0042\x43\011\e", ["b", "ABC\t\x1b", "b"]),
        ("[[:punct:]]", ["a", "$", "b", "¿", "c", "€", "d"]),
        (r"\p{Uppercase Letter}\p{^han}", ["A世", "Ab", "c"]),
        ("(?i:'s|'t)", ["x", "'ſ", "x", "'S", "x"]),
        ("(?i:i)", ["aİaıa"]),
        ("(?i)[^k]", ["kK\u212a", "a"]),
        (r"(?i)\p{Lu}+", ["1a", "B", "1"]),
        ("a(?i)b|c", ["xcx", "aB", "x"]),
        (r"\b", ["ab", " ", "cd"]),
        ("", ["a", "b", "c"]),
        ("x*", ["a", "x", "b"]),
        ("|ab", ["a", "b"]),
        (r"\s+", ["a\x1cb", "\x85", "c\u180ed"]),
        (r"\w+", ["a", "\u200d", "b²c"]),
        (r"[\w]+", ["b", "²", "c"]),
        (r"\<a", ["b", "<a", " a"]),
    ],
)
def test_oniguruma_dialect(source, expected):
    text, split = "".join(expected), Split({"Regex": source})
    assert words(split, text) == expected
    assert_same_as_reference([text], pre_tokenizer=split)


@pytest.mark.parametrize(
    ("source", "construct"),
    [
        (r"(a)\1", "backreference"),
        (r"(?<a>a)\k<a>", "backreference"),
        (r"(a\g<1>?)", "subexpression call"),
        (r"\Ga", "search-start anchor"),
        (r"a\Kb", "keep operator"),
        (r"\X", "grapheme"),
        (r"\pL", "not in braces"),
        (r"\Qa.\E", r"escape \Q"),
        (r"\p{Klingon}", r"unknown class \p{klingon}"),
        ("[[:klingon:]]", "unknown class"),
        (r"\xe9", "raw byte"),
        (r"\ud800", "not a character"),
        (r"\x{110000}", "not a character"),
        ("(?i:ss)", "multi-character case fold"),
        ("(?i:'s(?:T))", "multi-character case fold"),
        ("(?i)ß", "multi-character case fold"),
        (r"(?i)[\p{L}]", "multi-character case fold"),
        ("(?x)a b", "option (?x)"),
        ("(?~a)", "absent operator"),
        ("(a)?(?(1)b)", "conditional"),
        ("(*FAIL)", "callout"),
        ("(?<=a++)b", "look-behind"),
        ("(a*)*", "can match nothing"),
        ("a{3,1}", "reversed"),
        ("a{100001}", "repeat count"),
        ("a{" + "9" * 5000 + "}", "repeat count"),
        ("(a{1000}){1000}", "multiply"),
        ("(" * 5000, "nesting"),
        ("[" * 5000, "nesting"),
        ("(?i)" * 4000, "nesting"),
        ("a" + "{1}" * 5000, "nesting"),
        ("a" * 20_001, "over 20000 characters"),
        ("*a", "repeat of nothing"),
        ("(a", "unclosed"),
        ("a)", "unmatched"),
        ("[a", "unfinished"),
        ("a\\", "unfinished"),
        ("[z-a]", "range"),
        ("[^a[^[:^upper:][:alpha:]]]", "negated class inside another"),
        ("[a&&]", "empty side"),
    ],
    ids=lambda value: value[:20],
)
def test_what_is_not_translated_is_refused_by_name(source, construct):
    with pytest.raises(LoadError, match=re.escape(construct)):
        Pattern.regex(source)


@pytest.mark.parametrize(
    ("source", "text"),
    [("(?:b|" * 32 + "a" + "){1}" * 32, "a"), ("a{100000}", "a" * 100_000)],
    ids=["depth", "count"],
)
def test_a_pattern_at_the_limits_runs(source, text):
    assert Pattern.regex(source).spans(text) == [(0, len(text))]


def test_a_literal_has_no_syntax():
    assert Pattern.literal(r"[a]\.").spans(r"a. [a]\.") == [(3, 8)]


def reference_pattern(source):
    try:
        return tokenizers.Regex(source)
    except Exception:  # The reference raises nothing narrower.
        return None


def test_random_patterns_are_refused_or_match_as_in_the_reference():
    rng = random.Random(9)
    compared = 0
    for _ in range(1200):
        source = random_pattern(rng, rng.randint(0, 2))
        try:
            split = Split({"Regex": source}, "MergedWithNext")
        except LoadError:
            continue
        if reference_pattern(source):
            texts = [random_subject(rng) for _ in range(10)]
            assert_same_as_reference(texts, pre_tokenizer=split)
            compared += 1
    assert compared > 600


def test_random_punctuation_is_refused_or_runs():
    rng = random.Random(10)
    ran = 0
    for _ in range(4000):
        source = "".join(rng.choices("()[]{}\\?*+|^$-&:<>=!,'ipxu01é", k=rng.randint(1, 8)))
        try:
            split = Split({"Regex": source})
        except LoadError:
            continue
        assert "".join(words(split, source)) == source
        ran += 1
    assert ran > 500
