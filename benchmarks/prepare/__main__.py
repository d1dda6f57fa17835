"""Prints the time and the memory of `tokenwire prepare`, and of the same job written by hand.

python -m benchmarks.prepare
"""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pyarrow
import pyarrow.parquet

from benchmarks import material, texts
from benchmarks.engine.contenders import PEER_FOLDER
from benchmarks.engine.tables import print_table
from tests.serving import TOKENWIRE
from tokenwire import Tokenizer

_MODEL = material.FOLDER / "qwen3"
_MOST_DOCUMENTS, _CHATS, _ROUNDS = 50_000, 5000, 5
# Run by a small process of its own, since a child inherits its parent's peak memory.
_MEASURE = """
import os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3)
sys.exit(status > 0)
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    # Of the largest process.
    megabytes: float

    def cells(self) -> list[str]:
        return [f"{self.seconds:.2f}", f"{self.cpu_seconds:.2f}", f"{self.megabytes:.0f}"]


def _documents() -> Iterator[str]:
    """Yield the benchmark's prose, and then the installed packages' source. None comes twice."""
    sources = sorted(Path(sysconfig.get_path("purelib")).rglob("*.py"))
    seen = set()
    for path in *material.TEXTS, *sources:
        for document in texts.documents(path.read_text("utf-8", "replace")):
            if hash(document) not in seen and "<|" not in document:  # gigatoken would match tokens
                seen.add(hash(document))
                yield document


def _cost(command: list, output: Path) -> Cost:
    environment = os.environ | {
        "PYTHONPATH": PEER_FOLDER if "gigatoken" in command else "",
        "PYTHONDONTWRITEBYTECODE": "",  # An installed package has its bytecode.
        "OPENBLAS_NUM_THREADS": "1",  # as `prepare` sets it for itself
    }
    shutil.rmtree(output, ignore_errors=True)
    output.mkdir()
    start = time.perf_counter()
    said = subprocess.check_output([sys.executable, "-c", _MEASURE, *command], env=environment)
    return Cost(time.perf_counter() - start, *map(float, said.split()))


def _best(commands: dict[str, list], outputs: Path) -> dict[str, Cost]:
    """The commands take turns, so that a slow minute does not fall on one of them."""
    rounds = [
        {name: _cost(command, outputs / name) for name, command in commands.items()}
        for _ in range(_ROUNDS)
    ]
    return {name: Cost(*map(min, *(each[name] for each in rounds))) for name in commands}


def _prepare(source: Path, output: Path) -> list:
    return [TOKENWIRE, "prepare", source, "--output", output, "--tokenizer", _MODEL]


def _beside_scripts(source: Path, scratch: Path) -> dict[str, Cost]:
    eos = str(Tokenizer.from_pretrained(_MODEL).eos_token_id)
    commands = {"prepare": _prepare(source, scratch / "prepare")}
    for engine in "encode_flat", "gigatoken":
        script = [sys.executable, "-m", "benchmarks.prepare.by_hand", engine]
        commands[engine] = [*script, source, scratch / engine / "ids.parquet", _MODEL, eos]
    costs = _best(commands, scratch)
    ours, by_hand, theirs = (pyarrow.parquet.read_table(scratch / name)[0] for name in commands)
    if ours != by_hand:
        raise SystemExit("prepare and encode_flat wrote different ids")
    # Its NFC follows a newer Unicode than the reference's does.
    others = sum(a.values != b.values for a, b in zip(ours, theirs, strict=True))
    print(f"From {source.name}, gigatoken gives other ids for {others} documents")
    return costs


def _write_lines(path: Path, records: list[dict], times: int = 1) -> None:
    lines = [json.dumps(each, ensure_ascii=False) + "\n" for each in records]
    with path.open("w", encoding="utf-8") as file:
        file.writelines(lines * times)


def _chat(document: str) -> dict:
    """Return two rounds, whose six texts are the sixths of a document."""
    step = len(document) // 6 + 1
    pieces, messages = (document[n * step : (n + 1) * step] for n in range(6)), []
    for question, reasoning, answer in zip(pieces, pieces, pieces, strict=True):
        messages.append({"role": "user", "content": question})
        messages.append({"role": "assistant", "reasoning_content": reasoning, "content": answer})
    return {"messages": messages}


def main(scratch: Path) -> None:
    documents = [*islice(_documents(), _MOST_DOCUMENTS)]
    records = [{"text": each} for each in documents]
    print(f"{len(documents):,} documents, {sum(len(d.encode()) for d in documents) / 1e6:.0f} MB")
    _write_lines(scratch / "text.jsonl", records)
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), scratch / "text.parquet")
    rows = [
        [name, job, *cost.cells()]
        for name in ("text.jsonl", "text.parquet")
        for job, cost in _beside_scripts(scratch / name, scratch).items()
    ]
    _write_lines(scratch / "tenfold.jsonl", records, 10)
    _write_lines(scratch / "chats.jsonl", [*map(_chat, documents[:_CHATS])])
    for name in "tenfold.jsonl", "chats.jsonl":
        [cost] = _best({"prepare": _prepare(scratch / name, scratch / "prepare")}, scratch).values()
        rows.append([name, "prepare", *cost.cells()])
    print_table(["Input", "Job", "Seconds", "CPU seconds", "Largest process, MB"], rows)


if __name__ == "__main__":
    material.build()
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
