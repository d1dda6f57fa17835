"""Handles a call to one of the chat APIs as a turn of a rollout."""

import re

import msgspec

from tokenwire.server.core import costs
from tokenwire.server.core.call import RpcCall
from tokenwire.server.core.routes import ModelResult
from tokenwire.server.frontend.apis.table import Api
from tokenwire.server.frontend.apis.writer import ApiWriter
from tokenwire.server.frontend.building import replay
from tokenwire.server.frontend.calls import ApiCall, FrontendServices
from tokenwire.server.frontend.choice import Choice
from tokenwire.server.frontend.generation import EventSink
from tokenwire.server.frontend.replies import Reply
from tokenwire.server.rollouts import jobs
from tokenwire.server.rollouts.writing import DatabaseWriter, NewTurn

_ABOVE_ZERO = re.compile("0*[1-9][0-9]*")


class RecordedCall(ApiCall):
    """An API call whose prompt continues a rollout, and whose replies are stored in it.

    The replies are committed before the response ends. A retry gets the stored replies again.
    """

    def __init__(
        self,
        services: FrontendServices,
        api: Api,
        caller: EventSink,
        database: DatabaseWriter,
        rollout_id: str,
    ) -> None:
        super().__init__(services, api, caller)
        self._database, self._location = database, jobs.RolloutLocation(database.path, rollout_id)

    async def prepare(self, call: RpcCall, raw: bytes) -> ModelResult:
        # OpenAI's and Anthropic's SDKs count their attempts in this header.
        is_retry = any(map(_ABOVE_ZERO.fullmatch, self.caller.headers("x-stainless-retry-count")))
        job = jobs.PREPARE[self.api.path]
        return await self.services.run(job, costs.UNKNOWN, call, raw, self._location, is_retry)

    async def replies(self, call: RpcCall, outcome: ModelResult, writer: ApiWriter) -> list[Reply]:
        if not isinstance(prepared := outcome.value, jobs.PreparedTurn):
            replies = msgspec.json.decode(outcome.body, type=list[Reply])
            for reply in replies if prepared.options.stream else ():
                replay(reply, writer)
            return replies

        try:
            choices = await self.generate(call, outcome, writer)
        except BaseException:
            self._database.forget_response(prepared.to_store)
            raise
        with self.services.gate.waiting(idles=False, drains=False):
            await self._database.add(prepared.to_store, [*map(_turn, choices)])
        return [choice.reply for choice in choices]


def _turn(choice: Choice) -> NewTurn:
    assert choice.sampled
    return NewTurn(choice.reply, choice.sampled.of(choice.ids))
