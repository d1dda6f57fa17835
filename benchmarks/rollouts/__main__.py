"""Measures what it costs to record rollouts, and prints Markdown.

A server with one process and one worker stands in front of the scripted engine, on loopback, with
Qwen3's template. Every reply and every rollout is checked, and the first wrong one ends the run.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import uvloop

from benchmarks import material
from benchmarks.frontend.loads import FEW_MESSAGES, MANY_MESSAGES, STREAMS
from benchmarks.frontend.peer import qwen3_model
from benchmarks.rollouts.agents import Writer
from benchmarks.rollouts.costs import costs
from benchmarks.rollouts.processes import engine_process
from benchmarks.rollouts.rig import Rig
from benchmarks.rollouts.tables import export, load, storage
from tokenwire.engine import Tokenizer

_TABLES = {"load": load, "costs": costs, "storage": storage, "export": export}
# For each flag that takes numbers, its default and its meaning.
_SIZES = {
    "--tokens": (50_000, "in a history"),
    "--messages": (
        [FEW_MESSAGES[0], MANY_MESSAGES[0]],
        "in a history, for each shape; the load and the export use the first",
    ),
    "--agents": (200, "in the load"),
    "--turns": (5, "that each agent of the load takes after its first"),
    "--rounds": (3, "for each cost"),
    "--streams": (STREAMS, "for the cost of a token"),
    "--reply-tokens": (400, "of reasoning in each of those streams"),
    "--stored-turns": ([60, 240], "in each rollout whose storage is measured"),
    "--forks": (200, "in the rollout that is exported"),
}


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.rollouts", description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=_TABLES, default=list(_TABLES))
    for flag, (default, meaning) in _SIZES.items():
        nargs, text = "+" if isinstance(default, list) else None, f"{meaning} (default: {default})"
        parser.add_argument(flag, type=count, nargs=nargs, default=default, metavar="N", help=text)
    # The system's temporary folder may be in memory, where a commit costs nothing.
    text = "for the temporary databases (default: .tools)"
    parser.add_argument("--folder", type=Path, default=material.FOLDER.parent, help=text)
    options = parser.parse_args()
    if min(options.messages) < 3:
        parser.error("a history needs at least 3 messages: a question, a call and its result")
    return options


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def main() -> None:
    options = _options()
    material.build()
    prose, code = (
        (material.FOLDER / name).read_text("utf-8") for name in ("English.txt", "code.txt")
    )
    with tempfile.TemporaryDirectory(dir=options.folder) as scratch, engine_process() as engine:
        model = qwen3_model(material.FOLDER / "qwen3", Path(scratch, "model"))
        writer = Writer(Tokenizer.from_pretrained(model), prose, code)
        rig = Rig(model, Path(scratch), engine, writer)
        for table in (_TABLES[name] for name in _TABLES if name in options.tables):
            uvloop.run(table(rig, options))
            sys.stdout.flush()


if __name__ == "__main__":
    main()
