"""The examples in the docstrings of the public stages print what they show."""

import doctest

import pytest

from tokenwire.engine import normalizers, processors, trainers
from tokenwire.engine.models import _bpe, _canine, _unigram, _words


@pytest.mark.parametrize(
    "module",
    [normalizers, processors, trainers, _bpe, _canine, _unigram, _words],
    ids=lambda module: module.__name__,
)
def test_the_examples_print_what_they_show(module):
    results = doctest.testmod(module, verbose=False)
    assert results.attempted > 0
    assert results.failed == 0
