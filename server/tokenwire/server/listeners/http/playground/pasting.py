"""Turning a pasted request body into the page's chat, with the front end's own readers.

    {"system": "Be brief", "messages": [{"role": "user", "content": "Hi"}]}

is a request to Anthropic's Messages, and becomes a system message and a user's message.
"""

from collections.abc import Mapping
from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct

from tokenwire.engine.unstable import Message
from tokenwire.server.core.catalog import Entry
from tokenwire.server.core.json_fields import read_json, write_json
from tokenwire.server.core.routes import RequestContext
from tokenwire.server.errors import Code, StatusError, refusal
from tokenwire.server.frontend.apis.chat_completions import request as chat_completions
from tokenwire.server.frontend.apis.messages import request as messages
from tokenwire.server.frontend.apis.responses import request as responses
from tokenwire.server.frontend.checking import checked
from tokenwire.server.frontend.prompts import shown_tools
from tokenwire.server.frontend.requests import ChatRequest, Json
from tokenwire.server.listeners.http.playground.chat import ChatMessage, PageChat

ApiName = Literal["Chat Completions", "Messages", "Responses"]

_READERS: dict[ApiName, Any] = {
    "Chat Completions": chat_completions,
    "Messages": messages,
    "Responses": responses,
}
# A body cannot be read without these fields. Any other that is refused is ignored, with a note.
_CHAT_FIELDS = "messages", "input", "system", "instructions", "tools", "chat_template_kwargs"
# These suggest Messages, though some servers of Chat Completions take them too.
_ANTHROPIC_FIELDS = "thinking", "stop_sequences", "output_config", "anthropic_version"
_OPENAI_FIELDS = {*chat_completions.Body.__struct_fields__} - {*messages.Body.__struct_fields__}
_ANTHROPIC_BLOCKS = "tool_use", "tool_result", "thinking", "redacted_thinking"


class Paste(Struct):
    """The page's request to read a body."""

    body: str
    # None lets the body's shape decide.
    api: ApiName | None = None
    # Reading needs no tokenizer, but every job runs with one. None means the first.
    model: None = None


class Pasted(Struct):
    """What a body holds."""

    api: ApiName
    # Another API that the body could be for. The page offers to read it so.
    other_api: ApiName | None
    chat: PageChat
    # The name of the tokenizer that the body's `model` means, if it is served.
    tokenizer: str | None
    # Sentences about whatever the chat does not have of the body.
    notes: list[str]


def read_paste(
    _: Entry, paste: Paste, __: RequestContext, names: Mapping[str, str]
) -> tuple[Pasted, int]:
    """Return the chat in a body, and a count of no tokens. `names` maps aliases to tokenizers."""
    # The parser's own error for a log line that starts with a date would be "got `int`".
    if not paste.body.lstrip().startswith("{"):
        raise refusal("body", "must be one JSON object, with no text or quotes around it")
    sent = read_json(paste.body.encode(), Json)
    apis, numbers = _apis_of(sent), _Numbers()
    api = paste.api or apis[0]
    fields = read_json(paste.body.encode(), dict[str, Raw])
    # The front end never leaves a prompt closed, but vLLM's routes do, and so can the page.
    is_closed = api == "Chat Completions" and sent.get("add_generation_prompt") is False
    fields.pop("add_generation_prompt", None)
    request, notes = _read_what_is_supported(api, fields, numbers)

    if api == "Chat Completions":
        # These are kept as they were sent, since a template may read any key of a message.
        listed = numbers.read(fields["messages"], list[Json])
    else:
        listed = [*map(_as_openai, request.messages)]
    tools = [tool.definition for tool in shown_tools(request)]
    chat = PageChat(
        messages=[_boxes(*pair, numbers) for pair in zip(listed, request.messages, strict=False)],
        tools=numbers.write(tools),
        keywords=numbers.write(request.keywords),
        thinking="" if request.thinks is None else "on" if request.thinks else "off",
        effort=request.effort or "",  # type: ignore[arg-type]
        ending="continue" if request.continues else "closed" if is_closed else "open",
    )

    model = sent.get("model")
    tokenizer = names.get(model) if isinstance(model, str) else None
    if isinstance(model, str) and not tokenizer:
        notes.append(f"Its model, {model[:100]}, is not served here, so your tokenizer stays.")
    if len(tools) < len(request.tools):
        notes.append("The tools that its tool_choice forbids are left out, as in the real prompt.")
    if request.truncates:
        notes.append("All of its turns are counted, even if its truncation would drop some.")
    other_api = next((each for each in apis if each != api), None)
    return Pasted(api, other_api, chat, tokenizer, notes), 0


