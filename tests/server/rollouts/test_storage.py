"""No turn is lost to a crash, a full disk, a reload or a new release."""

import json
import resource
import signal
import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from unittest import mock

import psutil
import pytest

from tests.engine.chat.support import says
from tests.episodes import audit
from tests.server.frontend.support import (
    BREW,
    CHAT,
    EOS,
    PATHS,
    THINK,
    post,
    write_config,
)
from tests.server.frontend.upstream import PAUSE, WAIT
from tests.server.rollouts.support import RETRY, TEA, Agent, generation, wait_until
from tests.serving import metric
from tests.web import ask
from tokenwire.server.errors import HttpError, StartError
from tokenwire.server.rollouts import database
from tokenwire.server.settings import Settings

CALLING = THINK + BREW + EOS


def test_a_rollout_goes_on_after_the_server_is_killed(recording, upstream, tokenizer, tmp_path):
    runs, agent = upstream.play(CALLING, TEA), Agent(None, stream=True)
    with recording(tmp_path) as agent.server:
        processes = [root := psutil.Process(agent.server.process.pid), *root.children(True)]
        agent.turn()
        asked, response = agent.messages, agent.turn()
        for process in reversed(processes):
            process.kill()
    with recording(tmp_path) as agent.server:
        agent.messages = asked
        assert agent.turn(headers=RETRY) == response
        agent.turn()
        [sample] = agent.rollout()["samples"]
    assert len(runs) == 3
    audit([sample], [generation(run, tokenizer) for run in runs])
    assert [path.name for path in tmp_path.glob("db*")] == ["db"]
    assert stat.S_IMODE((tmp_path / "db").stat().st_mode) == 0o600


def test_processes_share_their_rollouts(recording, upstream, tokenizer, tmp_path):
    """Each call has a new connection, and so goes to either process."""
    runs = upstream.play(CALLING)

    def talk(agent):
        for _ in range(6):
            agent.turn()
        [sample] = agent.rollout()["samples"]
        assert ask(agent.server.address, agent.url, verb="DELETE").status == 200
        assert {ask(agent.server.address, agent.url).status for _ in range(4)} == {404}
        return sample

    with recording(tmp_path, "--processes", 2) as server, ThreadPoolExecutor(6) as pool:
        samples = [*pool.map(talk, [Agent(server, path) for path in PATHS * 2])]
    audit(samples, [generation(run, tokenizer) for run in runs])


def test_a_turn_that_cannot_be_written_fails_and_the_others_stay(
    recording, upstream, tokenizer, tmp_path
):
    with recording(tmp_path) as server:
        stored, agent = upstream.play(CALLING), Agent(server)
        agent.turn()
        pid, limit = server.process.pid, resource.RLIMIT_FSIZE
        usual = resource.prlimit(pid, limit)
        resource.prlimit(pid, limit, ((tmp_path / "db-wal").stat().st_size, usual[1]))
        upstream.play([THINK, *[PAUSE] * 10, *TEA[1:]])
        for path in PATHS:
            status, body, _ = post(server, path, under=agent.url)
            assert status == 503 and "rollout database" in body["error"]["message"]
            events = post(server, path, under=agent.url, stream=True).body
            assert "rollout database" in json.dumps(events)
            for finish in '"finish_reason": "', "message_stop", "response.completed":
                assert finish not in json.dumps(events)
        assert agent.rollout()["turn_count"] == 1

        resource.prlimit(pid, limit, usual)
        later = upstream.play(TEA)
        agent.turn()
        [sample] = agent.rollout()["samples"]
    audit([sample], [generation(run, tokenizer) for run in stored + later])


def test_a_write_that_waits_for_a_lock_is_dropped_if_its_caller_leaves(
    recording, upstream, tmp_path
):
    with recording(tmp_path) as server, closing(database.connect(tmp_path / "db")) as other:
        runs, agent = upstream.play(f"A{EOS}", f"B{EOS}"), Agent(server)
        with database.transaction(other):
            with closing(HTTPConnection(server.address)) as link:
                link.request("POST", agent.url + CHAT, json.dumps({"messages": agent.messages}))
                wait_until(lambda: runs and metric(server.metrics, "finishes_total") == 1)
            wait_until(lambda: metric(server.metrics, "calls_total", status="CANCELLED") == 1)
        agent.ask()
        assert agent.rollout()["turn_count"] == 1


