"""Times encoding beside its peers, prints tables, and draws a chart.

Each figure is the best of four fresh processes. A peer counts only where it loads the file and
gives the ids of tokenizers 0.23.3.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from benchmarks import material
from benchmarks.engine import chart, trial
from benchmarks.engine.contenders import ALL, OURS, OURS_ALIGNED, REFERENCE, fastest_peer
from benchmarks.engine.tables import print_table

_ROUNDS = 4
_CHARTED_TEXTS = 3
_Trials = dict[str, list[trial.Trial]]


def _trials(tokenizer: Path, files: list[Path]) -> _Trials:
    """The engines take turns, so that a slow spell of the machine falls on them all."""
    trials: _Trials = {engine: [] for engine in ALL}
    for _ in range(_ROUNDS):
        for engine in list(trials):
            if result := trial.in_fresh_process(trial.measure, engine, tokenizer, files):
                trials[engine].append(result)
            else:
                del trials[engine]
    return trials


def _speeds(trials: _Trials, of: Callable[[trial.Trial], trial.Pass]) -> dict[str, float]:
    right = of(trials[REFERENCE][0]).digest
    return {
        engine: max(of(each).speed for each in results)
        for engine, results in trials.items()
        if all(of(each).digest == right for each in results)
    }


def _lead(speeds: dict[str, float]) -> str:
    return f"{speeds[OURS]:.0f} ({speeds[OURS] / speeds[fastest_peer(speeds)]:.1f})"


def _details(trials: _Trials) -> list[str]:
    first = _speeds(trials, lambda t: t.passes[0])
    loads = (min(trials[engine]) for engine in (OURS, REFERENCE))
    return [
        f"{first[OURS_ALIGNED]:.0f}, {first[REFERENCE]:.1f}",
        *(f"{best.load_seconds:.2f} s, {best.megabytes_held:.0f} MB" for best in loads),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.engine", description=__doc__)
    parser.add_argument("text", nargs="*", type=Path, default=material.TEXTS)
    parser.add_argument("--tokenizer", action="append", type=Path, help="a tokenizer.json")
    parser.add_argument("--chart", type=Path, default=Path("build/speed.svg"))
    arguments = parser.parse_args()
    if arguments.text is material.TEXTS or not arguments.tokenizer:
        material.build()

    by_text: dict[str, dict[str, dict[str, float]]] = defaultdict(dict)
    leads, details = [], []
    for path in arguments.tokenizer or material.TOKENIZERS:
        trials = _trials(path, arguments.text)
        row = [_speeds(trials, lambda t, n=n: t.passes[n]) for n in range(len(arguments.text))]
        for file, speeds in zip(arguments.text[:_CHARTED_TEXTS], row, strict=False):
            by_text[file.stem][path.stem] = speeds
        peers = ", ".join(sorted(set(map(fastest_peer, row))))
        leads.append([path.stem, *map(_lead, row), peers])
        details.append([path.stem, *_details(trials)])

    print_table(["Tokenizer", *(file.stem for file in arguments.text), "Fastest peers"], leads)
    heading = "With offsets: ours, theirs", "Our load", "Their load"
    print_table(["Tokenizer", *heading], details)
    arguments.chart.parent.mkdir(parents=True, exist_ok=True)
    arguments.chart.write_text(chart.draw(by_text))
    print(f"\nThe chart is in {arguments.chart}")


if __name__ == "__main__":
    main()
