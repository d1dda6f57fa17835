"""A chat as the page's boxes hold it. Both of the page's routes use this form.

JSON stays text between the page and the server, because JavaScript would turn `1.0` into `1`,
round large integers, and move a key such as `"2"` to the front of its object.
"""

from typing import Literal

from msgspec import Struct

from tokenwire.server.frontend.apis.fields import Effort


class ChatMessage(Struct):
    """The boxes of one message."""

    role: str
    content: str = ""
    # A JSON object with the message's other keys. Content that is not a string is also here.
    fields: str = ""
    # The order of the message's keys. If `content` is not listed, an empty box means no such key.
    keys: tuple[str, ...] = ("role", "content")


class PageChat(Struct, kw_only=True):
    """All of the boxes that a prompt is made from."""

    messages: list[ChatMessage]
    # A JSON array and a JSON object. An empty box means that there are none.
    tools: str = ""
    keywords: str = ""
    # The front end turns these two into the keywords that each template knows.
    thinking: Literal["", "on", "off"] = ""
    effort: Effort | Literal[""] = ""
    # Whether the prompt opens the assistant's turn, continues the last message, or just ends.
    ending: Literal["open", "continue", "closed"] = "open"
