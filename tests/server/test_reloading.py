"""Tokenizers are added, replaced and removed while calls go on."""

import contextlib
import json
import signal
from types import SimpleNamespace
from unittest import mock

import psutil
import pytest

from tests.server.support import PAIR, byte_model
from tests.serving import free_address, metric, serving, until, workers_of
from tests.sweeps import sampled
from tests.web import RENDER, ask
from tokenwire.client import Client, FailedPreconditionError, NotFoundError
from tokenwire.engine import LoadError, UnsupportedError
from tokenwire.server import loading, reloading, warming
from tokenwire.server.core import pickling
from tokenwire.server.errors import StartError
from tokenwire.server.settings import Settings
from tokenwire.server.sources import Source

ASK = [{"role": "user", "content": "hi"}]


@pytest.fixture
def start(model, tmp_path):
    """The config is in a folder that a link leads to, as Kubernetes mounts a ConfigMap."""

    def configure(tokenizers, settings=""):
        (folder := tmp_path / f"..{len(list(tmp_path.iterdir()))}").mkdir()
        (folder / "config").write_text(f"{settings}\n[tokenizers]\n{tokenizers}")
        (tmp_path / "..new").symlink_to(folder)
        (tmp_path / "..new").replace(tmp_path / "..data")

    def logged(message):
        lines = map(json.loads, (tmp_path / "log").read_text().splitlines())
        return [line for line in lines if line["message"] == message]

    def start(*flags, **options):
        configure(f'm = "{model}"')
        (tmp_path / "config").symlink_to(tmp_path / "..data/config")
        metrics = free_address()
        flags += (
            "--config",
            tmp_path / "config",
            "--metrics-listen",
            metrics,
            "--log-format",
            "json",
        )
        address, process = stack.enter_context(serving(*flags, log=tmp_path / "log", **options))

        async def reloaded(outcome="ok", count=1):
            await until(lambda: metric(metrics, "reloads_total", outcome=outcome) == count)

        client = stack.enter_context(Client(address))
        shown = {"address": address, "process": process, "metrics": metrics, "client": client}
        return SimpleNamespace(**shown, reloaded=reloaded, configure=configure, logged=logged)

    with contextlib.ExitStack() as stack:
        yield start
    assert "Traceback" not in (tmp_path / "log").read_text()


def in_a_worker(client, **options):
    (ids,) = {tuple(each.ids) for each in client.encode_batch(["ab"] * 2000, **options)}
    return list(ids)


@pytest.mark.parametrize("processes", sampled([1, 2], every=2))
async def test_a_changed_file_adds_replaces_and_removes_and_old_sequences_go_on(
    start, model, processes
):
    server = start("--processes", processes)
    client = server.client
    with client.decode_stream() as stream, client.decode_batch_stream() as batch:
        batch.open(1)
        assert (stream.step(PAIR), batch.step({1: PAIR}).texts) == ("ab", {1: "ab"})
        server.configure(
            f'm = "canine:codepoint"\nn = {{ source = "{model}", chat_template = "{{{{ 7 }}}}" }}'
        )
        await server.reloaded()
        batch.open(2)
        assert stream.step(PAIR) == "ab"
        assert batch.step({1: PAIR, 2: PAIR}).texts == {1: "ab", 2: chr(PAIR)}
        for _ in range(4):  # on connections of their own, and so in every process
            with Client(server.address) as other:
                assert in_a_worker(other, add_special_tokens=False) == [97, 98]
                assert in_a_worker(other, tokenizer="n") == [PAIR]
                assert other.encode_chat(ASK, tokenizer="n", strict=False).ids == [ord("7")]

        server.configure(f'n = "{model}"')
        await server.reloaded(count=2)
        batch.open(3)
        step = batch.step({1: PAIR})
        assert (step.texts[1], type(step.finishes[3].error)) == ("ab", NotFoundError)
    (info,) = client.list_tokenizers()
    assert metric(server.metrics, "tokenizer_info") == 1
    assert (
        metric(server.metrics, "tokenizer_info", tokenizer="n", fingerprint=info.fingerprint) == 1
    )
    assert metric(server.metrics, "worker_restarts_total") == 0


