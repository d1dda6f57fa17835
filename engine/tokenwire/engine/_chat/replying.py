"""Opens the streams that read replies, in the format that the template's profile gives."""

from collections import deque
from collections.abc import Iterable

from tokenwire.engine._chat.templates import ChatTemplate, Templates
from tokenwire.engine._conversation.openai import read_tools
from tokenwire.engine._decoding.detokenizer import Detokenizer
from tokenwire.engine._decoding.ids import id_list
from tokenwire.engine._decoding.stops import StopRules
from tokenwire.engine._errors import InputError, UnsupportedError
from tokenwire.engine._replies.deltas import join_deltas
from tokenwire.engine._replies.reader import ReplyReader
from tokenwire.engine._replies.schemas import ToolSchemas
from tokenwire.engine._replies.stream import PROMPT_FOLLOWS, ChatStream, ChatStreamSetup
from tokenwire.engine._replies.values import ChatDelta
from tokenwire.engine._spec.spec import Spec


class Replier:
    """Makes all of one tokenizer's chat streams."""

    def __init__(self, spec: Spec, templates: Templates, detokenizer: Detokenizer) -> None:
        self._spec, self._templates, self._detokenizer = spec, templates, detokenizer
        self._setups: dict[tuple[ChatTemplate, bool], ChatStreamSetup] = {}

    def read(self, ids: Iterable[int], prompt_ids: Iterable[int], tools: object) -> ChatDelta:
        """Read all the ids of a reply, and return the whole reply as one delta."""
        stream = self.stream(tools, prompt_ids, StopRules())
        return join_deltas([stream.step(id_list(ids, "ids")), stream.close()])

    def stream(
        self,
        tools: object,
        prompt_ids: Iterable[int],
        stops: StopRules,
        *,
        skip_special_tokens: bool = True,
        return_parts: bool = False,
    ) -> ChatStream:
        """Open a stream that reads one reply to the prompt `prompt_ids`.

        `tools` is a caller's list of tools, or the `ToolSchemas` that a server has already made.
        """
        schemas = tools if isinstance(tools, ToolSchemas) else ToolSchemas.of(read_tools(tools))
        template = self._templates.choose(None, has_tools=schemas.were_given)
        profile = template.profile
        if schemas and (profile.reply_format.has_unreadable_calls or not profile.renders_probes):
            raise UnsupportedError(
                "this tokenizer's chat template has tool calls in a form that cannot be read;"
                " decode the reply without tools, or as plain text"
            )
        prompt = id_list(prompt_ids, "prompt_ids")
        if profile.prompt_can_open_reasoning and not prompt and prompt_ids is not PROMPT_FOLLOWS:
            raise InputError(
                "prompt_ids is needed: this model's prompt can open its reasoning, and without the "
                "prompt that reasoning would be read as content"
            )
        setup = self.setup(template, skips=bool(skip_special_tokens))
        reader = ReplyReader(setup.format, schemas)
        stream = ChatStream(setup, reader, schemas, stops, return_parts=bool(return_parts))
        if prompt:
            deque(stream._prime([prompt]), maxlen=0)
        return stream

    def setup(self, template: ChatTemplate, *, skips: bool) -> ChatStreamSetup:
        """Return what all replies to one template share. `skips` is `skip_special_tokens`."""
        if (template, skips) not in self._setups:
            self._detokenizer.check_streams()
            profile, vocabulary = template.profile, self._spec.vocabulary
            markers = profile.reply_format.tokens
            special = (id for token, id in vocabulary.special.items() if token not in markers)
            added = [
                *vocabulary.added_texts.items(),
                *((n, t) for t, n in vocabulary.special.items()),
            ]
            self._setups[template, skips] = ChatStreamSetup(
                self._detokenizer,
                profile.reply_format,
                frozenset(filter(vocabulary.token_of, self._spec.eos_ids)),
                frozenset(special if skips else ()),
                frozenset(id for id, text in added if any(each in text for each in markers)),
                profile.dialect.short_ids,
            )
        return self._setups[template, skips]
