"""Times decoding beside the peers, in CPU nanoseconds a token, and prints a table.

Each figure is the best of three fresh processes, which each decode the ids once. A peer counts only
where it gives the text of tokenizers 0.23.3. No peer's stream has stop strings, so ours with stop
strings is set beside theirs without.
"""

import argparse
import time
from pathlib import Path

from benchmarks import texts
from benchmarks.engine import contenders, trial
from benchmarks.engine.contenders import OURS, PEERS, REFERENCE
from benchmarks.engine.tables import print_table

_ROUNDS = 3
_WHOLE, _STREAM, _STOPS = "A whole sequence", "A stream", "A stream with stop strings"
# One document in so many is decoded.
_SAMPLING = 4
# A stream that has not been closed may still hold a few characters.
_MOST_HELD = 16


def _measure(engine: str, tokenizer: Path, work: str, rows, expected) -> float | None:
    loaded = contenders.loader(engine)(str(tokenizer))

    def streamed(number: int, ids: list[int]) -> str:
        stops = texts.stop_strings(number) if work == _STOPS else []
        return "".join(filter(None, map(loaded.stream(*stops), ids)))

    # A peer may import a module at its first call.
    loaded.decode(rows[0][:2])
    start = time.process_time()
    if work == _WHOLE:
        decoded = list(map(loaded.decode, rows))
    else:
        decoded = list(map(streamed, range(len(rows)), rows))
    seconds = time.process_time() - start
    held = 0 if work == _WHOLE else _MOST_HELD
    for text, right in zip(decoded, expected, strict=True):
        if not right.startswith(text) or len(right) - len(text) > held:
            return None
    return seconds / sum(map(len, rows)) * 1e9


def _may_be_fastest(costs: dict[tuple[str, str], list[float]], engine: str, work: str) -> bool:
    """A peer that takes twice as long as another is not worth more rounds."""
    peers = [min(each) for key, each in costs.items() if key[0] != OURS and key[1] == work]
    return engine == OURS or min(costs[engine, work]) < 2 * min(peers)


def _row(tokenizer: Path, documents: list[str]) -> list[str]:
    reference = contenders.loader(REFERENCE)(str(tokenizer))
    rows = list(map(reference.ids, documents))
    expected = list(map(reference.decode, rows))
    trials = [(engine, work) for engine in (OURS, REFERENCE, *PEERS) for work in (_WHOLE, _STREAM)]
    costs = {each: [] for each in (*trials, (OURS, _STOPS))}
    for _ in range(_ROUNDS):
        for engine, work in list(costs):
            if cost := trial.in_fresh_process(_measure, engine, tokenizer, work, rows, expected):
                costs[engine, work].append(cost)
            else:
                del costs[engine, work]
        costs = {each: costs[each] for each in costs if _may_be_fastest(costs, *each)}

    cells, peers = [tokenizer.stem], []
    for ours, theirs in (_WHOLE, _WHOLE), (_STREAM, _STREAM), (_STOPS, _STREAM):
        others = (engine for engine, work in costs if work == theirs and engine != OURS)
        peer = min(others, key=lambda engine, work=theirs: min(costs[engine, work]))
        cost = min(costs[OURS, ours])
        cells.append(f"{cost:.0f} ({min(costs[peer, theirs]) / cost:.1f})")
        peers.append(peer)
    return [*cells, ", ".join(dict.fromkeys(peers))]


def main() -> None:
    # Each fresh process imports this module, and must not get the reference along with it.
    from benchmarks import material

    prog = "python -m benchmarks.engine.decoding"
    parser = argparse.ArgumentParser(prog=prog, description=__doc__)
    parser.add_argument("text", nargs="*", type=Path, default=material.TEXTS)
    parser.add_argument("--tokenizer", action="append", type=Path, help="a tokenizer.json")
    arguments = parser.parse_args()
    if arguments.text is material.TEXTS or not arguments.tokenizer:
        material.build()
    books = (texts.documents(texts.read(file))[::_SAMPLING] for file in arguments.text)
    documents = [document for book in books for document in book]
    rows = (_row(path, documents) for path in arguments.tokenizer or material.TOKENIZERS)
    print_table(["Tokenizer", _WHOLE, _STREAM, _STOPS, "Fastest peers"], rows)


if __name__ == "__main__":
    main()
