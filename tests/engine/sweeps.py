"""Parameters of which `make test` runs some, and `make test-sweeps` the rest."""

import pytest


def sweeping(values, when):
    return [pytest.param(each, marks=pytest.mark.sweep) if when(each) else each for each in values]


def seeds(count, quick):
    return sweeping(range(count), when=lambda seed: seed >= quick)
