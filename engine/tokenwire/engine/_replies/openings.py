r"""Lists the ways in which a model may open a call, all of which are derived from its format.

If the template writes `<tool_call>\n<function=`, then a model may also write:

- `<tool_call>` followed by a variant of the rest, or by a JSON envelope. These are *sure* openings:
  the call begins as soon as its head has been read.
- `<function=` alone. This is a *bare* opening, which may also appear in prose. So the call is only
  a *draft* until the text after it confirms it.

An opening's *sign* is the marker that the reader looks for in order to find that opening.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from tokenwire.engine._replies.format import CallFormat, Envelope, JsonArguments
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

_AS_OBJECT = CallFormat("", "", Envelope())
_AS_LIST = CallFormat("", "[", Envelope(), last="]")


class CallOpening(NamedTuple):
    """One way to open a call, with the format in which the rest of that call is read."""

    calls: CallFormat
    # The marker to look for. If it is blank, the call starts with its name.
    sign: str
    # Whether the format's opening wrapper, such as `<tool_call>`, is missing.
    is_bare: bool = False

    @property
    def is_marked(self) -> bool:
        """Whether the opening has more than brackets, so that only a call would start this way."""
        calls = self.calls
        return any(map(str.isalpha, calls.start)) or has_tag(calls.head + calls.after_name)

    @property
    def is_sure(self) -> bool:
        """Whether a call that opens this way needs no confirmation, outside reasoning."""
        return self.is_marked and not self.is_bare


class OpeningTable(NamedTuple):
    """All the openings of one model's calls, arranged for the reader's searches."""

    # The openings with the longest signs come first.
    by_sign: dict[str, CallOpening]
    # The opening to try at the start of a section if no sign is there.
    unsigned: CallOpening | None
    # What to look for in the middle of text: the starts of sure openings, and the other signs.
    marked_starts: tuple[str, ...]
    other_signs: tuple[str, ...]
    # For each format's `next`, the sign of a further call in the same wrapper. The sign is blank if
    # each call has a wrapper of its own.
    next_signs: dict[str, str]


@lru_cache(maxsize=256)
def openings_of(forms: tuple[CallFormat, ...], *, is_content_closed: bool) -> OpeningTable:
    """Return every opening of these call formats.

    With `is_content_closed`, content has a closing marker, so no plain word inside it can open a
    call.
    """
    found = [*(each for calls in forms for each in _variants(calls)), *map(_exact, forms)]
    # Among openings with the same sign the last one wins, so the exact openings come last.
    distinct = {tuple(atoms(each.sign)): each for each in found}
    unsigned = distinct.pop((), None)
    signed = [distinct[key] for key in sorted(distinct, key=len, reverse=True)]
    starts = [each.calls.start for each in signed if each.is_sure]
    tags = [each.removeprefix(TOOL_NAME) for each in starts]
    marked = [each for each in tags if starts_with_tag(each) or (each and not is_content_closed)]
    others = [each.sign for each in signed if not each.is_sure]
    return OpeningTable(
        {each.sign: each for each in signed},
        unsigned,
        tuple(dict.fromkeys(marked)),
        tuple(sign for sign in others if not sign[0].isalnum()),
        {each.calls.next: _next_sign(each.calls, starts) for each in found},
    )


def _next_sign(calls: CallFormat, sure_starts: list[str]) -> str:
    is_new_wrapper = any(before(calls.next_head, start) != calls.next_head for start in sure_starts)
    return "" if is_new_wrapper else leading(calls.next_head)


def _exact(calls: CallFormat) -> CallOpening:
    """Return the opening that is written exactly as the format says."""
    brace = "{" if isinstance(calls.arguments, Envelope) else ""
    return CallOpening(calls, joined(calls.start, calls.head, brace))


def _variants(calls: CallFormat) -> Iterator[CallOpening]:
    """Yield the openings that a model may write by mistake in place of the format's own."""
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
        yield _exact(CallFormat(calls.start, FENCE, envelope, last="```" + closers))
    if any(map(str.isalpha, calls.start)):
        # If no envelope follows the marker, then a name may, and its arguments after it.
        named = replace(calls, head="", arguments=JsonArguments()) if is_enveloped else calls
        yield CallOpening(named, joined(calls.start))
    if has_tag(calls.start):
        for head in calls.head, open_tag(calls.head) or calls.head:
            bare = replace(calls, start="", head=head)
            sign = _exact(bare).sign if is_enveloped else leading(head).strip()
            yield CallOpening(bare, sign, is_bare=True)
