"""Records which of a reply's ids the model sampled, and their logprobs. Only rollouts need this."""

import math
from array import array

from tokenwire.engine.unstable import TurnIds
from tokenwire.server.frontend.upstreams.protocol import UpstreamStep


class SampledIds:
    """The loss mask and the logprobs for a choice's ids.

    They may be longer than the ids, since an upstream's event may have ids after the choice's halt.
    """

    def __init__(self) -> None:
        self._mask, self._logprobs = bytearray(), array("d")

    def add_sampled(self, step: UpstreamStep) -> None:
        """Record a step's ids as sampled. An id without a logprob gets NaN."""
        for logprob in step.logprobs:
            self._mask.append(1)
            self._logprobs.append(
                math.nan if not logprob or logprob.value is None else logprob.value
            )

    def replace_from(self, at: int, forced_count: int) -> None:
        """Drop the records from position `at` on, and add those of some forced ids."""
        self._mask[at:], self._logprobs[at:] = bytes(forced_count), array("d", [0.0]) * forced_count

    def of(self, ids: "array[int]") -> TurnIds:
        """Return the record of a finished reply, which has these ids."""
        return TurnIds(ids, bytes(self._mask[: len(ids)]), self._logprobs[: len(ids)])
