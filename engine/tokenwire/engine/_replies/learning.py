"""Learns a reply's format from a chat template.

1. `samples` has the template write replies that are made of placeholders. One such sample is
   `<think>qzreasoning</think>qztext`.
2. `learning_sections` and `learning_calls` take the markers from the gaps between those words.
3. The reader must be able to read a sample call back. If it cannot, the call format is discarded.
4. `known` adds markers that models write and their templates do not show.
5. Each setting of a template variable that changes a sample may add further markers.
"""

import json
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import Any

from tokenwire.engine._replies import known
from tokenwire.engine._replies.events import Arguments, CallEnd, CallStart
from tokenwire.engine._replies.format import ReasoningMarkers, ReplyFormat
from tokenwire.engine._replies.learning_sections import learn_sections
from tokenwire.engine._replies.markers import (
    TAG,
    common_prefix,
    distinct,
    from_last_tag,
    remove_prefix,
    remove_suffix,
)
from tokenwire.engine._replies.reader import ReplyReader
from tokenwire.engine._replies.samples import (
    STRINGS,
    TOOL,
    SampleRenderer,
    SampleTooLongError,
    marker,
)
from tokenwire.engine._replies.schemas import ToolSchemas
from tokenwire.engine._template.probes import NAME, QUESTION, TEXT, VALUE, Prober, asks, says
from tokenwire.engine._template.syntax import Syntax

# Enough characters to hold any marker that opens reasoning.
_LONGEST_ENDING = 256


def learn_format(
    prober: Prober, syntax: Syntax, added: frozenset[str], eos_tokens: Collection[str]
) -> ReplyFormat:
    """Return how the template's model writes a reply. `added` is the model's added tokens."""
    source, samples = prober.renderer.source, SampleRenderer(prober, eos_tokens)
    try:
        format = known.with_known_markers(_checked_format(samples, source), source, added)
        needs_calls = samples.shows_tools() or VALUE in samples.reply("", STRINGS)
        seen = {samples.signature()}
    except SampleTooLongError:
        reasoning = known.reasoning_in(source) or ReasoningMarkers()
        return ReplyFormat(reasoning=reasoning, has_unreadable_calls=True).with_tokens(added)
    for name, value in syntax.settings:
        varied = SampleRenderer(prober, eos_tokens, **{name: value})
        with suppress(SampleTooLongError):
            if (signature := varied.signature()) not in seen and varied.prompt():
                seen.add(signature)
                format = _with_variant(format, samples, varied, source)
    return replace(format, has_unreadable_calls=needs_calls and not format.calls).with_tokens(added)


def can_open_reasoning(prober: Prober, format: ReplyFormat, syntax: Syntax) -> bool:
    """Return whether a generation prompt can end inside the reasoning, such as in `<think>`.

    Reasoning may have to be turned on by a variable or by a system message, so both are tried with
    every value that the template tests for.
    """
    if not format.reasoning.starts:
        return False

    def opens(prober: Prober, *system: str) -> bool:
        text = prober.text([*(says("system", each) for each in system), asks()])
        ending = marker(text.rpartition(QUESTION)[2][-_LONGEST_ENDING:])
        return any(remove_suffix(ending, start) != ending for start in format.reasoning.starts)

    names = [name for name in syntax.names if "think" in name or "reason" in name]
    settings: list[dict[str, Any]] = [{name: value} for name, value in syntax.settings]
    settings += [dict.fromkeys(names, value) for value in (True, *syntax.tested)]
    return (
        opens(prober)
        or any(opens(prober.with_keywords(**keywords)) for keywords in settings)
        or any(opens(prober, text) for text in syntax.tested)
    )


def _checked_format(samples: SampleRenderer, source: str) -> ReplyFormat:
    """Return the format that the samples show, without its calls if they cannot be read back."""
    format = learn_sections(samples, source)
    return format if _reads_call(format, samples) else replace(format, calls=())


def _reads_call(format: ReplyFormat, samples: SampleRenderer) -> bool:
    """Return whether the format reads a sample call back, with its name and its arguments."""
    sample = samples.reply("", STRINGS)
    # Of the sample `<end><bot><calls>...`, the model itself writes only `<calls>...`.
    header = common_prefix(samples.prompt(), samples.reply(TEXT))
    reply = remove_prefix(sample, common_prefix(sample, header))
    for token in samples.eos_tokens:
        reply = reply.replace(token, "")
    reader = ReplyReader(format, ToolSchemas.of([TOOL]))
    events = reader.feed(reply) + reader.close()
    names = [event.name for event in events if isinstance(event, CallStart)]
    ends = [event.invalid_text for event in events if isinstance(event, CallEnd)]
    arguments = "".join(event.text for event in events if isinstance(event, Arguments))
    return names == [NAME] and ends == [None] and json.loads(arguments) == STRINGS


def _with_variant(
    format: ReplyFormat, usual: SampleRenderer, varied: SampleRenderer, source: str
) -> ReplyFormat:
    """Add the markers that the template writes under another setting of one variable.

    If `call_style="plain"` turns `<call>{"name": ...}` into `[CALL]qzname[ARGS]{...}`, then the
    format reads both.
    """
    other = _checked_format(varied, source)
    # The setting changes the layout of turns, and not only that of a reply.
    if other.cues[:1] != format.cues[:1]:
        return format
    starts, ends = format.reasoning
    for more in other.reasoning, _prompted_reasoning(format.reasoning, varied.prompt()):
        starts, ends = distinct(*starts, *more.starts), distinct(*ends, *more.ends)
    format = replace(format, reasoning=ReasoningMarkers(starts, ends))
    if other.calls and not _reads_call(format, varied):
        both = replace(format, calls=format.calls + other.calls)
        # If two call formats open alike, the reader uses the later one. That must not make the
        # template's usual calls unreadable.
        loses_usual_form = _reads_call(format, usual) and not _reads_call(both, usual)
        if not loses_usual_form:
            return both
    return format


def _prompted_reasoning(usual: ReasoningMarkers, prompt: str) -> ReasoningMarkers:
    """Return the markers for a prompt that ends in `<think_fast>`, where `<think>` is usual."""
    tag = from_last_tag(prompt).strip()
    stems = (start.strip()[:-1] for start in usual.starts)
    if TAG.fullmatch(tag) and any(tag.startswith(stem) and tag[:-1] != stem for stem in stems):
        return ReasoningMarkers((tag,), (f"{tag[0]}/{tag[1:]}",))
    return ReasoningMarkers()
