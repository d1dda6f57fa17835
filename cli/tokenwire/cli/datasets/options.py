"""Declares the flags that say how to read a dataset."""

from typing import Annotated, Any

import typer

Jsonl = Annotated[
    bool,
    typer.Option(
        "--jsonl",
        help="Read a dataset's records, from JSON Lines or Parquet. A file may be compressed "
        "with gzip or zstd.",
    ),
]
# This is a list only so that a second --field can be refused. Otherwise it would silently replace
# the first.
Field = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME",
        show_default="text, messages or conversations",
        help="Read each record's text or chat from this key. A dotted name, such as "
        "meta.title, is a nested key.",
    ),
]
Strict = Annotated[
    bool | None,
    typer.Option(
        "--strict/--no-strict",
        show_default="refuse it if a tool, a call or a message is left out",
        help="With --strict, refuse a dataset's chat if the template leaves out any part of "
        "it. With --no-strict, never refuse a chat for that.",
    ),
]
Sanitize = Annotated[
    bool | None,
    typer.Option(
        "--sanitize/--no-sanitize",
        show_default="--sanitize",
        help="Encode control tokens in the messages of a dataset's chats as plain text.",
    ),
]


def fields_of(given: list[str] | None) -> tuple[str, ...]:
    """Return the fields in which to look for a record's text or chat, in order."""
    if given and len(given) > 1:
        raise typer.BadParameter("--field takes one name; run the command once for each field")
    return tuple(given or ("text", "messages", "conversations"))


def chat_options(
    strict: bool | None, sanitize: bool | None, *, reads_records: bool
) -> dict[str, Any]:
    """Return the flags as keywords of `encode_chat`. Only a dataset's records can be chats."""
    for name, value in ("strict", strict), ("sanitize", sanitize):
        if value is not None and not reads_records:
            flag = f"--{name}" if value else f"--no-{name}"
            raise typer.BadParameter(f"{flag} applies only to a dataset's chats; add --jsonl")
    return {"strict": strict, "sanitize_control_tokens": sanitize is not False}
