"""Writes a response of the Chat Completions API."""

import time

from msgspec import Raw

from tokenwire.server.errors import StatusError
from tokenwire.server.frontend.apis.writer import ApiWriter, encode
from tokenwire.server.frontend.replies import Reply, ReplyBlock, fresh_id
from tokenwire.server.frontend.requests import Json, PreparedRequest

_KEYS = {"content": b"content", "reasoning": b"reasoning_content"}
_AFTER_TEXT = b'},"finish_reason":null}]}\n\n'


class ChatCompletionsWriter(ApiWriter):
    """Writes a `chat.completion` object, or a stream of `chat.completion.chunk` events."""

    def __init__(self, request: PreparedRequest) -> None:
        super().__init__(request)
        self._head = {"id": fresh_id("chatcmpl-"), "created": int(time.time())}
        self._head["model"] = request.model
        self._chunk = self._head | {"object": "chat.completion.chunk"}
        self._before_choice = b'data: %b,"choices":[' % encode(self._chunk)[:-1]
        # For each choice, the index of its latest call.
        self._call_indexes = [-1] * request.options.n
        # For each choice, the bytes that start an event of its open text block. Nearly every event
        # is such a one, so those events are joined from bytes and not built as objects.
        self._before_text = [b""] * request.options.n

    def whole(self, replies: list[Reply]) -> bytes:
        rest = {"choices": [*map(self._choice, replies)], "usage": self._usage(replies)}
        return encode(self._head | {"object": "chat.completion"} | rest)

    def start(self) -> None:
        for index in range(self.request.options.n):
            self._delta(index, {"role": "assistant", "content": ""})

    def open(self, reply: Reply, block: ReplyBlock) -> None:
        if key := _KEYS.get(block.kind):
            start = b'%b{"index":%d,"delta":{"%b":' % (self._before_choice, reply.index, key)
            self._before_text[reply.index] = start
        else:
            self._call_indexes[reply.index] += 1
            if not self.is_custom(block):
                self._call_delta(reply, self._call(block))

    def add(self, reply: Reply, block: ReplyBlock, text: str, logprobs: list[Raw]) -> None:
        if logprobs:
            self._delta(reply.index, {"content": text}, logprobs={"content": logprobs})
        elif block.kind != "tool_call":
            self.events += self._before_text[reply.index], encode(text), _AFTER_TEXT
        elif not self.is_custom(block):
            self._call_delta(reply, {"function": {"arguments": text}})

    def close(self, reply: Reply, block: ReplyBlock) -> None:
        if self.is_custom(block):
            self._call_delta(reply, self._call(block))

    def finish(self, reply: Reply) -> None:
        if not self.request.options.is_recorded:
            self._finish_chunk(reply)

    def end(self, replies: list[Reply]) -> None:
        # No choice of a rollout may look finished until they are all stored.
        for reply in replies if self.request.options.is_recorded else ():
            self._finish_chunk(reply)
        if self.request.response_options.include_usage:
            self._event(self._chunk | {"choices": [], "usage": self._usage(replies)})
        self.events.append(b"data: [DONE]\n\n")

    def fail(self, error: StatusError) -> None:
        self._event(self.error_body(error))

    def _choice(self, reply: Reply) -> Json:
        content, calls = reply.of_kind("content"), reply.of_kind("tool_call")
        text = "".join(block.text for block in content)
        message: Json = {"role": "assistant", "content": text if text or not calls else None}
        if reasoning := reply.of_kind("reasoning"):
            message["reasoning_content"] = "".join(block.text for block in reasoning)
        if calls:
            message["tool_calls"] = [*map(self._call, calls)]
        logprobs = None
        if self.request.options.top_logprobs is not None:
            logprobs = {"content": [each for block in content for each in block.logprobs]}
        choice = {"index": reply.index, "message": message, "logprobs": logprobs}
        return choice | {"finish_reason": reply.finish_reason}

    def _call(self, call: ReplyBlock) -> Json:
        if (text := self.custom_input(call)) is not None:
            return {"id": call.id, "type": "custom", "custom": {"name": call.name, "input": text}}
        function = {"name": call.name, "arguments": call.text}
        return {"id": call.id, "type": "function", "function": function}

    def _usage(self, replies: list[Reply]) -> Json:
        prompt, made = self.request.prompt_tokens, sum(reply.token_count for reply in replies)
        reasoning = sum(reply.reasoning_tokens for reply in replies)
        return {
            "prompt_tokens": prompt,
            "completion_tokens": made,
            "total_tokens": prompt + made,
            "completion_tokens_details": {"reasoning_tokens": reasoning},
        }

    def _finish_chunk(self, reply: Reply) -> None:
        self._delta(reply.index, {}, finish_reason=reply.finish_reason)

    def _call_delta(self, reply: Reply, call: Json) -> None:
        numbered = {"index": self._call_indexes[reply.index]} | call
        self._delta(reply.index, {"tool_calls": [numbered]})

    def _delta(self, index: int, delta: Json, **more: object) -> None:
        choice = {"index": index, "delta": delta, "finish_reason": None} | more
        self.events.append(b"%b%b]}\n\n" % (self._before_choice, encode(choice)))

    def _event(self, data: object) -> None:
        self.events.append(b"data: %b\n\n" % encode(data))
