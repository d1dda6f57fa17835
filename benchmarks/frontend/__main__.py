"""Measures the CPU cost of streamed Chat Completions, beside `vllm-rs serve`.

Both servers stand in front of the same scripted engine, on loopback. Each figure is the CPU time
of a server and its workers, in microseconds: the median of rounds that the servers take in turn.
"""

import argparse
import contextlib
import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import uvloop

from benchmarks import material
from benchmarks.frontend.engine import Engine, scripted
from benchmarks.frontend.loads import (
    FEW_MESSAGES,
    MANY_MESSAGES,
    STREAMS,
    Exchange,
    Load,
    Loads,
    reply_text,
    send,
)
from benchmarks.frontend.peer import qwen3_model, vllm_serving
from benchmarks.usage import cpu_seconds
from tests.serving import Server, serving
from tokenwire.engine import Tokenizer

_ROUNDS, _PACE = 3, 0.02
# For each row: its title, and what makes a round of it.
_ROWS = {
    "token": (f"A streamed token, of {STREAMS} streams", Loads.streams),
    "turn": ("An agent's next turn, 99 messages", lambda loads: loads.turns(*FEW_MESSAGES)),
    "many": ("An agent's next turn, 483 messages", lambda loads: loads.turns(*MANY_MESSAGES)),
    "new": ("A new conversation, 483 messages", Loads.new),
}


def tokenwire(folder: Path, engine: Engine) -> contextlib.AbstractContextManager[Server]:
    upstream = "--upstream", engine.http_url, "--upstream-api", "vllm"
    return serving("--tokenizer", f"m={folder}", *upstream, http=True)


def vllm(folder: Path, engine: Engine) -> contextlib.AbstractContextManager[Server]:
    parsers = "--reasoning-parser", "qwen3", "--tool-call-parser", "hermes"
    return vllm_serving(folder, engine.grpc_url, *parsers)


_CONTENDERS = {"tokenwire": tokenwire, "vllm-rs": vllm}


def run(engine: Engine, server: Server, exchanges: list[Exchange], concurrent: bool) -> float:
    """Return the server's CPU seconds for these exchanges, and check the text of its replies."""
    engine.requests.clear()
    engine.follow([each.reply_ids for each in exchanges])
    before = cpu_seconds(server.process.pid)
    streams = uvloop.run(send(server.address, exchanges, concurrent))
    seconds = cpu_seconds(server.process.pid) - before
    # Concurrent requests reach the engine in any order, so any of them may get any reply.
    if sorted(map(reply_text, streams)) != sorted(each.expected for each in exchanges):
        raise SystemExit(f"{Path(server.process.args[0]).name} returned the wrong text.")
    return seconds


def cost(engine: Engine, server: Server, load: Load) -> tuple[float, float]:
    """Return the microseconds for a token or a turn, and the mean length of the prompts."""
    run(engine, server, load.setup, load.concurrent)
    seconds = run(engine, server, load.measured, load.concurrent)
    tokens = sum(len(each.reply_ids) for each in load.measured)
    prompt = statistics.mean(len(request.prompt) for request in engine.requests)
    return 1e6 * seconds / (tokens if load.concurrent else len(load.measured)), prompt


def row(engine: Engine, servers: list[Server], make: Callable[[], Load]) -> list[str]:
    """Return the prompts' length, each server's median and, for two servers, their ratio."""
    engine.pace, warm_up = _PACE / 10, make()
    for server in servers:
        cost(engine, server, warm_up)
    engine.pace, loads = _PACE, [make() for _ in range(_ROUNDS)]
    rounds = [[cost(engine, server, load) for server in servers] for load in loads]
    medians = [statistics.median(cpu for cpu, _ in each) for each in zip(*rounds, strict=True)]
    prompt = statistics.mean(length for each in rounds for _, length in each)
    ratio = [f"{medians[0] / medians[1]:.2f}"] if len(medians) == 2 else []
    return [f"{prompt:,.0f}", *(f"{each:,.1f}" for each in medians), *ratio]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.frontend", description=__doc__)
    parser.add_argument("--contenders", nargs="+", choices=_CONTENDERS, default=list(_CONTENDERS))
    parser.add_argument("--rows", nargs="+", choices=_ROWS, default=list(_ROWS))
    arguments = parser.parse_args()
    names = [name for name in _CONTENDERS if name in arguments.contenders]
    material.build()
    prose, code = (
        (material.FOLDER / name).read_text("utf-8") for name in ("English.txt", "code.txt")
    )
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        folder = qwen3_model(material.FOLDER / "qwen3", Path(scratch))
        loads = Loads(Tokenizer.from_pretrained(folder), prose, code)
        engine = stack.enter_context(scripted())
        servers = [stack.enter_context(_CONTENDERS[name](folder, engine)) for name in names]
        columns = ["Prompt tokens", *names, *(["Ratio"] if len(names) == 2 else [])]
        print(f"| CPU, µs | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
        for title, make in (_ROWS[name] for name in _ROWS if name in arguments.rows):
            cells = row(engine, servers, partial(make, loads))
            print(f"| {title} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
