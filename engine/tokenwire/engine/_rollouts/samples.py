"""Turns a tree of turns into training samples.

There is a sample for each leaf. A turn that several samples share is trained in the first of them:

    turn 1 ─┬─ turn 2      the first sample trains 1 and 2
            └─ turn 3      the second has 1 as context, and trains 3
"""

import math
from array import array
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

_Turn = TypeVar("_Turn", bound=Hashable)
# The label that PyTorch's losses ignore.
_IGNORED = -100


@dataclass(frozen=True)
class Sample:
    """One sequence to train on. Its lists all have the same length.

    Attributes:
        loss_mask: 1 for each id that is trained in this sample, and 0 for context.
        logprobs: The logprob with which each trained id was sampled, or None if that is not known.
            It is 0.0 wherever the mask is 0.
    """

    input_ids: list[int]
    loss_mask: list[int]
    logprobs: list[float | None]

    @property
    def labels(self) -> list[int]:
        """The ids with -100 wherever the mask is 0, as transformers takes them."""
        pairs = zip(self.input_ids, self.loss_mask, strict=True)
        return [id if is_trained else _IGNORED for id, is_trained in pairs]


@dataclass(frozen=True, eq=False)
class TurnIds:
    """The ids that one turn adds to its parent's."""

    # The new part of the turn's prompt, followed by its reply.
    ids: "array[int]"
    # For each id of the reply, 1 if the model sampled it and 0 if it was forced.
    mask: bytes
    # For each id of the reply, its logprob. That is 0.0 if it was forced, and NaN if not known.
    logprobs: "array[float]"


def leaves(parents: Mapping[_Turn, _Turn | None]) -> Iterator[tuple[_Turn, int]]:
    """Yield each leaf, and how many turns at the end of its path are trained in its sample."""
    inner, trained = set(parents.values()), set[_Turn]()
    for leaf in (turn for turn in parents if turn not in inner):
        before = len(trained)
        for turn in ancestry(parents, leaf):
            if turn in trained:
                break
            trained.add(turn)
        yield leaf, len(trained) - before


def ancestry(parents: Mapping[_Turn, _Turn | None], turn: _Turn | None) -> Iterator[_Turn]:
    """Yield a turn, its parent, and so on up to the root."""
    while turn is not None:
        yield turn
        turn = parents[turn]


def sample_of(path: Sequence[TurnIds], trained: int) -> Sample:
    """Join the turns from a root to a leaf, of which the last `trained` are trained."""
    sample = Sample([], [], [])
    for depth, turn in enumerate(path):
        is_trained = depth >= len(path) - trained
        context = len(turn.ids) - is_trained * len(turn.mask)
        sample.input_ids.extend(turn.ids)
        sample.loss_mask.extend(bytes(context))
        sample.logprobs.extend([0.0] * context)
        if is_trained:
            sample.loss_mask.extend(turn.mask)
            sample.logprobs.extend([None if math.isnan(each) else each for each in turn.logprobs])
    return sample
