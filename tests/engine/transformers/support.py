"""Running the same code under `transformers` with and without the patch."""

import copy
import pickle
from contextlib import contextmanager
from functools import cache
from unittest import mock

import pytest
import tokenizers
from transformers import AutoTokenizer, TokenizersBackend

import tokenwire
from tests.engine.texts import PROSE
from tests.hub import REPOSITORIES, tokenizer_file
from tokenwire.engine._transformers import methods, tracking

# Two BPE models, a WordPiece model and a Unigram model.
MODELS = "smollm2", "roberta", "bert", "t5"
TEXTS = [*PROSE[:4], "", " ", "A Teapotful of <brew> tea [SEP] <mask> </s> <|im_end|>"]
ALL_COLUMNS = {
    "return_offsets_mapping": True,
    "return_special_tokens_mask": True,
    "return_token_type_ids": True,
    "return_length": True,
}
_FIELDS = "ids", "tokens", "offsets", "type_ids", "word_ids", "sequence_ids", "n_sequences"
_MASKS = "attention_mask", "special_tokens_mask"


@cache
def _loaded(name):
    tokenizer_file(name)
    return AutoTokenizer.from_pretrained(REPOSITORIES[name])


def load(name):
    """Return a tokenizer that the caller may change."""
    return copy.deepcopy(_loaded(name))


def from_json(text):
    backend = tokenizers.Tokenizer.from_str(text)
    tok = TokenizersBackend(tokenizer_object=backend)
    # Without a post-processor, the constructor would make one.
    tok._tokenizer = backend
    return tok


@contextmanager
def patched():
    """Patch so that even the shortest call, after any number of changes, reaches an engine."""
    with (
        mock.patch.multiple(methods, _FEWEST_CHARACTERS=0, _FEWEST_IDS=1),
        mock.patch.object(tracking, "_CHARACTERS_PER_TOKEN", 0),
        patched_as_shipped(),
    ):
        yield


@contextmanager
def patched_as_shipped():
    tokenwire.patch_transformers()
    try:
        yield
    finally:
        tokenwire.unpatch_transformers()


@contextmanager
def counting(owner, name):
    """Yield a mock that counts the calls of a method, which still runs."""
    calls, original = mock.Mock(), getattr(owner, name)

    def counted(*args, **options):
        calls()
        return original(*args, **options)

    with mock.patch.object(owner, name, counted):
        yield calls


def counting_builds():
    return counting(tracking, "BackendEngine")


def counting_backend_calls(name="encode_batch"):
    return counting(tokenizers.Tokenizer, name)


def _fields(encoding):
    assert type(encoding) is tokenizers.Encoding
    fields = {name: getattr(encoding, name) for name in (*_FIELDS, *_MASKS)}
    return fields | {"overflowing": list(map(_fields, encoding.overflowing))}


def described(batch):
    """Return all that a BatchEncoding holds, as values that can be compared."""
    columns = {name: getattr(rows, "tolist", rows.copy)() for name, rows in batch.items()}
    return columns, batch.n_sequences, list(map(_fields, batch.encodings))


def seen(tok, texts=TEXTS, *pairs, **options):
    """Return all that encoding the texts gives, and the texts that their ids decode to."""
    batch = tok(texts, *pairs, **ALL_COLUMNS, **options)
    decoded = [tok.decode(batch["input_ids"], skip_special_tokens=skip) for skip in (False, True)]
    return described(batch), decoded


def outcome(function, *args, **options):
    """Return a call's result, or the class and message of its error, which may be a Rust panic."""
    try:
        # If two inputs of a batch are bad, the backend's threads race to report their errors.
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TOKENIZERS_PARALLELISM", "false")
            return function(*args, **options)
    except BaseException as error:
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        return type(error).__name__, str(error)


def assert_same(make, use, *, on_engine=False):
    """Check that `use` yields the same for a tokenizer from `make` with the patch as without it.

    With `on_engine`, also check that the backend encoded nothing under the patch.
    """
    expected = list(use(make()))
    with patched(), counting_backend_calls() as backend_calls:
        got = list(use(make()))
    assert expected
    for step, (ours, theirs) in enumerate(zip(got, expected, strict=True)):
        assert ours == theirs, f"step {step}"
    assert not (on_engine and backend_calls.called)


def repickled(value):
    return pickle.loads(pickle.dumps(value))
