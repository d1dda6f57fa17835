"""The client's side of each stream, and how it carries on when its replica is lost.

The rules kept here:

- State changes only when a reply is in hand. So a turn that failed or was interrupted has not
  happened, and can be made again on a new call.
- A sequence is its config and the ids whose replies have arrived. That is all that another replica
  needs in order to release exactly the text that is still due.
- A sequence is pinned to the version that it first got. A replica that has another is passed over.
"""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from grpc import StatusCode

from tokenwire.v1 import tokenizer_pb2 as pb

from ._errors import (
    ClientError,
    FailedPreconditionError,
    InvalidArgumentError,
    ResourceExhaustedError,
)
from ._messages import (
    call_of,
    checking,
    config_message,
    encodings_of,
    finish_of,
    id_list,
    input_messages,
    part_of,
    reply_config_message,
)
from ._script import Budget, Dial, Script, Search, T, Turn, expect_reply
from ._values import (
    ChatConfig,
    ChatDelta,
    ChatPart,
    DecodeConfig,
    Encoding,
    Field,
    Finish,
    Ids,
    Input,
    Step,
    ToolCallDelta,
    Tools,
)

# grpc.aio reports INTERNAL, in place of the real status, when a write races the end of the call.
_LOST = (StatusCode.UNAVAILABLE, StatusCode.CANCELLED, StatusCode.INTERNAL)
# Resuming a full batch of long prompts in one message could pass the server's request limit.
_OPEN_BYTES = 1 << 18
# Batches in flight on an EncodeStream: enough to keep the pool busy while replies are read.
_PIPELINE = 4
_SILENCE = pb.DecodeStreamResponse()


class _WrongVersionError(Exception):
    pass


class Stream:
    """One logical stream, carried by as many calls as it takes."""

    method: str

    def __init__(self, tokenizer: str, fingerprint: str, budget: Budget) -> None:
        self._tokenizer, self._fingerprint = tokenizer, fingerprint
        self._search = Search(budget)
        self._budget = budget
        self._in_step = False  # the current call has answered all that it was asked
        self._entered = False

    def enter(self) -> None:
        self._entered = True

    def leave(self) -> Script[None]:
        """End the call with OK if it has nothing more to say. The driver cancels any other."""
        polite = self._in_step and self._idle()
        self._in_step = self._entered = False
        if polite:
            try:
                yield Turn([None])
            except ClientError:
                return  # every reply has been delivered, so the status no longer matters

    def _idle(self) -> bool:
        raise NotImplementedError

    def _is_pinned(self) -> bool:
        return bool(self._fingerprint)

    def _dial(self) -> Dial:
        return Dial(self.method, self._budget.left(), self._budget.anywhere)

    def _pass_over(self, refusal: pb.Finish) -> None:
        """Leave this replica if it refused a pinned sequence, unless enough have been tried."""
        if (error := finish_of(refusal).error) and self._search.goes_on(error.code):
            raise _WrongVersionError

    def _turn(self, attempt: Callable[[bool], Script[T]]) -> Script[T]:
        """Run `attempt`, telling it whether its call is new and so knows nothing yet."""
        if not self._entered:  # a call that nobody ends would stay open on both sides
            raise FailedPreconditionError("a stream works only inside its `with` block")

        def connected() -> Script[T]:
            while True:
                new, self._in_step = not self._in_step, False
                if new:
                    yield from self._search.pause()
                    yield self._dial()
                try:
                    result = yield from attempt(new)
                except _WrongVersionError:
                    continue
                except ClientError as error:
                    if self._is_pinned() and self._search.goes_on(error.code):
                        continue
                    raise
                self._in_step = True
                return result

        self._search = Search(self._budget)
        return self._budget.retrying(connected, *_LOST)


class _OneSequence(Stream):
    method = "DecodeStream"

    def __init__(
        self, tokenizer: str, fingerprint: str, budget: Budget, config: pb.DecodeConfig
    ) -> None:
        super().__init__(tokenizer, fingerprint, budget)
        self._config = config
        self.finish: Finish | None = None

    def _step(self, ids: Ids) -> Script[Any]:
        with checking():
            request = pb.DecodeStreamRequest(ids=id_list(ids))
        return self._advance(request)

    def _idle(self) -> bool:
        return self.finish is not None

    def _advance(self, request: pb.DecodeStreamRequest | None) -> Script[Any]:
        def attempt(new: bool) -> Script[Any]:
            if new:
                self._config.fingerprint = self._fingerprint
                opening = pb.DecodeStreamRequest(tokenizer=self._tokenizer, config=self._config)
                reply = yield from expect_reply(opening)
                if reply.HasField("finish"):
                    if self._fingerprint:
                        self._pass_over(reply.finish)
                    return reply
                self._fingerprint = self._fingerprint or reply.fingerprint
            return (yield from expect_reply(request))

        reply = _SILENCE
        if self.finish is None:
            reply = yield from self._turn(attempt)
            self._config.resume_ids.extend(request.ids if request else ())
            self.finish = finish_of(reply.finish) if reply.HasField("finish") else None
        if self.finish and self.finish.error:
            raise self.finish.error
        return reply


