import subprocess

from tests.integration.checkout import copy_of_checkout
from tests.serving import serving
from tokenwire.client import Client


def test_the_go_example_encodes_and_streams(tmp_path):
    example = copy_of_checkout(tmp_path) / "examples/go"
    subprocess.run(["buf", "generate"], cwd=example, check=True)
    with serving() as server, Client(server.address) as client:
        command = ["go", "run", ".", "-server", server.address]
        output = subprocess.check_output(command, cwd=example, encoding="utf-8")
        ids = client.encode("Tea is ready 🍵 END of text").ids
    assert output.splitlines() == [
        f"[{' '.join(map(str, ids))}]",
        '"Tea" " is" " ready" "" "" " 🍵" "" FINISH_REASON_STOP_STRING',
    ]
