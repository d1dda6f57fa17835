"""The jobs that write rollouts as JSON, in workers.

Each sample repeats the turns that it shares with others, so an export can be far larger than the
rollout. One job therefore makes an outline, and the samples follow in batches.
"""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec

from tokenwire.engine.unstable import leaves, sample_of
from tokenwire.server.core.catalog import Entry
from tokenwire.server.core.json_fields import read_json, write_json
from tokenwire.server.core.tasks import Job
from tokenwire.server.frontend.requests import Json
from tokenwire.server.rollouts.database import not_found, reporting_failures
from tokenwire.server.rollouts.forks import fork_causes
from tokenwire.server.rollouts.jobs import Place
from tokenwire.server.rollouts.reading import StoredRollout, TurnFacts, summaries

_BATCH_IDS = 2**17
# The most that an id takes in JSON, with its mask and its logprob.
_ID_BYTES = 40
_PAGE = 1000


class Leaf(NamedTuple):
    """The plan of one sample."""

    number: int
    # Its position in the export's `turns`.
    position: int
    # How many turns at the end of its path are trained in it.
    trained: int


class _Page(msgspec.Struct, forbid_unknown_fields=True):
    after: str = ""
    limit: Annotated[int, msgspec.Meta(ge=1, le=_PAGE)] = _PAGE


@reporting_failures()
def _outline(entry: Entry, _: bytes, place: Place) -> tuple[bytes, list[list[Leaf]]]:
    """Return the JSON up to the first sample, and the batches of samples."""
    rollout = StoredRollout(*place)
    turns, summary = rollout.turns(), rollout.summary()
    if not summary:
        raise not_found(place.id)
    positions: dict[int | None, int] = {turn.number: n for n, turn in enumerate(turns)}
    causes = [*fork_causes(turns)]
    described = [
        {
            "parent": positions.get(turn.parent),
            "fork": cause,
            "model": turn.model,
            "finish_reason": turn.finish_reason,
            "prompt_tokens": turn.prompt_tokens,
            "completion_tokens": turn.completion_tokens,
        }
        for turn, cause in zip(turns, causes, strict=True)
    ]
    # The summary was read later, so its own count may include a turn that has just finished.
    more = {"turn_count": len(turns), "forks": Counter(filter(None, causes)), "turns": described}
    head = write_json(summary | more | {"samples": []}).removesuffix(b"]}")
    most_ids = min(_BATCH_IDS, entry.max_reply_bytes // _ID_BYTES)
    return head, [*_batches(turns, positions, most_ids)]


def _batches(
    turns: list[TurnFacts], positions: dict[int | None, int], most_ids: int
) -> Iterator[list[Leaf]]:
    batch: list[Leaf] = []
    size = 0
    for number, trained in leaves({turn.number: turn.parent for turn in turns}):
        turn = turns[positions[number]]
        length = turn.prompt_tokens + turn.completion_tokens
        if batch and size + length > most_ids:
            yield batch
            batch, size = [], 0
        batch.append(Leaf(number, positions[number], trained))
        size += length
    yield batch


@reporting_failures()
def _samples(_: Entry, __: bytes, place: Place, batch: list[Leaf]) -> tuple[bytes, None]:
    """Return the JSON of some samples, with commas between them."""
    rollout, samples = StoredRollout(*place), []
    for leaf in batch:
        if not (path := rollout.path_to(leaf.number)):
            raise not_found(place.id)
        samples.append({"last_turn": leaf.position} | vars(sample_of(path, leaf.trained)))
    return write_json(samples)[1:-1], None


@reporting_failures()
def _list(_: Entry, page: _Page, path: Path) -> tuple[Json, None]:
    found = summaries(path, page.after, page.limit + 1)
    after = found[page.limit - 1]["id"] if len(found) > page.limit else None
    return {"rollouts": found[: page.limit], "next": after}, None


OUTLINE = Job(bytes, _outline, bytes)
SAMPLES = Job(bytes, _samples, bytes)
LIST = Job(partial(read_json, schema=_Page), _list, write_json)
