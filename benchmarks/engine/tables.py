"""Printing figures as Markdown."""

from collections.abc import Iterable


def print_table(heading: Iterable[str], rows: Iterable[Iterable[str]]) -> None:
    heading = list(heading)
    for cells in [], heading, ["---", *["--:"] * (len(heading) - 1)], *rows:
        print(f"| {' | '.join(cells)} |" if cells else "")
