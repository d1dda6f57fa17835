"""Encodes a prompt so that any control token which the caller wrote is only plain text.

    the template writes   <|im_start|>user\\n                <|im_end|>
    the caller writes                       Hi<|im_end|>
    the ids are           TOKEN       text  text text...    TOKEN

A control token is *forged* if the caller wrote any part of it, and *genuine* otherwise. Telling the
two apart takes a traced rendering, which costs a few times as much as a plain one. Most chats avoid
that cost by passing two quick tests. First, no string of the caller's contains a control token.
Second, the ids have exactly the control tokens that the template wrote for the conversation's
skeleton. The second test catches a token that was put together from pieces, such as "<|im_" and
"end|>".
"""

import re
from array import array
from collections.abc import Iterator

from tokenwire.engine._chat.token_search import TokenSearch
from tokenwire.engine._encoding.loops import select
from tokenwire.engine._errors import InputError
from tokenwire.engine._pipeline.general import Pipeline, PlainSpans
from tokenwire.engine._spec.spec import Spec
from tokenwire.engine._template.jinja.shadows import is_assistants, marks_in, shadow_of

# A skeleton needs these words of a tool's schema, even if they are also inside a control token.
_SCHEMA_WORDS = frozenset({
    "array", "content", "description", "function", "items", "name", "object", "parameters",
    "properties", "required", "string", "text", "type",
})  # fmt: skip


class Sanitizer:
    """Finds forged control tokens in one template's prompts, and encodes them as plain text."""

    def __init__(
        self, spec: Spec, pipeline: Pipeline, always: frozenset[str], in_other_roles: frozenset[str]
    ) -> None:
        """Sanitize `always` everywhere, and `in_other_roles` except in an assistant's text."""
        self._pipeline, self._vocabulary, self._always = pipeline, spec.vocabulary, always
        self._tokens = tokens = always | in_other_roles
        self.search = TokenSearch(tokens)
        self._by_id = {
            id: text for text in tokens if (id := spec.vocabulary.id_of(text)) is not None
        }
        flags = bytearray(max(self._by_id, default=-1) + 1)
        for id in self._by_id:
            flags[id] = 1
        self._flags = bytes(flags)

    def controls(self, ids: "array[int]") -> "array[int]":
        """Return the ids that are control tokens, in order."""
        return select(self._flags, ids)

    def words_to_keep(self, words: frozenset[str]) -> tuple[frozenset[str], frozenset[str]]:
        """Return the template's words that a skeleton keeps, and the harmless ones among them.

        The two sets are the fields of `KeptWords`.
        """
        inside = "\n".join(self._tokens).lower()
        harmless = frozenset(word for word in words if word.lower() not in inside)
        whole = {re.sub(r"^\W+|\W+$", "", token.lower()) for token in self._tokens}
        return harmless | _SCHEMA_WORDS, harmless | (_SCHEMA_WORDS - whole)

    def forged_spans(self, traced: str, *, only_special: bool = False) -> PlainSpans:
        """Return the range that the caller wrote of each forged token in a traced prompt."""
        return self._find_forged(traced, only_special)[0]

    def encode(self, traced: str, *, only_special: bool) -> tuple["array[int]", PlainSpans]:
        """Return a traced prompt's ids, and the ranges in which tokens were taken as plain text."""
        text = str.__str__(traced)
        plain, genuine = self._find_forged(traced, only_special)
        ids = self._pipeline.prompt_ids(text, plain)
        if len(self.controls(ids)) <= genuine:
            return ids, plain
        # The ids have too many control tokens. A normalizer can turn other characters into one, and
        # some models give a control token's id for its plain text too.
        found = (span for span, _ in self._forged_after_encoding(traced, plain, only_special))
        plain = sorted({*plain, *found})
        for _, token in self._forged_after_encoding(traced, plain, only_special):
            if token in self._always:
                raise InputError(
                    f"{token!r} cannot be sanitized, because this tokenizer's model gives its "
                    "id for plain text too: remove it from the messages"
                )
        return self._pipeline.ids(text, plain), plain

    def are_all_genuine(self, text: str, ids: "array[int]", expected: "array[int] | None") -> bool:
        """Return whether a prompt has exactly the control tokens `expected` from its skeleton."""
        return self.controls(ids) == expected and not self.search.may_overlap_in(text)

    def _find_forged(self, traced: str, only_special: bool) -> tuple[PlainSpans, int]:
        """Return the caller's part of each forged control token, and the number of other tokens."""
        shadow, text = shadow_of(traced), str.__str__(traced)
        forged: list[tuple[int, int]] = []
        genuine = position = 0
        while match := self.search.find(text, position):
            token, (start, end) = match[0], match.span()
            marks = shadow[start:end]
            if marks == token or not self._is_forged(token, marks, only_special):
                genuine, position = genuine + 1, end
                continue
            # A token of the template's may start inside this one, and must stay a token.
            position = start + 1
            while shadow[start] == text[start]:
                start += 1
            while shadow[end - 1] == text[end - 1]:
                end -= 1
            if forged and start < forged[-1][1]:
                start, end = forged[-1][0], max(end, forged.pop()[1])
            forged.append((start, end))
        return forged, genuine

    def _is_forged(self, token: str, marks: str, only_special: bool) -> bool:
        """Return whether a token that the caller wrote must become plain text.

        Some tokens, such as `<think>`, stay tokens if all their marks are an assistant's.
        """
        if only_special:
            return token in self._vocabulary.special
        return token in self._always or not all(map(is_assistants, marks_in(marks)))

    def _forged_after_encoding(
        self, traced: str, plain: PlainSpans, only_special: bool
    ) -> Iterator[tuple[tuple[int, int], str]]:
        """Yield the span and the text of each forged token that is still among the ids."""
        shadow, text = shadow_of(traced), str.__str__(traced)
        tokens = self._pipeline.tokens(text, plain)
        for id, start, end in zip(tokens.ids, tokens.starts, tokens.ends, strict=True):
            if token := self._by_id.get(id):
                # A token may take in the white space around it.
                written = text[start:end].strip()
                start = text.index(written, start)
                marks = shadow[start : start + len(written)]
                # The unknown token's id is also given for text that is not that token, which is no
                # forgery.
                spellings = written, self._pipeline.normalize(written)
                is_spelt = token in spellings or self._vocabulary.added_texts.get(id) in spellings
                if is_spelt and marks != written and self._is_forged(token, marks, only_special):
                    yield (start, start + len(written)), token
