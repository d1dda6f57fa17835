"""From a recorded request's body to its prompt. These jobs read the database, so run in workers."""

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
from tokenwire.server.core.routes import Context, model_job
from tokenwire.server.core.tasks import Bytes
from tokenwire.server.frontend.apis.table import APIS, MESSAGES, Api
from tokenwire.server.frontend.checking import checked
from tokenwire.server.frontend.jobs import as_bytes, count_tokens, for_writer, prepare
from tokenwire.server.frontend.requests import Json, Prepared, Request
from tokenwire.server.rollouts.database import check_fingerprint, check_room, reporting_failures
from tokenwire.server.rollouts.reading import StoredRollout
from tokenwire.server.rollouts.writing import NewRequest


class Place(NamedTuple):
    """Where a rollout is stored."""

    path: Path
    id: str


class PreparedTurn(Prepared, kw_only=True):
    """What the loop needs of a request that is to be generated and recorded."""

    to_store: NewRequest


class _Body(NamedTuple):
    parsed: Any
    model: str | None
    hash: bytes


class _Encoder:
    """Makes a prompt from the rollout's turns, and remembers how it made the last one."""

    def __init__(self, rollout: StoredRollout) -> None:
        self._rollout = rollout
        self.last: TurnPrompt[int]

    def __call__(
        self, tokenizer: Tokenizer, conversation: Conversation, options: ChatOptions
    ) -> "array[int]":
        self.last = turn_prompt(tokenizer, conversation, options, self._rollout.find)
        return self.last.ids


def _parse(api: Api, raw: Bytes) -> _Body:
    parsed, hash = api.parse(raw), sha256(api.path.encode())
    hash.update(raw)
    return _Body(parsed, parsed.model, hash.digest())


def _to_continue(place: Place, entry: Entry) -> StoredRollout:
    rollout = StoredRollout(*place)
    check_fingerprint(rollout.connection, place.id, entry.key)
    return rollout


def _request(api: Api, parsed: Any) -> Request:
    request = checked(api.read(parsed))
    request.options.is_recorded = True
    return request


@reporting_failures()
def _prepare(
    api: Api, entry: Entry, body: _Body, context: Context, place: Place, is_retry: bool
) -> tuple[bytes | bytearray, Prepared]:
    """Return the prompt and a PreparedTurn or, for a retry, the replies and a plain Prepared."""
    rollout, request = _to_continue(place, entry), _request(api, body.parsed)
    if is_retry and (response := rollout.response_to(body.hash)):
        prompt_tokens, replies = response
        return replies, for_writer(request, context, prompt_tokens)

    check_room(rollout.connection, place.path)  # now too, so that no generation is wasted
    encoder = _Encoder(rollout)
    ids, prompt, prepared = prepare(entry.tokenizer, request, context, encoder)
    to_store = NewRequest(
        rollout_id=place.id,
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
def _count(entry: Entry, body: Any, _: Context, place: Place) -> tuple[Json, int]:
    encoder = _Encoder(_to_continue(place, entry))
    return count_tokens(entry.tokenizer, _request(MESSAGES, body), encoder)


PREPARE = {
    api.path: model_job(partial(_parse, api), partial(_prepare, api), as_bytes) for api in APIS
}
COUNT_TOKENS = model_job(MESSAGES.parse, _count, write_json)
