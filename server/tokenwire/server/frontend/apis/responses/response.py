"""Writes a response of the Responses API. Each block of the reply is one item of the output."""

import time
from itertools import count

from msgspec import Raw

from tokenwire.server.errors import StatusError
from tokenwire.server.frontend.apis.reasoning import encode_reasoning
from tokenwire.server.frontend.apis.writer import ApiWriter, encode
from tokenwire.server.frontend.replies import Reply, ReplyBlock, fresh_id
from tokenwire.server.frontend.requests import Json, PreparedRequest

_ID_PREFIXES = {"reasoning": "rs", "content": "msg", "tool_call": "fc"}
_PART_TYPES = {"reasoning": "reasoning_text", "content": "output_text"}


class ResponsesWriter(ApiWriter):
    """Writes a `response` object, or a stream of numbered `response.*` events."""

    def __init__(self, request: PreparedRequest) -> None:
        super().__init__(request)
        self._serial, self._created = fresh_id(""), int(time.time())
        self._numbers = count()
        # The items that are done, and the fields by which an event names the one that is open.
        self._done: list[Json] = []
        self._item_fields: Json = {}

    def whole(self, replies: list[Reply]) -> bytes:
        self._done = [self._item(block, index) for index, block in enumerate(replies[0].blocks)]
        return encode(self._finished(replies[0]))

    def start(self) -> None:
        for kind in "created", "in_progress":
            self._event(kind, response=self._response("in_progress"))

    def keep_alive(self) -> None:
        """Write a real event, because Codex gives up on a stream that has only comments."""
        self._event("in_progress", response=self._response("in_progress"))

    def open(self, reply: Reply, block: ReplyBlock) -> None:
        index = len(self._done)
        self._item_fields = {"item_id": self._item_id(block, index), "output_index": index}
        if not self.is_custom(block):
            self._event("output_item.added", output_index=index, item=self._item(block, index))
        if block.kind != "tool_call":
            self._item_fields["content_index"] = 0
            self._event("content_part.added", **self._item_fields, part=_part(block))

    def add(self, reply: Reply, block: ReplyBlock, text: str, logprobs: list[Raw]) -> None:
        if block.kind == "content":
            self._event("output_text.delta", **self._item_fields, delta=text, logprobs=logprobs)
        elif block.kind == "reasoning":
            self._event("reasoning_text.delta", **self._item_fields, delta=text)
        elif not self.is_custom(block):
            self._event("function_call_arguments.delta", **self._item_fields, delta=text)

    def close(self, reply: Reply, block: ReplyBlock) -> None:
        item_fields, index = self._item_fields, len(self._done)
        item = self._item(block, index)
        if block.kind == "tool_call":
            self._close_call(block, item)
        else:
            more = {"logprobs": block.logprobs} if block.kind == "content" else {}
            self._event(f"{_PART_TYPES[block.kind]}.done", **item_fields, text=block.text, **more)
            self._event("content_part.done", **item_fields, part=_part(block))
        self._event("output_item.done", output_index=index, item=item)
        self._done.append(item)

    def end(self, replies: list[Reply]) -> None:
        response = self._finished(replies[0])
        self._event(response["status"], response=response)

    def fail(self, error: StatusError) -> None:
        described = self.error_body(error)["error"]
        cause = {"code": described["code"] or "server_error", "message": error.message}
        # OpenAI's SDK raises on the first event, and Codex reads only the second.
        self._write("error", cause | {"param": error.field, "error": described})
        self._event("failed", response=self._response("failed") | {"error": cause})

    def _close_call(self, call: ReplyBlock, item: Json) -> None:
        key = "input" if "input" in item else "arguments"
        kind = f"{item['type']}_{key}"
        if self.is_custom(call):
            begun = item | {key: "", "status": "in_progress"}
            self._event("output_item.added", output_index=len(self._done), item=begun)
            self._event(f"{kind}.delta", **self._item_fields, delta=item[key])
        self._event(f"{kind}.done", **self._item_fields, name=item["name"], **{key: item[key]})

    def _finished(self, reply: Reply) -> Json:
        prompt = self.request.prompt_tokens
        usage = {
            "input_tokens": prompt,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": reply.token_count,
            "output_tokens_details": {"reasoning_tokens": reply.reasoning_tokens},
            "total_tokens": prompt + reply.token_count,
        }
        if reply.finish == "stop":
            return self._response("completed") | {"usage": usage}
        details = {"reason": "max_output_tokens"}
        return self._response("incomplete") | {"usage": usage, "incomplete_details": details}

    def _response(self, status: str) -> Json:
        return {
            "id": f"resp_{self._serial}",
            "object": "response",
            "created_at": self._created,
            "model": self.request.model,
            "status": status,
            "output": self._done,
            "error": None,
            "incomplete_details": None,
            "usage": None,
            "store": False,
        } | {name: Raw(value) for name, value in self.request.response_options.repeated.items()}

    def _item(self, block: ReplyBlock, index: int) -> Json:
        response_options, is_closed = self.request.response_options, block.is_closed
        item: Json = {"id": self._item_id(block, index)}
        is_whole = not block.is_cut and block.invalid_text is None
        item["status"] = ("completed" if is_whole else "incomplete") if is_closed else "in_progress"
        if block.kind == "tool_call":
            return item | self._call(block)
        item["content"] = [_part(block)] if is_closed else []
        if block.kind == "content":
            return item | {"type": "message", "role": "assistant"}
        if is_closed and response_options.encodes_reasoning:
            item["encrypted_content"] = encode_reasoning(block.text)
        return item | {"type": "reasoning", "summary": []}

    def _call(self, call: ReplyBlock) -> Json:
        item = {"call_id": call.id, "name": call.name}
        if member := self.request.response_options.members.get(call.name):
            item["namespace"], item["name"] = member
        if (text := self.custom_input(call)) is not None:
            return item | {"type": "custom_tool_call", "input": text}
        return item | {"type": "function_call", "arguments": call.text}

    def _item_id(self, block: ReplyBlock, index: int) -> str:
        return f"{_ID_PREFIXES[block.kind]}_{self._serial}{index}"

    def _event(self, kind: str, **fields: object) -> None:
        self._write(f"response.{kind}", fields)

    def _write(self, kind: str, fields: Json) -> None:
        self.named_event(kind, sequence_number=next(self._numbers), **fields)


def _part(block: ReplyBlock) -> Json:
    part: Json = {"type": _PART_TYPES[block.kind], "text": block.text}
    if block.kind == "content":
        part |= {"annotations": [], "logprobs": block.logprobs}
    return part
