"""What a caller is told about a body that is not JSON."""

from typing import Any

import pytest

from tokenwire.server.core.json_fields import read_json
from tokenwire.server.errors import StatusError


def message_for(body):
    with pytest.raises(StatusError) as raised:
        read_json(memoryview(body), Any)
    return raised.value.message


@pytest.mark.parametrize("rest", [b"", b" and then much more text" * 9])
@pytest.mark.parametrize(
    "text",
    [
        rb"\ud83c",
        rb"\uDF75",
        rb"\ud83c\u0041",
        rb"\ud83c\ud83c\udf75",
        rb"\\\ud83c",
        rb"\\ud83c\udf75",
    ],
)
def test_a_lone_surrogate_is_named_wherever_it_is(text, rest):
    message = message_for(b'{"prompt": "%b%b"}' % (text, rest))
    assert message == "the body is not JSON: a string has a lone surrogate"


@pytest.mark.parametrize(
    "body",
    [rb'{"a": "\ud83c\udf75",}', rb'{"a": "\\ud83c",}', rb'{"a": "\ud83c', rb'{"a": "\ud83c\udf'],
)
def test_another_mistake_is_not_blamed_on_a_surrogate(body):
    assert "surrogate" not in message_for(body)
