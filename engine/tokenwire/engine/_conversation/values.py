"""Defines the typed conversation.

Each message, part, call and tool remembers its *path* in the caller's request, such as
`messages[3].content[1]`, so that an error can name what the caller sent.
"""

from typing import Any, Literal, Self

from msgspec import Struct

from tokenwire.engine._errors import InputError

Json = dict[str, Any]

SYSTEM_ROLES = ("system", "developer")
# For each kind of part that holds text, the key under which the text is.
TEXT_KEYS = {"text": "text", "input_text": "text", "output_text": "text", "refusal": "refusal"}
# For each of OpenAI's kinds of media part, the name that most templates use.
MEDIA_KINDS = {
    "image_url": "image",
    "input_image": "image",
    "audio_url": "audio",
    "input_audio": "audio",
    "video_url": "video",
}


class PathError(InputError):
    """An error at one path of the caller's request, as in `messages[0].role must be a string`."""

    def __init__(self, path: str, problem: str) -> None:
        super().__init__(path, problem)
        self.path, self.problem = path, problem

    def __str__(self) -> str:
        return f"{self.path} {self.problem}"


def required_string(value: object, path: str, key: str) -> str:
    """Return `value` if it is a string, and otherwise raise a PathError for `path.key`."""
    if not isinstance(value, str):
        raise PathError(f"{path}.{key}", "must be a string")
    return value


class _Frozen(Struct, frozen=True, array_like=True, gc=False):
    """The base of these values. None is ever in a cycle, so the garbage collector skips them."""


class Extras(_Frozen, frozen=True):
    """The key order and the unknown keys of a JSON object that the caller sent.

    A template may print a whole object, or read a key that only its model has. So both can affect
    the prompt.
    """

    keys: tuple[str, ...] = ()
    unknown: Json = {}

    def fill(self, known: Json) -> Json:
        """Return an object with the `known` values and the unknown ones, in the caller's order."""
        values = known | self.unknown if self.unknown else known
        if not self.keys or self.keys == tuple(values):
            return values
        return {key: values[key] for key in self.keys if key in values} | values


# These are the extras of an object that we made, or that has the usual keys in the usual order.
NO_EXTRAS = Extras()


class Part(_Frozen, frozen=True):
    """One item of a message's content. Other values, such as an image's URL, are in `extras`."""

    kind: str
    text: str | None
    path: str = ""
    extras: Extras = NO_EXTRAS

    @property
    def is_media(self) -> bool:
        """Whether the part is an image, a sound, a video or an attached file."""
        if self.kind in ("file", "input_file"):  # A record in a tool's listing has neither key.
            return not self.extras.unknown.keys().isdisjoint(("file", "file_data"))
        return self.kind in MEDIA_KINDS or self.kind in MEDIA_KINDS.values()


class Data(_Frozen, frozen=True, tag=True):
    """Content that is a number, an object or a list of non-parts, as a tool's result may be."""

    value: Any


# A nested call has its name and arguments inside `function`, and a flat call has them at its top
# level. A legacy call is a message's `function_call`.
CallForm = Literal["nested", "flat", "legacy"]
Content = str | tuple[Part, ...] | Data | None


class ToolCall(_Frozen, frozen=True):
    """An assistant's call to a tool."""

    name: str
    arguments: Any
    id: str | None = None
    # The caller's own JSON, if the arguments came as text, whether or not it parsed.
    arguments_text: str | None = None
    # Whether `arguments` is an empty object in place of arguments that could not be used.
    lost_arguments: bool = False
    form: CallForm = "nested"
    # Whether this was sent as a call to a custom tool. Its one argument is then `input`.
    is_custom: bool = False
    path: str = ""
    extras: Extras = NO_EXTRAS
    function_extras: Extras = NO_EXTRAS

    @property
    def key(self) -> str:
        """The key of the message under which the caller sent this call."""
        return "function_call" if self.form == "legacy" else "tool_calls"


class Message(_Frozen, frozen=True):
    """One message. The role is as the caller sent it, since templates have roles of their own."""

    role: str
    content: Content
    path: str = ""
    extras: Extras = NO_EXTRAS
    reasoning: str | None = None
    calls: tuple[ToolCall, ...] = ()
    # The raw text of each call that `decode_chat` could not read.
    invalid_calls: tuple[str, ...] = ()
    # For a tool's result, the id of the call that it answers.
    call_id: str | None = None
    name: str | None = None
    # Whether this message is joined to the previous one before the template gets them.
    joins_previous: bool = False

    @property
    def is_blank(self) -> bool:
        """Whether the message has no content, reasoning or calls."""
        return not (self.content or self.reasoning or self.calls or self.invalid_calls)

    @property
    def is_empty_reply(self) -> bool:
        """Whether this is a blank message of the assistant's, with no value under unknown keys."""
        return self.role == "assistant" and self.is_blank and not any(self.extras.unknown.values())


class Tool(_Frozen, frozen=True):
    """A tool that the model may call. A tool that a provider hosts has no name."""

    name: str | None
    # The JSON schema of its arguments.
    parameters: Any
    # The whole tool as JSON, since templates print tools whole.
    definition: Json
    path: str = ""
    # Whether this was sent as a custom tool, which takes free text.
    is_custom: bool = False

    @classmethod
    def of_function(cls, path: str, name: str, **fields: Any) -> Self:
        """Return a function tool in OpenAI's shape, leaving out the fields that are None."""
        function = {"name": name} | {key: each for key, each in fields.items() if each is not None}
        return cls(name, fields.get("parameters"), {"type": "function", "function": function}, path)


class Conversation(_Frozen, frozen=True):
    """The messages of a chat, and the tools that the model may call."""

    messages: tuple[Message, ...]
    tools: tuple[Tool, ...] = ()

    def without_empty_replies(self) -> "Conversation":
        """Return a copy without the assistant's empty messages, which some templates refuse.

        The last message always stays, because the caller may want to continue it.
        """
        # The test for content comes first since it is quick, and nearly always enough.
        kept = [each for each in self.messages[:-1] if each.content or not each.is_empty_reply]
        return Conversation((*kept, *self.messages[-1:]), self.tools)