def test_nothing_is_written_to_a_file_that_was_replaced(recording, upstream, tmp_path):
    upstream.play(TEA)
    with recording(tmp_path) as server:
        Agent(server).ask()
        for path in tmp_path.glob("db*"):
            path.unlink()
        assert post(server, CHAT, under="/rollouts/a").status == 503
        check(tmp_path / "db")
        status, body, _ = post(server, CHAT, under="/rollouts/a")
        assert status == 503 and "was replaced" in body["error"]["message"]


def check(path):
    database.check_database(Settings(rollout_db=path, http_listen="127.0.0.1:0"))


def test_a_full_disk_is_a_507(tmp_path):
    check(tmp_path / "db")
    with closing(database.connect(tmp_path / "db")) as connection:
        connection.execute("PRAGMA max_page_count = 1")  # SQLite then fails as it does on ENOSPC.
        with (
            pytest.raises(HttpError, match="is full") as caught,
            database.reporting_failures(),
            database.transaction(connection),
        ):
            connection.execute("INSERT INTO keys VALUES (1, zeroblob(100000), 1)")
    assert caught.value.http_status == 507


def test_the_last_of_the_disk_is_kept_for_deleting(tmp_path):
    check(path := tmp_path / "db")
    usage = mock.Mock(return_value=mock.Mock(total=2**40, free=31 * 2**20))
    with closing(database.connect(path)) as connection, mock.patch("shutil.disk_usage", usage):
        connection.execute("INSERT INTO keys VALUES (1, zeroblob(2000000), 1)")
        with pytest.raises(HttpError, match="is full"):
            database.check_room(connection, path)
        connection.execute("DELETE FROM keys")
        database.check_room(connection, path)


def test_after_a_reload_a_rollout_needs_its_own_tokenizer(recording, upstream, table, tmp_path):
    with recording(tmp_path) as server, ThreadPoolExecutor(1) as pool:

        def reload(count, **changes):
            write_config(tmp_path / "config", {"vllm": table | changes})
            server.process.send_signal(signal.SIGHUP)
            wait_until(lambda: metric(server.metrics, "reloads_total", outcome="ok") >= count)

        runs, agent = upstream.play(TEA, [WAIT, *TEA], TEA), Agent(server)
        agent.turn()
        in_flight = pool.submit(agent.turn)
        wait_until(lambda: len(runs) == 2)
        reload(1, chat_template="{{ messages }}{{ tools }}")
        upstream.go.set()
        in_flight.result()
        assert post(server, CHAT, agent.messages, **agent.fields).status == 409
        (fresh := Agent(server)).turn()
        assert fresh.rollout()["fingerprint"] != agent.rollout()["fingerprint"]
        reload(metric(server.metrics, "reloads_total", outcome="ok") + 1)
        agent.turn()
        assert [turn["parent"] for turn in agent.rollout()["turns"]] == [None, 0, 1]


def test_storage_grows_with_the_ids(recording, upstream, tmp_path):
    upstream.play(TEA)
    with recording(tmp_path) as server:
        agent = Agent(server)
        for _ in range(40):
            agent.messages[-1] = says("user", "a" * 4000)
            agent.turn()
        agent.messages[-1] = says("user", "a" * 40_000)
        agent.ask(n=16)
        ids = agent.rollout()["turns"][-1]["prompt_tokens"]
    assert 4 * ids < (tmp_path / "db").stat().st_size < 5 * ids


def sql(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def test_a_file_that_cannot_be_used_is_refused_by_name_and_left_as_it_is(tmp_path):
    check(tmp_path / "newer")
    sql(tmp_path / "newer", "PRAGMA user_version = 2")
    sql(tmp_path / "foreign", "CREATE TABLE teas (name)")
    (tmp_path / "text").write_text("Tea\n" * 100)
    problems = {"newer": "format version 2", "foreign": "other program's", "text": "not a database"}
    for name, problem in problems.items():
        before = (tmp_path / name).read_bytes()
        with pytest.raises(StartError, match=f"{tmp_path / name}.*{problem}"):
            check(tmp_path / name)
        assert (tmp_path / name).read_bytes() == before
    for path in tmp_path, tmp_path / "missing" / "db":
        with pytest.raises(StartError, match=f"cannot use {path}"):
            check(path)
    with pytest.raises(StartError, match="needs --http-listen"):
        database.check_database(Settings(rollout_db=tmp_path / "db"))


def test_a_files_name_is_taken_as_it_is(tmp_path):
    check(path := tmp_path / "a b?mode=ro#%41.db")
    assert [*tmp_path.iterdir()] == [path] and path.stat().st_size
