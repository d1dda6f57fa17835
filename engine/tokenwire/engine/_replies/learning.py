"""Learning a reply's format from samples of what the template writes."""

import json
from collections.abc import Collection, Iterable
from dataclasses import replace

from tokenwire.engine._replies import known
from tokenwire.engine._replies.events import Arguments, CallEnd, CallStart
from tokenwire.engine._replies.format import Calls, Format, Reasoning
from tokenwire.engine._replies.learning_calls import learn_calls
from tokenwire.engine._replies.phrases import (
    Phrase,
    before,
    choice,
    from_last_tag,
    has_tag,
    has_text,
    shared,
    through_first_tag,
    without,
    without_end,
)
from tokenwire.engine._replies.reader import Reader
from tokenwire.engine._replies.samples import STRINGS, TOOL, Samples, SampleTooLongError, phrase
from tokenwire.engine._replies.tools import ToolSchemas
from tokenwire.engine._template.probes import (
    NAME,
    QUESTION,
    REASONING,
    TEXT,
    VALUE,
    Prober,
    asks,
    says,
)
from tokenwire.engine._template.syntax import Syntax

# Enough characters to hold any marker that opens reasoning.
_LONGEST_ENDING = 256


def learn_format(prober: Prober, added: frozenset[str], eos_tokens: Collection[str]) -> Format:
    """Return how the template's model writes a reply. `added` has the model's added tokens."""
    source = prober.renderer.source
    try:
        return known.completed(_format(Samples(prober, eos_tokens), source), source, added)
    except SampleTooLongError:
        return Format(reasoning=known.reasoning_in(source), has_unreadable_calls=True)


def can_open_reasoning(prober: Prober, format: Format, syntax: Syntax) -> bool:
    """Whether a generation prompt can end inside the reasoning, as one that ends in `<think>` does.

    It may take a variable or a system message to turn reasoning on, so each is tried with every
    value that the template tests for.
    """
    if not (reasoning := format.reasoning):
        return False

    def opens(prober: Prober, *system: str) -> bool:
        text = prober.text([*(says("system", each) for each in system), asks()])
        ending = phrase(text.rpartition(QUESTION)[2][-_LONGEST_ENDING:])
        return without_end(ending, reasoning.start) != ending

    names = [name for name in syntax.names if "think" in name or "reason" in name]
    settings = (dict.fromkeys(names, value) for value in (True, *syntax.tested))
    return (
        opens(prober)
        or any(opens(prober.with_keywords(**keywords)) for keywords in settings)
        or any(opens(prober, text) for text in syntax.tested)
    )


def _format(samples: Samples, source: str) -> Format:
    calls = learn_calls(samples)
    plain = samples.reply(TEXT)
    opening = shared(phrase(samples.prompt()), _gap(plain, None, TEXT))
    reasoning, filler = _reasoning(samples, opening)
    reasoning = reasoning or known.reasoning_in(source)
    thinking = (reasoning.start, reasoning.end) if reasoning else ()
    opening = _before(reasoning, opening)

    def own(gap: Phrase) -> Phrase:
        """Less what opens the turn, and the markers of an empty reasoning."""
        return without(gap, shared(gap, opening), *thinking, filler)

    starts = [own(_gap(plain, None, TEXT))]
    closing = _gap(plain, TEXT, None)
    breaks = [closing] if has_tag(closing) else []
    if calls:
        start = without(own(calls.starts[0]), starts[0], closing, through_first_tag(closing))
        # The reader never sees such a token.
        start = tuple(atom for atom in start if atom not in samples.eos_tokens)
        mixed = samples.reply(TEXT, STRINGS)
        parting: Phrase = ()
        if TEXT in mixed.partition(NAME)[0]:
            starts.append(own(_gap(mixed, None, TEXT)))
            parting = before(_gap(mixed, TEXT, NAME), start) if start else _gap(mixed, TEXT, NAME)
            breaks.append(parting)
        calls = _with_start(calls, start, interrupts=not parting)

    after_result = _before(reasoning, phrase(samples.prompt_after_result()))
    cues = opening, after_result if has_tag(after_result) else ()
    format = Format(
        cues=_distinct(*map(_cue, cues)),
        reasoning=reasoning,
        content_starts=_distinct(*starts),
        content_ends=_distinct(*map(through_first_tag, breaks)),
        fillers=_distinct(filler, *(without(each, through_first_tag(each)) for each in breaks)),
        calls=calls,
    )
    sample = samples.reply("", STRINGS)
    if not _reads_its_call(format, opening, sample, samples.eos_tokens):
        format = replace(format, calls=None, has_unreadable_calls=VALUE in sample)
    return format


