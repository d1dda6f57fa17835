"""The client's state for each kind of stream, and how a stream resumes when its replica is lost.

An exchange is one request and its response. The rules are:

- State changes only once a response has arrived. So an exchange that failed or was interrupted has
  had no effect, and can be made again on a new call.
- A sequence is its config and the ids whose responses have arrived. That is all that another
  replica needs in order to produce exactly the text that the caller has yet to receive.
- A sequence is pinned to the version of the tokenizer that it first got. A replica that has another
  version is skipped.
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
    chat_config_message,
    checking_arguments,
    config_message,
    encodings_of,
    finish_of,
    id_list,
    input_messages,
    part_of,
)
from ._script import Exchange, OpenStream, RetryPolicy, Script, T, VersionSearch, expect_response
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
_REPLICA_LOST = (StatusCode.UNAVAILABLE, StatusCode.CANCELLED, StatusCode.INTERNAL)
# Sequences are opened in messages of about this size. Resuming a full batch of long prompts in one
# message could exceed the server's request limit.
_MAX_OPEN_BYTES = 1 << 18
# This many batches on an EncodeStream keep the server's workers busy while responses are read.
_BATCHES_IN_FLIGHT = 4
_EMPTY_RESPONSE = pb.DecodeStreamResponse()


class _WrongVersionError(Exception):
    """This replica lacks a sequence's pinned version, and the next replica should be tried."""


class ResumableStream:
    """One stream as its caller sees it, which may span several gRPC calls."""

    method: str

    def __init__(self, tokenizer: str, fingerprint: str, policy: RetryPolicy) -> None:
        self._tokenizer, self._fingerprint = tokenizer, fingerprint
        self._search = VersionSearch(policy)
        self._policy = policy
        self._in_sync = False  # Whether the current gRPC call has answered every request.
        self._entered = False

    def enter(self) -> None:
        """Note that the stream's `with` block has begun."""
        self._entered = True

    def leave(self) -> Script[None]:
        """End the gRPC call with OK if it is idle. The driver cancels any other call."""
        can_end_cleanly = self._in_sync and self._is_idle()
        self._in_sync = self._entered = False
        if can_end_cleanly:
            try:
                yield Exchange([None])
            except ClientError:
                return  # Every response has been delivered, so the status does not matter.

    def _is_idle(self) -> bool:
        """Whether the server has nothing more to send."""
        raise NotImplementedError

    def _is_pinned(self) -> bool:
        return bool(self._fingerprint)

    def _open_call(self) -> OpenStream:
        return OpenStream(self.method, self._policy.time_left(), self._policy.ignores_health)

    def _skip_replica(self, refusal: pb.Finish) -> None:
        """Move to the next replica if this one refused a pinned sequence, and tries remain."""
        if (error := finish_of(refusal).error) and self._search.tries_again(error.code):
            raise _WrongVersionError

    def _with_failover(self, attempt: Callable[[bool], Script[T]]) -> Script[T]:
        """Run `attempt`, and repeat it on a new call if the replica is lost or has another version.

        The argument of `attempt` says whether the call is new, and so must be sent the stream's
        state.
        """
        if not self._entered:  # A call that nobody ends would stay open on both sides.
            raise FailedPreconditionError("a stream works only inside its `with` block")

        def connected() -> Script[T]:
            while True:
                is_new_call, self._in_sync = not self._in_sync, False
                if is_new_call:
                    yield from self._search.pause()
                    yield self._open_call()
                try:
                    result = yield from attempt(is_new_call)
                except _WrongVersionError:
                    continue
                except ClientError as error:
                    if self._is_pinned() and self._search.tries_again(error.code):
                        continue
                    raise
                self._in_sync = True
                return result

        self._search = VersionSearch(self._policy)
        return self._policy.retrying(connected, *_REPLICA_LOST)


