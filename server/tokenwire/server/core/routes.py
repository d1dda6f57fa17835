"""The parts that are shared by the HTTP routes whose JSON requests name a model.

A task needs its model's entry before it starts, but the request is only parsed inside the task. So
the event loop guesses the model by searching the request's bytes. If the job finds that the guess
was wrong, it returns the right name, and the task is run again.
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
    """How one HTTP path is answered."""

    # For each HTTP method, a function that takes the caller. It returns the response's body, or the
    # last part of the body if the response is streamed.
    answers: Mapping[str, Callable[[Any], Awaitable[bytes]]]
    # A function that returns the JSON value to send for an error.
    error_body: Callable[[StatusError], object]


class RequestContext(msgspec.Struct):
    """What the event loop tells a job about its call, in addition to the request."""

    # The name or alias under which the task's entry was chosen. It may be a wrong guess.
    model: str
    # The name that a request with no `model` means.
    default_model: str
    # The caller's own id for the request, from the `x-request-id` header.
    request_id: str | None
    max_prompts: int
    # The context length that the operator configured, if any.
    max_model_len: int | None


class ModelResult(NamedTuple):
    """A job's result, with the entry and the options of the model that the request named."""

    body: Bytes
    # The job's summary, such as a count of tokens.
    value: Any
    entry: Entry
    options: Options


class OtherModel(NamedTuple):
    """A job's summary if its request names another model than the one that the loop guessed."""

    name: str


def model_job(
    parse: Callable[[Bytes], Any],
    operate: Callable[Concatenate[Entry, Any, RequestContext, ...], tuple[Any, Any]],
    serialize: Callable[[Any], bytes],
) -> Job[Any, Any]:
    """Return a job for `run_for_model`. The request that `parse` returns must have a `model`."""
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
) -> ModelResult:
    """Run a job for the model that its request names.

    The job's operation gets that model's entry, the parsed request, a `RequestContext` and `more`.
    """
    request_id = next(iter(call.caller.headers("x-request-id")), None)
    max_prompts = call.gate.settings.max_batch_inputs
    asked = _guess_model(catalog, raw)
    with QueueSlot(scheduler, len(raw), call.trace) as slot:
        while True:
            # If the name is unknown, the failure must not be counted under the guessed model.
            call.counts = call.gate.metrics.unnamed
            entry, default = call.choose(catalog, asked), catalog.name("")
            options = catalog.options[call.counts.name]
            context = RequestContext(
                asked or default, default, request_id, max_prompts, options.max_model_len
            )
            task = Task(job, entry, raw, (context, *more))
            ((response, summary),) = await slot.run([task], rate.of(len(raw), 1), limit)
            if not isinstance(summary, OtherModel):
                return ModelResult(response, summary, entry, options)
            asked = summary.name


def max_model_len(tokenizer: Tokenizer, configured: int | None) -> int | None:
    """Return the model's context length: the configured one, or else the one in its files."""
    return configured or model_notes(tokenizer).context_length or model_config(tokenizer).max_length


def _guess_model(catalog: Catalog, raw: bytes) -> str:
    """Return the served name under the last `"model"` key in a body, or "" for the default."""
    names = catalog.names
    if len(names) > 1 and (found := _MODEL.match(raw, max(raw.rfind(b'"model"'), 0))):
        return name if (name := found[1].decode(errors="replace")) in names else ""
    return ""


def _if_named(
    operate: Any, entry: Entry, request: Any, context: RequestContext, *more: object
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
