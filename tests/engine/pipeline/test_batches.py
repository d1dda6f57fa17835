"""Batches, which go into the kernel in parts and on several threads."""

import pickle
import threading
from array import array
from itertools import accumulate, chain
from random import Random
from unittest import mock

import pytest

from tests.engine.families import loaded, loaded_on_general_path
from tests.engine.paths import fields
from tests.engine.texts import awkward
from tests.sweeps import sampled
from tokenwire.engine import InputError, Padding, Tokenizer, Truncation, models, processors
from tokenwire.engine.unstable import OverBudget, packed_ids


def texts(seed, count=600):
    random = Random(seed)
    return [awkward(random, ["[SEP]", "</s>"], most=random.choice([2, 150])) for _ in range(count)]


@pytest.mark.parametrize("threads", [None, 1, 3])
@pytest.mark.parametrize("name", ["bert", "t5", "gpt2"])
def test_a_flat_batch_is_each_texts_ids_end_to_end(name, threads):
    tokenizer, some = loaded(name), texts(name)
    for add in False, True:
        rows = [tokenizer.encode_ids(text, add_special_tokens=add) for text in some]
        ids, lengths = tokenizer.encode_flat(iter(some), add_special_tokens=add, threads=threads)
        assert (list(ids), list(lengths)) == (list(chain(*rows)), list(map(len, rows)))


@pytest.mark.parametrize("name", ["bert", "t5", "gpt2"])
def test_texts_in_one_buffer_give_the_same_as_a_flat_batch(name):
    tokenizer, some = loaded(name), texts(name)
    utf8 = [text.encode() for text in some]
    data, offsets = memoryview(b"".join(utf8)), array("i", accumulate(map(len, utf8), initial=0))
    for start, end in (0, len(some)), (7, 9), (5, 5):
        found = packed_ids(tokenizer, data, memoryview(offsets)[start : end + 1])
        assert found == tokenizer.encode_flat(some[start:end], split_special_tokens=True)


@pytest.mark.parametrize("offsets", [[], [0, 4], [2, 1], [-1, 2], [0, -1]])
def test_offsets_that_do_not_fit_the_buffer_are_declined(offsets):
    assert packed_ids(loaded("gpt2"), memoryview(b"tea"), memoryview(array("i", offsets))) is None


def test_a_flat_batch_needs_neither_the_kernel_nor_a_usual_template():
    some = texts(0, 10)
    assert loaded_on_general_path("bert").encode_flat(some) == loaded("bert").encode_flat(some)
    twice = processors.TemplateProcessing.parse("$A x $A", "$A $B", {"x": 9})
    tokenizer = Tokenizer(models.WordLevel({"a": 0, "b": 1}), post_processor=twice)
    assert list(map(list, tokenizer.encode_flat(["a", "b"]))) == [[0, 9, 0, 1, 9, 1], [3, 3]]
    assert list(map(list, tokenizer.encode_flat([]))) == [[], []]


@pytest.mark.parametrize(
    "options",
    sampled(
        [
            {},
            {"truncation": Truncation(30)},
            {"padding": Padding(300), "split_special_tokens": True},
        ],
        every=3,
    ),
)
@pytest.mark.parametrize("mixed", [False, True])
def test_a_batch_on_threads_is_each_inputs_encoding(options, mixed):
    tokenizer, inputs = loaded("bert"), texts(1)
    if mixed:
        inputs[::7] = [(text, "tea") for text in inputs[::7]]
        inputs[1::7] = [text.split() for text in inputs[1::7]]
    for item, ours in zip(
        inputs, tokenizer.encode_batch(inputs, threads=2, **options), strict=True
    ):
        alone = tokenizer.encode(*item if isinstance(item, tuple) else [item], **options)
        assert (len(ours), fields(ours)) == (len(alone), fields(alone))
    assert fields(pickle.loads(pickle.dumps(ours))) == fields(alone)


@pytest.mark.parametrize("method", ["encode_batch", "encode_flat"])
@pytest.mark.parametrize("bad", ["\ud800", 7, None])
def test_the_first_bad_input_is_named_and_no_thread_is_left(method, bad):
    tokenizer, inputs = loaded("gpt2"), texts(2)  # a first download leaves a thread of its own
    running = set(threading.enumerate())
    inputs[400] = inputs[599] = bad
    with pytest.raises(InputError, match=r"^inputs\[400\]: "):
        getattr(tokenizer, method)(inputs, threads=3)
    assert set(threading.enumerate()) <= running


@pytest.mark.parametrize("threads", [0, -1, 1.5, "2"])
def test_threads_are_counted_from_one(threads):
    with pytest.raises(InputError, match="threads"):
        loaded("gpt2").encode_flat(["tea"], threads=threads)


def test_a_batch_runs_on_the_calling_thread_when_no_thread_can_start():
    expected = loaded("gpt2").encode_flat(texts(3), threads=1)
    with mock.patch.object(threading.Thread, "start", side_effect=RuntimeError):
        assert loaded("gpt2").encode_flat(texts(3), threads=4) == expected


def test_a_failure_stops_the_other_threads_in_the_middle_of_their_texts():
    stopped, begun = [], threading.Event()

    def flat_ids(texts, *rest):
        if threading.current_thread() is threading.main_thread():
            assert begun.wait(60)
            raise KeyboardInterrupt
        begun.set()
        try:
            return usual(texts, *rest)
        except OverBudget:
            stopped.append(True)
            raise

    usual = (pipeline := loaded("gpt2")._pipeline).flat_ids
    with mock.patch.object(pipeline, "flat_ids", flat_ids), pytest.raises(KeyboardInterrupt):
        loaded("gpt2").encode_flat(["a" * 30_000_000] * 3, threads=2)
    assert stopped == [True]
