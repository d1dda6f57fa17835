"""Which of a reply's ids the model sampled, and with what logprobs. Only a rollout needs that."""

import math
from array import array

from tokenwire.engine.unstable import TurnIds
from tokenwire.server.frontend.upstreams.protocol import Step


class SampledIds:
    """Follows a choice's ids. New ids go to position `at`, and replace any from there on."""

    def __init__(self) -> None:
        self._mask, self._logprobs = bytearray(), array("d")

    def add_sampled(self, at: int, step: Step) -> None:
        values = [
            each.value if each and each.value is not None else math.nan for each in step.logprobs
        ]
        self._mask[at:], self._logprobs[at:] = b"\x01" * len(values), array("d", values)

    def add_forced(self, at: int, count: int) -> None:
        self._mask[at:], self._logprobs[at:] = bytes(count), array("d", [0.0]) * count

    def of(self, ids: "array[int]") -> TurnIds:
        """Return the record of a finished reply, which has these ids."""
        return TurnIds(ids, bytes(self._mask[: len(ids)]), self._logprobs[: len(ids)])
