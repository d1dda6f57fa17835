"""An engine follows every change to its backend, and is not built more often than it must be."""

import gc
import json
import os
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from threading import Event
from unittest import mock

import pytest
import tokenizers
from tokenizers import decoders, models, normalizers, pre_tokenizers, processors, trainers

from tests.engine.texts import PROSE
from tests.engine.transformers.support import (
    TEXTS,
    assert_same,
    counting,
    counting_backend_calls,
    counting_builds,
    from_json,
    load,
    patched,
    patched_as_shipped,
    seen,
)
from tokenwire.engine._transformers import tracking


def small():
    """Return a BPE tokenizer that is quick to build. Its stages can be changed in place."""
    backend = tokenizers.Tokenizer(models.BPE(unk_token="<unk>"))
    backend.normalizer = normalizers.Sequence([normalizers.BertNormalizer(), normalizers.NFC()])
    backend.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Metaspace()])
    backend.post_processor = processors.BertProcessing(("</s>", 1), ("</s>", 1))
    backend.decoder = decoders.Metaspace()
    vocab = {token: id for id, token in enumerate(["<unk>", "</s>", *"▁teapoT", "te", "tea"])}
    backend.model = models.BPE(vocab, [("t", "e"), ("te", "a")], unk_token="<unk>")
    backend.add_special_tokens(["<unk>", "</s>"])
    return from_json(backend.to_str())


def with_other_merges(backend):
    document = json.loads(backend.to_str())
    document["model"]["merges"] = []
    return tokenizers.Tokenizer.from_str(json.dumps(document))


def train(backend):
    trainer = trainers.BpeTrainer(special_tokens=["<unk>", "</s>"], show_progress=False)
    backend.train_from_iterator(["tea pot"], trainer)
    # Otherwise the backend would go on giving old ids for the words that it has seen.
    backend.model._clear_cache()


CHANGES = {
    "an added token": lambda b: b.add_tokens(["Teapotful"]),
    "a special token": lambda b: b.add_special_tokens(["<brew>"]),
    "an added token's options": lambda b: b.add_special_tokens(
        [tokenizers.AddedToken("</s>", lstrip=True)]
    ),
    "a new normalizer": lambda b: setattr(b, "normalizer", normalizers.Replace("e", "o")),
    "a normalizer's option": lambda b: setattr(b.normalizer[0], "lowercase", False),
    "a normalizer in a sequence": lambda b: b.normalizer.__setitem__(0, normalizers.NFD()),
    "no pre-tokenizer": lambda b: setattr(b, "pre_tokenizer", None),
    "a pre-tokenizer's option": lambda b: setattr(b.pre_tokenizer[0], "prepend_scheme", "never"),
    "a pre-tokenizer in a sequence": lambda b: b.pre_tokenizer.__setitem__(
        0, pre_tokenizers.Whitespace()
    ),
    "a new post-processor": lambda b: setattr(b, "post_processor", processors.ByteLevel()),
    "a post-processor's option": lambda b: setattr(b.post_processor, "cls", ("<unk>", 0)),
    "a new decoder": lambda b: setattr(b, "decoder", decoders.WordPiece()),
    "a decoder's option": lambda b: setattr(b.decoder, "replacement", "t"),
    "a model's option": lambda b: (setattr(b.model, "fuse_unk", True), b.model._clear_cache()),
    "a new model of the same size": lambda b: setattr(b, "model", with_other_merges(b).model),
    "a new state": lambda b: b.__setstate__(with_other_merges(b).__getstate__()),
    "training": train,
    "training that shares the model": lambda b: train(tokenizers.Tokenizer(b.model)),
}


@pytest.mark.parametrize("change", CHANGES)
def test_the_engine_follows_a_change(change):
    def use(tok):
        yield (before := seen(tok))
        CHANGES[change](tok.backend_tokenizer)
        yield (after := seen(tok))
        assert after != before

    assert_same(small, use, on_engine=True)


def test_the_methods_of_transformers_that_change_a_tokenizer():
    def use(tok):
        yield seen(tok)
        yield tok.add_tokens(["Teapotful"]), seen(tok)
        yield tok.add_special_tokens({"sep_token": "<brew>"}), seen(tok)
        tok.add_eos_token = True
        tok.backend_tokenizer.pre_tokenizer.add_prefix_space = True
        yield seen(tok)

    assert_same(partial(load, "roberta"), use, on_engine=True)


def test_a_tokenizer_that_is_trained_from_another():
    tok = load("roberta")
    with patched():
        seen(tok)
        new = tok.train_new_from_iterator([PROSE], 400, show_progress=False)
        got = seen(tok), seen(new)
    assert len(new) == 400
    assert got == (seen(tok), seen(new))


def test_a_change_while_unpatched_is_seen():
    tok = small()
    with patched():
        seen(tok)
    tok.backend_tokenizer.model = with_other_merges(tok.backend_tokenizer).model
    expected = seen(tok)
    with patched():
        assert seen(tok) == expected


