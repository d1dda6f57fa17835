"""Lets many asyncio tasks share one batch stream, each with a stream of its own.

One background task sends every message, so no caller's cancellation can interrupt an exchange. The
steps that callers submit during one exchange are sent together in the next.
"""

import asyncio
import itertools
from collections.abc import Awaitable, Callable
from typing import Any, Generic, NamedTuple, Self, Unpack

from tokenwire.v1 import tokenizer_pb2 as pb

from ._errors import (
    ClientError,
    FailedPreconditionError,
    InvalidArgumentError,
    ResourceExhaustedError,
)
from ._messages import chat_config_message, checking_arguments, config_message, id_list
from ._script import Script, T
from ._streams import SequenceBatch
from ._values import ChatConfig, ChatDelta, DecodeConfig, Finish, Ids, Step, Tools

_NO_STEP = Step({}, {}, [])


class _PendingStep(NamedTuple):
    """One caller's step, which is waiting to be sent or answered."""

    ids: list[int]
    closes: bool
    result: asyncio.Future[Step]
    # This is set only if the batch has yet to open the sequence.
    config: pb.DecodeConfig | None


class _StepSender:
    """The background task that combines the callers' steps into messages on the batch stream."""

    def __init__(self, batch: SequenceBatch, run: Callable[[Script[Any]], Awaitable[Any]]) -> None:
        self._batch, self._run = batch, run
        self.keys = itertools.count()
        # How each sequence in use has ended, or None. A finish may arrive in the response to
        # another sequence's step.
        self.finishes: dict[int, Finish | None] = {}
        self._pending: dict[int, _PendingStep] = {}
        self._abandoned: set[int] = set()
        self._has_work = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    def start(self) -> None:
        """Start the background task."""
        self._batch.enter()
        self._task = asyncio.create_task(self._send_forever())

    async def stop(self) -> None:
        """Fail the pending steps, stop the background task and end the stream."""
        task, self._task = self._task, None
        _fail(self._pending, _not_open())
        self._pending = {}
        if task:
            task.cancel()
            await asyncio.wait([task])
        await self._run(self._batch.leave())

    def submit(
        self, key: int, ids: list[int], closes: bool, config: pb.DecodeConfig | None
    ) -> asyncio.Future[Step]:
        """Queue a step of the sequence `key`, and return a future for the whole batch's `Step`."""
        if not self._task:
            raise _not_open()
        self.finishes.setdefault(key, None)
        pending = self._pending[key] = _PendingStep(
            ids, closes, self._task.get_loop().create_future(), config
        )
        self._has_work.set()
        return pending.result

    def abandon(self, key: int) -> None:
        """Give up a sequence. The next message closes it, so that the server frees its memory."""
        if pending := self._pending.pop(key, None):
            _fail({key: pending}, _not_open())
        if key in self.finishes and not self.finishes.pop(key):
            self._abandoned.add(key)
            self._has_work.set()

    async def _send_forever(self) -> None:
        while await self._has_work.wait():
            # This lets the tasks that were woken together with the first one join its message.
            await asyncio.sleep(0)
            self._has_work.clear()
            steps, self._pending = self._pending, {}
            try:
                await self._send(steps)
            finally:
                _fail(steps, _not_open())

    async def _send(self, steps: dict[int, _PendingStep]) -> None:
        """Send the steps in one message, and give each caller the result or the error."""
        opens = {
            key: pending.config for key, pending in steps.items() if pending.config is not None
        }
        for key, config in opens.items():
            self._batch.add(key, config)
        runs = {key: pending.ids for key, pending in steps.items() if pending.ids}
        abandoned = list(self._abandoned)
        closes = [*abandoned, *(key for key, pending in steps.items() if pending.closes)]
        try:
            step = await self._run(self._batch.step(runs, close=closes))
        except Exception as error:
            self._batch.forget([*abandoned, *opens])
            self._abandoned.difference_update(abandoned)
            # A failed exchange has had no effect. One step may have been too large, so each is sent
            # again alone, and only that one fails.
            if isinstance(error, InvalidArgumentError | ResourceExhaustedError) and len(steps) > 1:
                for key, pending in steps.items():
                    if not pending.result.done():
                        await self._send({key: pending})
            _fail(steps, error)
            return
        self._abandoned.difference_update(abandoned)
        # The stream reopens its sequence after a failed step, and must then get the same version.
        for key, config in opens.items():
            config.fingerprint = config.fingerprint or self._batch.fingerprint_of(key)
        self.finishes |= {key: end for key, end in step.finishes.items() if key in self.finishes}
        for pending in steps.values():
            if not pending.result.done():
                pending.result.set_result(step)