@pytest.mark.parametrize("processes", sampled([1, 2], every=2))
async def test_an_engines_settings_reload_and_only_keywords_change_the_fingerprint(
    start, model, processes
):
    server = start("--processes", processes, http=True)
    web = server.address
    (before,) = server.client.list_tokenizers()
    server.configure(f'm = {{ source = "{model}", max_model_len = 9, aliases = ["tuned"] }}')
    await server.reloaded()
    assert server.client.list_tokenizers() == [before]
    assert list(server.client.encode("ab", tokenizer="tuned").ids) == [PAIR]
    models = ask(web, "/v1/models").body["data"]
    listed = [(each["id"], each.get("parent"), each["max_model_len"]) for each in models]
    assert listed == [("m", None, 9), ("tuned", "m", 9)]
    (response,) = ask(
        web, "/v1/completions/render", {"model": "tuned", "prompt": "ab", "max_tokens": 1}
    ).body
    assert (response["model"], response["token_ids"]) == ("tuned", [PAIR])
    assert ask(web, RENDER, {"model": "tuned", "messages": ASK}).status == 400
    assert metric(server.metrics, "calls_total", tokenizer="tuned") == 0

    table = f'source = "{model}", chat_template = "{{{{ cups }}}}"'
    server.configure(f"m = {{ {table} }}\nn = {{ {table}, template_kwargs.cups = 2 }}")
    await server.reloaded(count=2)
    assert len({each.fingerprint for each in server.client.list_tokenizers()}) == 2
    for keywords, text in ({}, b"2"), ({"cups": 3}, b"3"):
        own = server.client.encode_chat(ASK, tokenizer="n", template_kwargs=keywords, strict=False)
        body = {"model": "n", "messages": ASK, "chat_template_kwargs": keywords}
        assert list(own.ids) == ask(web, RENDER, body).body["token_ids"] == [*text]


@pytest.mark.parametrize("name", ["messages", "chat_template"])
def test_a_default_keyword_cannot_be_one_of_a_chats_own_arguments(model, name):
    with pytest.raises(LoadError, match=f"template_kwargs cannot hold {name}"):
        loading.load_in_this_process({"m": Source(str(model), template_kwargs={name: 1})})


@pytest.mark.sweep
async def test_a_fault_is_logged_once_and_changes_nothing(start, model):
    server = start()
    faults = {
        'm = "canine:hashed"\nn = "./gone.json"': "gone.json",
        f'm = {{ source = "{model}", chat_template = "{{% if" }}': "not valid Jinja",
        "m = ": "Invalid value",
        "": "names no tokenizer",
    }
    for count, (tokenizers, cause) in enumerate(faults.items(), 1):
        server.configure(tokenizers)
        await server.reloaded("failed", count)
        assert in_a_worker(server.client) == [PAIR]
        await until(lambda count=count: len(server.logged("reload failed")) == count)
        assert cause in server.logged("reload failed")[-1]["cause"]
    server.configure(f'm = "{model}"', "max-stop-ids = 1")
    await until(lambda: server.logged("these settings change only at a restart"))


@pytest.mark.sweep
async def test_a_broken_template_is_a_warning_at_start_and_never_replaces_a_good_one(
    start, tmp_path
):
    template = byte_model(tmp_path / "model") / "chat_template.jinja"
    template.write_text("{% if %}")
    server = start("--tokenizer", template.parent)
    assert "not valid Jinja" in server.logged("its chat template has a problem")[0]["cause"]
    for text, *outcome in ("{% if %}", "ok", 1), ("7", "ok", 2), ("{% for %}", "failed", 1):
        template.write_text(text)
        server.process.send_signal(signal.SIGHUP)
        await server.reloaded(*outcome)
    assert server.client.encode_chat(ASK, strict=False).ids == [ord("7")]


@pytest.mark.sweep
async def test_sighup_reads_the_flags_sources_again_and_the_old_version_is_let_go(start, tmp_path):
    folder = byte_model(tmp_path / "model")
    server = start("--tokenizer", folder)
    client, processes = server.client, psutil.Process(server.process.pid).children
    pinned = client.get_tokenizer().fingerprint
    with client.decode_stream() as stream:
        stream.step(PAIR)
        byte_model(folder, dropout=1.0)
        server.process.send_signal(signal.SIGHUP)
        await server.reloaded()
        assert in_a_worker(client) == [97, 98]
        holders = set(processes(recursive=True))
    await until(lambda: set(processes(recursive=True)) - holders)
    assert in_a_worker(client) == [97, 98]
    with pytest.raises(FailedPreconditionError, match=client.get_tokenizer().fingerprint):
        client.encode("a", fingerprint=pinned)


@pytest.mark.sweep
async def test_every_worker_lets_go_of_an_old_version_though_one_was_just_replaced(tmp_path):
    metrics = free_address()
    flags = "--tokenizer", byte_model(tmp_path), "--metrics-listen", metrics
    with serving(*flags, workers=2) as (address, process), Client(address) as client:
        first = set(workers_of(process))
        with client.decode_stream() as stream:
            stream.step(PAIR)
            byte_model(tmp_path, dropout=1.0)
            process.send_signal(signal.SIGHUP)
            await until(lambda: metric(metrics, "reloads_total", outcome="ok"))
            await until(lambda: len(set(workers_of(process)) - first) == 2)
            replaced, other = workers_of(process)
            stream.close()
        with contextlib.suppress(psutil.NoSuchProcess):
            replaced.kill()
        await until(lambda: not other.is_running())


