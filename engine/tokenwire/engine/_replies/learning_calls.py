"""Learning how calls are written, from the gaps between the placeholders of a sample.

The examples follow this sample of two calls, each with the arguments `qzkey` and `qzother`. It is
shown with shorter tags than a real one has, and without its line breaks.

    <calls><fn=qzname><arg=qzkey>qzvalue</arg><arg=qzother>qzmore</arg></fn><fn=qzname>...</fn></calls>
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from tokenwire.engine._replies.format import Calls, Envelope, Object, Pairs, Quote
from tokenwire.engine._replies.markers import (
    CAPTURE,
    WORD,
    atoms,
    common_prefix,
    common_suffix,
    has_tag,
    has_text,
    leading,
    padding,
    remove_prefix,
    remove_suffix,
)
from tokenwire.engine._replies.samples import OTHER_KEY, OTHER_VALUE, STRINGS, Samples, marker
from tokenwire.engine._template.probes import CALL_ID, KEY, NAME, VALUE
from tokenwire.engine._text.prefixes import shared_length

_MARKUP = "<&\n>"
_NUMBERS = {KEY: 7310, OTHER_KEY: 7311}
_NUMBERED_NAME = re.compile(rf"([\w.]*){NAME}:[0-9]+")
_COUNT = re.compile(r"\b[0-9]+\b")
_WORDS = re.compile(r"\w+|\W")
_ARGUMENTS = re.compile(
    rf"{KEY}(?P<assign>.*?){VALUE}(?P<between>.*?){OTHER_KEY}.*?{OTHER_VALUE}", re.DOTALL
)


class _Body(NamedTuple):
    """The arguments of one call in a sample."""

    # Their text, from the first key to the last value: `qzkey>qzvalue</arg><arg=qzother>qzmore`.
    text: str
    syntax: Object | Envelope | Pairs
    # The rest of their syntax, on either side of that text: `<arg=` and `</arg></fn>`.
    before: str = ""
    after: str = ""


def learn_calls(samples: Samples, call_opening: Callable[[str], str]) -> Calls | None:
    """Return how calls are written, or None if their arguments have no syntax that is known.

    `call_opening` takes all that stands before the first name, and returns the part that is the
    call's own: `<calls><fn=`.
    """
    sample = samples.reply("", STRINGS, STRINGS)
    if VALUE not in sample:  # the template takes only one call
        sample = samples.reply("", STRINGS)
    # The two calls must look alike, so `functions.qzname:1` becomes `functions.qzname`.
    numbered = _NUMBERED_NAME.search(sample)
    sample = _COUNT.sub("0", _NUMBERED_NAME.sub(rf"\1{NAME}", sample))
    sample = sample.replace(repr(STRINGS), json.dumps(STRINGS))
    if not (body := _json_body(sample) or _pairs_body(sample, samples)):
        return None

    # `<calls><fn=qzname><arg=`, then `</arg></fn><fn=qzname><arg=` and `</arg></fn></calls>`.
    first, *between, final = sample.split(body.text)
    before_name, after_name = _around_name(first, body)
    opening = call_opening(before_name)
    for token in samples.eos_tokens:  # the reader never sees one
        opening = opening.replace(token, "")
    # A call is recognized by `<calls>`. The rest, `<fn=`, is its head.
    start = leading(opening.lstrip())
    head, id_prefix = opening.lstrip().removeprefix(start), numbered[1] if numbered else None
    calls = Calls(start, head, body.syntax, after_name, id_prefix=id_prefix, space=padding(opening))
    closing = remove_prefix(marker(final), body.after)
    if not between:
        return replace(calls, end=closing)
    # What follows both calls ends a call. Here that is nothing, which leaves `<fn=` and `</calls>`.
    next_head = remove_prefix(_around_name(between[0], body)[0], body.after)
    end = common_prefix(next_head, closing)
    return replace(
        calls, end=end, next=remove_prefix(next_head, end), last=remove_prefix(closing, end)
    )


def _around_name(gap: str, body: _Body) -> tuple[str, str]:
    """Split the gap before some arguments: `<fn=qzname><arg=` gives `<fn=` and `>`."""
    if isinstance(body.syntax, Envelope):
        return marker(gap), ""
    head, _, after_name = gap.rpartition(NAME)
    return marker(head), remove_suffix(marker(after_name), body.before)


def _json_body(sample: str) -> _Body | None:
    """Find `{"qzkey": "qzvalue", ...}`, and any object around it that holds the name too."""
    inner = max(sample.rfind("{", 0, sample.find(KEY)), 0)
    value, text = _json_at(sample, inner)
    if value != STRINGS:
        return None
    holder, holder_text = _json_at(sample, max(sample.rfind("{", 0, inner), 0))
    keys = {str(each): key for key, each in holder.items()} if isinstance(holder, dict) else {}
    if NAME not in keys or str(STRINGS) not in keys:
        return _Body(text, Object())
    # An id is of use to a stream only if it comes before the arguments.
    id_key = keys.get(CALL_ID) if CALL_ID in sample[:inner] else None
    before_name, has_name, after_name = holder_text.partition(text)[0].partition(NAME)
    if not has_name:  # the arguments come first, which no opening can follow
        before_name, after_name = f'{{"{keys[NAME]}": "', f'", "{keys[str(STRINGS)]}": '
    spelling = marker(before_name), marker(after_name)
    return _Body(holder_text, Envelope(keys[NAME], keys[str(STRINGS)], id_key, *spelling))


def _json_at(text: str, start: int) -> tuple[Any, str]:
    with suppress(ValueError, RecursionError):
        value, end = json.JSONDecoder().raw_decode(text, start)
        return value, text[start:end]
    return None, ""


def _pairs_body(sample: str, samples: Samples) -> _Body | None:
    """Find arguments that are written one by one."""
    # The same call with numbers. Marker words are then put in their place, to find the same gaps.
    numeric = samples.reply("", _NUMBERS)
    for key, number in _NUMBERS.items():
        numeric = numeric.replace(str(number), STRINGS[key])
    strings, numbers = _ARGUMENTS.search(sample), _ARGUMENTS.search(numeric)
    if not strings or not numbers:
        return None
    pairs = _value_syntax(strings, numbers, samples)
    mark = pairs.quote.mark if pairs.quote else ""
    text = strings[0] + mark

    # Between two arguments stands `</arg><arg=`. Its start also follows the last value, and its
    # end also comes before the first key. What is left of it is the separator.
    between = marker(strings["between"].removeprefix(mark))
    opening = marker(sample[: strings.start()])
    closing = marker(sample[strings.start() + len(text) :])
    value_end = common_prefix(between, closing)
    key_start = common_suffix(remove_prefix(between, value_end), opening).lstrip()
    separator = remove_suffix(remove_prefix(between, value_end), key_start)
    # The first atom after the last value ends the arguments: `</fn>`.
    rest = remove_prefix(closing, value_end)
    if not (end := common_prefix(rest, "".join(atoms(rest)[:1]))):
        return None
    pairs = replace(pairs, key_start=key_start, value_end=value_end, separator=separator, end=end)
    if pairs.is_tagged:
        item_key = _item_key(samples, pairs) if WORD in value_end else None
        pairs = replace(pairs, wrapper=_wrapper(samples, strings), item_key=item_key)
    return _Body(text, pairs, key_start, value_end + end)


def _value_syntax(strings: re.Match[str], numbers: re.Match[str], samples: Samples) -> Pairs:
    """Learn `assign`, and how a string is told from a number, by comparing a sample of each."""
    assign, between = numbers["assign"], numbers["between"]

    # `qzkey="qzvalue",` and `qzkey=7310,`: only strings are quoted.
    mark = strings["assign"].removeprefix(assign)
    if mark and strings["between"] == mark + between:
        is_escaped = f"{VALUE}\\\\" in samples.reply("", {KEY: f"{VALUE}\\"})
        return Pairs(assign=marker(assign), quote=Quote(mark, is_escaped))

    # `qzkey" string="true">qzvalue` and `qzkey" string="false">7310`: a word gives the type.
    if strings["assign"] != assign:
        words = _WORDS.findall(strings["assign"])
        at = shared_length(words, _WORDS.findall(assign))
        with_hole = "".join([*words[:at], CAPTURE, *words[at + 1 :]])
        return Pairs(assign=marker(with_hole), string_type="".join(words[at : at + 1]))

    # `qzkey:<q>qzvalue<q>,` and `qzkey:<q>7310<q>,`: every value is quoted.
    mark = atoms(assign)[-1] if len(atoms(assign)) > 1 else ""
    is_quote = has_tag(mark) or mark in ('"', "'")
    if is_quote and between.startswith(mark) and between[len(mark) :].strip() in ("", ","):
        quote = Quote(mark, is_escaped=False, is_on_all=True)
        return Pairs(assign=marker(assign.removesuffix(mark)), quote=quote)

    # `qzkey>qzvalue</arg>` and `qzkey>7310</arg>`: only the schema tells them apart.
    return Pairs(assign=marker(assign))


def _wrapper(samples: Samples, plain: re.Match[str]) -> tuple[str, str] | None:
    """Return what a string gains if it holds markup, as in `<![CDATA[qzvalue<&>]]>`."""
    found = _ARGUMENTS.search(samples.reply("", STRINGS | {KEY: VALUE + _MARKUP}))
    if not found or not found["between"].startswith(_MARKUP):
        return None
    start = found["assign"].removeprefix(plain["assign"])
    end = found["between"].removeprefix(_MARKUP).removesuffix(plain["between"])
    return (start, end) if has_text(start) and has_text(end) else None


def _item_key(samples: Samples, pairs: Pairs) -> str | None:
    """Return `item`, if an array is written as in `<qzkey><item>qzvalue</item></qzkey>`."""
    found = _ARGUMENTS.search(samples.reply("", STRINGS | {KEY: [VALUE]}))
    inside = found["assign"].removeprefix(pairs.assign) if found else ""
    key = inside.strip().removeprefix(pairs.key_start).removesuffix(pairs.assign.strip())
    return key if key.isidentifier() else None
