"""Wherever the engine differs from `tokenizers`, a patched tokenizer still does not."""

import json
import logging
from functools import partial
from itertools import product

import pytest
from tokenizers import AddedToken, decoders, models, normalizers, pre_tokenizers, processors
from transformers import TokenizersBackend

from tests.engine.transformers.support import (
    TEXTS,
    assert_same,
    counting,
    from_json,
    load,
    outcome,
    patched,
    seen,
)
from tokenwire.engine._transformers import engine

BYTES = [f"<0x{byte:02X}>" for byte in range(256)]


def made_of(model, **stages):
    tok = from_json(json.dumps({"model": {"type": "WordLevel", "vocab": {}, "unk_token": ""}}))
    for name, stage in {"model": model, **stages}.items():
        setattr(tok.backend_tokenizer, name, stage)
    return tok


def numbered(tokens):
    return {token: id for id, token in enumerate(tokens)}


class Reversing:
    def normalize(self, text):
        text.replace("tea", "aet")


def change_the_normalizer_under_an_added_token(backend):
    backend.add_tokens(["TeaPotful"])
    backend.normalizer.lowercase = False


def add_a_special_token_again_as_ordinary(backend):
    backend.add_special_tokens(["<brew>"])
    backend.add_tokens(["<brew>"])


CHANGES = {
    "a stage in Python": lambda b: setattr(
        b, "normalizer", normalizers.Normalizer.custom(Reversing())
    ),
    "an empty match": lambda b: setattr(
        b, "normalizer", normalizers.Sequence([normalizers.Replace("", "a"), b.normalizer])
    ),
    "a stage that is not compiled": lambda b: setattr(
        b, "pre_tokenizer", pre_tokenizers.UnicodeScripts()
    ),
    "a decoder that is not compiled": lambda b: setattr(b, "decoder", decoders.CTC()),
    "added tokens with an old model's ids": lambda b: setattr(
        b, "model", models.WordLevel({"tea": 0, "[UNK]": 1}, "[UNK]")
    ),
    "an added token that is erased": lambda b: b.add_tokens(["\u0301"]),
    "a special token that is normalized": lambda b: b.add_special_tokens(
        [AddedToken("TEA", normalized=True)]
    ),
    "an added token with an old normalizer's text": change_the_normalizer_under_an_added_token,
    "a special token made ordinary": add_a_special_token_again_as_ordinary,
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_backend_that_the_engine_cannot_follow(change):
    def use(tok):
        yield seen(tok)
        CHANGES[change](tok.backend_tokenizer)
        for split in False, True:
            yield outcome(seen, tok, [*TEXTS, "teapotful TeaPotful"], split_special_tokens=split)

    assert_same(partial(load, "bert"), use)


@pytest.mark.parametrize(("name", "option"), [("roberta", "dropout"), ("t5", "alpha")])
def test_a_model_that_is_made_random(name, option, caplog):
    tok, text = load(name), "unquestionably wonderful teapots " * 20
    with patched(), caplog.at_level(logging.INFO, "tokenwire"):
        usual = tok.encode(text)
        setattr(tok.backend_tokenizer.model, option, 0.1)
        assert len({tuple(tok.encode(text)) for _ in range(5)}) > 1
        setattr(tok.backend_tokenizer.model, option, None)
        assert tok.encode(text) == usual
    assert caplog.text.count("keeps its original backend") == 1


TRIMMING = processors.ByteLevel(trim_offsets=True)
BRACKETS = ("</s>", 2), ("<s>", 0)
ADDING = [
    processors.BertProcessing(*BRACKETS),
    processors.RobertaProcessing(*BRACKETS),
    processors.TemplateProcessing("<s> $A", "<s> $A </s> $B:1", list(BRACKETS)),
]


def post_processed(sequences, tok):
    texts = ["one two three four five", " one  two"]
    cuts = {}, {"truncation": True, "max_length": 7}
    for steps in sequences:
        tok.backend_tokenizer.post_processor = processors.Sequence(list(steps))
        for side, pairs, cut, add in product(("left", "right"), (None, texts), cuts, (True, False)):
            tok.truncation_side = side
            yield outcome(seen, tok, texts, pairs, add_special_tokens=add, **cut)


def test_a_post_processor_after_one_that_adds_tokens():
    flat = list(product(ADDING, [TRIMMING, *ADDING]))
    nested = [(processors.Sequence([TRIMMING, first]), second) for first, second in flat]
    inner = [[processors.Sequence(list(steps))] for steps in flat]
    assert_same(partial(load, "roberta"), partial(post_processed, flat + nested + inner))


def test_tokens_that_the_last_post_processor_adds_stay_on_the_engine():
    sequences = [[], *product([TRIMMING], ADDING), *product([TRIMMING], [TRIMMING], ADDING)]
    assert_same(partial(load, "roberta"), partial(post_processed, sequences), on_engine=True)


def test_a_post_processor_is_refused_only_once():
    tok = load("bert")
    tok.backend_tokenizer.post_processor = processors.Sequence([ADDING[0], TRIMMING])
    with patched(), counting(engine, "_factory") as attempts:
        assert tok.encode("tea") == tok.encode("tea") == [0, 5572, 2]
    assert attempts.call_count == 1


def test_an_added_token_in_the_byte_alphabet():
    def use(tok):
        tok.add_tokens(["čaj"])
        yield seen(tok, ["Hot čaj", "Hot tea"])

    assert_same(partial(load, "roberta"), use, on_engine=True)


def test_a_run_of_bytes_with_an_invalid_one():
    model = models.BPE(numbered(BYTES), [], byte_fallback=True)
    make = partial(made_of, model, decoder=decoders.ByteFallback())
    assert_same(make, lambda tok: [tok.decode(list(b"tea\xff")), tok.decode(list(b"tea"))])


def test_bytes_for_a_character_with_an_affix():
    model = models.BPE(numbered(BYTES), [], byte_fallback=True, end_of_word_suffix="</w>")
    assert_same(partial(made_of, model), lambda tok: [seen(tok)])


def test_tokens_that_share_an_id():
    model = models.WordLevel({"?": 0, "tea": 1, "chai": 1}, "?")
    assert_same(partial(made_of, model), lambda tok: [tok(["tea", "chai"]).input_ids])


def test_a_score_that_reading_json_would_round():
    """The backend has the exact score, so the piece ties with the two that it is made of."""
    half = -3.7896547317504883

    def use(_):
        for step in range(40):
            score = half - step / 7
            tok = made_of(models.Unigram([("?", 0), ("a", score), ("aa", 2 * score)], 0))
            yield tok(["aa", "aaa", "aaaa"]).input_ids

    assert_same(list, use, on_engine=True)


def test_a_replaced_method_of_the_backend_is_called():
    tok = load("bert")
    tok.backend_tokenizer.decode = lambda ids, skip_special_tokens: "as CLIP does"
    with patched():
        assert tok.decode(tok.encode("tea")) == "as CLIP does"


def test_a_subclass_that_converts_encodings_gets_real_ones():
    class Counting(TokenizersBackend):
        def _convert_encoding(self, encoding, **options):
            columns, encodings = super()._convert_encoding(encoding, **options)
            return columns | {"first_word": [encoding.word_to_chars(0)]}, encodings

    with patched():
        tok = Counting(tokenizer_object=load("bert").backend_tokenizer)
        assert tok(["green tea"])["first_word"] == [(0, 5)]
