"""The typed conversation. Each part of it remembers its path in the caller's request."""

from typing import Any, Literal, Self

from msgspec import Struct

from tokenwire.engine._errors import InputError

Json = dict[str, Any]

SYSTEM_ROLES = ("system", "developer")
# The kinds of part that hold text, and the key that each holds it under.
TEXT_KEYS = {"text": "text", "input_text": "text", "output_text": "text", "refusal": "refusal"}
# OpenAI's kinds of part for media, and what most templates call each.
MEDIA_KINDS = {
    "image_url": "image",
    "input_image": "image",
    "audio_url": "audio",
    "input_audio": "audio",
    "video_url": "video",
}


class PathError(InputError):
    """Something is wrong at one path of the caller's request."""

    def __init__(self, path: str, problem: str) -> None:
        super().__init__(path, problem)
        self.path, self.problem = path, problem

    def __str__(self) -> str:
        return f"{self.path} {self.problem}"


def required_string(value: object, path: str, key: str) -> str:
    """Return the value of a key of the object at `path`, which must be a string."""
    if not isinstance(value, str):
        raise PathError(f"{path}.{key}", "must be a string")
    return value


class _Frozen(Struct, frozen=True, array_like=True, gc=False):
    """These are never part of a cycle, so the garbage collector need not follow them."""


class Extras(_Frozen, frozen=True):
    """What the typed fields do not say about a JSON object that the caller sent.

    A template may print a whole object, or read a key that only its model has. So the order of the
    keys and the unknown ones are part of the prompt.
    """

    keys: tuple[str, ...] = ()
    unknown: Json = {}

    def fill(self, known: Json) -> Json:
        """Return the object with these values and the unknown ones, in the caller's order."""
        values = known | self.unknown if self.unknown else known
        if not self.keys or self.keys == tuple(values):
            return values
        return {key: values[key] for key in self.keys if key in values} | values


# For an object that we made, or that came with the usual keys in the usual order.
NO_EXTRAS = Extras()


class Part(_Frozen, frozen=True):
    """One item of a message's content. An image's URL and the like are in the extras."""

    kind: str
    text: str | None
    path: str = ""
    extras: Extras = NO_EXTRAS

    @property
    def is_media(self) -> bool:
        """Whether it is an image, a sound, a video or an attached file."""
        if self.kind in ("file", "input_file"):  # A record in a tool's listing has neither key.
            return not self.extras.unknown.keys().isdisjoint(("file", "file_data"))
        return self.kind in MEDIA_KINDS or self.kind in MEDIA_KINDS.values()


class Data(_Frozen, frozen=True, tag=True):
    """Content that is a number, an object or a list of anything but parts, as a result may be."""

    value: Any


# A flat call has no `function` around its name. A legacy one is a message's `function_call`.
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
    # Whether it came as a call to a custom tool. Its one argument is then `input`.
    is_custom: bool = False
    path: str = ""
    extras: Extras = NO_EXTRAS
    function_extras: Extras = NO_EXTRAS

    @property
    def key(self) -> str:
        """The key of its message that it came under."""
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
    # Whether the template gets it as the rest of the message before it.
    joins_previous: bool = False

    @property
    def is_blank(self) -> bool:
        """Whether it has nothing to show under any key that we know."""
        return not (self.content or self.reasoning or self.calls or self.invalid_calls)

    @property
    def is_empty_reply(self) -> bool:
        """Whether it is the assistant's, and has nothing to show under any key at all."""
        return self.role == "assistant" and self.is_blank and not any(self.extras.unknown.values())


class Tool(_Frozen, frozen=True):
    """A tool that the model may call. One that a provider hosts has no name."""

    name: str | None
    # The JSON schema of its arguments.
    parameters: Any
    # All of it as JSON, since templates print tools whole.
    definition: Json
    path: str = ""
    # Whether it came as a custom tool, which takes free text.
    is_custom: bool = False

    @classmethod
    def of_function(cls, path: str, name: str, **fields: Any) -> Self:
        """Return a function in OpenAI's shape, with those of its fields that are not None."""
        function = {"name": name} | {key: each for key, each in fields.items() if each is not None}
        return cls(name, fields.get("parameters"), {"type": "function", "function": function}, path)


class Conversation(_Frozen, frozen=True):
    messages: tuple[Message, ...]
    tools: tuple[Tool, ...] = ()

    def without_empty_replies(self) -> "Conversation":
        """Drop the empty replies that an agent has sent back, since some templates refuse them.

        The last message stays, because it may be one to continue.
        """
        # The test for content comes first since it is quick, and nearly always enough.
        kept = [each for each in self.messages[:-1] if each.content or not each.is_empty_reply]
        return Conversation((*kept, *self.messages[-1:]), self.tools)
