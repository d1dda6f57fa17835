"""Many tasks' generations on one batch stream.

One task of its own, the pump, makes every turn, so no caller's cancellation can interrupt one. What
callers ask for while a turn is under way travels together in the next.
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
from ._messages import checking, config_message, id_list, reply_config_message
from ._script import Script, T
from ._streams import Batch
from ._values import ChatConfig, ChatDelta, DecodeConfig, Finish, Ids, Step, Tools

_NO_STEP = Step({}, {}, [])


class _Ask(NamedTuple):
    ids: list[int]
    closes: bool
    answer: asyncio.Future[Step]
    # If the sequence is new to the batch.
    config: pb.DecodeConfig | None


class _Pump:
    def __init__(self, batch: Batch, run: Callable[[Script[Any]], Awaitable[Any]]) -> None:
        self._batch, self._run = batch, run
        self.keys = itertools.count()
        # Of each sequence that a stream is using: how it ended, which any turn may bring.
        self.finishes: dict[int, Finish | None] = {}
        self._asks: dict[int, _Ask] = {}
        self._abandoned: set[int] = set()
        self._wanted = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    def start(self) -> None:
        self._batch.enter()
        self._task = asyncio.create_task(self._pump())

    async def stop(self) -> None:
        task, self._task = self._task, None
        _fail(self._asks, _not_open())
        self._asks = {}
        if task:
            task.cancel()
            await asyncio.wait([task])
        await self._run(self._batch.leave())

    def ask(
        self, key: int, ids: list[int], closes: bool, config: pb.DecodeConfig | None
    ) -> asyncio.Future[Step]:
        if not self._task:
            raise _not_open()
        self.finishes.setdefault(key, None)
        ask = self._asks[key] = _Ask(ids, closes, self._task.get_loop().create_future(), config)
        self._wanted.set()
        return ask.answer

    def abandon(self, key: int) -> None:
        """The server frees the sequence with the next turn."""
        if ask := self._asks.pop(key, None):
            _fail({key: ask}, _not_open())
        if key in self.finishes and not self.finishes.pop(key):
            self._abandoned.add(key)
            self._wanted.set()

    async def _pump(self) -> None:
        while await self._wanted.wait():
            # Tasks that were woken together with the first get to join its message.
            await asyncio.sleep(0)
            self._wanted.clear()
            asks, self._asks = self._asks, {}
            try:
                await self._turn(asks)
            finally:
                _fail(asks, _not_open())

    async def _turn(self, asks: dict[int, _Ask]) -> None:
        opens = {key: ask.config for key, ask in asks.items() if ask.config is not None}
        for key, config in opens.items():
            self._batch.add(key, config)
        runs = {key: ask.ids for key, ask in asks.items() if ask.ids}
        abandoned = list(self._abandoned)
        closes = [*abandoned, *(key for key, ask in asks.items() if ask.closes)]
        try:
            step = await self._run(self._batch.step(runs, close=closes))
        except Exception as error:
            self._batch.forget([*abandoned, *opens])
            self._abandoned.difference_update(abandoned)
            # A turn that failed has not happened. If one ask was too large, the others go on.
            if isinstance(error, InvalidArgumentError | ResourceExhaustedError) and len(asks) > 1:
                for key, ask in asks.items():
                    if not ask.answer.done():
                        await self._turn({key: ask})
            _fail(asks, error)
            return
        self._abandoned.difference_update(abandoned)
        for key, config in opens.items():  # its stream opens it anew after a step that failed
            config.fingerprint = config.fingerprint or self._batch.fingerprint_of(key)
        self.finishes |= {key: end for key, end in step.finishes.items() if key in self.finishes}
        for ask in asks.values():
            if not ask.answer.done():
                ask.answer.set_result(step)


def _fail(asks: dict[int, _Ask], error: Exception) -> None:
    for ask in asks.values():
        if not ask.answer.done():
            ask.answer.set_exception(error)


def _not_open() -> ClientError:
    return FailedPreconditionError("a stream works only inside its `with` block")


class MultiplexedStream(Generic[T]):
    """One task's sequence. Entering its `async with` block opens it, and raises if that fails."""

    def __init__(
        self, pump: _Pump, config: pb.DecodeConfig, read: Callable[[Step, int], T]
    ) -> None:
        self._pump, self._config, self._read = pump, config, read
        # None while the server has no sequence that is in step with this one.
        self._key: int | None = None
        self._entered, self._lock = False, asyncio.Lock()
        self._finish: Finish | None = None

    @property
    def finish(self) -> Finish | None:
        """None, or why the sequence ended."""
        return self._finish

    async def step(self, ids: Ids) -> T:
        """Feed one id or several, and return what they release."""
        with checking():
            run = id_list(ids)
            pb.Sequence(ids=run)  # here, a bad id fails this task alone
        return await self._advance(run, closes=False)

    async def close(self) -> T:
        """End the sequence, and return what was held back."""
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
                key = self._key = next(self._pump.keys) if self._key is None else self._key
                try:
                    step = await self._pump.ask(key, run, closes, config)
                except BaseException:
                    # As on other streams, the step has not happened. A later one resumes.
                    self._abandon()
                    raise
                self._config.resume_ids.extend(run)
                if finish := self._pump.finishes.get(key):
                    self._finish = finish
                    self._abandon()
            if self._finish and self._finish.error:
                raise self._finish.error
            return self._read(step, key)

    def _abandon(self) -> None:
        if self._key is not None:
            self._pump.abandon(self._key)
            self._key = None


class Multiplexer:
    """Streams for many tasks, whose steps share messages. Use it in an `async with` block."""

    def __init__(
        self,
        batch: Batch,
        run: Callable[[Script[Any]], Awaitable[Any]],
        hang_up: Callable[[], None],
    ) -> None:
        self._pump, self._hang_up = _Pump(batch, run), hang_up

    def decode_stream(self, **config: Unpack[DecodeConfig]) -> MultiplexedStream[str]:
        """Start decoding one sequence."""
        with checking():
            return MultiplexedStream(self._pump, config_message(config), _text)

    def decode_chat_stream(
        self, *, tools: Tools | None = None, **config: Unpack[ChatConfig]
    ) -> MultiplexedStream[ChatDelta]:
        """Start reading one reply: its content, reasoning and calls."""
        with checking():
            return MultiplexedStream(self._pump, reply_config_message(tools, config), _delta)

    async def __aenter__(self) -> Self:
        self._pump.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await self._pump.stop()
        finally:
            self._hang_up()


def _text(step: Step, key: int) -> str:
    return step.texts.get(key, "")


def _delta(step: Step, key: int) -> ChatDelta:
    calls, parts = step.tool_calls.get(key, []), step.parts.get(key, ())
    return ChatDelta(_text(step, key), step.reasonings.get(key, ""), calls, parts)
