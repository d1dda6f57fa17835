"""`tokenwire prepare`: bad input, and running it again."""

import fcntl
import json
import os
import resource
import signal
import subprocess
import time

import pyarrow
import pyarrow.parquet
import pytest

from tests.cli.datasets import rows_in, write
from tests.server.support import END, byte_model
from tests.serving import TOKENWIRE
from tests.sweeps import sampled

CHAT = {"messages": [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "yo"}]}
X = {"text": "x", "title": "y"}
X_ROW = {"input_ids": [*b"x", END]}


@pytest.fixture
def prepare(tokenwire, tmp_path):
    byte_model(tmp_path / "model")
    return lambda *words, **more: tokenwire("prepare", "-o", "out", "-t", "model", *words, **more)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def stamps(folder):
    return {(path, path.stat().st_ino, path.stat().st_mtime_ns) for path in folder.glob("[!._]*")}


@pytest.mark.parametrize(
    ("line", "cause"),
    sampled(
        [
            ('{"text": "x"}{"text": "x"}', "not JSON: Extra data"),
            ('{"text": "x', "not JSON"),
            ('{"text": "\udcff"}', "UTF-8"),
            ('{"text": "x", "id": "\udcff"}', "UTF-8"),
            ('{"text": "\\udc00"}', "surrogate"),
            ('{"text": null}', "no value for 'text'"),
            ('{"text": 7}', "neither text nor"),
            ("null", "not a JSON object"),
            (json.dumps(CHAT), "put a chat first"),
        ],
        every=5,
    ),
)
def test_a_bad_line_is_named_each_time_and_the_rest_go_on(prepare, tmp_path, out, line, cause):
    write(tmp_path / "a.jsonl", [*[X] * 120, line, X])
    first, again = prepare("a.jsonl", status=1), prepare("a.jsonl", status=1)
    assert first.stderr.startswith("tokenwire: a.jsonl, line 121: ") and cause in first.stderr
    assert (again.stderr, again.stdout) == (first.stderr, first.stdout)
    assert rows_in(out) == [[X_ROW] * 121]


def test_a_row_that_is_not_utf8_is_named(prepare, tmp_path, out):
    texts = pyarrow.array([b"x", b"\xf0\x9f", b"x"]).view(pyarrow.string())
    pyarrow.parquet.write_table(pyarrow.table({"text": texts}), tmp_path / "a.parquet")
    assert "a.parquet, row 2: " in prepare("a.parquet", status=1).stderr
    assert rows_in(out) == [[X_ROW] * 2]


@pytest.mark.parametrize("name", sampled(["a.jsonl.gz", "a.jsonl.zst", "a.parquet"], every=3))
def test_a_truncated_file_gets_no_shard_until_it_is_mended(prepare, tmp_path, out, name):
    whole = write(tmp_path / name, [X | {"id": n} for n in range(400)]).read_bytes()
    (tmp_path / name).write_bytes(whole[:-30])
    write(tmp_path / "b.jsonl", [X])
    assert f"{name}: cannot read it" in prepare(name, "b.jsonl", status=1).stderr
    assert rows_in(out) == [[X_ROW]] and not [*out.glob(".*")]
    (tmp_path / name).write_bytes(whole)
    prepare(name, "b.jsonl")
    assert rows_in(out) == [[X_ROW] * 400, [X_ROW]]


@pytest.mark.parametrize("name", sampled(["a.jsonl", "a.parquet"], every=2))
def test_a_wrong_field_is_one_message_and_can_be_corrected(prepare, tmp_path, out, name):
    write(tmp_path / name, [X] * 50)
    done = prepare(name, "--field", "flavour", status=1)
    said = done.stderr
    assert name == "a.parquet" or done.stdout.endswith(" 50 bad records\n")
    assert "'flavour'" in said and "'text', 'title'" in said
    prepare(name)
    assert rows_in(out) == [[X_ROW] * 50]