async def test_the_loader_sends_only_new_tokenizers_and_names_a_source_that_fails(model, tmp_path):
    known = loading.load_in_this_process({"old": Source(str(model))})["old"].fingerprint
    sources = {"old": Source(str(model)), "new": Source("canine:codepoint")}
    keys, pickles = await loading.load_in_child(sources, [known])
    assert (keys["old"], list(pickles)) == (known, [keys["new"]])
    assert pickling.unpack(pickles[keys["new"]]).fingerprint == keys["new"]
    with pytest.raises(StartError, match=r"^gone: .*No such file"):
        await loading.load_in_child({"gone": Source(str(tmp_path / "gone.json"))}, [known])


async def test_an_unreadable_file_is_logged_once_for_each_mistake(tmp_path, caplog):
    (config := tmp_path / "config").write_text('tokenizer = "canine:codepoint"')
    reloader, adopt = reloading.Reloader(Settings(config=config)), mock.AsyncMock()
    for mistake in "workers = ", "wokers = 1":
        config.write_text(mistake)
        for _ in range(4):
            await reloader.poll(adopt)
    first, second = (record.cause for record in caplog.records)
    assert ("Invalid value" in first, "the nearest is workers" in second) == (True, True)
    adopt.assert_not_awaited()


async def test_a_source_that_takes_too_long_is_given_up(model, monkeypatch):
    monkeypatch.setattr(loading, "TIMEOUT", 0)
    with pytest.raises(StartError, match="m: not loaded after 0 s"):
        await loading.load_in_child({"m": Source(str(model))}, ())


def test_a_template_that_never_ends_is_killed_and_the_rest_is_served(model, monkeypatch, caplog):
    monkeypatch.setattr(loading, "LEARNING_TIMEOUT", 0.2)
    endless = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"
    tokenizer = loading.load_in_this_process({"m": Source(str(model), endless)})["m"]
    assert "ran for over 0.2 s" in caplog.records[-1].cause
    served = warming.prepare(Settings(), pickling.unpack(pickling.pack(tokenizer))).tokenizer
    assert list(served.encode_ids("ab")) == [PAIR]
    for work in lambda: served.encode_chat(ASK), lambda: served.decode_chat([PAIR]):
        with pytest.raises(UnsupportedError, match="ran for over"):
            work()


async def test_a_changed_file_is_tried_again_until_its_sources_load(tmp_path, monkeypatch):
    async def loads_by(seconds):
        clock.monotonic.return_value = seconds
        for _ in range(3):
            await reloader.poll(adopt)
        return load.await_count

    fault, adopt = StartError("not there yet"), mock.AsyncMock()
    load = mock.AsyncMock(side_effect=[fault] * 3 + [({"m": "key"}, {})])
    monkeypatch.setattr(reloading, "load_in_child", load)
    monkeypatch.setattr(reloading, "time", clock := mock.Mock())
    (config := tmp_path / "config").write_text('tokenizer = "m=./old"')
    reloader = reloading.Reloader(Settings(config=config))
    config.write_text('tokenizer = "m=./new"')
    assert [await loads_by(seconds) for seconds in (0, 14, 15)] == [1, 1, 2]
    reloader.ask()  # a SIGHUP that fails too does not end the tries
    assert [await loads_by(seconds) for seconds in (16, 31, 1000)] == [3, 4, 4]
    assert (adopt.await_count, reloader.keys) == (1, {"m": "key"})


@pytest.mark.parametrize(
    "config",
    [None, '[tokenizers]\nm = "models/tuned"', 'tokenizer = "m=models/tuned"'],
    ids=["flag", "table", "key"],
)
@pytest.mark.parametrize("config_folder", [".", "elsewhere"])
async def test_a_folder_that_is_renamed_never_becomes_a_hub_id(
    tmp_path, monkeypatch, caplog, config, config_folder
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    folder, path = byte_model(tmp_path / "models/tuned"), tmp_path / config_folder / "config"
    path.parent.mkdir(exist_ok=True)
    path.write_text(config or "")
    flags = None if config else ["m=models/tuned"]
    reloader = reloading.Reloader(Settings(config=path, tokenizer=flags))
    adopt = mock.AsyncMock()
    folder.rename(tmp_path / "models/old")
    for _ in range(3):
        await reloader.poll(adopt)
    assert not caplog.records  # the file is unchanged, so nothing was tried

    reloader.ask()
    await reloader.poll(adopt)
    assert caplog.records[-1].cause == f"m: {folder}: No such file or directory"
    adopt.assert_not_awaited()
