"""Learns how a template writes calls, from the gaps between the placeholders of a sample.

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

from tokenwire.engine._replies.format import (
    ArgumentPairs,
    CallFormat,
    Envelope,
    JsonArguments,
    Quote,
)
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
from tokenwire.engine._replies.samples import (
    OTHER_KEY,
    OTHER_VALUE,
    STRINGS,
    SampleRenderer,
    marker,
)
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


class _SampleArguments(NamedTuple):
    """The arguments of one call in a sample."""

    # Their text, from the first key to the last value: `qzkey>qzvalue</arg><arg=qzother>qzmore`.
    text: str
    syntax: JsonArguments | Envelope | ArgumentPairs
    # The rest of their syntax, on either side of that text: `<arg=` and `</arg></fn>`.
    before: str = ""
    after: str = ""


def learn_calls(samples: SampleRenderer, call_opening: Callable[[str], str]) -> CallFormat | None:
    """Return how calls are written, or None if their arguments are in no known syntax.

    `call_opening` takes all the text before the first name, and returns the part that belongs to
    the call. For `<end><bot><calls><fn=`, that is `<calls><fn=`.
    """
    sample = samples.reply("", STRINGS, STRINGS)
    # The template accepts only one call in a turn.
    if VALUE not in sample:
        sample = samples.reply("", STRINGS)
    # The two calls must look alike, so `functions.qzname:1` becomes `functions.qzname`.
    numbered = _NUMBERED_NAME.search(sample)
    sample = _COUNT.sub("0", _NUMBERED_NAME.sub(rf"\1{NAME}", sample))
    sample = sample.replace(repr(STRINGS), json.dumps(STRINGS))
    if not (arguments := _find_json_arguments(sample) or _find_argument_pairs(sample, samples)):
        return None

    # The gaps are `<calls><fn=qzname><arg=`, `</arg></fn><fn=qzname><arg=` and
    # `</arg></fn></calls>`.
    first, *between, final = sample.split(arguments.text)
    before_name, after_name = _around_name(first, arguments)
    opening = call_opening(before_name)
    # The reader never sees an end-of-sequence token, so no marker may have one.
    for token in samples.eos_tokens:
        opening = opening.replace(token, "")
    # A call is recognized by `<calls>`. The rest, `<fn=`, is its head.
    start = leading(opening.lstrip())
    head, id_prefix = opening.lstrip().removeprefix(start), numbered[1] if numbered else None
    calls = CallFormat(
        start, head, arguments.syntax, after_name, id_prefix=id_prefix, space=padding(opening)
    )
    closing = remove_prefix(marker(final), arguments.after)
    if not between:
        return replace(calls, end=closing)
    # The text that follows both calls is a call's `end`. In the example there is none, so `next` is
    # `<fn=` and `last` is `</calls>`.
    next_head = remove_prefix(_around_name(between[0], arguments)[0], arguments.after)
    end = common_prefix(next_head, closing)
    return replace(
        calls, end=end, next=remove_prefix(next_head, end), last=remove_prefix(closing, end)
    )


def _around_name(gap: str, arguments: _SampleArguments) -> tuple[str, str]:
    """Split the gap before some arguments: `<fn=qzname><arg=` gives `<fn=` and `>`."""
    if isinstance(arguments.syntax, Envelope):
        return marker(gap), ""
    head, _, after_name = gap.rpartition(NAME)
    return marker(head), remove_suffix(marker(after_name), arguments.before)


def _find_json_arguments(sample: str) -> _SampleArguments | None:
    """Find `{"qzkey": "qzvalue", ...}`, and any object around it that holds the name too."""
    inner = max(sample.rfind("{", 0, sample.find(KEY)), 0)
    value, text = _json_at(sample, inner)
    if value != STRINGS:
        return None
    holder, holder_text = _json_at(sample, max(sample.rfind("{", 0, inner), 0))
    keys = {str(each): key for key, each in holder.items()} if isinstance(holder, dict) else {}
    if NAME not in keys or str(STRINGS) not in keys:
        return _SampleArguments(text, JsonArguments())
    # An id is of use to a stream only if it comes before the arguments.
    id_key = keys.get(CALL_ID) if CALL_ID in sample[:inner] else None
    before_name, has_name, after_name = holder_text.partition(text)[0].partition(NAME)
    # The template writes the arguments first, but a forced call must start with its name.
    if not has_name:
        before_name, after_name = f'{{"{keys[NAME]}": "', f'", "{keys[str(STRINGS)]}": '
    spelling = marker(before_name), marker(after_name)
    return _SampleArguments(
        holder_text, Envelope(keys[NAME], keys[str(STRINGS)], id_key, *spelling)
    )


def _json_at(text: str, start: int) -> tuple[Any, str]:
    with suppress(ValueError, RecursionError):
        value, end = json.JSONDecoder().raw_decode(text, start)
        return value, text[start:end]
    return None, ""


def _find_argument_pairs(sample: str, samples: SampleRenderer) -> _SampleArguments | None:
    """Find arguments that are written one by one."""
    # Render the same call with numbers as values. The placeholders then replace those numbers, so
    # that one expression finds the gaps in both samples.
    numeric = samples.reply("", _NUMBERS)
    for key, number in _NUMBERS.items():
        numeric = numeric.replace(str(number), STRINGS[key])
    strings, numbers = _ARGUMENTS.search(sample), _ARGUMENTS.search(numeric)
    if not strings or not numbers:
        return None
    pairs = _value_syntax(strings, numbers, samples)
    mark = pairs.quote.mark if pairs.quote else ""
    text = strings[0] + mark

    # The text between two arguments is `</arg><arg=`. Its start also follows the last value, and
    # its end also comes before the first key. Whatever remains is the separator.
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
    return _SampleArguments(text, pairs, key_start, value_end + end)


def _value_syntax(
    strings: re.Match[str], numbers: re.Match[str], samples: SampleRenderer
) -> ArgumentPairs:
    """Learn `assign`, and how strings differ from numbers, by comparing a sample of each."""
    assign, between = numbers["assign"], numbers["between"]

    # `qzkey="qzvalue",` and `qzkey=7310,`: only strings are quoted.
    mark = strings["assign"].removeprefix(assign)
    if mark and strings["between"] == mark + between:
        is_escaped = f"{VALUE}\\\\" in samples.reply("", {KEY: f"{VALUE}\\"})
        return ArgumentPairs(assign=marker(assign), quote=Quote(mark, is_escaped))

    # `qzkey" string="true">qzvalue` and `qzkey" string="false">7310`: a word gives the type.
    if strings["assign"] != assign:
        words = _WORDS.findall(strings["assign"])
        at = shared_length(words, _WORDS.findall(assign))
        with_hole = "".join([*words[:at], CAPTURE, *words[at + 1 :]])
        return ArgumentPairs(assign=marker(with_hole), string_type="".join(words[at : at + 1]))

    # `qzkey:<q>qzvalue<q>,` and `qzkey:<q>7310<q>,`: every value is quoted.
    mark = atoms(assign)[-1] if len(atoms(assign)) > 1 else ""
    is_quote = has_tag(mark) or mark in ('"', "'")
    if is_quote and between.startswith(mark) and between[len(mark) :].strip() in ("", ","):
        quote = Quote(mark, is_escaped=False, is_on_all=True)
        return ArgumentPairs(assign=marker(assign.removesuffix(mark)), quote=quote)

    # `qzkey>qzvalue</arg>` and `qzkey>7310</arg>`: only the schema tells them apart.
    return ArgumentPairs(assign=marker(assign))


def _wrapper(samples: SampleRenderer, plain: re.Match[str]) -> tuple[str, str] | None:
    """Return the markers around a string that contains markup, as in `<![CDATA[qzvalue<&>]]>`."""
    found = _ARGUMENTS.search(samples.reply("", STRINGS | {KEY: VALUE + _MARKUP}))
    if not found or not found["between"].startswith(_MARKUP):
        return None
    start = found["assign"].removeprefix(plain["assign"])
    end = found["between"].removeprefix(_MARKUP).removesuffix(plain["between"])
    return (start, end) if has_text(start) and has_text(end) else None


def _item_key(samples: SampleRenderer, pairs: ArgumentPairs) -> str | None:
    """Return `item`, if an array is written as in `<qzkey><item>qzvalue</item></qzkey>`."""
    found = _ARGUMENTS.search(samples.reply("", STRINGS | {KEY: [VALUE]}))
    inside = found["assign"].removeprefix(pairs.assign) if found else ""
    key = inside.strip().removeprefix(pairs.key_start).removesuffix(pairs.assign.strip())
    return key if key.isidentifier() else None
