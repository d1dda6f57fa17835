"""Names what a prompt leaves out, and decides whether that is an error."""

from collections.abc import Iterator, Sequence

from tokenwire.engine._chat.drafting import Draft, key_path
from tokenwire.engine._chat.skeletons import Omission, Severity
from tokenwire.engine._chat.word_search import WordSearch
from tokenwire.engine._conversation.values import Tool
from tokenwire.engine._errors import InputError, OmissionError


def omitted(
    drafts: Sequence[Draft], tools: Sequence[Tool], lost_tools: Sequence[int], strict: bool | None
) -> list[str]:
    """Return the path of each omission, or raise if `strict` makes any of them an error.

    `lost_tools` holds the indexes of the tools that the prompt lacks.
    """
    found: dict[str, Severity] = {}
    if lost_tools:
        paths = ["tools"] if len(lost_tools) == len(tools) else [tools[n].path for n in lost_tools]
        found |= dict.fromkeys(paths, Severity.MAJOR)
    for draft in drafts:
        for position, key, severity in omissions_in(draft):
            message = draft.conversation.messages[position]
            path = key_path(message, key) if key else message.path
            if severity == Severity.MISPLACED:
                raise InputError(
                    f"{message.path}.content is missing, and the chat template does not read "
                    f"{path}; send the text as content"
                )
            found[path] = max(found.get(path, severity), severity)
    if found and (strict or strict is None):
        least = Severity.MINOR if strict else Severity.MAJOR
        if refused := [path for path, severity in found.items() if severity >= least]:
            raise OmissionError(refused)
    return [*found]


def tools_lost_from(draft: Draft) -> Sequence[int]:
    """Return the indexes of the tools that a whole conversation's prompt lacks."""
    if draft.plan.is_known:
        return draft.plan.lost_tools
    prompt, tools = WordSearch(draft.text), enumerate(draft.conversation.tools)
    return [index for index, tool in tools if tool.name and tool.name not in prompt]


def _searched_omissions(draft: Draft) -> Iterator[Omission]:
    """Find omissions by searching the real prompt, for a template that raises on the skeleton."""
    prompt = WordSearch(draft.text)
    for position, message in enumerate(draft.conversation.messages[draft.first :], draft.first):
        content = message.content
        texts = [part.text for part in content] if isinstance(content, tuple) else [content]
        is_shown = all(text in prompt for text in texts if isinstance(text, str))
        if not is_shown:
            major = Omission(position, "", Severity.MAJOR)
            yield Omission(position, "content") if message.calls else major
        if any(call.name not in prompt for call in message.calls):
            yield Omission(position, "tool_calls", Severity.MAJOR)


def omissions_in(draft: Draft) -> Sequence[Omission]:
    """Return the plan's omissions, and one for each message whose calls have lost arguments."""
    found = draft.plan.omissions if draft.plan.is_known else (*_searched_omissions(draft),)
    # With `after_ids`, the messages before the first new one are not in the prompt.
    messages = draft.conversation.messages[draft.first :]
    emptied = [
        Omission(position, call.key)
        for position, message in enumerate(messages, draft.first)
        for call in message.calls
        if call.lost_arguments
    ]
    if not emptied:
        return found
    wholly_lost = {each.position for each in found if not each.key}
    return sorted([*found, *(each for each in emptied if each.position not in wholly_lost)])
