"""The jobs that turn a recorded request's body into its prompt.

They read the database, so they always run in workers.
"""

from array import array
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import asdict

from tokenwire.engine import ChatOptions, Tokenizer
from tokenwire.engine.unstable import Conversation, TurnPrompt, turn_prompt
from tokenwire.server.core.catalog import Entry
from tokenwire.server.core.json_fields import write_json
from tokenwire.server.core.routes import RequestContext, model_job
from tokenwire.server.core.tasks import Bytes
from tokenwire.server.frontend.apis.table import APIS, MESSAGES, Api
from tokenwire.server.frontend.checking import checked
from tokenwire.server.frontend.jobs import as_bytes, count_tokens, for_writer, prepare
from tokenwire.server.frontend.requests import ChatRequest, Json, PreparedRequest
from tokenwire.server.rollouts.database import check_fingerprint, check_room, reporting_failures
from tokenwire.server.rollouts.reading import StoredRollout
from tokenwire.server.rollouts.writing import NewRequest


class RolloutLocation(NamedTuple):
    """The database file and the ID under which a rollout is stored."""

    path: Path
    id: str


class PreparedTurn(PreparedRequest, kw_only=True):
    """A prepared request that is to be generated and then recorded."""

    to_store: NewRequest


class _HashedBody(NamedTuple):
    """A parsed body, with a hash of its path and bytes by which a retry is recognized."""

    parsed: Any
    model: str | None
    hash: bytes


class _TurnEncoder:
    """An `Encode` that continues the rollout's recorded ids, and keeps its last result."""

    def __init__(self, rollout: StoredRollout) -> None:
        self._rollout = rollout
        self.last: TurnPrompt[int]

    def __call__(
        self, tokenizer: Tokenizer, conversation: Conversation, options: ChatOptions
    ) -> "array[int]":
        self.last = turn_prompt(tokenizer, conversation, options, self._rollout.find)
        return self.last.ids


def _parse(api: Api, raw: Bytes) -> _HashedBody:
    parsed, hash = api.parse(raw), sha256(api.path.encode())
    hash.update(raw)
    return _HashedBody(parsed, parsed.model, hash.digest())


def _open_rollout(location: RolloutLocation, entry: Entry) -> StoredRollout:
    """Return the stored rollout, or raise if it was recorded with another tokenizer."""
    rollout = StoredRollout(*location)
    check_fingerprint(rollout.connection, location.id, entry.key)
    return rollout


def _request(api: Api, parsed: Any) -> ChatRequest:
    request = checked(api.read(parsed))
    request.options.is_recorded = True
    return request


@reporting_failures()
def _prepare(
    api: Api,
    entry: Entry,
    body: _HashedBody,
    context: RequestContext,
    location: RolloutLocation,
    is_retry: bool,
) -> tuple[bytes | bytearray, PreparedRequest]:
    """Return the prompt and a `PreparedTurn`.

    For a retry of a recorded request, return the stored replies and a plain `PreparedRequest`.
    """
    rollout, request = _open_rollout(location, entry), _request(api, body.parsed)
    if is_retry and (response := rollout.response_to(body.hash)):
        prompt_tokens, replies = response
        return replies, for_writer(request, context, prompt_tokens)

    # The writer checks this again, but failing here wastes no generation.
    check_room(rollout.connection, location.path)
    encoder = _TurnEncoder(rollout)
    ids, prompt, prepared = prepare(entry.tokenizer, request, context, encoder)
    to_store = NewRequest(
        rollout_id=location.id,
        model=context.model,
        fingerprint=entry.key,
        hash=body.hash,
        parent=encoder.last.parent,
        prompt_tokens=len(ids),
        ids=ids[encoder.last.inherited :].tobytes(),
        origin=encoder.last.origin,
        reply_keys=encoder.last.reply_keys,
    )
    prepared.size += len(to_store.ids) // request.options.n
    return prompt, PreparedTurn(**asdict(prepared), to_store=to_store)


@reporting_failures()
def _count(
    entry: Entry, body: Any, _: RequestContext, location: RolloutLocation
) -> tuple[Json, int]:
    encoder = _TurnEncoder(_open_rollout(location, entry))
    return count_tokens(entry.tokenizer, _request(MESSAGES, body), encoder)


PREPARE = {
    api.path: model_job(partial(_parse, api), partial(_prepare, api), as_bytes) for api in APIS
}
COUNT_TOKENS = model_job(MESSAGES.parse, _count, write_json)
