"""`tokenwire health` prints the server's status, and exits with 0 only for SERVING."""

import subprocess

from tests.server.support import byte_model
from tests.serving import TOKENWIRE, free_address, is_serving, serving, until


def health(address):
    command = [TOKENWIRE, "health", "--server", address]
    done = subprocess.run(command, capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr


async def test_a_server_is_serving_until_it_is_told_to_stop(tmp_path, monkeypatch):
    flags = "--tokenizer", byte_model(tmp_path), "--drain-delay", 600
    with serving(*flags, env={"TOKENWIRE_TOKEN": "sesame"}) as server:
        monkeypatch.setenv("TOKENWIRE_TOKEN", "not\na token")
        assert health(server.address) == (0, "SERVING\n", "")
        server.process.terminate()
        await until(lambda: not is_serving(server.address))
        assert health(server.address) == (1, "NOT_SERVING\n", "")
        server.process.kill()
        server.process.wait()


def test_no_server_is_an_error_with_the_address_and_the_status():
    status, output, error = health(address := free_address())
    assert (status, output) == (1, "")
    assert error.startswith(f"tokenwire: {address}: UNAVAILABLE: ")
