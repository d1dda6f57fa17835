"""Compares our stages with those of `tokenizers` 0.23.3, including each character's offsets."""

import base64
import json
import random
from functools import cache

import msgspec
import tokenizers

from tests.hub import tokenizer_file
from tokenwire.engine._text.piece import Piece

# Each row is a family of characters that some rule treats specially.
FAMILIES = [
    "abcxyzABZ",
    "    \t\n\r",
    "019²½٣Ⅷ",
    ".,'-_!$^¿。€",
    "\x00\x01\x0b\x1c\x7f\x85\xa0\xad\u1680\u180e\u200b\u2028\u3000\ufeff\ufffd\ue000▁",
    "éÅÅậǅİßſΣςﬁﬆª™©ａ㋿ﷺꟲ\U00010d50",
    "\u0301\u0302\u0308\u0323\u0327\u0334\u0344\u0345\u05b0\u0f73\u1dfb\U0001d165\U0001e944",
    "世界豈\U0002f800かがカー\u3099ｶﾞ",
    "가각한\u1100\u1161\u11a8ㄱㅏ",
    "कतन\u0958\u093c\u094d\u093e\u09c7\u09be\u0cc6\u0cc2\u0cd5\u0e33",
    "👩🔬🇫🇷\u200d\u200d\u200c\ufe0f\U0001f3fb\u0600\u0d4e",
    "яЙйαب\u0654ا\U000105d2\u0307\U00011935\U00011930\U0010ffff",
]


def random_texts(seed, count):
    """Yield short texts, each drawn from a few families so that their rules interact."""
    rng = random.Random(seed)
    for _ in range(count):
        alphabet = "".join(rng.sample(FAMILIES, rng.randint(1, 4)))
        yield "".join(rng.choices(alphabet, k=rng.randint(1, 12)))


@cache
def real_charsmap():
    file = json.loads(tokenizer_file("xlm-roberta").read_bytes())
    return base64.b64decode(file["normalizer"]["precompiled_charsmap"])


def run(stage, pieces):
    for op in stage._ops() if stage else []:
        pieces = [result for piece in pieces for result in op.apply(piece)]
    return pieces


def words(stage, text):
    return [piece.text for piece in run(stage, [Piece.of(text)])]


def load_reference(normalizer=None, pre_tokenizer=None):
    """Return a tokenizer of `tokenizers` that was loaded from the JSON of our stages."""
    model = {"type": "BPE", "vocab": {}, "merges": []}
    file = {"normalizer": normalizer, "pre_tokenizer": pre_tokenizer, "model": model}
    return tokenizers.Tokenizer.from_str(msgspec.json.encode(file).decode())


def assert_same_as_reference(texts, normalizer=None, pre_tokenizer=None):
    reference = load_reference(normalizer, pre_tokenizer)
    for text in texts:
        pieces = run(pre_tokenizer, run(normalizer, [Piece.of(text)]))
        ours = [
            (char, piece.origin(index, index + 1), word)
            for word, piece in enumerate(pieces)
            for index, char in enumerate(piece.text)
        ]
        # With no merges, each character is a token and shows its own span.
        vocab = {token: id for id, token in enumerate({"<unk>", *(char for char, _, _ in ours)})}
        reference.model = tokenizers.models.BPE(vocab, [], unk_token="<unk>")
        theirs = reference.encode(text)
        expected = list(zip(theirs.tokens, theirs.offsets, theirs.word_ids, strict=True))
        assert ours == expected, ascii((text, normalizer, pre_tokenizer))[:1000]
