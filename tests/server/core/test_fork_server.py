"""The fork server's answer to each order, with a mock in place of its socket."""

import errno
from unittest import mock

import pytest

from tokenwire.engine import Tokenizer
from tokenwire.server.core import fork_messages as messages
from tokenwire.server.core import fork_server, pickling
from tokenwire.server.settings import Settings
from tokenwire.server.system.links import LinkClosedError
from tokenwire.server.warming import prepare


@pytest.fixture(autouse=True)
def children(monkeypatch):
    """Keep the fork server's loop from forking, freezing or configuring the test's process."""
    for name in "gc", "configure_logs", "children":
        monkeypatch.setattr(fork_server, name, mock.Mock())
    return fork_server.children


def answers_to(entries, *orders, data=b""):
    sent = [(each, data) for each in (messages.Start(Settings(), prepare), *orders)]
    channel = mock.Mock(**{"receive.side_effect": [*sent, LinkClosedError]})
    with pytest.raises(LinkClosedError):
        fork_server.obey(entries, channel)
    return [call.args[0] for call in channel.send.call_args_list]


def test_entries_are_added_and_dropped(model):
    tokenizer, entries = Tokenizer.from_pretrained(model), {"old": None}
    orders = messages.Ping(), messages.AddEntry("new"), messages.DropEntry("old")
    assert answers_to(entries, *orders, data=pickling.pack(tokenizer)) == [messages.Done()] * 3
    assert {key: entry.key for key, entry in entries.items()} == {"new": tokenizer.fingerprint}


def test_a_fork_that_fails_is_reported_and_the_next_order_is_still_answered(children):
    error, fate = OSError(errno.ENOMEM, "no memory"), {"exit_code": 0}
    children.fork.side_effect, children.finish.return_value = [error, 7], fate
    orders = messages.ForkWorker(), messages.ForkWorker(), messages.FinishWorker(7)
    expected = [messages.ForkFailed(error), messages.Forked(7), messages.WorkerFinished(fate)]
    assert answers_to({}, *orders) == expected
    children.finish.assert_called_once_with(7)


def test_an_unknown_order_never_drops_an_entry():
    entries = {7: None}
    with pytest.raises(AssertionError, match="Forked"):
        answers_to(entries, messages.Forked(7))
    assert entries == {7: None}