def test_a_change_during_a_build_is_seen():
    tok, build = small(), tracking.BackendEngine

    def interrupted(backend):
        engine = build(backend)
        backend.add_tokens(["pot"])
        return engine

    with patched():
        with mock.patch.object(tracking, "BackendEngine", interrupted):
            first = tok.encode("pot")
        second = tok.encode("pot")
    assert first == second == tok.encode("pot")


@pytest.mark.parametrize("make", [small, partial(load, "bert")], ids=["small", "bert"])
@pytest.mark.parametrize("name", ["add_tokens", "add_special_tokens"])
def test_a_token_from_a_method_that_was_bound_before_the_patch(make, name):
    tok = make()
    add = getattr(tok.backend_tokenizer, name)
    with patched(), counting_backend_calls() as backend_calls:
        tok.encode("tea")
        for word in "teapot", "hello world":
            add([word])
            assert tok.encode(word, add_special_tokens=False) == [len(tok) - 1]
    assert not backend_calls.called


@contextmanager
def building_in_a_thread(tok):
    """Hold another thread in the middle of the tokenizer's first build."""
    started, released, build = Event(), Event(), tracking.BackendEngine

    def held(backend):
        started.set()
        assert released.wait(60)
        return build(backend)

    with ThreadPoolExecutor(1) as pool:
        try:
            with mock.patch.object(tracking, "BackendEngine", held):
                call = pool.submit(tok, "tea")
                assert started.wait(60)
            yield
        finally:
            released.set()
        call.result()


def test_other_threads_use_the_backend_during_a_build():
    tok = small()
    expected = seen(tok)
    with patched(), counting_builds() as builds, counting_backend_calls() as backend_calls:
        with building_in_a_thread(tok):
            assert seen(tok) == seen(tok) == expected
        assert seen(tok) == expected
    assert (builds.call_count, backend_calls.call_count) == (1, 2)


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_process_that_is_forked_during_a_build_makes_its_own():
    tok = small()
    with patched(), counting_backend_calls() as backend_calls, building_in_a_thread(tok):
        if not (child := os.fork()):
            try:
                tok("tea")
                os._exit(backend_calls.call_count)
            finally:
                os._exit(2)
        assert os.waitpid(child, 0)[1] == 0


def test_an_interrupted_build_is_tried_again():
    tok = small()
    with patched(), counting_backend_calls() as backend_calls:
        interrupting = mock.patch.object(tracking, "BackendEngine", side_effect=KeyboardInterrupt)
        with interrupting, pytest.raises(KeyboardInterrupt):
            tok("tea")
        assert tok("tea").tokens() == ["</s>", "▁", "tea", "</s>"]
    assert not backend_calls.called


def test_a_change_to_one_backend_causes_no_other_to_be_described():
    tok, other = small(), small()
    with patched():
        tok("tea")
        with counting(tracking, "_describe") as descriptions:
            other.add_tokens(["pot"])
            other.backend_tokenizer.add_special_tokens(["<brew>"])
            other.backend_tokenizer.normalizer = None
            tok("tea")
    assert not descriptions.called


def test_settings_and_other_tokenizers_cause_no_build():
    tok = small()
    tok.pad_token, backend = "</s>", tok.backend_tokenizer
    with patched(), counting_builds() as builds, counting_backend_calls() as backend_calls:
        for length in range(8, 12):
            tok(TEXTS, truncation=True, max_length=length)
            tok(TEXTS, padding=True, split_special_tokens=True)
            backend.post_processor = processors.BertProcessing(("a", length), ("b", length))
            backend.add_special_tokens(["</s>"])
            small().backend_tokenizer.normalizer[0].lowercase = False
            assert tok.encode("")[0] == length
    assert (builds.call_count, backend_calls.call_count) == (1, 0)


def test_a_tokenizer_that_keeps_changing_is_built_only_for_much_text():
    tok = load("bert")
    with patched_as_shipped(), counting_builds() as builds:
        with counting(tracking, "_describe") as descriptions:
            for number in range(30):
                tok.add_tokens([word := f"tea{number}pot"])
                assert tok([word] * 40).input_ids == [[101, len(tok) - 1, 102]] * 40
        assert builds.call_count == tracking._IMMEDIATE_BUILDS
        assert descriptions.call_count == tracking._IMMEDIATE_BUILDS + 1
        with counting_backend_calls() as backend_calls:
            assert tok([f"{word} " * 50_000], verbose=False).input_ids[0][1] == len(tok) - 1
    assert not backend_calls.called


def test_an_engine_is_freed_with_its_tokenizer():
    with patched():
        tok = small()
        batch = tok("tea")
        engine = weakref.ref(tracking._records[tok.backend_tokenizer].engine)
        del tok
        gc.collect()
        assert engine() is None
    assert batch.tokens() == ["</s>", "▁", "tea", "</s>"]