class Single(_OneSequence):
    def step(self, ids: Ids) -> Script[str]:
        """Feed one id or several, and return the text that they release, maybe ""."""
        return str((yield from self._step(ids)).text)

    def close(self) -> Script[str]:
        """End the sequence, and return the text that was held back."""
        return str((yield from self._advance(None)).text)


class Reply(_OneSequence):
    def step(self, ids: Ids) -> Script[ChatDelta]:
        """Feed one id or several, and return what they release."""
        return _delta_of((yield from self._step(ids)))

    def close(self) -> Script[ChatDelta]:
        """End the reply, and return all that was held back."""
        return _delta_of((yield from self._advance(None)))


def _delta_of(reply: pb.DecodeStreamResponse) -> ChatDelta:
    calls, parts = list(map(call_of, reply.tool_calls)), list(map(part_of, reply.parts))
    return ChatDelta(reply.text, reply.reasoning, calls, parts or ())


class Batch(Stream):
    method = "DecodeBatchStream"

    def __init__(self, tokenizer: str, fingerprint: str, budget: Budget) -> None:
        super().__init__(tokenizer, fingerprint, budget)
        self._opens: dict[int, pb.OpenSequence] = {}  # every live sequence
        self._consumed: dict[int, list[int]] = {}  # its ids since that message was last sent
        self._unsent: deque[int] = deque()  # live, but unknown to the current call
        self._ended: dict[int, Finish] = {}  # not yet handed to the caller

    def open(self, sequence_id: int, config: DecodeConfig) -> None:
        with checking():
            self.add(sequence_id, config_message(config))

    def open_chat(self, sequence_id: int, tools: Tools | None, config: ChatConfig) -> None:
        with checking():
            self.add(sequence_id, reply_config_message(tools, config))

    def add(self, sequence_id: int, config: pb.DecodeConfig) -> None:
        if sequence_id in self._opens or sequence_id in self._ended:
            raise InvalidArgumentError(f"sequence {sequence_id} is already open")
        opening = pb.OpenSequence(sequence_id=sequence_id, config=config)
        opening.config.fingerprint = config.fingerprint or self._fingerprint
        self._opens[sequence_id] = opening
        self._consumed[sequence_id] = []
        self._unsent.append(sequence_id)

    def fingerprint_of(self, sequence_id: int) -> str:
        opening = self._opens.get(sequence_id)
        return opening.config.fingerprint if opening else ""

    def forget(self, sequence_ids: Iterable[int]) -> None:
        """Only after a turn that failed, since the next is then made on a new call."""
        for key in sequence_ids:
            for known in self._opens, self._consumed, self._ended:
                known.pop(key, None)

    def step(self, ids: Mapping[int, Ids], *, close: Iterable[int] = ()) -> Script[Step]:
        """Feed each sequence its id or ids, then close some, all in one message."""
        with checking():
            runs = {key: [run] if type(run) is int else id_list(run) for key, run in ids.items()}
            counts = [len(run) for run in runs.values()]
            request = pb.DecodeBatchStreamRequest(
                tokenizer=self._tokenizer,
                sequence_ids=runs,
                ids=[token for run in runs.values() for token in run],
                counts=() if set(counts) <= {1} else counts,
                closes=close,
            )
        reply = yield from self._turn(lambda new: self._send(request, new))

        unknown = set(reply.unknown_sequence_ids)
        for key, run in runs.items():
            # Another task may have opened that id while the step was under way.
            if key in self._consumed and key not in unknown:
                self._consumed[key] += run
        texts = dict(zip(runs, reply.texts, strict=True))
        reasonings = {key: text for key, text in zip(runs, reply.reasonings, strict=False) if text}
        for finish in reply.finishes:
            key = finish.sequence_id
            texts[key] = texts.get(key, "") + finish.text
            if finish.reasoning:
                reasonings[key] = reasonings.get(key, "") + finish.reasoning
        calls: dict[int, list[ToolCallDelta]] = {}
        for call in reply.tool_calls:
            calls.setdefault(call.sequence_id, []).append(call_of(call))
        parts: dict[int, list[ChatPart]] = {}
        for part in reply.parts:
            parts.setdefault(part.sequence_id, []).append(part_of(part))
        self._settle(reply)
        finishes, self._ended = self._ended, {}
        return Step(texts, finishes, sorted(unknown), reasonings, calls, parts)

    def close(self, *sequence_ids: int) -> Script[Step]:
        """End these sequences. The step's texts are what they held back."""
        return self.step({}, close=sequence_ids)

    def _idle(self) -> bool:
        return not self._opens

    def _is_pinned(self) -> bool:
        return any(map(self.fingerprint_of, self._opens))

    def _send(self, request: pb.DecodeBatchStreamRequest, new: bool) -> Script[Any]:
        if new:
            self._unsent = deque(self._opens)
        # This call may be all that still has the version of a sequence that is open on it.
        may_move = len(self._unsent) == len(self._opens)
        del request.opens[:]
        while opens := self._next_opens():
            size = sum(opening.ByteSize() for opening in opens)
            if not self._unsent and size <= _OPEN_BYTES:
                request.opens.extend(opens)
                break
            ahead = pb.DecodeBatchStreamRequest(tokenizer=self._tokenizer, opens=opens)
            try:
                self._settle((yield from self._exchange(ahead, may_move)))
            except ResourceExhaustedError as error:
                if size <= _OPEN_BYTES:
                    raise
                # One prompt too large for any message took the call down. The others go on.
                self._end(opens[0].sequence_id, Finish("error", 0, error=error))
                yield self._dial()
                self._unsent, may_move = deque(self._opens), True
        return (yield from self._exchange(request, may_move))

    def _exchange(self, request: pb.DecodeBatchStreamRequest, may_move: bool) -> Script[Any]:
        reply = yield from expect_reply(request)
        if request.opens:
            opened = (each.sequence_id for each in request.opens)
            got = dict(zip(opened, reply.fingerprints, strict=True))
            refused = (each for each in reply.finishes if got.get(each.sequence_id) == "")
            for finish in refused:
                if may_move and self.fingerprint_of(finish.sequence_id):
                    self._pass_over(finish)
            for key, fingerprint in got.items():
                self._opens[key].config.fingerprint = self.fingerprint_of(key) or fingerprint
        return reply

    def _next_opens(self) -> list[pb.OpenSequence]:
        """As many of the unsent sequences as fit one message, or one that is larger."""
        opens: list[pb.OpenSequence] = []
        room = _OPEN_BYTES
        while self._unsent:
            opening = self._opens[self._unsent[0]]
            opening.config.resume_ids.extend(self._consumed[opening.sequence_id])
            self._consumed[opening.sequence_id].clear()
            room -= opening.ByteSize()
            if room < 0 and opens:
                break
            opens.append(opening)
            self._unsent.popleft()
        return opens

    def _settle(self, reply: pb.DecodeBatchStreamResponse) -> None:
        for finish in reply.finishes:
            self._end(finish.sequence_id, finish_of(finish))

    def _end(self, sequence_id: int, finish: Finish) -> None:
        del self._opens[sequence_id], self._consumed[sequence_id]
        self._ended[sequence_id] = finish


