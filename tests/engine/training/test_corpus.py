"""How text is read and counted."""

import os
import subprocess
import sys

import psutil
import pytest
import tokenizers

from tests.engine.training.samples import LINES, split_on_spaces
from tokenwire.engine import InputError, Tokenizer, TrainingError, models, normalizers
from tokenwire.engine._training import corpus, counting
from tokenwire.engine.trainers import BpeTrainer, WordLevelTrainer

TRAINER = BpeTrainer(vocab_size=300)


@pytest.fixture
def file(tmp_path):
    def write(data, name="corpus.txt"):
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return write


@pytest.fixture
def children(monkeypatch):
    """Makes even a small corpus go to three workers, and lists the processes started since."""
    monkeypatch.setattr(corpus, "_BATCH_SIZE", 2000)
    monkeypatch.setattr(counting, "_SECONDS_ALONE", 1e-9)
    monkeypatch.setattr(counting, "usable_cores", lambda: 3)
    before = set(psutil.Process().children())
    return lambda: set(psutil.Process().children()) - before


def test_words_are_counted_after_the_normalizer_and_pre_tokenizer():
    base = split_on_spaces(normalizer=normalizers.Lowercase())
    trained = base.train(WordLevelTrainer(min_frequency=3), ["Tea TEA milk", "tea milk"])
    assert trained.get_vocab() == {"[UNK]": 0, "tea": 1}


def test_lines_keep_their_ends_as_in_the_reference(file):
    path = file("a\r\nb\n\nc\rd\u2028e\x0cf".encode())
    base = Tokenizer(models.WordLevel())
    theirs = tokenizers.Tokenizer.from_str(base.to_json())
    theirs.train([str(path)], tokenizers.trainers.WordLevelTrainer(special_tokens=["[UNK]"]))
    vocab = base.train_from_files(WordLevelTrainer(), [path]).get_vocab()
    assert vocab == theirs.get_vocab()
    assert set(vocab) == {"[UNK]", "a\r\n", "b\n", "\n", "c\rd\u2028e\x0cf"}


def test_a_bom_is_dropped_only_at_the_start_of_each_file(file):
    texts = ["one\n", "\ufefftwo\n", "three"]
    paths = [file("\ufeffone\n\ufefftwo\n".encode()), file("\ufeffthree".encode(), "b.txt")]
    base = split_on_spaces()
    assert base.train_from_files(TRAINER, paths).to_json() == base.train(TRAINER, texts).to_json()


def test_invalid_utf8_is_named_by_file_and_line(file, monkeypatch):
    monkeypatch.setattr(corpus, "_BATCH_SIZE", 20)
    paths = [file(b"fine\n"), file(b"fine\n" * 40 + b"caf\xe9\n", "latin.txt")]
    with pytest.raises(TrainingError, match=r"latin\.txt, line 41: not UTF-8"):
        split_on_spaces().train_from_files(TRAINER, paths)


def test_a_missing_file_is_named_before_any_is_read(file, tmp_path):
    with pytest.raises(TrainingError, match=r"cannot read .*absent\.txt: No such file"):
        split_on_spaces().train_from_files(TRAINER, [file(b"\xff"), tmp_path / "absent.txt"])


def test_a_folder_is_not_a_corpus(tmp_path):
    with pytest.raises(TrainingError, match="Is a directory"):
        split_on_spaces().train_from_files(TRAINER, [tmp_path])


@pytest.mark.parametrize("texts", [[], [""], [" \n"]])
def test_a_corpus_without_words_is_refused(texts):
    with pytest.raises(TrainingError, match="no words"):
        split_on_spaces().train(TRAINER, texts)


def test_arguments_of_the_wrong_shape_are_explained():
    base = split_on_spaces()
    with pytest.raises(InputError, match="single text in a list"):
        base.train(TRAINER, "text")
    with pytest.raises(InputError, match="single path in a list"):
        base.train_from_files(TRAINER, "corpus.txt")
    with pytest.raises(InputError, match="text 1 is of type bytes"):
        base.train(TRAINER, ["a", b"b"])
    with pytest.raises(InputError, match="expected a trainer"):
        base.train(["a"], TRAINER)


def test_progress_ends_each_phase_at_its_total(file):
    path, last = file("".join(LINES).encode()), {}
    split_on_spaces().train_from_files(
        TRAINER, [path], progress=lambda phase, *state: last.update({phase: state})
    )
    assert last == {"counting": (path.stat().st_size,) * 2, "merging": (300, 300)}


def test_workers_count_what_one_process_does_and_then_end(children, monkeypatch):
    seen = set()
    shared = split_on_spaces().train(TRAINER, LINES, progress=lambda *_: seen.update(children()))
    assert len(seen) == 3
    assert not children()
    monkeypatch.setattr(counting, "usable_cores", lambda: 1)
    assert shared.to_json() == split_on_spaces().train(TRAINER, LINES).to_json()


def test_an_error_in_a_worker_reaches_the_caller(children):
    with pytest.raises(InputError, match="surrogate"):
        split_on_spaces().train(TRAINER, [*LINES[:200], "\ud800", *LINES * 5])
    assert not children()


def test_a_killed_worker_fails_the_training(children):
    def texts():
        yield from LINES
        children().pop().kill()
        yield from LINES

    with pytest.raises(TrainingError, match="died with status -9"):
        split_on_spaces().train(TRAINER, texts())
    assert not children()


UNGUARDED_SCRIPT = """\
import random, sys
from tests.engine.training.samples import LINES, split_on_spaces
from tokenwire.engine import trainers
from tokenwire.engine._training import corpus, counting

print("started")
corpus._BATCH_SIZE, counting._SECONDS_ALONE = 2000, 0
lines = LINES[:200]
random.Random(sys.argv[1]).shuffle(lines)
for name in "BpeTrainer", "WordPieceTrainer", "WordLevelTrainer", "UnigramTrainer":
    counting.usable_cores = lambda: int(sys.argv[1]) if name == "BpeTrainer" else 1
    print(split_on_spaces().train(getattr(trainers, name)(vocab_size=250), lines).fingerprint)
"""


@pytest.mark.sweep
def test_a_script_without_a_guard_gets_the_same_file_under_any_hash_seed_order_and_cores(file):
    script = file(UNGUARDED_SCRIPT.encode(), "script.py")

    def run(number):
        environment = {"PYTHONHASHSEED": number, "PYTHONPATH": os.pathsep.join(sys.path)}
        command = [sys.executable, script, number]
        return subprocess.check_output(command, env=os.environ | environment, text=True).split()

    first = run("1")
    assert len(set(first)) == len(first) == 5
    assert run("2") == first
