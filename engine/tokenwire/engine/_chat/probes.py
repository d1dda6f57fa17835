"""Small conversations of marker words, whose rendering shows what a template does."""

import re
from typing import Any

from tokenwire.engine._chat.dialect import Slot
from tokenwire.engine._chat.messages import Arguments, Message

# In lower case, and with no digits, so that no filter or format takes them for anything.
NAME, VALUE, RESULT = "qzname", "qzvalue", "qzresult"
REASONING, TEXT, MORE_TEXT = "qzreasoning", "qztext", "qzmore"
QUESTION, FOLLOW_UP, KEY, DESCRIPTION = "qzquestion", "qzfollowup", "qzkey", "qzdescription"
# The strictest templates want nine letters.
CALL_ID = "qzcallone"
_NUMBERED = re.compile(r"qz([0-9]{1,9})zq")


class Markers:
    """Any number of marker words."""

    def __init__(self) -> None:
        self._count = 0

    def new(self) -> str:
        self._count += 1
        return f"qz{self._count - 1}zq"

    def missing_from(self, text: str) -> set[int]:
        """Their numbers, from 0 in the order that they were made."""
        return set(range(self._count)) - set(map(int, _NUMBERED.findall(text.lower())))


def says(role: str, content: Any, **more: Any) -> Message:
    return {"role": role, **({} if content is None else {"content": content}), **more}


def tool(name: str = NAME) -> dict[str, Any]:
    properties = {KEY: {"type": "string", "description": "a key"}}
    parameters = {"type": "object", "properties": properties, "required": [KEY]}
    function = {"name": name, "description": DESCRIPTION, "parameters": parameters}
    return {"type": "function", "function": function}


def call(name: str = NAME, id: str = CALL_ID, value: str = VALUE) -> dict[str, Any]:
    function = {"name": name, "arguments": Arguments({KEY: value})}
    return {"id": id, "type": "function", "function": function}


def reasons(text: str = REASONING) -> dict[str, str]:
    return {"thinking": text, "reasoning_content": text}


def result(content: Any = RESULT, id: str = CALL_ID) -> Message:
    return says("tool", content, tool_call_id=id, name=NAME)


def asks(text: str = QUESTION) -> Message:
    return says("user", text)


def around(slot: Slot, content: Any) -> list[Message]:
    """The least conversation in which a message in that slot has that content."""
    match slot:
        case "system" | "developer":
            return [says(slot, content), asks()]
        case "user":
            return [says(slot, content)]
        case "assistant":
            return [asks(), says(slot, content), asks(FOLLOW_UP)]
        case "calling":
            return [asks(), says("assistant", content, tool_calls=[call()]), result()]
    return [asks(), says("assistant", "", tool_calls=[call()]), result(content)]
