"""Lays out a command's `--help` page.

Typer's own page shows Python's type names and truncates long flags in a narrow terminal. Ours gives
each flag a line to itself, with its description below:

    --overlap N
        Repeat up to N tokens from the end of the previous chunk.
        [default: 0]

Every flag that takes a value needs a `metavar`. A command's docstring describes its arguments.
"""

import inspect
import textwrap
from collections.abc import Iterator
from typing import Any

from typer.core import TyperCommand


# Contexts, formatters and parameters are typed `Any`, as their classes vary with typer's version.
class Command(TyperCommand):
    """A subcommand whose help page lists its flags in groups, by their `rich_help_panel`."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Return the words after the command's name in its usage line: `[OPTIONS] [FILE]...`."""
        return ["[OPTIONS]", *(_usage_of(each) for each in self.params if not _is_flag(each))]

    def format_help(self, ctx: Any, formatter: Any) -> None:
        """Write the usage line, the command's docstring and then each group of flags."""
        self.format_usage(ctx, formatter)
        lines = []
        for paragraph in inspect.cleandoc(self.help or "").split("\n\n"):
            lines += ["", *_wrapped(paragraph, formatter.width, indent=2)]
        groups: dict[str, list[Any]] = {}
        for flag in filter(_is_flag, self.get_params(ctx)):
            groups.setdefault(getattr(flag, "rich_help_panel", None) or "Options", []).append(flag)
        for title, flags in groups.items():
            lines += ["", f"{title}:"]
            for flag in flags:
                lines += _entry_of(flag, formatter.width)
        formatter.write("".join(f"{line}\n" for line in lines))


def _is_flag(parameter: Any) -> bool:
    return bool(parameter.param_type_name == "option")


def _usage_of(argument: Any) -> str:
    name = argument.metavar if argument.required else f"[{argument.metavar}]"
    return f"{name}{'' if argument.nargs == 1 else '...'}"


def _entry_of(flag: Any, width: int) -> Iterator[str]:
    names = ", ".join([*sorted(flag.opts, key=len), *flag.secondary_opts])
    yield f"  {names}" if flag.is_flag else f"  {names} {flag.metavar}"
    yield from _wrapped(flag.help, width, indent=6)
    notes = ["required"] if flag.required else []
    if isinstance(flag.show_default, str):
        notes.append(f"default: {flag.show_default}")
    elif not (flag.is_flag or flag.required or flag.default is None):
        notes.append(f"default: {flag.default}")
    if variables := flag.envvar:
        notes.append(
            f"env var: {variables if isinstance(variables, str) else ', '.join(variables)}"
        )
    for note in notes:
        yield from _wrapped(f"[{note}]", width, indent=6)


def _wrapped(text: str, width: int, indent: int) -> list[str]:
    """Wrap a paragraph only at spaces, so that no flag in it is split over two lines."""
    lines = textwrap.wrap(text, width - indent, break_long_words=False, break_on_hyphens=False)
    return [" " * indent + line for line in lines]
