"""Patching and unpatching, and what the patch leaves as it was."""

import copy
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import tokenizers

import tokenwire
from tests.engine.texts import PROSE
from tests.engine.transformers.support import (
    counting_backend_calls,
    counting_builds,
    load,
    patched,
    patched_as_shipped,
    repickled,
    seen,
)
from tokenwire.engine._transformers import methods


def test_patching_twice_is_undone_by_unpatching_once():
    owners = {owner for owner, _, _ in methods._replacements()}
    before = {owner: dict(vars(owner)) for owner in owners}
    tok = load("bert")
    with patched_as_shipped(), counting_backend_calls() as backend_calls:
        tokenwire.patch_transformers()
        ids = tok(PROSE).input_ids
        assert not backend_calls.called
        tokenwire.unpatch_transformers()
        assert tok(PROSE).input_ids == ids
        assert backend_calls.called
    assert {owner: dict(vars(owner)) for owner in owners} == before


def test_short_calls_build_no_engine():
    tok = load("bert")
    with patched_as_shipped(), counting_builds() as builds:
        assert tok.decode(tok.encode("tea")) == "[CLS] tea [SEP]"
    assert not builds.called


@pytest.mark.parametrize(
    "inputs",
    [
        lambda a, b: [a + b],
        lambda a, b: [a, b],
        lambda a, b: [[a, b]],
        lambda a, b: [[a], (b,)],
        lambda a, b: [[(a, b)]],
        lambda a, b: [[*a, *b]],
    ],
    ids=["a text", "a pair", "a batch", "two batches", "a batch of pairs", "many texts"],
)
def test_all_of_a_calls_characters_decide_who_answers(inputs):
    tok, first = load("bert"), "a" * (methods._FEWEST_CHARACTERS - 2)
    with patched_as_shipped(), counting_builds() as builds, counting_backend_calls() as calls:
        tok(*inputs(first, "b"))
        assert (builds.call_count, calls.call_count) == (0, 1)
        tok(*inputs(first, "bc"))
        assert (builds.call_count, calls.call_count) == (1, 1)


def test_pickles_and_folders_show_no_sign_of_the_patch(tmp_path):
    tok = load("t5")

    def saved(folder):
        seen(tok, truncation=True, max_length=9)
        files = [Path(path).read_bytes() for path in tok.save_pretrained(tmp_path / folder)]
        return pickle.dumps(tok), pickle.dumps(tok(PROSE[0])), files

    expected, results = saved("unpatched"), seen(tok)
    with patched():
        tokenizer, batch, files = saved("patched")
        assert type(tok.backend_tokenizer) is tokenizers.Tokenizer
        assert seen(repickled(tok)) == seen(copy.deepcopy(tok)) == results
    assert (tokenizer, files) == (expected[0], expected[2])
    assert b"tokenwire" not in batch
    assert pickle.loads(batch).tokens() == pickle.loads(expected[1]).tokens()


@pytest.mark.parametrize(
    ("package", "version"),
    [("transformers", "4.57.1"), ("tokenizers", "0.23.1"), ("tokenizers", "1.0.0rc1")],
)
def test_another_release_is_refused(package, version, monkeypatch):
    monkeypatch.setattr(sys.modules[package], "__version__", version)
    with pytest.raises(ImportError, match=f"needs {package}>=.* but {version} is"):
        tokenwire.patch_transformers()
    assert not methods._originals


def test_only_patching_needs_transformers():
    program = """
import sys
sys.modules.update(transformers=None, tokenizers=None, numpy=None)
import tokenwire
tokenwire.unpatch_transformers()
tokenwire.patch_transformers()
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    last_line = done.stderr.splitlines()[-1]
    assert last_line.startswith("ImportError: patch_transformers needs transformers>=5,<6, which")
