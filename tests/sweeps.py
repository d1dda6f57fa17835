"""Parameters of which `make test` runs some, and `make test-sweeps` the rest."""

import pytest


def sweeping(values, when):
    """Leave to the sweeps the values for which `when` is true. A tuple holds several arguments."""
    return [_sweep(each) if when(each) else each for each in values]


def sampled(values, every):
    """Run the first value and then one in `every`, and leave the others to the sweeps."""
    return [_sweep(each) if index % every else each for index, each in enumerate(values)]


def seeds(count, quick):
    return sweeping(range(count), when=lambda seed: seed >= quick)


def _sweep(value):
    return pytest.param(*(value if isinstance(value, tuple) else [value]), marks=pytest.mark.sweep)
