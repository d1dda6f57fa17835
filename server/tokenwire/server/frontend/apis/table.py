"""The three APIs, each with its path, its reader and its writer."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from tokenwire.server.core.json_fields import read_json
from tokenwire.server.core.tasks import Bytes
from tokenwire.server.frontend.apis.chat_completions import request as chat_completions
from tokenwire.server.frontend.apis.chat_completions.response import ChatCompletionsWriter
from tokenwire.server.frontend.apis.messages import request as messages
from tokenwire.server.frontend.apis.messages.response import MessagesWriter
from tokenwire.server.frontend.apis.responses import request as responses
from tokenwire.server.frontend.apis.responses.response import ResponsesWriter
from tokenwire.server.frontend.apis.writer import ApiWriter
from tokenwire.server.frontend.requests import ChatRequest


class Api(NamedTuple):
    """One chat API: its path, how its requests are read, and how its responses are written."""

    path: str
    # `parse` turns a body's bytes into the API's own struct, and `read` turns that into a
    # `ChatRequest`.
    parse: Callable[[Bytes], Any]
    read: Callable[[Any], ChatRequest]
    writer: type[ApiWriter]


_CHAT_COMPLETIONS = Api(
    "/v1/chat/completions",
    partial(read_json, schema=chat_completions.Body),
    chat_completions.read,
    ChatCompletionsWriter,
)
MESSAGES = Api(
    "/v1/messages", partial(read_json, schema=messages.Body), messages.read, MessagesWriter
)
APIS = (
    _CHAT_COMPLETIONS,
    MESSAGES,
    Api("/v1/responses", responses.parse, responses.read, ResponsesWriter),
)
COUNT_TOKENS_PATH = "/v1/messages/count_tokens"
