"""Learning what stands around a reply's reasoning and content, from samples.

The examples follow a template that writes these samples. Each starts where the user's text ends.

    the prompt      <end><bot>
    a plain reply   <end><bot><say>qztext</say>
    with reasoning  <end><bot><think>qzreasoning</think><say>qztext</say>
    with a call     <end><bot><say>qztext</say><calls><fn=qzname>...
"""

import re
from dataclasses import replace

from tokenwire.engine._replies import known
from tokenwire.engine._replies.format import Calls, Format, Reasoning
from tokenwire.engine._replies.learning_calls import learn_calls
from tokenwire.engine._replies.markers import (
    atoms,
    before,
    from_last_tag,
    has_tag,
    has_text,
    leading,
    shared,
    through_first_tag,
    without,
    without_end,
)
from tokenwire.engine._replies.samples import STRINGS, Samples, gap, marker
from tokenwire.engine._template.probes import NAME, REASONING, TEXT

_ROLE = re.compile(r"""(?<![^\s>\]])[^\W\d][\w="]*\s*\Z""")


def learn_sections(samples: Samples, source: str) -> Format:
    """Return the format that the samples show. Nothing has checked yet that it reads them."""
    plain = samples.reply(TEXT)
    # What opens the turn is in both the prompt and a reply: `<end><bot>`.
    opening = shared(marker(samples.prompt()), gap(plain, None, TEXT))
    reasoning, filler = _reasoning(samples, opening)
    reasoning = reasoning or known.reasoning_in(source)
    opening = _before_reasoning(opening, reasoning)

    def own(text: str) -> str:
        """Remove the turn's opening, and an empty reasoning, from the gap before a section."""
        thinking = (*reasoning.starts[:1], *reasoning.ends[:1]) if reasoning else ()
        return without(text, shared(text, opening), *thinking, filler)

    # Content stands between `<say>` and `</say>`.
    starts = [own(gap(plain, None, TEXT))]
    closing = gap(plain, TEXT, None)
    after_content = [closing] if has_tag(closing) else []

    fillers = [filler]
    if calls := learn_calls(samples):
        # A reply of only calls may still have an empty content before `<calls><fn=`.
        head = without(own(calls.head), starts[0], closing, through_first_tag(closing))
        calls = _with_opening(calls, head, samples)
        fillers.append(_before_next_opening(calls))
        # Content that goes with a call may have other markers than a plain reply's.
        mixed = samples.reply(TEXT, STRINGS)
        if TEXT in mixed.partition(NAME)[0]:
            starts.append(own(gap(mixed, None, TEXT)))
            after_content.append(
                before(gap(mixed, TEXT, NAME, last=True), calls.start + calls.head)
            )

    # The first tag after content ends it. Anything more is there only to lead to the next section.
    fillers += [without(each, through_first_tag(each)) for each in after_content]
    after_result = _before_reasoning(marker(samples.prompt_after_result()), reasoning)
    return Format(
        cues=distinct(_cue(opening), _cue(after_result) if has_tag(after_result) else ""),
        reasoning=reasoning or Reasoning(),
        content_starts=distinct(*starts),
        content_ends=distinct(*map(through_first_tag, after_content)),
        fillers=distinct(*fillers),
        calls=(calls,) if calls else (),
    )


def distinct(*markers: str) -> tuple[str, ...]:
    """Return the markers that have text. Of those that differ only in white space, the first."""
    found: dict[tuple[str, ...], str] = {}
    for each in filter(has_text, markers):
        found.setdefault(tuple(atoms(each)), each)
    return tuple(found.values())


def _reasoning(samples: Samples, opening: str) -> tuple[Reasoning | None, str]:
    """Return the reasoning's markers, and the filler between its end and any other section."""
    # Some templates show reasoning only before content, and some only before a call.
    answering = samples.reply(TEXT, reasons=True)
    calling = samples.reply("", STRINGS, reasons=True)
    # `</think><say>` and `</think><calls><fn=`
    to_content, to_call = gap(answering, REASONING, TEXT), gap(calling, REASONING, NAME)
    if not to_content.strip() and not to_call.strip():
        return None, ""
    end = through_first_tag(to_content if to_content.strip() else to_call)

    # `<end><bot><think>` without the opening gives `<think>`. Or else the prompt ends with it.
    whole = gap(answering if to_content.strip() else calling, None, REASONING)
    start = without(whole, shared(whole, opening))
    if not start.strip():
        start = without(marker(samples.prompt()), opening)
    plain = gap(samples.reply(TEXT), None, TEXT)
    if not start.strip() and before(plain, end) != plain:
        # Every turn has reasoning, even if it is empty, so `<think>` was taken for the opening.
        start = from_last_tag(whole)

    if to_content.strip() and to_call.strip():
        # `to=user` and `to=qzname` start alike, but that start is no filler.
        between = re.sub(r"\w+=$", "", shared(to_content, to_call))
    else:
        between = without_end(to_content, without(plain, opening, start, end))
    reasoning = Reasoning((start.lstrip(),), (end,)) if has_text(start) and has_text(end) else None
    return reasoning, without(between, shared(between, end))


def _with_opening(calls: Calls, opening: str, samples: Samples) -> Calls:
    """Split `<calls><fn=` into the start, by which a call is recognized, and the head."""
    for token in samples.eos_tokens:  # the reader never sees one
        opening = opening.replace(token, "")
    start = leading(opening)
    return replace(calls, start=start, head=opening.lstrip().removeprefix(start))


def _before_next_opening(calls: Calls) -> str:
    """Return `<end><bot>` if each call is a message of its own, as in `<end><bot>to=qzname`."""
    rest = without_end(calls.next, calls.start + calls.head)
    return rest if rest != calls.next and has_tag(rest) else ""


def _cue(opening: str) -> str:
    """Return the end of a turn's opening, by which a reply's start is found in a prompt.

    That is the last tag and what follows it, such as `<|im_start|>assistant`. A tag alone may
    stand in every turn, so `assistant<|end_header_id|>` keeps the role before it.
    """
    cue = from_last_tag(opening)
    role = _ROLE.search(opening.removesuffix(cue)) if len(atoms(cue)) == 1 else None
    return role[0] + cue if role else cue


def _before_reasoning(opening: str, reasoning: Reasoning | None) -> str:
    """Return `<bot>` for an opening that goes on, as `<bot><think>` and `<bot></think>` do."""
    if not reasoning:
        return opening
    return without_end(before(opening, reasoning.starts[0]), reasoning.ends[0])
