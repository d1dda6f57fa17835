"""JSON Lines, read a block at a time and worked on by every core, in flat memory."""

import json
import os
import sys
from codecs import BOM_UTF8
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, BinaryIO, Generic, NamedTuple, TypeVar

import typer

from tokenwire.cli import terminal
from tokenwire.cli.backend import Backend
from tokenwire.engine import InputError, TokenwireError, UnsupportedError
from tokenwire.engine.unstable import usable_cores

Jsonl = Annotated[bool, typer.Option("--jsonl", help="Read a JSON object from each line.")]
Field = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="The key of each object's text or messages: by default text, or else messages. "
        "It implies --jsonl.",
    ),
]
Strict = Annotated[
    bool | None,
    typer.Option(
        "--strict/--no-strict",
        help="Refuse a chat if its template leaves out anything, or never refuse one for that.",
        show_default="refuse if it leaves out a tool, a call or a message",
    ),
]
Sanitize = Annotated[
    bool,
    typer.Option(
        "--sanitize/--no-sanitize", help="Encode control tokens in a chat's text as plain text."
    ),
]

_BLOCK_BYTES = 1 << 18
_USUAL_FIELDS = "text", "messages"
_R = TypeVar("_R")


class Chat(NamedTuple):
    messages: list[Any]
    # The keywords of `encode_chat`.
    options: dict[str, Any]


class Reading(NamedTuple):
    """The flags that say how to read and encode a record."""

    field: str | None
    special: bool
    strict: bool | None
    sanitizes: bool


@dataclass(frozen=True)
class Job(Generic[_R]):
    """What to do with a block's records. It is pickled, so its functions have names."""

    reading: Reading
    of_texts: Callable[[Backend, list[str], bool], list[_R]]
    of_chat: Callable[[Backend, Chat], _R]

    def __call__(self, backend: Backend, lines: list[bytes]) -> list["_R | Fault | None"]:
        """An outcome for each line, which is None for an empty one."""
        outcomes: list[Any] = [_attempt(_record, line, self.reading) for line in lines]
        places = [at for at, each in enumerate(outcomes) if isinstance(each, str)]
        texts = [outcomes[at] for at in places]
        for at, each in enumerate(outcomes):
            if isinstance(each, Chat):
                outcomes[at] = _attempt(self.of_chat, backend, each)
        results = _attempt(self.of_texts, backend, texts, self.reading.special)
        if isinstance(results, Fault):
            results = [_attempt(self._of_text, backend, text) for text in texts]
        for at, result in zip(places, results, strict=True):
            outcomes[at] = result
        return outcomes

    def _of_text(self, backend: Backend, text: str) -> _R:
        return self.of_texts(backend, [text], self.reading.special)[0]


class Fault(NamedTuple):
    cause: str


def _attempt(work: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return work(*arguments)
    except (InputError, UnsupportedError) as error:
        return Fault(str(error).removeprefix("inputs[0]: "))


def _record(line: bytes, reading: Reading) -> str | Chat | None:
    if line.isspace() or not line:
        return None
    record = _parsed(line)
    if not isinstance(record, dict):
        raise InputError("it is not a JSON object")
    fields = _USUAL_FIELDS if reading.field is None else (reading.field,)
    # A table's export has every column in every row, and null or nothing where one does not apply.
    if not (present := [each for each in fields if record.get(each) is not None]):
        keys = ", ".join(repr(key[:40]) for key in list(record)[:8]) or "none"
        raise InputError(
            f"it has no value for {' or '.join(map(repr, fields))}; its keys are {keys}"
        )
    name = next(filter(record.get, present), present[0])
    value = _nested(record[name]) if name == "messages" else record[name]
    if isinstance(value, str) and name != "messages":
        return value
    if not (isinstance(value, list) and all(isinstance(m, dict) and "role" in m for m in value)):
        raise InputError(f"{name!r} is neither text nor a list of messages that each have a role")
    options = {"strict": reading.strict, "sanitize_control_tokens": reading.sanitizes}
    return Chat(value, options | {"tools": _nested(record.get("tools") or None) or None})


def _nested(value: Any) -> Any:
    """An export may hold a list as JSON text."""
    return _parsed(value.encode(errors="surrogatepass")) if isinstance(value, str) else value


def _parsed(line: bytes) -> Any:
    """With Python's own parser, since datasets have the NaN that its writer puts out."""
    try:
        return json.loads(line.decode())
    except json.JSONDecodeError as error:
        is_several = b"}\r{" in line
        cause = (
            "its lines end in CR alone" if is_several else f"{error.msg} at column {error.colno}"
        )
        raise InputError(f"it is not JSON: {cause}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not JSON in UTF-8: {error}") from None


class Reader:
    """Reports each bad line or file as it goes, and remembers that it did."""

    def __init__(self, backend: Backend, *, shows_progress: bool) -> None:
        self._backend, self._shows_progress = backend, shows_progress
        self.faults = 0

    def results(self, names: list[str], job: Job[_R]) -> Iterator[list[tuple[int, _R]]]:
        """Block by block and in order, each good line's number and result."""
        with self._backend.workers() as submit, terminal.bars(self._shows_progress) as progress:
            for name in names:
                place = terminal.place_of(name)
                try:
                    with _opened(name) as file:
                        size = os.fstat(file.fileno()).st_size or None
                        for first, done, outcomes in _ahead(file, lambda lines: submit(job, lines)):
                            yield list(self._sifted(place, first, outcomes.result()))
                            progress(terminal.printable(place), done, size)
                except OSError as error:
                    self._report(f"cannot read {place}: {error.strerror}")
                except InputError as error:
                    self._report(f"{place}: {error}")
                except BrokenExecutor:
                    raise TokenwireError(
                        f"{place}: a worker died, perhaps of a huge line"
                    ) from None

    def _sifted(self, place: str, first: int, outcomes: list[Any]) -> Iterator[tuple[int, Any]]:
        for number, outcome in enumerate(outcomes, first):
            if isinstance(outcome, Fault):
                self._report(f"{place}, line {number}: {outcome.cause}")
            elif outcome is not None:
                yield number, outcome

    def _report(self, message: str) -> None:
        self.faults += 1
        terminal.print_error(InputError(message))


def _opened(name: str) -> AbstractContextManager[BinaryIO]:
    return nullcontext(sys.stdin.buffer) if name == terminal.STDIN else Path(name).open("rb")


def _ahead(
    file: BinaryIO, submit: Callable[[list[bytes]], Future[list[Any]]]
) -> Iterator[tuple[int, int, Future[list[Any]]]]:
    """Each block's first line number, the bytes read up to its end, and its outcomes."""
    waiting: deque[tuple[int, int, Future[list[Any]]]] = deque()
    first, done, most = 1, 0, max(2 * usable_cores(), 8)
    while lines := file.readlines(_BLOCK_BYTES):
        if first == 1 and b"\0" in lines[0][:16]:
            raise InputError("it is UTF-16 or compressed, and must be UTF-8")
        if first == 1 and lines[0].removeprefix(BOM_UTF8).strip() == b"[":
            raise InputError("it is one JSON array, and must have a JSON object on each line")
        done += sum(map(len, lines))
        # Files that were joined each bring their own.
        waiting.append((first, done, submit([each.removeprefix(BOM_UTF8) for each in lines])))
        first += len(lines)
        if len(waiting) > most:
            yield waiting.popleft()
    yield from waiting
