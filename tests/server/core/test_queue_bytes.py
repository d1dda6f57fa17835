import pytest

from tokenwire.server.core.queue_bytes import QueueBytes, Share
from tokenwire.server.errors import Code, StatusError


def test_a_message_must_fit_beside_what_other_calls_hold():
    stage = QueueBytes(100).unread
    first, second = Share(stage), Share(stage)
    first.add(60)
    with pytest.raises(StatusError, match="--max-queue-bytes") as refused:
        second.add(41)
    assert (refused.value.code, stage.held) == (Code.RESOURCE_EXHAUSTED, 60)
    second.add(40)
    first.remove(10)
    second.clear()
    assert stage.held == 50


def test_a_call_is_never_refused_for_its_own_messages():
    stage = QueueBytes(100).unread
    share = Share(stage)
    for size in 500, 500:
        share.add(size)
    assert (stage.held, stage.has_room(1)) == (1000, False)
