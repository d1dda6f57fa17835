"""Every help page is plain words, and shows each flag whole even in a narrow terminal."""

import re

import pytest
import typer
from typer.testing import CliRunner

from tokenwire.cli import app

COMMANDS = typer.main.get_command(app).commands
TYPE_NAME = re.compile(r"<(bool|str|int|float|path|list)|\b(INTEGER|FLOAT|RANGE|None)\b")


def page(*command, columns=80):
    done = CliRunner().invoke(app, [*command, "--help"], terminal_width=columns)
    assert done.exit_code == 0, done.output
    return done.output


@pytest.mark.parametrize("columns", [60, 80])
@pytest.mark.parametrize("name", COMMANDS)
def test_a_page_fits_and_shows_every_flag_whole(name, columns):
    shown = page(name, columns=columns)
    assert max(map(len, shown.splitlines())) <= columns
    assert not TYPE_NAME.search(shown) and "…" not in shown
    assert not re.search(r"\w-\n", shown)
    words = set(re.split(r"[\s,]+", shown))
    for flag in COMMANDS[name].params:
        if flag.param_type_name == "option":
            assert {*flag.opts, *flag.secondary_opts} <= words
            assert re.fullmatch(r"[A-Z].*\.", flag.help), flag.name
        else:
            assert flag.metavar in COMMANDS[name].help


def test_the_first_page_has_the_whole_summary_of_each_command():
    shown = page(columns=78)
    assert not TYPE_NAME.search(shown)
    for command in COMMANDS.values():
        assert command.help.splitlines()[0] in shown


def test_serve_shows_defaults_as_a_user_writes_them():
    shown = " ".join(page("serve").split())
    assert "[default: 32MiB] [env var: TOKENWIRE_MAX_REQUEST_BYTES]" in shown
    assert "[default: text] [env var: TOKENWIRE_LOG_FORMAT]" in shown
