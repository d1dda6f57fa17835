"""Agents that call a tool at every turn, the text that they send, and the model's replies."""

import itertools
import json
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import aiohttp
import msgspec

from benchmarks.chat import TOOLS
from tokenwire.engine import Tokenizer

Json = dict[str, Any]
_TOOL = TOOLS[0]["function"]["name"]
LINE_TOKENS = 20


class WrongResultError(Exception):
    """A turn failed, or the server returned something other than what was scripted."""


class Reply(NamedTuple):
    reasoning: str
    # The argument of its one call. No two replies have the same.
    path: str
    ids: list[int]


class _Stretches:
    """Hands out stretches of a text by their length in tokens, and starts again at its end."""

    def __init__(self, tokenizer: Tokenizer, text: str) -> None:
        self._tokenizer, self._ids, self._at = tokenizer, tokenizer.encode_ids(text), 0

    def take(self, tokens: int) -> str:
        start = self._at if self._at + tokens <= len(self._ids) else 0
        self._at = start + tokens
        return self._tokenizer.decode(self._ids[start : self._at]).strip()


class Writer:
    """Writes messages and replies that the server has not seen.

    The agents need many times more text than the material has, so it is used again. Each text
    starts with a serial number, so every message is new to the cache of ids between special
    tokens. Each agent has a tool of its own, so the shapes of its conversations are new too. The
    words are not new, so the tokenizer's cache of words is warm, as on a server that has run long.
    """

    def __init__(self, tokenizer: Tokenizer, prose: str, code: str) -> None:
        self._tokenizer, self._serials = tokenizer, itertools.count()
        self._prose, self._code = _Stretches(tokenizer, prose), _Stretches(tokenizer, code)
        # The replies that the engine has been given and no agent has received, by their paths.
        self.awaited: dict[str, Reply] = {}

    def name(self) -> str:
        return f"agent-{next(self._serials)}"

    def line(self, tokens: int = LINE_TOKENS) -> str:
        return f"{next(self._serials)}: {self._prose.take(tokens)}"

    def result(self, tokens: int) -> str:
        return f"{next(self._serials)}: {self._code.take(tokens)}"

    def tools(self) -> list[Json]:
        function = TOOLS[-1]["function"] | {"description": self.line()}
        return [*TOOLS[:-1], {"type": "function", "function": function}]

    def reply(self, reasoning_tokens: int = LINE_TOKENS) -> Reply:
        reasoning, path = self.line(reasoning_tokens), f"notes/{next(self._serials)}.txt"
        call = json.dumps({"name": _TOOL, "arguments": {"path": path}})
        text = f"<think>\n{reasoning}\n</think>\n\n<tool_call>\n{call}\n</tool_call>"
        ids = [*self._tokenizer.encode_ids(text), self._tokenizer.eos_token_id]
        return Reply(reasoning, path, ids)

    def result_tokens(self, messages: int, tokens: int) -> int:
        """Return the length of results that brings a conversation of `messages` to `tokens`."""
        chat, turns = [{"role": "user", "content": self.line()}], messages // 2
        for _ in range(turns):
            chat += [_echo(self.reply(), "call"), _result("call", self.result(0))]
        rest = tokens - len(self._tokenizer.encode_chat(chat, tools=self.tools()))
        return max(rest // turns, 1)


def _echo(reply: Reply, call_id: str) -> Json:
    function = {"name": _TOOL, "arguments": json.dumps({"path": reply.path})}
    calls = [{"id": call_id, "type": "function", "function": function}]
    message = {"role": "assistant", "content": "", "reasoning_content": reply.reasoning}
    return message | {"tool_calls": calls}


def _result(call_id: str, text: str) -> Json:
    return {"role": "tool", "tool_call_id": call_id, "content": text}


class Turn(NamedTuple):
    reply: Reply
    call_id: str
    prompt_tokens: int
    seconds: float


class Agent:
    """A question, and then a call and its result for each turn.

    Qwen3's template keeps the reasoning that follows the last question. So a conversation's prompt
    has the same length whether it is recorded or not.
    """

    def __init__(
        self,
        session: Callable[[], aiohttp.ClientSession],
        writer: Writer,
        is_recorded: bool,
        result_tokens: int,
    ) -> None:
        """`session` returns that of the server which runs now, since an agent may outlive one."""
        self._session, self._writer, self._result_tokens = session, writer, result_tokens
        self._base = f"/rollouts/{writer.name()}" if is_recorded else ""
        self._fields = {"model": "m", "tools": writer.tools(), "stream": True}
        self._fields["stream_options"] = {"include_usage": True}
        # Each message is encoded once, so that the agents take little CPU from the server.
        self._messages: list[msgspec.Raw] = []
        self._add({"role": "user", "content": writer.line()})
        self.turns: list[Turn] = []

    def invent_history(self, messages: int) -> None:
        """Add calls that the server never saw, and their results, up to this many messages."""
        for n in range(messages // 2):
            self._add(_echo(self._writer.reply(), f"call{n:05}"))
            self._add_result(f"call{n:05}")

    async def take_turns(self, count: int) -> None:
        for _ in range(count):
            turn = await self._ask()
            self._add(_echo(turn.reply, turn.call_id))
            self._add_result(turn.call_id)

    async def branch(self, count: int) -> None:
        """Go on from the last turn `count` times, each time with another result of its call."""
        call_id = self.turns[-1].call_id
        for _ in range(count):
            self._messages.pop()
            self._add_result(call_id)
            await self._ask()

    async def download(self) -> list[bytes]:
        """Return the rollout in the pieces that arrive, since joining them takes time."""
        async with self._session().get(self._base) as response:
            await _require_success(response)
            return [piece async for piece in response.content.iter_any()]

    def check(self, pieces: list[bytes], forks: int = 0) -> int:
        """Check an export against the turns that were taken, and return its samples' ids."""
        rollout = msgspec.json.decode(b"".join(pieces), type=_Rollout)
        found = rollout.turn_count, len(rollout.samples), rollout.forks
        expected = len(self.turns), forks + 1, {"history": forks} if forks else {}
        if found != expected:
            raise WrongResultError(
                f"{self._base} has the turns, samples and forks {found}, and not {expected}."
            )
        trained, total = [], 0
        for raw in rollout.samples:
            sample = msgspec.json.decode(raw, type=_Sample)
            leaf = self.turns[sample.last_turn]
            lengths = {len(sample.input_ids), len(sample.loss_mask), len(sample.logprobs)}
            if lengths != {leaf.prompt_tokens + len(leaf.reply.ids)}:
                raise WrongResultError(f"A sample of {self._base} has the wrong length.")
            trained += itertools.compress(sample.input_ids, sample.loss_mask)
            total += len(sample.input_ids)
        if trained != [id for turn in self.turns for id in turn.reply.ids]:
            raise WrongResultError(f"{self._base} does not train exactly the scripted ids.")
        return total

    def _add(self, message: Json) -> None:
        self._messages.append(msgspec.Raw(msgspec.json.encode(message)))

    def _add_result(self, call_id: str) -> None:
        self._add(_result(call_id, self._writer.result(self._result_tokens)))

    async def _ask(self) -> Turn:
        body = msgspec.json.encode(self._fields | {"messages": self._messages})
        started = time.perf_counter()
        async with self._session().post(f"{self._base}/v1/chat/completions", data=body) as response:
            await _require_success(response)
            stream = await response.read()
        seconds = time.perf_counter() - started
        self.turns.append(Turn(*self._read(stream), seconds))
        return self.turns[-1]

    def _read(self, stream: bytes) -> tuple[Reply, str, int]:
        """Return which reply a stream has, the id of its call, and the length of its prompt."""
        lines = (line for line in stream.splitlines() if line.startswith(b"data: {"))
        events = [msgspec.json.decode(line[5:]) for line in lines]
        choices = [choice for event in events for choice in event.get("choices", ())]
        if not choices or choices[-1].get("finish_reason") != "tool_calls":
            raise WrongResultError(f"A turn did not finish with a call: {stream[-500:]!r}")
        deltas = [choice["delta"] for choice in choices]
        calls = [call for delta in deltas for call in delta.get("tool_calls") or ()]
        arguments = "".join(call["function"].get("arguments") or "" for call in calls)
        reasoning = "".join(delta.get("reasoning_content") or "" for delta in deltas)
        # Concurrent requests reach the engine in any order, so any of them may get any reply.
        reply = self._writer.awaited.pop(json.loads(arguments)["path"], None)
        if not reply or reply.reasoning != reasoning.strip():
            raise WrongResultError(f"A reply is not one that was scripted: {reasoning!r}")
        return reply, calls[0]["id"], events[-1]["usage"]["prompt_tokens"]


class _Rollout(msgspec.Struct):
    turn_count: int
    forks: dict[str, int]
    # These are parsed one at a time, since together they may have tens of millions of numbers.
    samples: list[msgspec.Raw]


class _Sample(msgspec.Struct):
    last_turn: int
    input_ids: list[int]
    loss_mask: list[int]
    logprobs: list[float]


async def _require_success(response: aiohttp.ClientResponse) -> None:
    if response.status != 200:
        text = await response.text()
        raise WrongResultError(f"{response.url.path} gave status {response.status}: {text}")
