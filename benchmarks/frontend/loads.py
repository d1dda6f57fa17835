"""The requests of each row, the replies that the engine gives them, and the client."""

import asyncio
import json
from typing import Any, NamedTuple

import aiohttp

from benchmarks.chat import TOOLS, agent
from tokenwire.engine import Tokenizer

STREAMS = 64
_LONG_REPLY_CHARS, _SHORT_REPLY_CHARS, _QUESTION_CHARS = 1800, 60, 100
# A count of messages, and the characters in each. Both come to about 50,000 tokens, and end with a
# tool's result.
MANY_MESSAGES, FEW_MESSAGES = (483, 500), (99, 2800)
_TURNS, _NEW_CONVERSATIONS = 8, 2


class Exchange(NamedTuple):
    body: bytes
    reply_ids: list[int]
    # The reasoning and the content that the caller should get.
    expected: tuple[str, str]


class Load(NamedTuple):
    # These are sent first, and are not measured.
    setup: list[Exchange]
    measured: list[Exchange]
    concurrent: bool = False


class Text:
    """Hands out each stretch of a text once, so that no cache has seen it."""

    def __init__(self, text: str) -> None:
        self._text, self._at = text, 0

    def take(self, chars: int) -> str:
        start, self._at = self._at, self._at + chars
        if self._at > len(self._text):
            raise SystemExit("The benchmark has run out of new text.")
        return self._text[start : self._at]


class Loads:
    """Each method returns one round of a row, on new text."""

    def __init__(self, tokenizer: Tokenizer, prose: str, code: str) -> None:
        self._tokenizer, self._prose, self._code = tokenizer, Text(prose), Text(code)

    def streams(self) -> Load:
        """Short questions, all sent at once, with long replies."""
        questions = [self._prose.take(_QUESTION_CHARS) for _ in range(STREAMS)]
        chats = [{"messages": [{"role": "user", "content": each}]} for each in questions]
        return Load([], [self._exchange(chat, _LONG_REPLY_CHARS) for chat in chats], True)

    def turns(self, count: int, chars: int) -> Load:
        """An agent's conversation, which gains an answer, a question, a call and its result."""
        messages = self._conversation(count + 2 * _TURNS, chars)
        lengths = range(count - 2 * _TURNS, len(messages) + 1, 4)
        tools = self._tools()
        first, *rest = (self._turn(messages[:length], tools) for length in lengths)
        return Load([first], rest)

    def new(self) -> Load:
        """Conversations of the same length that share nothing."""
        chats = [self._conversation(*MANY_MESSAGES) for _ in range(_NEW_CONVERSATIONS)]
        return Load([], [self._turn(messages, self._tools()) for messages in chats])

    def _conversation(self, length: int, chars: int) -> list[dict[str, Any]]:
        messages = agent(self._code.take(length * chars), length, chars)
        for call in (call for each in messages for call in each.get("tool_calls", ())):
            call["function"]["arguments"] = json.dumps(call["function"]["arguments"])
        return messages

    def _tools(self) -> list[dict[str, Any]]:
        """Tokenwire remembers the shapes of conversations. With a new tool, each shape is new."""
        function = TOOLS[-1]["function"] | {"description": self._prose.take(_QUESTION_CHARS)}
        return [*TOOLS[:-1], {"type": "function", "function": function}]

    def _turn(self, messages: list[dict[str, Any]], tools: list[dict[str, Any]]) -> Exchange:
        return self._exchange({"messages": messages, "tools": tools}, _SHORT_REPLY_CHARS)

    def _exchange(self, chat: dict[str, Any], reply_chars: int) -> Exchange:
        reasoning, content = (self._prose.take(reply_chars // 2).strip() for _ in range(2))
        reply = f"<think>\n{reasoning}\n</think>\n\n{content}"
        ids = [*self._tokenizer.encode(reply).ids, self._tokenizer.eos_token_id]
        body = json.dumps(chat | {"model": "m", "stream": True}).encode()
        return Exchange(body, ids, (reasoning, content))


async def send(address: str, exchanges: list[Exchange], concurrent: bool) -> list[bytes]:
    """Return the responses unparsed, so that the client takes little CPU from the server."""
    headers = {"content-type": "application/json"}
    async with aiohttp.ClientSession(f"http://{address}", headers=headers) as session:

        async def post(exchange: Exchange) -> bytes:
            async with session.post("/v1/chat/completions", data=exchange.body) as response:
                if response.status != 200:
                    raise SystemExit(f"Status {response.status}: {await response.text()}")
                return await response.read()

        if concurrent:
            return await asyncio.gather(*map(post, exchanges))
        return [await post(exchange) for exchange in exchanges]


def reply_text(stream: bytes) -> tuple[str, str]:
    """Return the reasoning and content of a streamed reply, without the space around them."""
    events = [json.loads(line[5:]) for line in stream.splitlines() if line.startswith(b"data: {")]
    choices = [choice for event in events for choice in event.get("choices", ())]
    if not choices or choices[-1].get("finish_reason") != "stop":
        raise SystemExit(f"A reply did not finish normally: {stream[-500:]!r}")

    def joined(key: str) -> str:
        return "".join(choice["delta"].get(key) or "" for choice in choices).strip()

    # vLLM has another name for the reasoning.
    return joined("reasoning_content") or joined("reasoning"), joined("content")
