"""Compares our results with those of `tokenizers` for every code point."""

import pytest
import tokenizers

from scripts.unicode_tables import CATEGORIES, EVERY, POSIX, PROPERTIES, SCRIPTS
from tests.engine.text.reference import load_reference, run, words
from tests.engine.text.stages import REWRITERS
from tokenwire.engine import Tokenizer, models
from tokenwire.engine import normalizers as n
from tokenwire.engine import pre_tokenizers as p
from tokenwire.engine._text.pattern import Pattern
from tokenwire.engine._text.piece import Piece
from tokenwire.engine._text.unicode import charset, folds, long_folds

pytestmark = pytest.mark.sweep

COMMON_CLASSES = [
    *(rf"\p{{{name}}}" for name in ["L", "Lu", "Ll", "Lt", "Lm", "Lo", "M", "N", "P", "S", "Han"]),
    *(r"\s", r"\d", r"\h", r"\w", r"[\w]", r"\p{Word}", "[[:punct:]]", "(?i)[a-zà-öα-ω]"),
]


def first_difference(ours, theirs):
    """Find the first difference, so that pytest need not compare a million items to explain it."""
    if ours == theirs:
        return None
    pairs = enumerate(zip(ours, theirs, strict=False))
    at = next((at for at, (a, b) in pairs if a != b), min(len(ours), len(theirs)))
    return ascii((ours[max(0, at - 3) : at + 3], theirs[max(0, at - 3) : at + 3]))


def assert_class_is_the_same(source, text):
    theirs = tokenizers.decoders.Replace(tokenizers.Regex(f"{source}+"), "").decode([text])
    edges = [0, *(edge for span in Pattern.regex(f"{source}+").spans(text) for edge in span), None]
    ours = "".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
    assert first_difference(ours, theirs) is None, source


@pytest.mark.parametrize("source", COMMON_CLASSES)
def test_common_class_over_every_code_point(source):
    assert_class_is_the_same(source, EVERY)


def test_every_class_at_the_ends_of_its_ranges():
    names = " ".join([CATEGORIES.replace("=", " "), SCRIPTS, PROPERTIES, POSIX]).split()
    sources = [*(rf"\p{{{name}}}" for name in names), *(f"[[:{name}:]]" for name in POSIX.split())]
    for source in sources:
        codes = {edge + step for edge in Pattern.regex(source).tree.chars.edges for step in (-1, 0)}
        valid = (code for code in codes if 0 <= code < 0xD800 or 0xE000 <= code < 0x110000)
        assert_class_is_the_same(source, "".join(map(chr, valid)) + "a²")


def test_every_case_fold():
    for char, group in folds().items():
        if char not in long_folds():
            assert_class_is_the_same(f"(?i){char}", f"{group} {char.upper()} {char.lower()}")


@pytest.mark.parametrize("name", [name for name in REWRITERS if not {"(", ","} & set(name)])
def test_normalizer_over_every_code_point(name):
    normalizer, text = REWRITERS[name](), "|".join(EVERY)
    theirs = load_reference(normalizer).normalizer.normalize_str(text)
    compiled = Tokenizer(models.WordLevel(), normalizer=normalizer)._pipeline
    assert first_difference(compiled.words(text)[0], theirs) is None
    for op in normalizer._ops():
        text, _ = op.rewrite(text)
    assert first_difference(text, theirs) is None


@pytest.mark.parametrize(
    ("name", "context"),
    [("NFKC", "a{0}\u0323|{0}\u0307|"), ("Precompiled, odd rules", "b{0}|{0}b\u0301|")],
)
def test_every_assigned_character_beside_marks(name, context):
    # Ideographs and private use are long ranges of one behaviour.
    chars = charset(r"\p{assigned}") - charset(r"\p{co}") - charset(r"\p{ideographic}")
    normalizer, text = REWRITERS[name](), "".join(map(context.format, chars))
    theirs = load_reference(normalizer).normalizer.normalize_str(text)
    assert first_difference(words(normalizer, text)[0], theirs) is None
    compiled = Tokenizer(models.WordLevel(), normalizer=normalizer)._pipeline
    assert first_difference(compiled.words(text)[0], theirs) is None


def test_byte_level_over_every_code_point():
    theirs = tokenizers.normalizers.ByteLevel().normalize_str(EVERY)
    assert first_difference(words(n.ByteLevel(), EVERY)[0], theirs) is None


@pytest.mark.parametrize(
    "pre_tokenizer",
    [p.BertPreTokenizer(), p.Whitespace(), p.Digits(True), p.UnicodeScripts()],
    ids=lambda stage: type(stage).__name__,
)
def test_pre_tokenizer_over_every_code_point(pre_tokenizer):
    pieces = run(pre_tokenizer, [Piece.of(EVERY)])
    ours = [piece.origin(0, len(piece.text)) for piece in pieces]
    theirs = load_reference(pre_tokenizer=pre_tokenizer).pre_tokenizer.pre_tokenize_str(EVERY)
    assert first_difference(ours, [span for _, span in theirs]) is None
