"""What someone types before reading the manual."""

import subprocess
import sys
from importlib.metadata import version

import pytest

import tokenwire as package
from tests.hub import tokenizer_file
from tests.serving import serving
from tokenwire import client, engine


def test_the_package_has_the_main_names():
    assert (package.Tokenizer, package.Client) == (engine.Tokenizer, client.Client)
    assert all(hasattr(package, name) and name in dir(package) for name in package.__all__)
    assert package.__version__ == version("tokenwire")
    assert not hasattr(package, "Tokeniser")


def test_python_m_and_h_give_the_help(tokenwire):
    shown = subprocess.check_output([sys.executable, "-m", "tokenwire", "serve", "-h"], text=True)
    assert "Usage: tokenwire serve" in shown and shown == tokenwire("serve", "--help").stdout


def test_inspect_takes_the_flag_of_the_other_commands(tokenwire):
    assert "WordPiece" in tokenwire("inspect", "-t", tokenizer_file("bert")).stdout
    assert "once" in tokenwire("inspect", "a", "-t", "b", status=2).stderr


def test_encode_warns_if_its_text_names_a_file(tokenwire, tmp_path):
    (tmp_path / "Hello").write_text("tea")
    done = tokenwire("encode", "Hello")
    assert done.stdout == "15496\n" and "not the file" in done.stderr
    assert tokenwire("encode", "tea " * 5000).stderr == ""


@pytest.mark.parametrize(
    "flags", [[], pytest.param(["--tokenizer", "b=canine:hashed"], marks=pytest.mark.sweep)]
)
def test_serve_takes_a_model_in_place_of_the_variables(flags):
    variables = {"TOKENWIRE_TOKENIZER": "other=canine:codepoint"}
    with (
        serving(f"a={tokenizer_file('bert')}", *flags, env=variables) as server,
        package.Client(server.address) as asking,
    ):
        assert [each.name for each in asking.list_tokenizers()] == ["a", "b"][: 1 + bool(flags)]
