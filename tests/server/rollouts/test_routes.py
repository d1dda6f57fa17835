"""Fetching, listing and deleting rollouts."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection, IncompleteRead

import pytest

from tests.episodes import audit
from tests.server.frontend.support import CHAT, EOS, HI, MESSAGES, each_path, post
from tests.server.frontend.upstream import WAIT
from tests.server.rollouts.support import TEA, Agent, generation, wait_until
from tests.serving import metric, serving
from tests.web import ask


def test_a_rollout_says_what_it_was_recorded_with(server, upstream):
    runs, agent = upstream.play(TEA), Agent(server, id="A.b_c-9")
    agent.turn(model="sglang")
    agent.turn()
    rollout = agent.rollout()
    assert metric(server.metrics, "tokenizer_info", fingerprint=rollout["fingerprint"]) > 0
    assert (rollout["id"], rollout["model"], rollout["turn_count"]) == ("A.b_c-9", "sglang", 2)
    assert rollout["turns"][1] == {
        "parent": 0,
        "fork": None,
        "model": "vllm",
        "finish_reason": "stop",
        "prompt_tokens": len(runs[1].prompt_ids),
        "completion_tokens": len(runs[1].sent),
    }
    assert metric(server.metrics, "calls_total", method="/rollouts/ID" + CHAT, status="OK") >= 2
    assert ask(server.address, agent.url + "/v1/models").body["data"][0]["id"] == "vllm"


def test_rollouts_are_listed_in_pages(server, upstream):
    upstream.play(TEA)
    for id in "zz2", "zz1", "zz4", "zz3":
        Agent(server, id=id).ask()
    first = ask(server.address, "/rollouts?after=zz&limit=2").body
    last = ask(server.address, f"/rollouts?after={first['next']}&limit=2").body
    pages = [[each["id"] for each in page["rollouts"]] for page in (first, last)]
    assert (pages, last["next"]) == ([["zz1", "zz2"], ["zz3", "zz4"]], None)
    assert first["rollouts"][0].items() <= ask(server.address, "/rollouts/zz1").body.items()


@pytest.mark.parametrize(
    ("verb", "path", "status", "words"),
    [
        ("GET", "/rollouts/none", 404, "no rollout none"),
        ("DELETE", "/rollouts/none", 404, "no rollout none"),
        ("GET", "/rollouts/a~b", 400, "ID must be"),
        ("DELETE", "/rollouts/", 400, "ID must be"),
        ("GET", "/rollouts/a%0A", 400, "ID must be"),
        ("POST", f"/rollouts/{'x' * 129}{MESSAGES}", 400, "ID must be"),
        ("POST", "/rollouts/a/chat/completions", 404, "no such route"),
        ("POST", "/rollouts/a", 405, "GET, DELETE"),
        ("DELETE", "/rollouts", 405, "GET"),
        ("GET", "/rollouts?limit=1001", 400, "limit"),
        ("GET", "/rollouts?page=2", 400, "page"),
    ],
)
def test_a_mistake_is_named(server, verb, path, status, words):
    reply = ask(server.address, path, verb=verb)
    assert reply.status == status and words in reply.body["error"]["message"]


@each_path
def test_another_tokenizer_cannot_continue_a_rollout(server, upstream, path):
    runs, agent = upstream.play(TEA), Agent(server, path)
    agent.turn()
    status, body, _ = post(server, path, agent.messages, **agent.fields, model="other")
    assert (status, len(runs)) == (409, 1)
    assert agent.rollout()["fingerprint"] in body["error"]["message"]


def test_a_deleted_rollout_starts_again_and_refuses_a_call_that_continued_it(server, upstream):
    runs, agent, bystander = (
        upstream.play(TEA, TEA, [WAIT, *TEA], TEA),
        Agent(server),
        Agent(server),
    )
    bystander.turn()
    agent.turn()
    with ThreadPoolExecutor(1) as pool:
        late = pool.submit(post, server, CHAT, agent.messages, **agent.fields)
        wait_until(lambda: len(runs) == 3)
        assert ask(server.address, agent.url, verb="DELETE").status == 200
        assert ask(server.address, agent.url).status == 404
        agent.ask()
        upstream.go.set()
        assert (late.result().status, late.result().headers["x-should-retry"]) == (409, "false")
    assert "<think>" not in runs[3].prompt
    assert agent.rollout()["turn_count"] == bystander.rollout()["turn_count"] == 1


@pytest.fixture
def large(server, upstream):
    """An agent whose rollout has 13 MB of samples, and its runs."""
    runs, agent = upstream.play(TEA, f"So{EOS}"), Agent(server)
    agent.messages = [{"role": "user", "content": "a" * 60_000}]
    agent.turn()
    agent.ask(n=24)
    return agent, runs


def test_a_large_rollout_is_sent_in_pieces(server, tokenizer, large):
    agent, runs = large
    status, rollout, headers = ask(server.address, agent.url)
    assert (status, headers["transfer-encoding"], len(rollout["samples"])) == (200, "chunked", 24)
    audit(rollout["samples"], [generation(run, tokenizer) for run in runs])


def test_an_export_that_is_deleted_meanwhile_is_aborted(server, large):
    agent, _ = large
    agent.ask(n=64)
    with closing(HTTPConnection(server.address)) as link:
        link.request("GET", agent.url)
        response = link.getresponse()
        assert ask(server.address, agent.url, verb="DELETE").status == 200
        with pytest.raises(IncompleteRead):
            response.read()


def test_each_route_takes_the_token(recording, tmp_path):
    with recording(tmp_path, env={"TOKENWIRE_TOKEN": "key"}) as server:
        body, paths = {"messages": HI}, (CHAT, MESSAGES + "/count_tokens")
        replies = [ask(server.address, f"/rollouts/a{path}", body) for path in paths]
        replies += [ask(server.address, "/rollouts/a", verb=verb) for verb in ("GET", "DELETE")]
        replies += [ask(server.address, path) for path in ("/rollouts", "/rollouts/a/v1/models")]
        assert {reply.status for reply in replies} == {401}
        assert ask(server.address, "/rollouts", x_api_key="key").body["rollouts"] == []


def test_without_a_database_the_routes_name_the_flag(table):
    with serving("--tokenizer", table["source"], http=True) as server:
        for reply in ask(server.address, "/rollouts"), post(server, CHAT, under="/rollouts/a"):
            assert reply.status == 404 and "--rollout-db" in reply.body["error"]["message"]
