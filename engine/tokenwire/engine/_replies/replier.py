"""What all of a tokenizer's replies share, and how the reading of one starts."""

import hashlib
import marshal
from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

from tokenwire.engine._chat.templates import Template, Templates
from tokenwire.engine._decoding.detokenizer import Detokenizer
from tokenwire.engine._decoding.ids import id_list
from tokenwire.engine._decoding.stops import StopRules
from tokenwire.engine._errors import UnsupportedError
from tokenwire.engine._replies.format import Format
from tokenwire.engine._replies.learning import learn
from tokenwire.engine._replies.reader import Reader
from tokenwire.engine._replies.samples import Samples
from tokenwire.engine._replies.stream import ChatStream
from tokenwire.engine._replies.tools import Tools
from tokenwire.engine._spec.spec import Spec

# Enough ids to hold the opening of any turn.
_OPENING = 64


class _Learnt(NamedTuple):
    format: Format
    # The special and end-of-sequence ids that are no part of any marker.
    skipped_ids: frozenset[int]
    has_short_ids: bool


class Replier:
    def __init__(self, spec: Spec, templates: Templates, detokenizer: Detokenizer) -> None:
        self._spec, self._templates, self._detokenizer = spec, templates, detokenizer
        self._learnt: dict[Template, _Learnt] = {}

    def format(self) -> Format:
        return self._learn(has_tools=True).format

    def message(
        self, ids: Iterable[int], prompt_ids: Iterable[int], tools: object
    ) -> dict[str, Any]:
        stream = self.stream(tools, prompt_ids, StopRules(), skip_special_tokens=True)
        return stream._read_all(id_list(ids, "ids"))

    def stream(
        self,
        tools: object,
        prompt_ids: Iterable[int],
        stops: StopRules,
        *,
        skip_special_tokens: bool,
    ) -> ChatStream:
        named, prompt = Tools(tools), id_list(prompt_ids, "prompt_ids")
        format, skipped_ids, has_short_ids = self._learn(has_tools=tools is not None)
        if named and format.has_unreadable_calls:
            raise UnsupportedError(
                "this tokenizer's chat template writes tool calls in a form that cannot be read;"
                " decode the reply without tools, or as plain text"
            )
        # Version 2 writes equal values alike, whichever objects they share.
        digest = hashlib.blake2b(marshal.dumps(prompt, 2)).digest()
        return ChatStream(
            self._detokenizer.stream(prompt, StopRules(), skip_special_tokens=False),
            skipped_ids if skip_special_tokens else skipped_ids & self._spec.eos_ids,
            Reader(format, named, self._begun(format, prompt)),
            stops,
            partial(_call_id, digest, has_short_ids),
        )

    def _learn(self, *, has_tools: bool) -> _Learnt:
        template = self._templates.choose(None, has_tools=has_tools)
        if template not in self._learnt:
            spec, vocabulary = self._spec, self._spec.vocabulary
            ends = {id: token for id in spec.eos_ids if (token := vocabulary.token_of(id))}
            samples = Samples(template, spec.config.named_tokens, ends.values())
            added = frozenset(token.content for token in vocabulary.added.values())
            format = learn(samples, template.source, added)
            markers = format.reply_text()
            unseen = ends | {id: token for token, id in vocabulary.special.items()}
            skipped = frozenset(id for id, token in unseen.items() if token not in markers)
            self._learnt[template] = _Learnt(format, skipped, template.learner.dialect.short_ids)
        return self._learnt[template]

    def _begun(self, format: Format, prompt: list[int]) -> str:
        """The part of the reply that the prompt holds. It costs only as much as that is long."""
        length = _OPENING
        while True:
            text = self._detokenizer.settled(prompt[-length:])
            if (begun := format.after_cue(text)) is not None:
                return begun
            if length >= len(prompt):
                return format.open_reasoning(text)
            length *= 4


def _call_id(prompt_digest: bytes, is_short: bool, index: int) -> str:
    digits = hashlib.blake2b(index.to_bytes(8), key=prompt_digest, digest_size=12).hexdigest()
    return digits[:9] if is_short else f"call_{digits}"
