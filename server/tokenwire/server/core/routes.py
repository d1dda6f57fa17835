"""What the HTTP routes share whose requests are JSON that names a model.

Only a job parses a request, and yet its task needs the model's entry. So the loop guesses the
model from the bytes, and the job says if the guess was wrong.
"""

import re
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any, Concatenate, NamedTuple

import msgspec

from tokenwire.engine import Tokenizer
from tokenwire.engine.unstable import PathError, model_config, model_notes
from tokenwire.server.core import costs
from tokenwire.server.core.call import RpcCall
from tokenwire.server.core.catalog import Catalog, Entry
from tokenwire.server.core.pool import Timeout
from tokenwire.server.core.scheduler import QueueSlot, Scheduler
from tokenwire.server.core.tasks import Bytes, Job, Task
from tokenwire.server.errors import StatusError, refusal
from tokenwire.server.sources import Options

_MODEL = re.compile(rb'"model" ?: ?"([^"]{0,256})"')
_LONGEST_NAME = 4096


class Route(NamedTuple):
    # For each verb, a function of the caller. It returns the response's body or, if that is
    # streamed, the end of it.
    answers: Mapping[str, Callable[[Any], Awaitable[bytes]]]
    # Returns the JSON for an error.
    error_body: Callable[[StatusError], object]


class Context(msgspec.Struct):
    """What the loop knows of a call."""

    # The name or alias under which the task's entry was chosen. It may be a wrong guess.
    model: str
    # The name that a request with no `model` means.
    default_model: str
    # The caller's own id for it, from a header.
    request_id: str | None
    max_prompts: int
    # As the operator configured it.
    max_model_len: int | None


class Outcome(NamedTuple):
    """A job's result, and the model that it was for."""

    body: Bytes
    # What the job tells the loop beside its bytes, such as a count of tokens.
    value: Any
    entry: Entry
    options: Options


class OtherModel(NamedTuple):
    """A job's summary if its request names another model than the one that the loop guessed."""

    name: str


def model_job(
    parse: Callable[[Bytes], Any],
    operate: Callable[Concatenate[Entry, Any, Context, ...], tuple[Any, Any]],
    serialize: Callable[[Any], bytes],
) -> Job[Any, Any]:
    """Return a job for `run_for_model`. Its parsed request must have a `model`."""
    return Job(parse, partial(_if_named, operate), serialize)


async def run_for_model(
    catalog: Catalog,
    scheduler: Scheduler,
    job: Job[Any, Any],
    rate: costs.Rate,
    limit: Timeout,
    call: RpcCall,
    raw: bytes,
    *more: object,
) -> Outcome:
    """Run a job with the entry of the model that its request names, a Context, and any `more`."""
    request_id = next(iter(call.caller.headers("x-request-id")), None)
    max_prompts = call.gate.settings.max_batch_inputs
    asked = _guess_model(catalog, raw)
    with QueueSlot(scheduler, len(raw), call.trace) as slot:
        while True:
            call.counts = call.gate.metrics.unnamed  # a wrong guess is not to be blamed
            entry, default = call.choose(catalog, asked), catalog.name("")
            options = catalog.options[call.counts.name]
            context = Context(
                asked or default, default, request_id, max_prompts, options.max_model_len
            )
            task = Task(job, entry, raw, (context, *more))
            ((response, summary),) = await slot.run([task], rate.of(len(raw), 1), limit)
            if not isinstance(summary, OtherModel):
                return Outcome(response, summary, entry, options)
            asked = summary.name


def max_model_len(tokenizer: Tokenizer, configured: int | None) -> int | None:
    """Return how many tokens the model takes, by the operator's word or else by its files."""
    return configured or model_notes(tokenizer).context_length or model_config(tokenizer).max_length


def _guess_model(catalog: Catalog, raw: bytes) -> str:
    names = catalog.names
    if len(names) > 1 and (found := _MODEL.match(raw, max(raw.rfind(b'"model"'), 0))):
        return name if (name := found[1].decode(errors="replace")) in names else ""
    return ""


def _if_named(
    operate: Any, entry: Entry, request: Any, context: Context, *more: object
) -> tuple[Any, Any]:
    """Run the operation. If the request is for another model, return `OtherModel` instead."""
    asked = request.model or context.default_model
    if asked != context.model:
        return None, OtherModel(asked[:_LONGEST_NAME])
    try:
        outcome: tuple[Any, Any] = operate(entry, request, context, *more)
    except PathError as error:
        raise refusal(error.path, error.problem) from None
    return outcome
