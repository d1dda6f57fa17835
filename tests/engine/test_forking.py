"""A tokenizer works in a child that was forked at any moment, as a data loader's are."""

import subprocess
import sys
from pathlib import Path

from tests.hub import tokenizer_file

# In a process of its own, so that the first chat's imports are still to come.
PROGRAM = """
import itertools, os, signal, sys, threading, time
from tokenwire.engine import Tokenizer

TEMPLATE = "{% for m in messages %}{{ m.content }}{% endfor %}"
tokenizer, numbers = Tokenizer.load(sys.argv[1]), itertools.count()

def use(n):
    text = f"Tea {n} is ready 🍵"
    assert tokenizer.encode(text).offsets[0] == (0, 3)
    stream = tokenizer.decode_stream(stop_strings=[f"stop {n}"])
    assert stream.step(tokenizer.encode_ids(text)) == text
    assert len(tokenizer.encode_batch([text * 500] * 12, threads=2)) == 12
    assert tokenizer.chunk(text, 100)[0].end == len(text)

def chat(n):
    small = Tokenizer.load("canine:codepoint", chat_template=TEMPLATE + str(n))
    assert small.render_chat([{"role": "user", "content": "a"}]).text == f"a{n}"

def for_ever(work):
    for n in numbers:
        work(n)

sys.setswitchinterval(1e-5)
for work in use, use, chat:
    threading.Thread(target=for_ever, args=[work], daemon=True).start()
statuses = []
for n in range(12):
    time.sleep(0.01)
    if not (child := os.fork()):
        signal.alarm(60)
        use(-n), chat(-n)
        os._exit(0)
    statuses.append(child)
print([os.waitpid(child, 0)[1] for child in statuses], flush=True)
os._exit(0)
"""


def test_children_forked_beside_busy_threads_all_work():
    command = [sys.executable, "-W", "ignore", "-c", PROGRAM, tokenizer_file("gpt2")]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert (done.stdout, done.stderr) == (f"{[0] * 12}\n", "")


def test_the_engine_has_no_lock_but_those_that_a_fork_waits_for():
    sources = (Path(__file__).parents[2] / "engine").rglob("*.py")
    texts = {path.name: path.read_text("utf-8") for path in sources}
    lines = ((name, line) for name, text in texts.items() for line in text.splitlines())
    locking = {
        n
        for n, line in lines
        if "Lock(" in line or {"functools", "cached_property"} <= {*line.split()}
    }
    assert locking == {"_forking.py"}