class _OneSequence(ResumableStream):
    """The state of a DecodeStream call, which decodes a single sequence."""

    method = "DecodeStream"

    def __init__(
        self, tokenizer: str, fingerprint: str, policy: RetryPolicy, config: pb.DecodeConfig
    ) -> None:
        super().__init__(tokenizer, fingerprint, policy)
        self._config = config
        self.finish: Finish | None = None

    def _step(self, ids: Ids) -> Script[Any]:
        with checking_arguments():
            request = pb.DecodeStreamRequest(ids=id_list(ids))
        return self._advance(request)

    def _is_idle(self) -> bool:
        return self.finish is not None

    def _advance(self, request: pb.DecodeStreamRequest | None) -> Script[Any]:
        """Send a request, or half-close the stream for None, and return the response."""

        def attempt(is_new_call: bool) -> Script[Any]:
            if is_new_call:
                self._config.fingerprint = self._fingerprint
                opening = pb.DecodeStreamRequest(tokenizer=self._tokenizer, config=self._config)
                response = yield from expect_response(opening)
                if response.HasField("finish"):
                    if self._fingerprint:
                        self._skip_replica(response.finish)
                    return response
                self._fingerprint = self._fingerprint or response.fingerprint
            return (yield from expect_response(request))

        response = _EMPTY_RESPONSE
        if self.finish is None:
            response = yield from self._with_failover(attempt)
            self._config.resume_ids.extend(request.ids if request else ())
            self.finish = finish_of(response.finish) if response.HasField("finish") else None
        if self.finish and self.finish.error:
            raise self.finish.error
        return response


class TextSequence(_OneSequence):
    """The state of a stream that decodes one sequence as plain text."""

    def step(self, ids: Ids) -> Script[str]:
        """Add one generated id or several, and return the new text.

        The text is "" while a character or a possible stop string is incomplete, and after the
        sequence has ended. Check `finish` to see whether this step reached a stop.
        """
        return str((yield from self._step(ids)).text)

    def close(self) -> Script[str]:
        """End the sequence, and return the text that was held back, such as half a stop string."""
        return str((yield from self._advance(None)).text)


class ChatSequence(_OneSequence):
    """The state of a stream that reads one sequence as a model's reply."""

    def step(self, ids: Ids) -> Script[ChatDelta]:
        """Add one generated id or several, and return the new content, reasoning and tool calls.

        Check `finish` to see whether this step reached a stop.
        """
        return _delta_of((yield from self._step(ids)))

    def close(self) -> Script[ChatDelta]:
        """End the reply, and return the content, reasoning and tool calls that were held back."""
        return _delta_of((yield from self._advance(None)))


def _delta_of(response: pb.DecodeStreamResponse) -> ChatDelta:
    calls, parts = list(map(call_of, response.tool_calls)), list(map(part_of, response.parts))
    return ChatDelta(response.text, response.reasoning, calls, parts or ())


