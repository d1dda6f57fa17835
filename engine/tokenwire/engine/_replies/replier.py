"""What all of a tokenizer's replies share, and how the reading of one starts."""

from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from tokenwire.engine._chat.templates import Template, Templates
from tokenwire.engine._decoding.detokenizer import Detokenizer
from tokenwire.engine._decoding.ids import id_list
from tokenwire.engine._decoding.stops import StopRules
from tokenwire.engine._errors import InputError, UnsupportedError
from tokenwire.engine._replies.format import Format
from tokenwire.engine._replies.learning import learn
from tokenwire.engine._replies.samples import Samples
from tokenwire.engine._replies.stream import ChatStream, Setup
from tokenwire.engine._replies.tools import Tools
from tokenwire.engine._spec.spec import Spec


class Replier:
    def __init__(self, spec: Spec, templates: Templates, detokenizer: Detokenizer) -> None:
        self._spec, self._templates, self._detokenizer = spec, templates, detokenizer
        # For each template, by `skip_special_tokens`.
        self._setups: dict[Template, tuple[Setup, Setup]] = {}

    def format(self) -> Format | None:
        """That of replies to prompts with tools. None if no reply can be read."""
        with suppress(InputError, UnsupportedError):
            return self._setup(has_tools=True).format
        return None

    def warm(self) -> None:
        for has_tools in False, True:
            with suppress(InputError, UnsupportedError):
                self._setup(has_tools=has_tools)

    def message(
        self, ids: Iterable[int], prompt_ids: Iterable[int], tools: object
    ) -> dict[str, Any]:
        stream = self.stream(tools, prompt_ids, StopRules(), keeps_invalid=True)
        return stream._message(id_list(ids, "ids"))

    def stream(
        self,
        tools: object,
        prompt_ids: Iterable[int],
        stops: StopRules,
        *,
        skip_special_tokens: bool = True,
        keeps_invalid: bool = False,
    ) -> ChatStream:
        named = Tools(tools)
        setup = self._setup(has_tools=tools is not None, skips=bool(skip_special_tokens))
        if named and setup.format.has_unreadable_calls:
            raise UnsupportedError(
                "this tokenizer's chat template writes tool calls in a form that cannot be read;"
                " decode the reply without tools, or as plain text"
            )
        stream = ChatStream(setup, named, stops, keeps_invalid=keeps_invalid)
        if prompt := id_list(prompt_ids, "prompt_ids"):
            deque(stream._prime([prompt]), maxlen=0)
        return stream

    def _setup(self, *, has_tools: bool, skips: bool = True) -> Setup:
        template = self._templates.choose(None, has_tools=has_tools)
        if template not in self._setups:
            self._setups[template] = self._learn(template)
        return self._setups[template][skips]

    def _learn(self, template: Template) -> tuple[Setup, Setup]:
        spec, vocabulary, table = self._spec, self._spec.vocabulary, self._detokenizer.table()
        ends = {id: token for id in spec.eos_ids if (token := vocabulary.token_of(id))}
        samples = Samples(template, spec.config.named_tokens, ends.values())
        added = frozenset(token.content for token in vocabulary.added.values())
        format = learn(samples, template.source, added)
        markers = format.reply_text()
        special = frozenset(id for token, id in vocabulary.special.items() if token not in markers)

        def setup(skipped: frozenset[int]) -> Setup:
            short_ids = template.learner.dialect.short_ids
            return Setup(table, format, frozenset(ends), skipped, short_ids, object())

        return setup(frozenset()), setup(special)
