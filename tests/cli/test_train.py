"""`tokenwire train`."""

import json

import pytest
import tokenizers

from tests.engine.training.samples import LINES
from tests.hub import tokenizer_file
from tests.sweeps import sampled
from tokenwire.engine import Tokenizer

TEXT = "".join(LINES[:200])


@pytest.fixture(autouse=True)
def corpus(tmp_path):
    (tmp_path / "corpus.txt").write_text(TEXT)


@pytest.mark.parametrize("model", sampled(["bpe", "wordpiece", "wordlevel", "unigram"], every=4))
def test_each_model_gives_a_file_that_the_reference_reads_alike(tokenwire, tmp_path, model):
    done = tokenwire("train", "--model", model, "--vocab-size", 300, "-o", "t.json", "corpus.txt")
    assert (done.stdout, done.stderr) == (f"t.json: {model} with 300 tokens\n", "")
    ours = Tokenizer.from_file(tmp_path / "t.json")
    theirs = tokenizers.Tokenizer.from_file(str(tmp_path / "t.json"))
    assert type(ours.model).__name__.lower() == model
    assert ours.encode("The value of 世界").ids == theirs.encode("The value of 世界").ids
    assert ours.decode(ours.encode("the statement").ids) == "the statement"


def test_standard_input_with_a_bom_trains_as_a_clean_file(tokenwire, tmp_path):
    tokenwire("train", "-o", "a.json", "corpus.txt")
    done = tokenwire("train", "-o", "b.json", "--json", "-", stdin=TEXT.encode("utf-8-sig"))
    size = Tokenizer.from_file(tmp_path / "a.json").vocab_size
    assert json.loads(done.stdout) == {"output": "b.json", "model": "bpe", "vocab_size": size}
    assert (tmp_path / "a.json").read_bytes() == (tmp_path / "b.json").read_bytes()


@pytest.mark.parametrize(
    ("name", "flags", "text"),
    sampled(
        [
            ("roberta", [], "Any text 🍵"),
            ("roberta", ["--model", "unigram"], "Any text 🍵"),
            ("bert", [], "unstated evaluations"),
            ("bert", ["--model", "bpe"], "unstated evaluations"),
        ],
        every=4,
    ),
)
def test_like_keeps_a_pipeline_that_still_decodes(tokenwire, tmp_path, name, flags, text):
    flags = ["--like", tokenizer_file(name), "--special-token", "<new>", *flags]
    tokenwire("train", *flags, "--vocab-size", 400, "-o", "t.json", "corpus.txt")
    base, trained = map(Tokenizer.from_file, (tokenizer_file(name), tmp_path / "t.json"))
    assert trained.vocab_size == 400
    assert list(trained.special_tokens) == [*base.special_tokens, "<new>"]
    assert trained.decode(trained.encode(text).ids) == text


def test_a_terminal_shows_a_bar_for_each_step(on_terminal):
    shown = on_terminal("train", "--model", "unigram", "-o", "t.json", "corpus.txt")
    assert all(part in shown for part in ("counting", "seeding", "pruning", "100%"))


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    sampled(
        [
            (["-o", "t.json", "absent.txt"], 1, "cannot read absent.txt"),
            (["-o", "t.json", "--vocab-size", 100], 1, "need 257"),
            (["-o", "absent/t.json"], 1, "cannot save absent/t.json"),
            (["-o", "./corpus.txt"], 1, "part of the corpus"),
            (["-o", "t.json", "--model", "unigram", "--min-frequency", 2], 2, "does not apply"),
            (["-o", "t.json", "--like", "canine:hashed"], 2, "no vocabulary"),
        ],
        every=6,
    ),
)
def test_a_failure_names_its_cause_and_changes_no_file(tokenwire, tmp_path, flags, status, cause):
    (tmp_path / "t.json").write_text("old")
    assert cause in tokenwire("train", *flags, "corpus.txt", status=status).stderr
    files = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert files == {"t.json": "old", "corpus.txt": TEXT}
