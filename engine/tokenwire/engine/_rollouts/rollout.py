"""Defines the library's rollout, which keeps its turns in memory."""

import math
from array import array
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, SupportsFloat

from tokenwire.engine._chat.values import ChatOptions
from tokenwire.engine._conversation.call_ids import fresh_call_id
from tokenwire.engine._conversation.copying import json_copy
from tokenwire.engine._conversation.openai import read_messages, read_tools
from tokenwire.engine._conversation.values import Conversation, Json
from tokenwire.engine._decoding.ids import id_list
from tokenwire.engine._errors import InputError
from tokenwire.engine._id_array import IdArray
from tokenwire.engine._replies.deltas import as_message
from tokenwire.engine._rollouts.continuing import RecordedTurn, TurnPrompt, turn_prompt
from tokenwire.engine._rollouts.samples import Sample, TurnIds, ancestry, leaves, sample_of

if TYPE_CHECKING:
    from tokenwire.engine._chat.prompting import Prompter
    from tokenwire.engine._chat.replying import Replier

_Objects = Sequence[Mapping[str, Any]]


class _Tokenizer(Protocol):
    """The parts of a `Tokenizer` that a rollout uses. Importing that class would be circular."""

    @property
    def eos_ids(self) -> list[int]:
        """The ids that end a generation."""

    @property
    def pad_token_id(self) -> int | None:
        """The id of the padding token, if there is one."""

    @property
    def _prompter(self) -> "Prompter": ...

    @property
    def _replier(self) -> "Replier": ...


class Rollout:
    """Records the ids of one episode of an agent, for training. `Tokenizer.rollout` makes one.

    Threads may share a rollout. It can be pickled, and the pickle includes its tokenizer.
    """

    def __init__(self, tokenizer: _Tokenizer) -> None:
        self._tokenizer = tokenizer
        # This maps each turn to its parent, in the order in which the turns finished.
        self._parents: dict[TurnIds, TurnIds | None] = {}
        # For each key, the latest turn that has it, and the ids of that turn's calls.
        self._by_key: dict[bytes, tuple[TurnIds, dict[str, str]]] = {}

    def prompt(
        self,
        messages: _Objects,
        *,
        tools: _Objects | None = None,
        template_kwargs: Mapping[str, Any] | None = None,
        continue_final_message: bool = False,
        sanitize_control_tokens: bool | None = None,
        strict: bool | None = None,
    ) -> "Turn":
        """Start a turn, given the whole conversation as the agent has it.

        If that continues a recorded turn, the prompt starts with exactly that turn's ids. The
        keywords are those of `Tokenizer.encode_chat`.
        """
        if isinstance(continue_final_message, str):
            raise InputError("a rollout can continue only the content, so give True or False")
        conversation = Conversation(read_messages(messages), read_tools(tools))
        options = ChatOptions(
            template_kwargs=json_copy(template_kwargs, Json | None, "template_kwargs"),
            continue_final_message=bool(continue_final_message),
            sanitize_control_tokens=sanitize_control_tokens,
            strict=strict,
        )
        prompt = turn_prompt(self._tokenizer._prompter, conversation, options, self._find)
        return Turn(self, prompt, [tool.definition for tool in conversation.tools])

    def samples(self) -> list[Sample]:
        """Return a sample for each finished turn that no other continues.

        Every sampled id is trained in exactly one of them.
        """
        parents = self._parents.copy()  # Another thread may finish a turn meanwhile.
        return [sample_of(self._path(leaf), trained) for leaf, trained in leaves(parents)]

    def _add(
        self, turn: TurnIds, parent: TurnIds | None, keys: set[bytes], call_ids: dict[str, str]
    ) -> None:
        # The parent is stored first, so that another thread never finds a turn outside the tree.
        self._parents[turn] = parent
        self._by_key |= dict.fromkeys(keys, (turn, call_ids))

    def _path(self, turn: TurnIds) -> list[TurnIds]:
        """Return the turns from the root down to this turn."""
        return [*ancestry(self._parents, turn)][::-1]

    def _find(self, key: bytes) -> RecordedTurn[TurnIds] | None:
        if key not in self._by_key:
            return None
        turn, call_ids = self._by_key[key]
        return RecordedTurn(
            turn, array("i", b"".join([each.ids for each in self._path(turn)])), call_ids
        )


class Turn:
    """A prompt that waits for its reply. `Rollout.prompt` makes one.

    Attributes:
        ids: The prompt to generate from.
    """

    def __init__(self, rollout: Rollout, prompt: TurnPrompt[TurnIds], tools: list[Json]) -> None:
        self._rollout, self._prompt, self._tools = rollout, prompt, tools
        # A copy, since a generation loop may append to it.
        self.ids: array[int] = IdArray("i", prompt.ids)

    def finish(
        self, ids: Iterable[int], *, logprobs: Iterable[SupportsFloat | None] | None = None
    ) -> dict[str, Any]:
        """Record the ids that the model sampled, and return the message for the agent.

        The message is that of `Tokenizer.decode_chat`, with a fresh id for each call. To record
        several samples of one prompt, call this once for each.
        """
        rollout, prompt = self._rollout, self._prompt
        sampled = _sampled_ids(ids, prompt.ids, rollout._tokenizer)
        turn = TurnIds(
            prompt.ids[prompt.inherited :] + sampled,
            b"\x01" * len(sampled),
            _logprobs([None] * len(sampled) if logprobs is None else logprobs, len(sampled)),
        )
        reply = rollout._tokenizer._replier.read(sampled, prompt.ids, self._tools)
        call_ids = {}
        for call in reply.tool_calls:
            call.id = fresh_call_id(call.written_id)
            if call.complete:
                call_ids[call.id] = call.written_id or call.id
        invalid = [call.invalid_text for call in reply.tool_calls if call.invalid_text is not None]
        keys = prompt.reply_keys.for_reply(
            [reply.content], [*call_ids], [reply.reasoning, *invalid]
        )
        rollout._add(turn, prompt.parent, keys, call_ids)
        return as_message(reply)


def _sampled_ids(ids: Iterable[int], prompt: "array[int]", tokenizer: _Tokenizer) -> "array[int]":
    """Return a reply's ids, refusing the prompt and padding that transformers' `generate` adds."""
    listed = id_list(ids, "ids")
    if listed and not 0 <= min(listed) <= max(listed) < 2**31:
        raise InputError("ids must be from 0 to 2**31 - 1, without any padding")
    if prompt and listed[: len(prompt)] == prompt.tolist():
        raise InputError("ids start with the prompt: give only those that were sampled")
    if len(listed) > 1:
        (before, last), padding = listed[-2:], tokenizer.pad_token_id
        if before in (padding, *tokenizer.eos_ids) and last in (padding, before):
            raise InputError("ids end in padding: give them only up to the end token")
    return array("i", listed)


def _logprobs(given: Iterable[SupportsFloat | None], count: int) -> "array[float]":
    try:
        logprobs = array("d", [math.nan if each is None else float(each) for each in given])
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"logprobs must be a flat list of numbers: {error}") from None
    if len(logprobs) != count:
        raise InputError(f"there are {count} ids but {len(logprobs)} logprobs: give one for each")
    return logprobs
