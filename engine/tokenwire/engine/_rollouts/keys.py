"""Makes the keys by which a conversation is matched to recorded turns.

A key is a hash of the tools, the template's keywords and the messages up to some point. It leaves
out whatever agents change when they send a message back. So both of these give the same key:

    {"role": "assistant", "content": "Tea", "reasoning_content": "Hm"}
    {"role": "assistant", "content": [{"type": "text", "text": "Tea\\n"}]}

The server stores keys, so every text that is hashed here is part of a stored format. If one
changed, no stored rollout could be continued.
"""

import json
from collections.abc import Iterable, Sequence
from hashlib import sha256
from itertools import accumulate

from msgspec import Struct

from tokenwire.engine._conversation.call_ids import is_fresh
from tokenwire.engine._conversation.values import Conversation, Data, Message
from tokenwire.engine._errors import InputError

_KEY_BYTES = 16
_write_sorted = json.JSONEncoder(sort_keys=True).encode


class ConversationKeys:
    """The keys of a conversation's tools, of its keywords, and of each prefix of its messages."""

    def __init__(self, conversation: Conversation, keywords: object) -> None:
        self.tools = _extended(b"", _as_json([tool.definition for tool in conversation.tools]))
        self.keywords = _extended(b"", _as_json(keywords or {}))
        # Item n is the key of the first n messages.
        texts = map(_matched_text, conversation.messages)
        self.prefixes = [*accumulate(texts, _extended, initial=self.tools + self.keywords)]


class ReplyKeys(Struct, frozen=True):
    """Makes the keys that a conversation may have once the agent has added a reply to it."""

    # The key of the messages before the reply.
    before: bytes
    # The start of the reply, if the agent wrote that itself.
    prefill: str = ""

    def for_reply(
        self, texts: Sequence[str], call_ids: Sequence[str], details: Sequence[str]
    ) -> set[bytes]:
        """Return a key for each way in which an agent may send a reply back.

        The reply's texts may come back as one string, as several parts, or each as a message, and
        with or without the prefill. `details` is as for `with_details`.
        """
        keys: set[bytes] = set()
        for start in {self.prefill, ""}:
            said = [text for text in (start, *texts) if text]
            apart = [*accumulate(map(_hashed_text, said), _extended, initial=self.before)]
            if call_ids:
                keys |= {_extended(key, _hashed_calls(call_ids)) for key in apart}
            else:
                keys |= {_extended(self.before, _hashed_text(gap.join(said))) for gap in ("", "\n")}
                if said:
                    keys.add(apart[-1])
        return keys if call_ids else keys | {with_details(key, details) for key in keys}


def with_details(key: bytes, details: Sequence[str]) -> bytes:
    """Return a reply's key extended by `details`, or unchanged if they are all empty.

    The details are the reply's reasoning and the texts of its invalid calls. Many samples of one
    prompt may answer "4", and an agent that sends the reasoning back shows which sample it means.
    """
    if not any(details):
        return key
    return _extended(key, f"details {[each.strip() for each in details]!a}")


def text_of(message: Message) -> str:
    """Return a message's content as one text. Whatever is not text is written as JSON."""
    content = message.content
    if isinstance(content, Data):
        return _as_json(content.value)
    if not isinstance(content, tuple):
        return content or ""
    texts = (
        _as_json([part.kind, part.extras.unknown]) if part.text is None else part.text
        for part in content
    )
    return "\n".join(filter(None, texts))


def _matched_text(message: Message) -> str:
    """Return the text that is hashed for a message. Messages match if these texts are equal."""
    if message.role != "assistant":
        more = _as_json(unknown) if (unknown := message.extras.unknown) else ""
        return f"{message.role!a} {message.name!a} {message.call_id!a} {more}\n{text_of(message)}"
    if not message.calls:
        return _hashed_text(text_of(message))
    ids = [call.id or "" for call in message.calls]
    if all(map(is_fresh, ids)):
        return _hashed_calls(ids)
    # An id that someone else chose, such as "call_1", may well be given to different calls.
    calls = [(call.id, call.name, call.arguments) for call in message.calls]
    return f"context {_as_json(calls)}\n{text_of(message).strip()}"


def _hashed_text(text: str) -> str:
    return f"says {text.strip()}"


def _hashed_calls(ids: Iterable[str]) -> str:
    return f"calls {' '.join(sorted(ids))}"


def _extended(key: bytes, text: str) -> bytes:
    """Return the key that follows `key` when `text` is added to what it covers."""
    return sha256(key + text.encode(errors="surrogatepass")).digest()[:_KEY_BYTES]


def _as_json(value: object) -> str:
    try:
        return _write_sorted(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"messages, tools and template_kwargs must be JSON: {error}") from None