def _apis_of(body: Json) -> list[ApiName]:
    """Return the API that a body is for, and then any other that it fits with another meaning."""
    if "messages" not in body:
        if "input" not in body:
            raise refusal("messages", "or input must be a key of the outermost object")
        return ["Responses"]
    turns, tools = _objects(body["messages"]), _objects(body.get("tools"))
    blocks = [block for turn in turns for block in _objects(turn.get("content"))]
    if any("function" in tool for tool in tools) or any(
        turn.get("role") in ("tool", "developer") or turn.get("tool_calls") for turn in turns
    ):
        return ["Chat Completions"]
    if (
        "system" in body
        or any("input_schema" in tool for tool in tools)
        or any(block.get("type") in _ANTHROPIC_BLOCKS for block in blocks)
    ):
        return ["Messages"]
    if any(name in body for name in _ANTHROPIC_FIELDS):
        # Messages would ignore these fields, and a message's `reasoning_content` or `name`.
        has_more = _OPENAI_FIELDS & body.keys() or any(len(turn) > 2 for turn in turns)
        if has_more or (turns and turns[0].get("role") == "system"):
            return ["Chat Completions", "Messages"]
        return ["Messages", "Chat Completions"]
    # Messages continues a last message of the assistant's, and Chat Completions closes it.
    if turns and turns[-1].get("role") == "assistant":
        return ["Chat Completions", "Messages"]
    return ["Chat Completions"]


def _objects(value: object) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _read_what_is_supported(
    api: ApiName, fields: dict[str, Raw], numbers: "_Numbers"
) -> tuple[ChatRequest, list[str]]:
    """Read a body, and remove from `fields` each setting that the front end refuses.

    A body from another server's log often has one, such as `ignore_eos`.
    """
    reader, notes = _READERS[api], list[str]()
    while True:
        raw = write_json(fields)
        try:
            read_json(raw, reader.Body)  # Its errors name their field.
            return checked(reader.read(numbers.read(raw, reader.Body))), notes
        except StatusError as error:
            name = (error.field or "").partition(".")[0].partition("[")[0]
            if name in _CHAT_FIELDS or name not in fields:
                raise
            del fields[name]
            notes.append(f"Its {name} is ignored. The front end would refuse it: {error.message}.")


def _as_openai(message: Message) -> Json:
    """Return a message of Messages or Responses as Chat Completions has it."""
    calls = [
        {
            "id": call.id,
            "type": "function",
            "function": {
                "name": call.name,
                "arguments": call.arguments if call.arguments_text is None else call.arguments_text,
            },
        }
        for call in message.calls
    ]
    values = {
        "role": message.role,
        "content": message.content,
        "reasoning_content": message.reasoning,
        "tool_calls": calls or None,
        "tool_call_id": message.call_id,
    }
    return {key: value for key, value in values.items() if value is not None}


def _boxes(sent: Json, message: Message, numbers: "_Numbers") -> ChatMessage:
    """Divide a message among its boxes. `message` is its parsed form, with text parts joined."""
    others = {key: value for key, value in sent.items() if key != "role"}
    content = message.content if isinstance(message.content, str) else None
    if content is not None:
        others.pop("content", None)
    return ChatMessage(message.role, content or "", numbers.write(others), tuple(sent))


class _Numbers:
    """Reads JSON, and writes parts of it back with each number as it was: `1e3` stays `1e3`.

    The readers need real floats, and pass on the very objects that they are given. So each float's
    text is found by its identity.
    """

    def __init__(self) -> None:
        # An entry holds its float, so that no other object can get the same id.
        self._texts: dict[int, tuple[float, Raw]] = {}

    def read(self, raw: bytes | Raw, schema: Any) -> Any:
        """Decode JSON that is known to fit the schema."""
        return msgspec.json.Decoder(schema, strict=False, float_hook=self._float).decode(raw)

    def write(self, value: Any) -> str:
        """Return indented JSON for a box, or no text for an empty value."""
        try:
            return (
                msgspec.json.format(write_json(self._as_written(value))).decode() if value else ""
            )
        except RecursionError:
            raise StatusError(Code.INVALID_ARGUMENT, "the body is nested too deeply") from None

    def _float(self, text: str) -> float:
        number = float(text)
        self._texts[id(number)] = number, Raw(text)
        return number

    def _as_written(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._as_written(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self._as_written(each) for each in value]
        return self._texts[id(value)][1] if id(value) in self._texts else value