def _reasoning(samples: Samples, opening: Phrase) -> tuple[Reasoning | None, Phrase]:
    """Its markers, and what stands between its end and the start of any other section."""
    answering = samples.reply(TEXT, reasons=True)
    calling = samples.reply("", STRINGS, reasons=True)
    gaps = _gap(answering, REASONING, TEXT), _gap(calling, REASONING, NAME)
    if not any(gaps):
        return None, ()
    whole = _gap(answering if gaps[0] else calling, None, REASONING)
    end, plain = through_first_tag(gaps[0] or gaps[1]), _gap(samples.reply(TEXT), None, TEXT)
    start = without(whole, shared(whole, opening)) or without(phrase(samples.prompt()), opening)
    if not start and before(plain, end) != plain:
        # Every turn has reasoning, be it empty, so the marker is the end of the opening.
        start = from_last_tag(whole)
    if all(gaps):
        between = shared(*gaps)
    else:
        between = without_end(gaps[0], without(plain, opening, start, end))
    return Reasoning(start, end) if has_text(start) and has_text(end) else None, between[len(end) :]


def _with_start(calls: Calls, start: Phrase, *, interrupts: bool) -> Calls:
    # A later call may follow one that was not to a tool, and so has become content.
    later = calls.next if calls.next and calls.next[0].startswith(("<", "[")) else ()
    interruptions = _distinct(start, later) if interrupts else ()
    return replace(calls, starts=(start,), interruptions=interruptions)


def _reads_its_call(
    format: Format, opening: Phrase, sample: str, eos_tokens: Iterable[str]
) -> bool:
    """The proof of all that was learnt about calls."""
    opened = choice(shared(opening, phrase(sample))).patterns[0].whole.match(sample)
    reply = sample[opened.end() if opened else 0 :]
    for token in eos_tokens:
        reply = reply.replace(token, "")
    events = Reader(format, ToolSchemas([TOOL])).close(reply)
    arguments = "".join(event.text for event in events if isinstance(event, Arguments))
    edges = [event[0] for event in events if isinstance(event, CallStart | CallEnd)]
    return edges == [NAME, True] and json.loads(arguments) == STRINGS


def _gap(sample: str, first: str | None, second: str | None) -> Phrase:
    """What stands between two marker words, where None is an end of the sample."""
    if first:
        sample = sample.partition(first)[2]
    if second:
        sample = sample.partition(second)[0] if second in sample else ""
    return phrase(sample)


def _cue(opening: Phrase) -> Phrase:
    """Its end. A last tag may stand in many places, so the role before that is part of it."""
    cue = from_last_tag(opening)
    role = opening[-2:-1] if len(cue) == 1 else ()
    return role + cue if not has_tag(role) and any(map(str.isalpha, "".join(role))) else cue


def _before(reasoning: Reasoning | None, opening: Phrase) -> Phrase:
    """An opening may go on to start the reasoning, or to end it at once."""
    return without_end(before(opening, reasoning.start), reasoning.end) if reasoning else opening


def _distinct(*phrases: Phrase) -> tuple[Phrase, ...]:
    return tuple(dict.fromkeys(filter(has_text, phrases)))
