"""A server with a rollout database, in front of the scripted engine."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterable
from pathlib import Path

import aiohttp

from benchmarks.rollouts.agents import LINE_TOKENS, Agent, Writer
from benchmarks.rollouts.processes import EngineProcess
from tests.serving import Server, serving

# The seconds between the tokens of a stream, where the engine is paced like a real one.
PACE = 0.02


class Rig:
    """What the tables share. Its agents can take turns only within `serving`."""

    def __init__(self, model: Path, scratch: Path, engine: EngineProcess, writer: Writer) -> None:
        self._model, self._scratch, self._engine, self.writer = model, scratch, engine, writer
        self.session: aiohttp.ClientSession

    def database(self, name: str) -> Path:
        return self._scratch / f"{name}.db"

    @contextlib.asynccontextmanager
    async def serving(self, name: str) -> AsyncIterator[Server]:
        """Run a new server on the database of this name, and stop it cleanly."""
        flags = "--tokenizer", f"m={self._model}", "--rollout-db", self.database(name)
        upstream = "--upstream", self._engine.url, "--upstream-api", "vllm"
        with serving(*flags, *upstream, http=True) as server:
            async with aiohttp.ClientSession(
                f"http://{server.address}",
                # A turn must not take an idle connection just as the server closes it.
                connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=5),
                headers={"content-type": "application/json"},
            ) as self.session:
                yield server

    def agent(self, is_recorded: bool, result_tokens: int, messages: int = 1) -> Agent:
        """Return an agent whose first turn will have this many messages."""
        agent = Agent(lambda: self.session, self.writer, is_recorded, result_tokens)
        agent.invent_history(messages)
        return agent

    def script(self, turns: int, pace: float = 0.0, reasoning_tokens: int = LINE_TOKENS) -> None:
        """Give the engine new replies for this many turns."""
        replies = [self.writer.reply(reasoning_tokens) for _ in range(turns)]
        self.writer.awaited |= {reply.path: reply for reply in replies}
        self._engine.queue([reply.ids for reply in replies], pace)

    async def warm_up(self) -> None:
        """Have the server learn the template and load its code, on both kinds of route."""
        self.script(6)
        await together([self.agent(is_recorded, 2000, 9) for is_recorded in (True, False)], 3)


async def together(agents: Iterable[Agent], turns: int) -> None:
    """Have all the agents take their turns at once. The first failure stops them all."""
    async with asyncio.TaskGroup() as group:
        for agent in agents:
            group.create_task(agent.take_turns(turns))