class SequenceBatch(ResumableStream):
    """The state of a DecodeBatchStream call, which decodes many sequences."""

    method = "DecodeBatchStream"

    def __init__(self, tokenizer: str, fingerprint: str, policy: RetryPolicy) -> None:
        super().__init__(tokenizer, fingerprint, policy)
        self._opens: dict[int, pb.OpenSequence] = {}  # The opening message of each live sequence.
        # Each sequence's ids since its opening message was last sent.
        self._consumed: dict[int, list[int]] = {}
        # The live sequences that the current call does not know.
        self._unsent: deque[int] = deque()
        self._ended: dict[int, Finish] = {}  # The finishes that the caller has yet to receive.

    def open(self, sequence_id: int, config: DecodeConfig) -> None:
        """Add a sequence of plain text."""
        with checking_arguments():
            self.add(sequence_id, config_message(config))

    def open_chat(self, sequence_id: int, tools: Tools | None, config: ChatConfig) -> None:
        """Add a sequence that is read as a reply."""
        with checking_arguments():
            self.add(sequence_id, chat_config_message(tools, config))

    def add(self, sequence_id: int, config: pb.DecodeConfig) -> None:
        """Add a sequence, which the next step opens on the server."""
        if sequence_id in self._opens or sequence_id in self._ended:
            raise InvalidArgumentError(f"sequence {sequence_id} is already open")
        opening = pb.OpenSequence(sequence_id=sequence_id, config=config)
        opening.config.fingerprint = config.fingerprint or self._fingerprint
        self._opens[sequence_id] = opening
        self._consumed[sequence_id] = []
        self._unsent.append(sequence_id)

    def fingerprint_of(self, sequence_id: int) -> str:
        """Return the version that an open sequence is pinned to, or "" if there is none."""
        opening = self._opens.get(sequence_id)
        return opening.config.fingerprint if opening else ""

    def forget(self, sequence_ids: Iterable[int]) -> None:
        """Drop sequences without telling the server.

        Call this only after a step that failed. The next step is then made on a new call, which has
        never had these sequences.
        """
        for key in sequence_ids:
            for known in self._opens, self._consumed, self._ended:
                known.pop(key, None)

    def step(self, ids: Mapping[int, Ids], *, close: Iterable[int] = ()) -> Script[Step]:
        """Add generated ids to many sequences in one message, and return their new text.

        `ids` maps each sequence id to one id or several, as in `{1: 995, 2: [15496, 995]}`. The
        sequences in `close` end after that. One sequence's failure is not raised, but is in the
        `error` of its `Finish`.
        """
        with checking_arguments():
            runs = {key: [run] if type(run) is int else id_list(run) for key, run in ids.items()}
            counts = [len(run) for run in runs.values()]
            request = pb.DecodeBatchStreamRequest(
                tokenizer=self._tokenizer,
                sequence_ids=runs,
                ids=[token for run in runs.values() for token in run],
                counts=() if set(counts) <= {1} else counts,
                closes=close,
            )
        response = yield from self._with_failover(
            lambda is_new_call: self._send(request, is_new_call)
        )

        unknown = set(response.unknown_sequence_ids)
        for key, run in runs.items():
            # Another task may have opened that id while the step was under way.
            if key in self._consumed and key not in unknown:
                self._consumed[key] += run
        texts = dict(zip(runs, response.texts, strict=True))
        reasonings = {
            key: text for key, text in zip(runs, response.reasonings, strict=False) if text
        }
        for finish in response.finishes:
            key = finish.sequence_id
            texts[key] = texts.get(key, "") + finish.text
            if finish.reasoning:
                reasonings[key] = reasonings.get(key, "") + finish.reasoning
        calls: dict[int, list[ToolCallDelta]] = {}
        for call in response.tool_calls:
            calls.setdefault(call.sequence_id, []).append(call_of(call))
        parts: dict[int, list[ChatPart]] = {}
        for part in response.parts:
            parts.setdefault(part.sequence_id, []).append(part_of(part))
        self._note_finishes(response)
        finishes, self._ended = self._ended, {}
        return Step(texts, finishes, sorted(unknown), reasonings, calls, parts)

    def close(self, *sequence_ids: int) -> Script[Step]:
        """End these sequences, and return a `Step` with the text that they held back."""
        return self.step({}, close=sequence_ids)

    def _is_idle(self) -> bool:
        return not self._opens

    def _is_pinned(self) -> bool:
        return any(map(self.fingerprint_of, self._opens))

    def _send(self, request: pb.DecodeBatchStreamRequest, is_new_call: bool) -> Script[Any]:
        """Send a step, with or after the openings of the sequences that the call does not know."""
        if is_new_call:
            self._unsent = deque(self._opens)
        # The stream may move to another replica only if no sequence is open on this call, since
        # this call may be the last holder of such a sequence's version.
        may_move = len(self._unsent) == len(self._opens)
        del request.opens[:]
        while opens := self._next_opens():
            size = sum(opening.ByteSize() for opening in opens)
            if not self._unsent and size <= _MAX_OPEN_BYTES:
                request.opens.extend(opens)
                break
            ahead = pb.DecodeBatchStreamRequest(tokenizer=self._tokenizer, opens=opens)
            try:
                self._note_finishes((yield from self._exchange(ahead, may_move)))
            except ResourceExhaustedError as error:
                if size <= _MAX_OPEN_BYTES:
                    raise
                # One prompt was too large for any message, and ended the call. Only its sequence
                # fails.
                self._end(opens[0].sequence_id, Finish("error", 0, error=error))
                yield self._open_call()
                self._unsent, may_move = deque(self._opens), True
        return (yield from self._exchange(request, may_move))

    def _exchange(self, request: pb.DecodeBatchStreamRequest, may_move: bool) -> Script[Any]:
        """Send one request, and pin each sequence that it opens to the version that it got.

        If `may_move` is set, a pinned sequence that is refused moves the stream to the next
        replica.
        """
        response = yield from expect_response(request)
        if request.opens:
            opened = (each.sequence_id for each in request.opens)
            got = dict(zip(opened, response.fingerprints, strict=True))
            refused = (each for each in response.finishes if got.get(each.sequence_id) == "")
            for finish in refused:
                if may_move and self.fingerprint_of(finish.sequence_id):
                    self._skip_replica(finish)
            for key, fingerprint in got.items():
                self._opens[key].config.fingerprint = self.fingerprint_of(key) or fingerprint
        return response

    def _next_opens(self) -> list[pb.OpenSequence]:
        """Take as many unsent sequences as fit in one message, or a single one that is larger."""
        opens: list[pb.OpenSequence] = []
        room = _MAX_OPEN_BYTES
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

    def _note_finishes(self, response: pb.DecodeBatchStreamResponse) -> None:
        for finish in response.finishes:
            self._end(finish.sequence_id, finish_of(finish))

    def _end(self, sequence_id: int, finish: Finish) -> None:
        del self._opens[sequence_id], self._consumed[sequence_id]
        self._ended[sequence_id] = finish


