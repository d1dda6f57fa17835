"""Decodes one generated sequence as its ids arrive, until it stops or is closed. It does no I/O.

- The text that has been released depends only on the ids, and not on how they were grouped.
- Released text is never taken back. Text is held back only while a later id could change it or make
  it part of a stop string.
- The kernel declines every id that would stop the sequence. So only this module decides whether
  `min_tokens` allows the stop.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Self, SupportsIndex

from tokenwire.engine import _native
from tokenwire.engine._decoding.detokenizer import Detokenizer
from tokenwire.engine._decoding.fast_path import FastPath, attach
from tokenwire.engine._decoding.ids import id_list, one_or_more
from tokenwire.engine._decoding.stops import Finish, StopRules


class DecodeStream(FastPath):
    """Turns one sequence's ids into text as they are generated.

    `Tokenizer.decode_stream` returns a stream. It holds back an unfinished character, and text that
    may be the start of a stop string. With GPT-2's tokenizer:

        stream = tokenizer.decode_stream(stop_strings=[" tea time"])
        stream.step(13719)  # "Green"
        stream.step(8887)   # "", since " tea" may be the start of the stop string
        stream.close()      # " tea"

    Different streams may run in different threads, but only one thread at a time may use a stream.
    """

    __slots__ = ("_detokenizer", "_finish", "_skip_special", "_state", "_stops", "_tail")

    def __init__(
        self, detokenizer: Detokenizer, stops: StopRules, *, skip_special_tokens: bool
    ) -> None:
        detokenizer.check_streams()
        self._detokenizer, self._stops = detokenizer, stops
        self._skip_special = bool(skip_special_tokens)
        # The decoder's state, and the end of the text that may start a stop string. Both are out of
        # date while the kernel has the stream.
        self._state, self._tail = detokenizer.start, ""
        self._finish: Finish | None = None
        attach(self, detokenizer, stops, skips_special=self._skip_special)
        self._go_to_kernel()

    def __copy__(self) -> Self:
        """Return an independent stream in the same state. The default would miss the C fields."""
        twin = type(self)(self._detokenizer, self._stops, skip_special_tokens=self._skip_special)
        twin._leave_kernel()
        self._leave_kernel()
        for name in "_count", "_finish", "_state", "_tail":
            setattr(twin, name, getattr(self, name))
        return twin

    @property
    def finish(self) -> Finish | None:
        """Why the sequence ended, or None while it is open."""
        return self._finish

    if TYPE_CHECKING:  # `step` is inherited from the kernel, so most ids run no Python code.

        def step(self, ids: SupportsIndex | Iterable[SupportsIndex]) -> str:
            """Consume one id or several, and return the text that they release, which may be "".

            Ids that come after the finish are ignored.
            """

    def close(self) -> str:
        """End the sequence, and return all the text that was held back."""
        if self._finish:
            return ""
        self._leave_kernel()
        return self._flush(self._detokenizer.close(self._state), Finish("closed", self._count))

    def _prime(self, ids: Iterable[SupportsIndex]) -> None:
        """Add ids to the prompt, which gives context but no text. Call this before any step."""
        if prompt := id_list(ids, "prompt_ids"):
            self._leave_kernel()
            state, _ = self._detokenizer.feed(self._state, prompt, self._skip_special)
            self._state = self._detokenizer.mute(state)
            self._go_to_kernel()

    def _step(self, ids: SupportsIndex | Iterable[SupportsIndex]) -> str:
        """Consume several ids, or one that the kernel has declined."""
        if type(ids) is not int:
            return "".join(map(self.step, one_or_more(ids)))
        if self._finish:
            return ""
        self._leave_kernel()
        self._count += 1
        stops = self._stops
        if ids in stops.ids and stops.apply(self._count):
            return self._stop_at_id(ids)

        self._state, text = self._detokenizer.feed(self._state, [ids], self._skip_special)
        window = self._tail + text
        if (match := stops.first_match(window, len(self._tail))) and stops.apply(self._count):
            return self._stop_at_string(window, *match)
        self._tail = stops.open_tail(window)
        self._go_to_kernel()
        return text if stops.include else window[: len(window) - len(self._tail)]

    def _go_to_kernel(self) -> None:
        """Hand the stream to the kernel, unless it holds text."""
        if self._detokenizer.table and not self._tail:
            self._hand_over(self._state, _native.kernel.WATCHES_STOPS)

    def _leave_kernel(self) -> None:
        """Take the stream back from the kernel."""
        if taken := self._take_back():
            self._state, text, _ = taken
            self._tail = self._stops.open_tail(text)

    def _stop_at_id(self, token_id: int) -> str:
        """End the sequence at a stop id, and return the remaining text."""
        detokenizer = self._detokenizer
        state, rest = detokenizer.settle(self._state)
        finish = self._stops.finish_at(token_id, self._count)
        text = self._flush(rest + detokenizer.close(state), finish)
        if self._stops.include and self._finish is finish:
            state, last = detokenizer.feed(detokenizer.mute(state), [token_id], self._skip_special)
            text += last + detokenizer.close(state)
        return text

    def _flush(self, rest: str, finish: Finish) -> str:
        """End with `finish`, unless the decoder's last text completes a stop string."""
        window = self._tail + rest
        match = self._stops.first_match(window, len(self._tail))
        if match and self._stops.apply(self._count):
            return self._stop_at_string(window, *match)
        return self._end(window, finish)

    def _stop_at_string(self, window: str, stop: str, end: int) -> str:
        """End the sequence at the stop string before `window[end]`, and return the last text."""
        cut = end if self._stops.include else end - len(stop)
        return self._end(window[:cut], Finish("stop_string", self._count, stop_string=stop))

    def _end(self, window: str, finish: Finish) -> str:
        """Record the finish, and return the part of `window` that has not been released yet."""
        self._finish = finish
        # With `include_stop` the tail is not held back, so it has been released already.
        return window[len(self._tail) :] if self._stops.include else window