class Encoder(Stream):
    method = "EncodeStream"

    def __init__(
        self,
        tokenizer: str,
        fingerprint: str,
        budget: Budget,
        options: pb.EncodeOptions,
        fields: Collection[Field],
    ) -> None:
        super().__init__(tokenizer, fingerprint, budget)
        self._options = options
        self._fields = fields
        self._waiting: deque[pb.EncodeStreamRequest] = deque()
        self._sent = 0  # how many of those the current call has been given

    def add(self, inputs: Iterable[Input]) -> None:
        with checking():
            request = pb.EncodeStreamRequest(
                tokenizer=self._tokenizer,
                inputs=input_messages(inputs),
                options=self._options,
                fingerprint=self._fingerprint,
            )
        self._waiting.append(request)

    def full(self) -> bool:
        return len(self._waiting) >= _PIPELINE

    def pending(self) -> bool:
        return bool(self._waiting)

    def take(self) -> Script[list[Encoding]]:
        """The encodings of the oldest batch."""

        def attempt(new: bool) -> Script[Any]:
            # A new call gets one batch. If that one is refused, no later write hides the reason.
            requests = [self._waiting[0]] if new else list(self._waiting)[self._sent :]
            self._sent = 1 if new else len(self._waiting)
            return expect_reply(*requests)

        reply = yield from self._turn(attempt)
        self._waiting.popleft()
        self._sent -= 1
        return encodings_of(reply.encodings, self._fields)

    def _idle(self) -> bool:
        return not self._waiting