@pytest.mark.parametrize(
    ("words", "cause"),
    sampled(
        [
            (["chat.jsonl", "--format", "megatron"], "no place for a chat's labels"),
            (["chat.jsonl", "-t", "openai-community/gpt2"], "no chat template"),
            (["text.jsonl", "-t", "google-bert/bert-base-uncased"], "no eos_token"),
            (["text.jsonl", "gone.jsonl"], "gone.jsonl does not exist"),
            (["both.jsonl"], "choose with --field"),
            (["text.jsonl", "-o", "text.jsonl"], "--output takes a folder"),
            (["model"], "model has no .parquet or .jsonl file"),
            (["text.jsonl", "-o", "model"], "files that prepare did not make"),
        ],
        every=3,
    ),
)
def test_what_would_fail_for_every_record_is_refused_at_once(prepare, tmp_path, out, words, cause):
    write(tmp_path / "chat.jsonl", [CHAT] * 3)
    write(tmp_path / "text.jsonl", [X] * 3)
    write(tmp_path / "both.jsonl", [X, X | CHAT])
    assert cause in prepare(*words, status=1).stderr
    assert not out.exists()


@pytest.mark.parametrize(
    ("words", "cause"),
    sampled(
        [
            (["--field", "title"], "--field"),
            (["--format", "megatron"], "--format"),
            (["-t", "openai-community/gpt2"], "--tokenizer"),
            (["a.jsonl"], "list of inputs"),
        ],
        every=5,
    ),
)
def test_other_options_never_mix_with_finished_shards(prepare, tmp_path, out, words, cause):
    prepare(write(tmp_path / "a.jsonl", [X]))
    before = stamps(out)
    assert f"another {cause}" in prepare("a.jsonl", *words, status=1).stderr
    assert stamps(out) == before


@pytest.mark.sweep
def test_other_template_variables_never_mix_with_finished_shards(prepare, tmp_path, out):
    words = write(tmp_path / "a.jsonl", [CHAT]), "-t", "HuggingFaceTB/SmolLM2-135M-Instruct"
    prepare(*words)
    before = stamps(out)
    refused = prepare(*words, "--template-kwargs", '{"a": 1}', status=1)
    assert "another --template-kwargs" in refused.stderr
    assert stamps(out) == before


