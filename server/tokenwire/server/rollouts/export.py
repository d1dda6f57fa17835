"""The jobs that export rollouts as JSON. They run in workers.

Each sample repeats the turns that it shares with other samples, so an export can be far larger than
the stored rollout. One job therefore writes the header, and the samples follow in batches.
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
from tokenwire.server.rollouts.jobs import RolloutLocation
from tokenwire.server.rollouts.reading import StoredRollout, TurnFacts, summaries

_BATCH_IDS = 2**17
# The most bytes that an id takes in JSON, with its mask and its logprob.
_ID_BYTES = 40
_PAGE = 1000


class SamplePlan(NamedTuple):
    """The turns that make up one sample, which are the path from a root to a leaf turn."""

    # The leaf's row number in the database.
    number: int
    # The leaf's position in the export's `turns`.
    position: int
    # How many turns at the end of the path this sample trains. Another sample trains the earlier
    # ones.
    trained: int


class _Page(msgspec.Struct, forbid_unknown_fields=True):
    after: str = ""
    limit: Annotated[int, msgspec.Meta(ge=1, le=_PAGE)] = _PAGE


@reporting_failures()
def _header(
    entry: Entry, _: bytes, location: RolloutLocation
) -> tuple[bytes, list[list[SamplePlan]]]:
    """Return the JSON that comes before the first sample, and the plans in batches."""
    rollout = StoredRollout(*location)
    turns, summary = rollout.turns(), rollout.summary()
    if not summary:
        raise not_found(location.id)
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
) -> Iterator[list[SamplePlan]]:
    """Yield the plans in batches of at most `most_ids` ids. A longer sample is a batch alone."""
    batch: list[SamplePlan] = []
    size = 0
    for number, trained in leaves({turn.number: turn.parent for turn in turns}):
        turn = turns[positions[number]]
        length = turn.prompt_tokens + turn.completion_tokens
        if batch and size + length > most_ids:
            yield batch
            batch, size = [], 0
        batch.append(SamplePlan(number, positions[number], trained))
        size += length
    yield batch


@reporting_failures()
def _samples(
    _: Entry, __: bytes, location: RolloutLocation, batch: list[SamplePlan]
) -> tuple[bytes, None]:
    """Return the JSON of some samples, with commas between them."""
    rollout, samples = StoredRollout(*location), []
    for leaf in batch:
        if not (path := rollout.path_to(leaf.number)):
            raise not_found(location.id)
        samples.append({"last_turn": leaf.position} | vars(sample_of(path, leaf.trained)))
    return write_json(samples)[1:-1], None


@reporting_failures()
def _list(_: Entry, page: _Page, path: Path) -> tuple[Json, None]:
    """Return one page of the list of rollouts, with the ID after which the next page starts."""
    found = summaries(path, page.after, page.limit + 1)
    after = found[page.limit - 1]["id"] if len(found) > page.limit else None
    return {"rollouts": found[: page.limit], "next": after}, None


HEADER = Job(bytes, _header, bytes)
SAMPLES = Job(bytes, _samples, bytes)
LIST = Job(partial(read_json, schema=_Page), _list, write_json)
