"""One generated reply: ids in, content, reasoning and calls out. No I/O.

Ids go to the reader one at a time, so how they were grouped cannot matter.
"""

from collections.abc import Callable, Container, Iterable
from typing import Any, SupportsIndex

from tokenwire.engine._decoding.ids import one_or_more
from tokenwire.engine._decoding.stops import Finish, StopRules
from tokenwire.engine._decoding.stream import DecodeStream
from tokenwire.engine._replies.events import Arguments, CallEnd, CallStart, Content, Event, Thought
from tokenwire.engine._replies.reader import Reader
from tokenwire.engine._replies.trimming import Trimmer
from tokenwire.engine._replies.values import ChatDelta, ToolCallDelta


class ChatStream:
    """Reads one reply as its ids come. Made by `Tokenizer.decode_chat_stream`.

    Streams may run in different threads, each in one thread at a time.
    """

    def __init__(
        self,
        text: DecodeStream,
        silent_ids: Container[int],
        reader: Reader,
        stops: StopRules,
        call_id: Callable[[int], str],
    ) -> None:
        self._text, self._silent_ids, self._reader = text, silent_ids, reader
        self._stops, self._call_id = stops, call_id
        # The content that may be the start of a stop string, and the white space before that.
        self._tail, self._trimmer = "", Trimmer(begun=True)
        self._count = self._calls = 0
        # By its index, all the text of each call that was cut short or turned invalid.
        self._invalid: dict[int, str] = {}
        self._finish: Finish | None = None

    @property
    def finish(self) -> Finish | None:
        """Why the reply ended, or None while it is open."""
        return self._finish

    def step(self, ids: SupportsIndex | Iterable[SupportsIndex]) -> ChatDelta:
        """Consume one id or several, and return what they release.

        Ids that come after the finish are ignored.
        """
        events: list[Event] = []
        for token_id in (ids,) if type(ids) is int else one_or_more(ids):
            if not self._finish:
                events += self._advance(token_id)
        return self._delta(events)

    def close(self) -> ChatDelta:
        """End the reply, and return all that was held back."""
        return self._delta([] if self._finish else self._end("", Finish("closed", self._count)))

    def _read_all(self, ids: list[int]) -> dict[str, Any]:
        """The whole reply as OpenAI's message. Only for a stream that has had no step."""
        events = [event for token_id in ids for event in self._advance(token_id)]
        whole = self._delta(events + self._end("", Finish("closed", self._count)))
        calls, invalid = [], []
        for call in whole.tool_calls:
            if call.complete:
                function = {"name": call.name, "arguments": call.arguments}
                calls.append({"id": call.id, "type": "function", "function": function})
            else:
                invalid.append(
                    {"id": call.id, "name": call.name, "text": self._invalid[call.index]}
                )
        more = {
            "reasoning_content": whole.reasoning,
            "tool_calls": calls,
            "invalid_tool_calls": invalid,
        }
        message = {"role": "assistant", "content": whole.content}
        return message | {key: value for key, value in more.items() if value}

    def _advance(self, token_id: int) -> list[Event]:
        stops = self._stops
        self._count += 1
        stops_here = token_id in stops.ids and stops.apply(self._count)
        is_silent = token_id in self._silent_ids or (stops_here and not stops.include)
        text = "" if is_silent else self._text.step(token_id)
        if stops_here:
            return self._end(text, stops.finish_at(token_id, self._count))
        return self._up_to_stop(self._reader.feed(text))

    def _end(self, text: str, finish: Finish) -> list[Event]:
        events = self._up_to_stop(self._reader.close(text + self._text.close()))
        if not self._finish:
            self._finish = finish
            events.append(Content("" if self._stops.include else self._trimmer.add(self._tail)))
        return events

    def _up_to_stop(self, events: list[Event]) -> list[Event]:
        if self._stops.strings:
            for at, event in enumerate(events):
                if isinstance(event, Content):
                    events[at] = Content(self._watch(event.text))
                    if self._finish:
                        return events[: at + 1]
        return events

    def _watch(self, text: str) -> str:
        """The content that the stop strings let through."""
        stops, seen, window = self._stops, len(self._tail), self._tail + text
        match = stops.first_match(window, seen)
        if match and stops.apply(self._count):
            stop, end = match
            self._finish = Finish("stop_string", self._count, stop_string=stop)
            return (
                window[seen:end] if stops.include else self._trimmer.add(window[: end - len(stop)])
            )
        self._tail = stops.open_tail(window)
        return text if stops.include else self._trimmer.add(window[: len(window) - len(self._tail)])

    def _delta(self, events: list[Event]) -> ChatDelta:
        content, reasoning = [], []
        parts: dict[int, ToolCallDelta] = {}
        arguments: dict[int, list[str]] = {}
        for event in events:
            index = self._calls - 1
            match event:
                case Content():
                    content.append(event.text)
                case Thought():
                    reasoning.append(event.text)
                case CallStart(name, id):
                    index, self._calls = self._calls, self._calls + 1
                    parts[index] = ToolCallDelta(index, id or self._call_id(index), name)
                case Arguments(text):
                    arguments.setdefault(index, []).append(text)
                case CallEnd(None):
                    parts.setdefault(index, ToolCallDelta(index)).complete = True
                case CallEnd(str(text)):
                    self._invalid[index] = text
        for index, texts in arguments.items():
            parts.setdefault(index, ToolCallDelta(index)).arguments = "".join(texts)
        return ChatDelta("".join(content), "".join(reasoning), [parts[n] for n in sorted(parts)])
