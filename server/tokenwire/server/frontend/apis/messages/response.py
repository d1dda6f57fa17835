"""Writes a response of the Messages API.

A `tool_use` block has parsed arguments, so it cannot hold a broken call. A call is therefore sent
only once it is complete, and a broken call is sent as its raw text.
"""

from msgspec import Raw

from tokenwire.server.errors import StatusError
from tokenwire.server.frontend.apis.reasoning import encode_reasoning
from tokenwire.server.frontend.apis.writer import ApiWriter, encode
from tokenwire.server.frontend.replies import Reply, ReplyBlock, fresh_id
from tokenwire.server.frontend.requests import Json, PreparedRequest

_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    404: "not_found_error",
    409: "invalid_request_error",
    413: "request_too_large",
    415: "invalid_request_error",
    429: "rate_limit_error",
    503: "overloaded_error",
}


class MessagesWriter(ApiWriter):
    """Writes a `message` object, or the events from `message_start` to `message_stop`."""

    def __init__(self, request: PreparedRequest) -> None:
        super().__init__(request)
        self._omits_thinking: bool = request.response_options.omits_thinking
        self._index = -1

    @staticmethod
    def error_body(error: StatusError) -> Json:
        status = error.http_status
        described = {"type": _ERROR_TYPES.get(status, "api_error"), "message": error.message}
        return {"type": "error", "error": described}

    def whole(self, replies: list[Reply]) -> bytes:
        return encode(self._message(replies[0]))

    def start(self) -> None:
        self.named_event("message_start", message=self._message(Reply(0)))

    def keep_alive(self) -> None:
        self.named_event("ping")

    def open(self, reply: Reply, block: ReplyBlock) -> None:
        if block.kind == "content":
            self._start_block({"type": "text", "text": ""})
        elif block.kind == "reasoning":
            self._start_block({"type": "thinking", "thinking": "", "signature": ""})

    def add(self, reply: Reply, block: ReplyBlock, text: str, logprobs: list[Raw]) -> None:
        if block.kind == "content":
            self._delta({"type": "text_delta", "text": text})
        elif block.kind == "reasoning" and not self._omits_thinking:
            self._delta({"type": "thinking_delta", "thinking": text})

    def close(self, reply: Reply, block: ReplyBlock) -> None:
        if block.kind == "reasoning":
            self._delta({"type": "signature_delta", "signature": self._signature(block)})
        elif block.is_valid_call:
            self._start_block(self._block(block) | {"input": {}})
            self._delta({"type": "input_json_delta", "partial_json": block.text})
        elif block.kind == "tool_call":
            self._start_block({"type": "text", "text": ""})
            self._delta({"type": "text_delta", "text": block.invalid_text})
        self.named_event("content_block_stop", index=self._index)

    def end(self, replies: list[Reply]) -> None:
        self.named_event("message_delta", delta=_ending(replies[0]), usage=self._usage(replies[0]))
        self.named_event("message_stop")

    def fail(self, error: StatusError) -> None:
        self.named_event("error", error=self.error_body(error)["error"])

    def _message(self, reply: Reply) -> Json:
        head = {"id": fresh_id("msg_"), "type": "message", "role": "assistant"}
        content = [*map(self._block, reply.blocks)]
        rest = {"model": self.request.model, "content": content, "usage": self._usage(reply)}
        return head | rest | _ending(reply)

    def _block(self, block: ReplyBlock) -> Json:
        if block.kind == "reasoning":
            text = "" if self._omits_thinking else block.text
            return {"type": "thinking", "thinking": text, "signature": self._signature(block)}
        if block.is_valid_call:
            call = {"id": block.id, "name": block.name, "input": Raw(block.text)}
            return {"type": "tool_use"} | call
        return {"type": "text", "text": block.invalid_text or block.text}

    def _signature(self, block: ReplyBlock) -> str:
        """Return a thinking block's signature, which holds the reasoning if the block omits it.

        Clients drop a block that has no signature, so even a block that shows its text gets one.
        """
        return encode_reasoning(block.text if self._omits_thinking else "")

    def _usage(self, reply: Reply) -> Json:
        return {"input_tokens": self.request.prompt_tokens, "output_tokens": reply.token_count}

    def _start_block(self, block: Json) -> None:
        self._index += 1
        self.named_event("content_block_start", index=self._index, content_block=block)

    def _delta(self, delta: Json) -> None:
        self.named_event("content_block_delta", index=self._index, delta=delta)


def _ending(reply: Reply) -> Json:
    if reply.finish != "stop":
        return {"stop_reason": reply.finish and "max_tokens", "stop_sequence": None}
    if any(block.is_valid_call for block in reply.blocks):
        return {"stop_reason": "tool_use", "stop_sequence": None}
    reason = "stop_sequence" if reply.stop_string else "end_turn"
    return {"stop_reason": reason, "stop_sequence": reply.stop_string}
