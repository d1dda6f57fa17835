"""Learning how calls are written, from the gaps between the marker words of some samples."""

import json
import re
from contextlib import suppress
from typing import Any, NamedTuple

from tokenwire.engine._replies.format import Calls, Envelope, Object, Pairs, Quote
from tokenwire.engine._replies.phrases import (
    CAPTURE,
    Phrase,
    shared,
    shared_end,
    without,
    without_end,
)
from tokenwire.engine._replies.samples import OTHER_KEY, OTHER_VALUE, STRINGS, Samples, phrase
from tokenwire.engine._template.probes import CALL_ID, KEY, NAME, VALUE

_BODY = "qzbody"
_MARKUP = "<&\n>"
_NUMBERS = {KEY: 7310, OTHER_KEY: 7311}
_NUMBERED_NAME = re.compile(rf"([\w.]*){NAME}:[0-9]+")
_COUNT = re.compile(r"\b[0-9]+\b")
_WORDS = re.compile(r"\w+|\W")
_GAPS = re.compile(rf"{KEY}(.*?){VALUE}(.*?){OTHER_KEY}.*?{OTHER_VALUE}", re.DOTALL)


class _Body(NamedTuple):
    """The arguments in a sample, and what is left of their syntax on either side of that text."""

    text: str
    syntax: Object | Envelope | Pairs
    before: Phrase = ()
    after: Phrase = ()


def learn_calls(samples: Samples) -> Calls | None:
    """The one start has all that the sample has before the name, the turn's opening too."""
    sample = samples.reply("", STRINGS, STRINGS)
    sample = sample if VALUE in sample else samples.reply("", STRINGS)
    numbered = _NUMBERED_NAME.search(sample)
    sample = _COUNT.sub("0", _NUMBERED_NAME.sub(rf"\1{NAME}", sample))
    body = _object(sample) or _pairs(sample, samples)
    if not body:
        return None

    first, *gaps = sample.replace(body.text, _BODY).split(_BODY)
    is_enveloped = isinstance(body.syntax, Envelope)
    start, _, after_name = (first, "", "") if is_enveloped else first.partition(NAME)
    end = without(phrase(gaps[-1]), body.after)
    next, last = None, Phrase()
    if len(gaps) > 1:
        between = without(phrase(gaps[0].partition(NAME)[0]), body.after)
        common = shared(between, end)
        end, next, last = common, without(between, common), without(end, common)
    return Calls(
        starts=(phrase(start),),
        arguments=body.syntax,
        after_name=without_end(phrase(after_name), body.before),
        end=end,
        next=next,
        last=last,
        id_prefix=numbered[1] if numbered else None,
    )


def _object(sample: str) -> _Body | None:
    if repr(STRINGS) in sample:
        return _Body(repr(STRINGS), Object(Quote("'")))
    inner = max(sample.rfind("{", 0, sample.find(KEY)), 0)
    value, text = _json_at(sample, inner)
    if value != STRINGS:
        return None
    outer = max(sample.rfind("{", 0, inner), 0)
    holder, holder_text = _json_at(sample, outer)
    if isinstance(holder, dict) and NAME not in sample[:outer]:
        keys = {str(value): key for key, value in holder.items()}
        if NAME in keys and str(STRINGS) in keys:
            id = keys.get(CALL_ID) if CALL_ID in sample[:inner] else None
            return _Body(holder_text, Envelope(keys[NAME], keys[str(STRINGS)], id))
    return _Body(text, Object())


def _json_at(text: str, start: int) -> tuple[Any, str]:
    with suppress(ValueError, RecursionError):
        value, end = json.JSONDecoder().raw_decode(text, start)
        return value, text[start:end]
    return None, ""


def _pairs(sample: str, samples: Samples) -> _Body | None:
    """What differs between strings and numbers is the quote, or a word for the type."""
    numbers = samples.reply("", _NUMBERS)
    for key, number in _NUMBERS.items():
        numbers = numbers.replace(str(number), STRINGS[key])
    found, bare = _GAPS.search(sample), _GAPS.search(numbers)
    if not found or not bare:
        return None
    assign, between = bare[1], bare[2]
    mark = found[1].removeprefix(assign)
    quote = string_type = None
    if mark and found[2] == mark + between:
        has_escapes = f"{VALUE}\\\\" in samples.reply("", {KEY: f"{VALUE}\\"})
        quote = Quote(mark, has_escapes)
    elif found[1] != assign:
        words = _WORDS.findall(found[1])
        at = len(shared(tuple(words), tuple(_WORDS.findall(assign))))
        string_type, words[at : at + 1] = "".join(words[at : at + 1]), [CAPTURE]
        assign = "".join(words)

    text = found[0] + (mark if quote else "")
    opening = phrase(sample[: found.start()])
    closing = phrase(sample[found.start() + len(text) :])
    value_end = shared(phrase(between), closing)
    key_start = shared_end(opening, without(phrase(between), value_end))
    separator = without_end(without(phrase(between), value_end), key_start)
    end = without(closing, value_end)[:1]
    padding = assign[len(assign.rstrip()) :], between[: len(between) - len(between.lstrip())]
    wrapper = None if quote else _wrapper(samples, found[1], found[2])
    pairs = Pairs(
        key_start, phrase(assign), value_end, separator, end, quote, string_type, padding, wrapper
    )
    return _Body(text, pairs, key_start, value_end + end) if end else None


def _wrapper(samples: Samples, assign: str, between: str) -> tuple[str, str] | None:
    """What a string that holds markup gains, over the gaps on either side of a plain one."""
    sample = samples.reply("", STRINGS | {KEY: VALUE + _MARKUP})
    if (found := _GAPS.search(sample)) and found[2].startswith(_MARKUP):
        start = found[1].removeprefix(assign)
        end = found[2].removeprefix(_MARKUP).removesuffix(between)
        return (start, end) if start and end else None
    return None