def test_an_input_counts_as_changed_only_if_its_bytes_are(prepare, tmp_path, out):
    prepare(source := write(tmp_path / "a.jsonl", [{"text": "y"}]))
    before, status = stamps(out), source.stat()
    source.touch()
    prepare(source)
    write(source, [{"text": "x"}])
    os.utime(source, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert "has changed" in prepare(source, status=1).stderr
    assert stamps(out) == before
    (out / "00000-a.parquet").unlink()
    prepare(source)
    assert rows_in(out) == [[X_ROW]]


@pytest.mark.sweep
def test_a_run_that_was_killed_between_two_renames_is_completed(prepare, tmp_path, out):
    prepare(write(tmp_path / "a.jsonl", [X]), "--format", "megatron")
    before = stamps(out)
    (out / "00000-a.idx").rename(out / ".00000-a.idx.part")
    prepare("a.jsonl", "--format", "megatron")
    assert stamps(out) == before


@pytest.mark.sweep
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_an_interrupted_run_resumes(prepare, tmp_path, out, how):
    write(tmp_path / "in/a.jsonl", [X])
    write(tmp_path / "in/b.jsonl", [X, ""] * 400_000)
    line = [TOKENWIRE, "prepare", "in", "-o", "out", "-t", "model"]
    with subprocess.Popen(line, cwd=tmp_path, process_group=0, stderr=subprocess.PIPE) as process:
        while not stamps(out) and process.poll() is None:
            time.sleep(0.005)
        os.killpg(process.pid, how)
        assert b"Traceback" not in process.stderr.read()
    finished = stamps(out)
    assert len(finished) == 1
    prepare("in")
    assert finished < stamps(out) and rows_in(out) == [[X_ROW], [X_ROW] * 400_000]


@pytest.mark.sweep
def test_a_full_disk_leaves_no_shard(prepare, tmp_path, out):
    write(tmp_path / "a.jsonl", [{"text": os.urandom(9000).hex()}])
    done = subprocess.run(
        [TOKENWIRE, "prepare", "a.jsonl", "-o", "out", "-t", "model"],
        cwd=tmp_path,
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
    )
    assert (done.returncode, done.stderr.count(b"\n")) == (1, 1) and not stamps(out)
    prepare("a.jsonl")
    assert len(stamps(out)) == 1


@pytest.mark.sweep
def test_a_second_run_at_the_same_time_is_refused(prepare, tmp_path, out):
    out.mkdir()
    with (out / "_prepare.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "another prepare" in prepare(write(tmp_path / "a.jsonl", [X]), status=1).stderr


@pytest.mark.sweep
def test_an_output_within_the_input_is_no_input(prepare, tmp_path):
    write(tmp_path / "in/a.jsonl", [X])
    (tmp_path / "in/loop").symlink_to(tmp_path / "in")
    (tmp_path / "in/README.md").touch()
    for _ in range(2):
        assert "ignoring in/README.md" in prepare("in", "-o", "in/out").stderr
    assert rows_in(tmp_path / "in/out") == [[X_ROW]]


@pytest.mark.parametrize(
    "deleted", sampled(["00000-a.bin", "00000-a.idx", "_00000-a.done"], every=3)
)
def test_a_shard_that_is_made_again_keeps_no_old_file(prepare, tmp_path, out, deleted):
    prepare(write(tmp_path / "a.jsonl", [X]), "--format", "megatron")
    (out / deleted).unlink()
    prepare(write(tmp_path / "a.jsonl", [X, X]), "--format", "megatron")
    assert [path.stat().st_size for path in sorted(out.glob("[!_]*"))] == [2 * 4, 42 + 2 * 20]


def test_a_foreign_file_is_refused_on_resuming_too(prepare, tmp_path, out):
    prepare(write(tmp_path / "a.jsonl", [X]))
    write(out / "00001-b.parquet", [X_ROW])
    assert "such as 00001-b.parquet" in prepare("a.jsonl", status=1).stderr


@pytest.mark.parametrize(
    ("old", "new"), sampled([(b"steep", b"stamp"), (b"text", b"t\xffxt")], every=2)
)
def test_a_damaged_page_or_footer_is_named(prepare, tmp_path, out, old, new):
    table, path = pyarrow.table({"text": ["steep"]}), tmp_path / "a.parquet"
    pyarrow.parquet.write_table(
        table, path, compression="none", write_page_checksum=True, store_schema=False
    )
    path.write_bytes(path.read_bytes().replace(old, new))
    assert "a.parquet: cannot read it" in prepare("a.parquet", status=1).stderr
    assert rows_in(out) == []


def test_a_fault_names_a_message_as_the_record_has_it(prepare, tmp_path):
    spoken = [{"from": "human", "value": "hi"}, {"from": "gpt", "value": "yo", "weight": 2}]
    write(tmp_path / "a.jsonl", [{"system": "Be brief.", "conversations": spoken}])
    assert "line 1: conversations[1].weight must" in prepare("a.jsonl", status=1).stderr


@pytest.mark.sweep
def test_the_status_stays_when_the_list_of_faults_is_deleted(prepare, tmp_path, out):
    prepare(write(tmp_path / "a.jsonl", [X, "{"]), status=1)
    (out / "_00000-a.faults").unlink()
    line = [TOKENWIRE, "prepare", "a.jsonl", "-o", "out", "-t", "model"]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True)
    assert done.returncode == 1 and done.stdout.endswith(b" 1 bad record\n")
