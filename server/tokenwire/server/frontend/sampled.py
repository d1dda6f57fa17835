"""Which of a reply's ids the model sampled, and with what logprobs. Only a rollout needs that."""

import math
from array import array

from tokenwire.engine.unstable import TurnIds
from tokenwire.server.frontend.upstreams.protocol import Step


class SampledIds:
    """Follows a choice's ids. It may run ahead of them, by the ids after the end of a leg."""

    def __init__(self) -> None:
        self._mask, self._logprobs = bytearray(), array("d")

    def add_sampled(self, step: Step) -> None:
        for logprob in step.logprobs:
            self._mask.append(1)
            self._logprobs.append(
                math.nan if not logprob or logprob.value is None else logprob.value
            )

    def replace_from(self, at: int, forced_count: int) -> None:
        """Drop the ids from position `at` on, and add any that were forced."""
        self._mask[at:], self._logprobs[at:] = bytes(forced_count), array("d", [0.0]) * forced_count

    def of(self, ids: "array[int]") -> TurnIds:
        """Return the record of a finished reply, which has these ids."""
        return TurnIds(ids, bytes(self._mask[: len(ids)]), self._logprobs[: len(ids)])
