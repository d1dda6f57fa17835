"""Each way to install gives a working server, away from the checkout."""

import re
import subprocess
import sys
from unittest.mock import patch

import pytest

from tests.integration.checkout import ROOT, copy_of_checkout
from tests.serving import serving
from tokenwire.client import Client


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return copy_of_checkout(tmp_path_factory.mktemp("source"))


def install_and_serve(requirement, folder):
    """Whether the installed server is on the compiled path, and what it logged."""
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    pip = [folder / "venv/bin/pip", "install", "--quiet", "--constraint", ROOT / "constraints.txt"]
    subprocess.run([*pip, requirement], check=True)
    with (
        patch("tests.serving.TOKENWIRE", folder / "venv/bin/tokenwire"),
        serving(log=folder / "log") as server,
        Client(server.address) as client,
    ):
        texts = ["Hello 🍵 world. " * 2000] * 8  # enough to reach a worker
        assert client.decode_batch(e.ids for e in client.encode_batch(texts)) == texts
        assert list(client.stream_text([15496, 995])) == ["Hello", " world"]
        return client.get_tokenizer().compiled, (folder / "log").read_text()


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.delenv("TOKENWIRE_PURE_PYTHON", raising=False)


@pytest.fixture(scope="module")
def dist(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    # With neither --sdist nor --wheel, `build` makes the wheel from the sdist.
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, source], check=True)
    return folder


def test_a_wheel_built_from_the_sdist_serves_on_the_compiled_path(dist, tmp_path):
    (wheel,) = dist.glob("*-cp311-abi3-*.whl")
    compiled, log = install_and_serve(wheel, tmp_path)
    assert compiled, log
    # Plain JSON Lines need no extra, and `prepare` says which one it needs.
    program, record = tmp_path / "venv/bin/tokenwire", b'{"text": "Tea"}'
    assert b"total   1" in subprocess.check_output([program, "count", "--jsonl"], input=record)
    done = subprocess.run([program, "prepare", "a", "-o", "b", "-t", "c"], capture_output=True)
    assert b"tokenwire[data]" in done.stderr


@pytest.fixture(scope="module")
def git_url(source):
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=Snapshot"]):
        subprocess.run([*git, *command], check=True)
    return f"git+{source.as_uri()}"


def test_a_git_url_serves_on_the_compiled_path(git_url, tmp_path):
    compiled, log = install_and_serve(git_url, tmp_path)
    assert compiled, log


@pytest.mark.parametrize("is_alone", [True, False], ids=["alone", "beside others"])
def test_the_client_installs_with_no_compiler(source, git_url, tmp_path, monkeypatch, is_alone):
    monkeypatch.setenv("CC", str(tmp_path / "no-such-compiler"))
    others = ["transformers==4.57.1", "tritonclient[grpc]"]
    wanted = [f"{git_url}#subdirectory=client"] if is_alone else [source / "client", *others]
    subprocess.run([sys.executable, "-m", "venv", "venv"], check=True)
    subprocess.run(["venv/bin/pip", "install", "--quiet", *wanted], check=True)
    subprocess.run(["venv/bin/pip", "check"], check=True)
    imports = "" if is_alone else "import transformers, tritonclient.grpc; "
    with serving() as server:
        use = f"from tokenwire import Client; print(Client('{server.address}').encode('a').ids)"
        assert subprocess.check_output(["venv/bin/python", "-c", imports + use]) == b"[64]\n"
    if is_alone:
        listed = subprocess.check_output(["venv/bin/pip", "freeze"], text=True)
        names = set(re.findall(r"(?m)^[\w-]+", listed)) - {"typing_extensions"}
        assert names == {"grpcio", "protobuf", "tokenwire-client"}
        for words in ["-c", "from tokenwire import Tokenizer"], ["-m", "tokenwire"]:
            done = subprocess.run(["venv/bin/python", *words], capture_output=True)
            assert b"only tokenwire-client is installed" in done.stderr


def test_with_no_compiler_it_serves_and_says_that_it_is_slow(dist, tmp_path, monkeypatch):
    monkeypatch.setenv("CC", str(tmp_path / "no-such-compiler"))
    monkeypatch.setenv("PIP_CACHE_DIR", str(tmp_path / "cache"))  # no wheel from an earlier build
    (sdist,) = dist.glob("*.tar.gz")
    compiled, log = install_and_serve(sdist, tmp_path)
    assert not compiled
    assert "slow path" in log
