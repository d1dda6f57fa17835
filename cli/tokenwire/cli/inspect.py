"""`tokenwire inspect` describes a tokenizer."""

import json
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from tokenwire.cli import connection, terminal

_LONGEST_VALUE = 160
_MAX_SHOWN_TOKENS = 20


@connection.with_server_options
def inspect(
    server_options: connection.ServerOptions,
    source: Annotated[str | None, typer.Argument(metavar="SOURCE")] = None,
    flagged: Annotated[
        str | None,
        typer.Option(
            "--tokenizer",
            "-t",
            metavar="SOURCE",
            help="Name the tokenizer with a flag, as the other commands do.",
        ),
    ] = None,
    as_json: terminal.Json = False,
) -> None:
    """Show a tokenizer's pipeline, special tokens and chat features.

    SOURCE is a tokenizer file of any format, a model folder or a Hub id, and is gpt2 by default.
    With --server, SOURCE is the name of a tokenizer that the server holds, and is its first by
    default.
    """
    if source and flagged:
        raise typer.BadParameter("name the tokenizer once, as an argument or with --tokenizer")
    with connection.open_backend(source or flagged, server_options) as backend:
        facts = backend.describe()
    facts["special_tokens"] = dict(sorted(facts["special_tokens"].items(), key=lambda t: t[1]))
    if as_json:
        terminal.print_json(facts)
        return
    for label, lines in _rows(facts).items():
        for index, line in enumerate(lines or ["none"]):
            typer.echo(f"{'' if index else label:16}{terminal.printable(line)}")


def _rows(facts: dict[str, Any]) -> dict[str, list[str]]:
    """Return the lines to show beside each label."""
    special = [f"{id} {token}" for token, id in facts["special_tokens"].items()]
    if len(special) > _MAX_SHOWN_TOKENS:
        special[_MAX_SHOWN_TOKENS:] = [
            f"and {len(special) - _MAX_SHOWN_TOKENS} more, which --json lists"
        ]
    pipeline = facts.get("pipeline", {"model": {"type": facts["model_type"]}})
    why = facts.get("why_not_compiled", "the server's start-up log says why")
    return {
        "name": [facts["name"]],
        "fingerprint": [facts["fingerprint"]],
        "vocabulary": [f"{facts['vocab_size']} tokens"],
        **{name.replace("_", "-"): list(_lines(stage)) for name, stage in pipeline.items()},
        "truncation": list(_lines(facts["truncation"])),
        "padding": list(_lines(facts["padding"])),
        "max length": [str(facts["max_length"] or "none")],
        "chat template": [_chat(facts["chat_features"]) if facts["has_chat_template"] else "no"],
        **{name: [form] for name, form in facts.get("reply_format", {}).items()},
        **({"problems": problems} if (problems := facts.get("chat_problems")) else {}),
        "compiled": ["yes" if facts["compiled"] else f"no: {why}"],
        "eos ids": [" ".join(map(str, facts["eos_ids"])) or "none"],
        "special tokens": special,
    }


def _chat(features: dict[str, bool] | None) -> str:
    """Return the row for a chat template, such as "yes, and shows tools, system"."""
    shown = [name.replace("_", " ") for name, is_shown in (features or {}).items() if is_shown]
    return f"yes, and shows {', '.join(shown)}" if shown else "yes"


def _lines(stage: dict[str, Any] | None) -> Iterator[str]:
    """Yield a line for a pipeline stage, or a line for each member if it is a Sequence."""
    if stage is None:
        return
    settings = {key: value for key, value in stage.items() if value is not None}
    kind = settings.pop("type", "")
    if kind == "Sequence":
        [stages] = settings.values()
        for member in stages:
            yield from _lines(member)
        return
    if kind == "TemplateProcessing":
        settings = {key: _template(settings[key]) for key in ("single", "pair")}
    yield " ".join([kind, *(f"{key}={_brief(value)}" for key, value in settings.items())]).strip()


def _template(pieces: list[dict[str, Any]]) -> str:
    """Return a post-processor's template in its usual notation, such as `[CLS] $A [SEP]`."""
    return " ".join(
        ("$" if kind == "Sequence" else "")
        + piece["id"]
        + (f":{piece['type_id']}" if piece["type_id"] else "")
        for entry in pieces
        for kind, piece in entry.items()
    )


def _brief(value: object) -> str:
    """Return a value as JSON, truncated if it is long."""
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."
