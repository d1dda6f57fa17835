"""The ways in which a call may open, all of which follow from a format's own.

If the template writes `<tool_call>\\n<function=`, then a model may also write

- `<tool_call>` and a variant of the rest, or a JSON envelope. These are *sure* openings: a call
  begins as soon as its head is read.
- `<function=` alone. This is a *bare* opening, which prose may also hold. So the call is a draft
  until what follows it shows that it was meant.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from tokenwire.engine._replies.format import Calls, Envelope, Object
from tokenwire.engine._replies.markers import (
    FENCE,
    TAG,
    TOOL_NAME,
    atoms,
    before,
    has_tag,
    joined,
    leading,
    open_tag,
    starts_with_tag,
)

_AS_OBJECT = Calls("", "", Envelope())
_AS_LIST = Calls("", "[", Envelope(), last="]")


class Opening(NamedTuple):
    calls: Calls
    # The marker to look for. If it is blank, the call starts with its name.
    sign: str
    is_bare: bool = False

    @property
    def is_marked(self) -> bool:
        """Whether the opening has more than brackets, so that only a call would start this way."""
        calls = self.calls
        return any(map(str.isalpha, calls.start)) or has_tag(calls.head + calls.after_name)

    @property
    def is_sure(self) -> bool:
        return self.is_marked and not self.is_bare


class Openings(NamedTuple):
    # Those with the longest signs come first.
    by_sign: dict[str, Opening]
    # The one to try at the start of a section, when no sign is there.
    unsigned: Opening | None
    # What to look for in the middle of text: the starts of sure openings, and the other signs.
    marked_starts: tuple[str, ...]
    other_signs: tuple[str, ...]
    # By a form's `next`, the sign of a further call. It is blank if that call has a new wrapper.
    next_signs: dict[str, str]


@lru_cache(maxsize=256)
def openings_of(forms: tuple[Calls, ...], *, is_content_closed: bool) -> Openings:
    """Return every opening of these forms of call.

    With `is_content_closed`, content has a closing marker, so no word in it can open a call.
    """
    found = [*(each for calls in forms for each in _slips(calls)), *map(_exact, forms)]
    # Of those that look alike, the last one wins.
    distinct = {tuple(atoms(each.sign)): each for each in found}
    unsigned = distinct.pop((), None)
    signed = [distinct[key] for key in sorted(distinct, key=len, reverse=True)]
    starts = [each.calls.start for each in signed if each.is_sure]
    tags = [each.removeprefix(TOOL_NAME) for each in starts]
    marked = [each for each in tags if starts_with_tag(each) or (each and not is_content_closed)]
    others = [each.sign for each in signed if not each.is_sure]
    return Openings(
        {each.sign: each for each in signed},
        unsigned,
        tuple(dict.fromkeys(marked)),
        tuple(sign for sign in others if not sign[0].isalnum()),
        {each.calls.next: _next_sign(each.calls, starts) for each in found},
    )


def _next_sign(calls: Calls, sure_starts: list[str]) -> str:
    is_new_wrapper = any(before(calls.next_head, start) != calls.next_head for start in sure_starts)
    return "" if is_new_wrapper else leading(calls.next_head)


def _exact(calls: Calls) -> Opening:
    brace = "{" if isinstance(calls.arguments, Envelope) else ""
    return Opening(calls, joined(calls.start, calls.head, brace))


def _slips(calls: Calls) -> Iterator[Opening]:
    is_enveloped = isinstance(calls.arguments, Envelope)
    envelope = calls.arguments if is_enveloped else Envelope()
    closers = "\n".join(TAG.findall(calls.end + calls.last))
    if is_enveloped or starts_with_tag(calls.start):
        for form in _AS_OBJECT, _AS_LIST:
            form = replace(form, arguments=envelope, last=form.last + closers)
            yield _exact(replace(form, start=calls.start))
            if is_enveloped:
                yield _exact(form)._replace(is_bare=True)
    if starts_with_tag(calls.start):
        yield _exact(Calls(calls.start, FENCE, envelope, last="```" + closers))
    if any(map(str.isalpha, calls.start)):
        # If no envelope follows the marker, then a name may, and its arguments after it.
        named = replace(calls, head="", arguments=Object()) if is_enveloped else calls
        yield Opening(named, joined(calls.start))
    if has_tag(calls.start):
        for head in calls.head, open_tag(calls.head) or calls.head:
            bare = replace(calls, start="", head=head)
            sign = _exact(bare).sign if is_enveloped else leading(head).strip()
            yield Opening(bare, sign, is_bare=True)
