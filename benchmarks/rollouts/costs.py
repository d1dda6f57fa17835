"""The cost of a turn and of a streamed token, recorded beside unrecorded."""

import statistics
from argparse import Namespace
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

from benchmarks.engine.tables import print_table
from benchmarks.rollouts.agents import Agent
from benchmarks.rollouts.rig import PACE, Rig, together
from benchmarks.usage import cpu_seconds

_NEXT_TURNS, _FIRST_TURNS = 8, 4


class _Cost(NamedTuple):
    prompt_tokens: float
    # Both are seconds for a turn or a token. A paced token has no wall time of its own.
    cpu: float
    wall: float | None = None


# One side's round, made ready. Calling it takes the turns that are measured.
_Round = Callable[[], Awaitable[_Cost]]


class _Rounds:
    """Each public method makes a round ready, for one side of a row."""

    def __init__(self, rig: Rig, pid: int, options: Namespace) -> None:
        self._rig, self._pid, self._options = rig, pid, options
        self.recorded: list[Agent] = []

    async def next_turns(self, messages: int, is_recorded: bool) -> _Round:
        """Grow a conversation turn by turn. Those that are measured lie around `messages`."""
        size = self._rig.writer.result_tokens(messages, self._options.tokens)
        agent, before = self._agent(is_recorded, size), max((messages - _NEXT_TURNS + 1) // 2, 1)
        self._rig.script(before)
        await agent.take_turns(before)
        return partial(self._alone, [agent], _NEXT_TURNS)

    async def first_turns(self, messages: int, is_recorded: bool) -> _Round:
        size = self._rig.writer.result_tokens(messages, self._options.tokens)
        agents = [self._agent(is_recorded, size, messages) for _ in range(_FIRST_TURNS)]
        return partial(self._alone, agents, 1)

    async def streams(self, is_recorded: bool) -> _Round:
        agents = [self._agent(is_recorded, 1) for _ in range(self._options.streams)]
        return partial(self._streaming, agents)

    def _agent(self, is_recorded: bool, result_tokens: int, messages: int = 1) -> Agent:
        agent = self._rig.agent(is_recorded, result_tokens, messages)
        if is_recorded:
            self.recorded.append(agent)
        return agent

    async def _alone(self, agents: list[Agent], count: int) -> _Cost:
        # The engine is not paced here, since waiting for it would hide the server's wall time.
        self._rig.script(len(agents) * count)
        before = cpu_seconds(self._pid)
        for agent in agents:
            await agent.take_turns(count)
        cpu = cpu_seconds(self._pid) - before
        turns = [turn for agent in agents for turn in agent.turns[-count:]]
        prompt_tokens = statistics.mean(turn.prompt_tokens for turn in turns)
        wall = statistics.mean(turn.seconds for turn in turns)
        return _Cost(prompt_tokens, cpu / len(turns), wall)

    async def _streaming(self, agents: list[Agent]) -> _Cost:
        self._rig.script(len(agents), PACE, self._options.reply_tokens)
        before = cpu_seconds(self._pid)
        await together(agents, 1)
        cpu = cpu_seconds(self._pid) - before
        turns = [agent.turns[-1] for agent in agents]
        prompt_tokens = statistics.mean(turn.prompt_tokens for turn in turns)
        return _Cost(prompt_tokens, cpu / sum(len(turn.reply.ids) for turn in turns))


async def _row(make: Callable[[bool], Awaitable[_Round]], rounds: int) -> list[str]:
    costs: dict[bool, list[_Cost]] = {True: [], False: []}
    for number in range(rounds):
        # Both sides are made ready first, so that they are measured close together in time.
        order = (False, True) if number % 2 else (True, False)
        ready = {is_recorded: await make(is_recorded) for is_recorded in order}
        for is_recorded, measure in ready.items():
            costs[is_recorded].append(await measure())
    prompts, cpus, walls = zip(*(zip(*side, strict=True) for side in costs.values()), strict=True)
    lengths = " / ".join(f"{statistics.mean(side):,.0f}" for side in prompts)
    return [lengths, *_compared(*cpus), *_compared(*walls)]


def _compared(recorded: tuple[float, ...], plain: tuple[float, ...]) -> list[str]:
    if None in recorded:
        return [""] * 3
    ours, theirs = statistics.median(recorded), statistics.median(plain)
    return [f"{1e6 * ours:,.0f}", f"{1e6 * theirs:,.0f}", f"{ours / theirs:.2f}"]


async def costs(rig: Rig, options: Namespace) -> None:
    async with rig.serving("costs") as server:
        await rig.warm_up()
        rounds, counts = _Rounds(rig, server.process.pid, options), options.messages
        makers = {
            **{f"A next turn, {n} messages": partial(rounds.next_turns, n) for n in counts},
            **{f"A first turn, {n} messages": partial(rounds.first_turns, n) for n in counts},
            f"A streamed token, of {options.streams} streams": rounds.streams,
        }
        rows = [[title, *await _row(make, options.rounds)] for title, make in makers.items()]
        for agent in rounds.recorded:
            agent.check(await agent.download())
    cpu = "CPU, recorded", "CPU, unrecorded", "CPU ratio"
    wall = "Wall, recorded", "Wall, unrecorded", "Wall ratio"
    print_table(["Cost, µs", "Prompt tokens, recorded / unrecorded", *cpu, *wall], rows)
