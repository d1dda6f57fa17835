"""The flags that say how to read a dataset."""

from typing import Annotated, Any

import typer

Jsonl = Annotated[
    bool, typer.Option("--jsonl", help="Read records: JSON Lines, perhaps compressed, or Parquet.")
]
# It is a list only so that a second one can be refused, where it would replace the first.
Field = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME",
        help="The key of each record's text or chat, which may be dotted, as in meta.title.",
        show_default="text, messages or conversations",
    ),
]
Strict = Annotated[
    bool | None,
    typer.Option(
        "--strict/--no-strict",
        help="Refuse a chat if its template leaves out anything, or never refuse one for that.",
        show_default="refuse if it leaves out a tool, a call or a message",
    ),
]
Sanitize = Annotated[
    bool | None,
    typer.Option(
        "--sanitize/--no-sanitize", help="Encode control tokens in a chat's text as plain text."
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