class PipelinedEncoder(ResumableStream):
    """The state of an EncodeStream call, which keeps several batches in flight."""

    method = "EncodeStream"

    def __init__(
        self,
        tokenizer: str,
        fingerprint: str,
        policy: RetryPolicy,
        options: pb.EncodeOptions,
        fields: Collection[Field],
    ) -> None:
        super().__init__(tokenizer, fingerprint, policy)
        self._options = options
        self._fields = fields
        self._waiting: deque[pb.EncodeStreamRequest] = deque()
        self._sent = 0  # How many of the waiting requests the current call has been given.

    def add(self, inputs: Iterable[Input]) -> None:
        """Queue a batch, which a later `take` sends."""
        with checking_arguments():
            request = pb.EncodeStreamRequest(
                tokenizer=self._tokenizer,
                inputs=input_messages(inputs),
                options=self._options,
                fingerprint=self._fingerprint,
            )
        self._waiting.append(request)

    def is_full(self) -> bool:
        """Whether enough batches are queued that the caller should `take` before adding more."""
        return len(self._waiting) >= _BATCHES_IN_FLIGHT

    def has_pending(self) -> bool:
        """Whether any batch has yet to be taken."""
        return bool(self._waiting)

    def take(self) -> Script[list[Encoding]]:
        """Send the queued batches, and return the encodings of the oldest one."""

        def attempt(is_new_call: bool) -> Script[Any]:
            # A new call gets only one batch. If that batch is refused, no later write can hide the
            # reason.
            requests = [self._waiting[0]] if is_new_call else list(self._waiting)[self._sent :]
            self._sent = 1 if is_new_call else len(self._waiting)
            return expect_response(*requests)

        response = yield from self._with_failover(attempt)
        self._waiting.popleft()
        self._sent -= 1
        return encodings_of(response.encodings, self._fields)

    def _is_idle(self) -> bool:
        return not self._waiting
