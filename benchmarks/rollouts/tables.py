"""The tables of the load, the storage and the export."""

import statistics
import time
from argparse import Namespace
from pathlib import Path

import psutil

from benchmarks.engine.tables import print_table
from benchmarks.rollouts.agents import WrongResultError
from benchmarks.rollouts.processes import HEALTH_COLUMNS, health_cells, probing
from benchmarks.rollouts.rig import PACE, Rig, together
from benchmarks.usage import peak_megabytes

_STORED_RESULT_TOKENS = 150


async def load(rig: Rig, options: Namespace) -> None:
    rows = [*await _load_rows(rig, options, True), *await _load_rows(rig, options, False)]
    heading = f"{options.agents} agents at once, and `/health`", "Turns", "Prompt tokens"
    print_table([*heading, "Turns a second", *HEALTH_COLUMNS], rows)
    print("\nNo turn failed, and each rollout has one sample and no forks.")


async def _load_rows(rig: Rig, options: Namespace, is_recorded: bool) -> list[list[str]]:
    """Each agent brings its history in one first turn. Once all have, they take further turns."""
    side, messages, rows = "Recorded" if is_recorded else "Unrecorded", options.messages[0], []
    size = rig.writer.result_tokens(messages, options.tokens)
    agents = [rig.agent(is_recorded, size, messages) for _ in range(options.agents)]
    async with rig.serving(f"load-{side}") as server:
        await rig.warm_up()
        for phase, count in ("first turns", 1), ("next turns", options.turns):
            rig.script(len(agents) * count, PACE)
            with probing(server.address) as waits:
                started = time.perf_counter()
                await together(agents, count)
                seconds = time.perf_counter() - started
            prompts = [turn.prompt_tokens for agent in agents for turn in agent.turns[-count:]]
            cells = f"{len(prompts):,}", f"{statistics.mean(prompts):,.0f}"
            rate = f"{len(prompts) / seconds:,.1f}"
            rows.append([f"{side}, {phase}", *cells, rate, *health_cells(waits)])
        for agent in agents if is_recorded else ():
            agent.check(await agent.download())
    return rows


async def storage(rig: Rig, options: Namespace) -> None:
    rows = []
    for number, turns in enumerate(options.stored_turns):
        name, agent = f"storage-{number}", rig.agent(True, _STORED_RESULT_TOKENS)
        async with rig.serving(name):
            rig.script(turns)
            await agent.take_turns(turns)
            ids = agent.check(await agent.download())
        size = _stopped_size(rig.database(name))
        sampled = sum(len(turn.reply.ids) for turn in agent.turns)
        prompts = sum(turn.prompt_tokens for turn in agent.turns)
        counts = (f"{each:,}" for each in (ids, sampled, prompts, size))
        rows.append([f"{turns:,} turns", *counts, f"{size / ids:.1f}"])
    ids_columns = "Ids", "Of them sampled", "Ids in all its prompts"
    print_table(["One rollout", *ids_columns, "Database, bytes", "Bytes for an id"], rows)


def _stopped_size(database: Path) -> int:
    log = database.with_name(f"{database.name}-wal")
    if log.exists() and log.stat().st_size:
        raise WrongResultError("The write-ahead log is not empty after a clean stop.")
    return database.stat().st_size


async def export(rig: Rig, options: Namespace) -> None:
    messages = options.messages[0]
    agent = rig.agent(True, rig.writer.result_tokens(messages, options.tokens), messages)
    async with rig.serving("export"):
        rig.script(options.forks + 2)
        await agent.take_turns(1)
        await agent.branch(options.forks + 1)  # The first branch is no fork.
    # A new server has no freed memory from the recording, which the export could use unseen.
    async with rig.serving("export") as server:
        process = psutil.Process(server.process.pid)
        with probing(server.address) as waits:
            _reset_peaks(process)
            before, started = _peaks(process), time.perf_counter()
            pieces = await agent.download()
            seconds = time.perf_counter() - started
        growth = [f"{now - then:,.0f}" for now, then in zip(_peaks(process), before, strict=True)]
    ids, megabytes = agent.check(pieces, options.forks), sum(map(len, pieces)) / 1e6
    cells = f"{ids:,}", f"{megabytes:,.1f}", f"{seconds:.2f}", *growth, *health_cells(waits)
    memory = "Serving process's growth, MB", "Worker's growth, MB"
    heading = "An export, and `/health`", "Ids", "MB", "Seconds", *memory, *HEALTH_COLUMNS
    print_table(heading, [[f"{options.forks:,} forks", *cells]])


def _reset_peaks(server: psutil.Process) -> None:
    """Have Linux set the peak memory of the server's processes to what they hold now."""
    for process in server, *server.children(recursive=True):
        Path(f"/proc/{process.pid}/clear_refs").write_text("5")


def _peaks(server: psutil.Process) -> tuple[float, float]:
    """Return the peak megabytes of the serving process, and of the processes below it."""
    below = sum(peak_megabytes(child.pid) for child in server.children())
    return peak_megabytes(server.pid) - below, below
