"""`tokenwire count`."""

from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import typer

from tokenwire.cli import connection, terminal
from tokenwire.cli.backend import Backend
from tokenwire.engine import InputError
from tokenwire.engine.unstable import usable_cores


@connection.with_options
def count(
    where: connection.Connection,
    files: Annotated[
        list[str] | None, typer.Argument(help="UTF-8 files. Without any, or for -, standard input.")
    ] = None,
    source: connection.Source = None,
    special_tokens: Annotated[
        bool, typer.Option(help="Count the post-processor's tokens, such as BOS.")
    ] = True,
    as_json: terminal.Json = False,
) -> None:
    """Count the tokens of each file. One that cannot be read does not stop the others."""
    names = files or [terminal.STDIN]
    with connection.opened(source, where) as backend:
        counts = _count_all(backend, names, special_tokens)
    total = sum(tokens for _, tokens in counts)
    if as_json:
        rows = [{"file": name, "tokens": tokens} for name, tokens in counts]
        terminal.print_json({"files": rows, "total": total})
    else:
        for name, tokens in [*counts, ("total", total)] if len(names) > 1 else counts:
            label = f" {terminal.printable(name)}" if files else ""
            typer.echo(f"{tokens:{len(str(total))}}{label}")
    if len(counts) < len(names):
        raise typer.Exit(1)


def _count_all(backend: Backend, names: list[str], special: bool) -> list[tuple[str, int]]:
    def count_one(name: str) -> int:
        return backend.count(terminal.read_text(name), special)

    # Threads are enough: neither the kernel nor a call to a server holds the GIL.
    pool = ThreadPoolExecutor(usable_cores())
    counts = []
    try:
        for name, future in [(name, pool.submit(count_one, name)) for name in names]:
            try:
                counts.append((name, future.result()))
            except InputError as error:
                terminal.print_error(error)
    finally:
        pool.shutdown(cancel_futures=True)
    return counts
