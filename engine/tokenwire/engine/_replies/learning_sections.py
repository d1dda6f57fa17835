"""Learns the markers around a reply's reasoning, content and calls, from samples.

The examples follow a template that writes these samples. Each starts where the user's text ends.

    the prompt       <end><bot>
    a plain reply    <end><bot><say>qztext</say><pause>
    with reasoning   <end><bot><think>qzreasoning</think><pause><say>qztext</say><pause>
    with a call      <end><bot><think>qzreasoning</think><pause><calls><fn=qzname>...

Here `<end><bot>` is the turn's *header*, and `<pause>` is a *filler*, which the reader ignores.
"""

import re
from collections.abc import Callable
from dataclasses import replace

from tokenwire.engine._replies import known
from tokenwire.engine._replies.format import CallFormat, ReasoningMarkers, ReplyFormat
from tokenwire.engine._replies.learning_calls import learn_calls
from tokenwire.engine._replies.markers import (
    atoms,
    before,
    common_prefix,
    distinct,
    from_last_tag,
    has_tag,
    has_text,
    padding,
    remove_prefix,
    remove_suffix,
    through_first_tag,
)
from tokenwire.engine._replies.samples import STRINGS, SampleRenderer, gap, marker
from tokenwire.engine._template.probes import NAME, REASONING, TEXT

_ROLE = re.compile(r"""(?<![^\s>\]])[^\W\d][\w="]*\s*\Z""")


def learn_sections(samples: SampleRenderer, source: str) -> ReplyFormat:
    """Return the format that the samples show. The caller must check that it can read them back."""
    plain = samples.reply(TEXT)
    # The header is what the prompt and a reply both start with: `<end><bot>`.
    header = common_prefix(marker(samples.prompt()), gap(plain, None, TEXT))
    reasoning, filler = _learn_reasoning(samples, header)
    reasoning = reasoning or known.reasoning_in(source) or ReasoningMarkers()
    header = _before_reasoning(header, reasoning)

    def without_header(text: str) -> str:
        """Return `<say>` for `<end><bot><say>`, even with an empty reasoning between them."""
        empty_reasoning = *reasoning.starts, *reasoning.ends, filler
        return remove_prefix(text, common_prefix(text, header), *empty_reasoning)

    before_text, after_text = without_header(gap(plain, None, TEXT)), gap(plain, TEXT, None)

    def call_opening(text: str) -> str:
        """Return `<calls><fn=` for `<end><bot><calls><fn=`, also after an empty content."""
        empty_content = before_text, after_text, through_first_tag(after_text)
        return remove_prefix(without_header(text), *empty_content)

    if calls := learn_calls(samples, call_opening):
        # White space that also comes before content belongs to the header.
        calls = replace(calls, space=calls.space.removeprefix(padding(before_text)))
    starts, ends = [before_text], [after_text if has_tag(after_text) else ""]
    if calls and (around := _content_before_call(samples, calls, without_header)):
        starts.append(around[0])
        ends.append(around[1])

    # Of `</say><pause>`, the first tag ends the content. The rest is a filler.
    fillers = [filler, *(remove_prefix(each, through_first_tag(each)) for each in ends)]
    after_result = _before_reasoning(marker(samples.prompt_after_result()), reasoning)
    return ReplyFormat(
        cues=distinct(_cue(header), _cue(after_result) if has_tag(after_result) else ""),
        reasoning=reasoning,
        after_reasoning=filler,
        content_starts=distinct(*starts),
        content_ends=distinct(*map(through_first_tag, ends)),
        fillers=distinct(*fillers, _between_messages(calls) if calls else ""),
        calls=(calls,) if calls else (),
    )


def _learn_reasoning(samples: SampleRenderer, header: str) -> tuple[ReasoningMarkers | None, str]:
    """Return the markers `<think>` and `</think>`, and the filler or space that follows them."""
    # Some templates show reasoning only before content, and some only before a call.
    answering = samples.reply(TEXT, reasons=True)
    calling = samples.reply("", STRINGS, reasons=True)
    to_content = gap(answering, REASONING, TEXT)  # </think><pause><say>
    to_call = gap(calling, REASONING, NAME)  # </think><pause><calls><fn=
    sample, after = (answering, to_content) if to_content.strip() else (calling, to_call)
    if not after.strip():
        return None, ""

    end = through_first_tag(after)
    start = _reasoning_start(samples, gap(sample, None, REASONING), header, end)
    if to_content.strip() and to_call.strip():
        # The filler comes before both content and calls. `to=user` and `to=qzname` also start
        # alike, but their `to=` is not a filler.
        end_and_filler = re.sub(r"\w+=$", "", common_prefix(to_content, to_call))
    else:
        # The filler is what comes before the content only when there is reasoning.
        content_start = remove_prefix(gap(samples.reply(TEXT), None, TEXT), header, start, end)
        end_and_filler = remove_suffix(to_content, content_start)
    filler = remove_prefix(end_and_filler, common_prefix(end_and_filler, end))
    is_marked = has_text(start) and has_text(end)
    reasoning = ReasoningMarkers((start.lstrip(),), (end,)) if is_marked else None
    return reasoning, filler or padding(after.removeprefix(end))


def _reasoning_start(samples: SampleRenderer, before_reasoning: str, header: str, end: str) -> str:
    """Return `<think>`, given all the text before the reasoning: `<end><bot><think>`."""
    in_reply = remove_prefix(before_reasoning, common_prefix(before_reasoning, header))
    if in_reply.strip():
        return in_reply
    # Some templates write the marker only at the end of the prompt.
    in_prompt = remove_prefix(marker(samples.prompt()), header)
    if in_prompt.strip():
        return in_prompt
    # If even a plain reply has `<think></think>`, the marker was mistaken for part of the header.
    plain = gap(samples.reply(TEXT), None, TEXT)
    return from_last_tag(before_reasoning) if before(plain, end) != plain else ""


def _content_before_call(
    samples: SampleRenderer, calls: CallFormat, without_header: Callable[[str], str]
) -> tuple[str, str] | None:
    """Return the markers around content that goes with a call, which may not be the usual ones.

    `<end><bot><aside>qztext</aside><calls><fn=qzname>` gives `<aside>` and `</aside>`.
    """
    sample = samples.reply(TEXT, STRINGS)
    if TEXT not in sample.partition(NAME)[0]:
        return None
    to_name = gap(sample, TEXT, NAME, last=True)
    return without_header(gap(sample, None, TEXT)), before(to_name, calls.start + calls.head)


def _between_messages(calls: CallFormat) -> str:
    """Return `<end><bot>` if each call is a message of its own, as in `<end><bot>to=qzname`."""
    rest = remove_suffix(calls.next, calls.start + calls.head)
    return rest if rest != calls.next and has_tag(rest) else ""


def _cue(header: str) -> str:
    """Return the text that marks where a reply starts in a prompt, such as `<|im_start|>assistant`.

    That is the header's last tag and what follows it. A tag alone may appear in every turn, so
    `assistant<|end_header_id|>` includes the role before the tag.
    """
    cue = from_last_tag(header)
    role = _ROLE.search(header.removesuffix(cue)) if len(atoms(cue)) == 1 else None
    return role[0] + cue if role else cue


def _before_reasoning(header: str, reasoning: ReasoningMarkers) -> str:
    """Remove reasoning markers from a header: `<bot><think>` and `<bot></think>` give `<bot>`."""
    if not reasoning.starts:
        return header
    return remove_suffix(before(header, reasoning.starts[0]), reasoning.ends[0])