def _fail(steps: dict[int, _PendingStep], error: Exception) -> None:
    """Raise the error in each caller whose step has no result yet."""
    for pending in steps.values():
        if not pending.result.done():
            pending.result.set_exception(error)


def _not_open() -> ClientError:
    return FailedPreconditionError("a stream works only inside its `with` block")


class MultiplexedStream(Generic[T]):
    """One task's sequence on a `Multiplexer`. Use it in an `async with` block.

    Entering the block opens the sequence on the server, and raises an error if its config is bad.
    """

    def __init__(
        self, sender: _StepSender, config: pb.DecodeConfig, read: Callable[[Step, int], T]
    ) -> None:
        self._sender, self._config, self._read = sender, config, read
        # The sequence's id in the batch, or None while the server has no matching sequence.
        self._key: int | None = None
        self._entered, self._lock = False, asyncio.Lock()
        self._finish: Finish | None = None

    @property
    def finish(self) -> Finish | None:
        """Why the sequence ended, or None if it has not ended."""
        return self._finish

    async def step(self, ids: Ids) -> T:
        """Add one generated id or several, and return the new text, or a reply's `ChatDelta`."""
        with checking_arguments():
            run = id_list(ids)
            pb.Sequence(ids=run)  # Checking the ids here makes a bad one fail only this task.
        return await self._advance(run, closes=False)

    async def close(self) -> T:
        """End the sequence, and return the text or the `ChatDelta` that was held back."""
        return await self._advance([], closes=True)

    async def __aenter__(self) -> Self:
        self._entered = True
        await self._advance([], closes=False)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._entered = False
        self._abandon()

    async def _advance(self, run: list[int], *, closes: bool) -> T:
        async with self._lock:
            if not self._entered:
                raise _not_open()
            step, key = _NO_STEP, 0
            if self._finish is None:
                config = self._config if self._key is None else None
                key = self._key = next(self._sender.keys) if self._key is None else self._key
                try:
                    step = await self._sender.submit(key, run, closes, config)
                except BaseException:
                    # As on other streams, the step has had no effect. A later step resumes the
                    # sequence.
                    self._abandon()
                    raise
                self._config.resume_ids.extend(run)
                if finish := self._sender.finishes.get(key):
                    self._finish = finish
                    self._abandon()
            if self._finish and self._finish.error:
                raise self._finish.error
            return self._read(step, key)

    def _abandon(self) -> None:
        if self._key is not None:
            self._sender.abandon(self._key)
            self._key = None


class Multiplexer:
    """A batch stream that gives each asyncio task a stream of its own.

        async with client.multiplexer() as streams:
            async with streams.decode_stream() as stream:  # in each task
                text = await stream.step(15496)

    Steps that are ready together travel in one message. One task's error or cancellation does not
    affect any other task.
    """

    def __init__(
        self,
        batch: SequenceBatch,
        run: Callable[[Script[Any]], Awaitable[Any]],
        hang_up: Callable[[], None],
    ) -> None:
        self._sender, self._cancel_call = _StepSender(batch, run), hang_up

    def decode_stream(self, **config: Unpack[DecodeConfig]) -> MultiplexedStream[str]:
        """Return a stream that decodes one sequence, as `Client.decode_stream` does."""
        with checking_arguments():
            return MultiplexedStream(self._sender, config_message(config), _text)

    def decode_chat_stream(
        self, *, tools: Tools | None = None, **config: Unpack[ChatConfig]
    ) -> MultiplexedStream[ChatDelta]:
        """Return a stream that reads one reply, as `Client.decode_chat_stream` does."""
        with checking_arguments():
            return MultiplexedStream(self._sender, chat_config_message(tools, config), _delta)

    async def __aenter__(self) -> Self:
        self._sender.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await self._sender.stop()
        finally:
            self._cancel_call()


def _text(step: Step, key: int) -> str:
    return step.texts.get(key, "")


def _delta(step: Step, key: int) -> ChatDelta:
    calls, parts = step.tool_calls.get(key, []), step.parts.get(key, ())
    return ChatDelta(_text(step, key), step.reasonings.get(key, ""), calls, parts)
