"""Naming what a prompt leaves out, and deciding whether that is an error."""

from collections.abc import Sequence

from tokenwire.engine._chat.drafting import Draft, key_path
from tokenwire.engine._chat.skeletons import Omission, Severity
from tokenwire.engine._conversation.values import Tool
from tokenwire.engine._errors import InputError

_MOST_NAMED = 10


def omitted(
    drafts: Sequence[Draft], tools: Sequence[Tool], lost_tools: Sequence[int], strict: bool | None
) -> list[str]:
    """Return the path of each omission, or raise if `strict` makes any of them an error."""
    found: dict[str, Severity] = {}
    if lost_tools:
        paths = ["tools"] if len(lost_tools) == len(tools) else [tools[n].path for n in lost_tools]
        found |= dict.fromkeys(paths, Severity.MAJOR)
    for draft in drafts:
        for position, key, severity in _omissions(draft):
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
            raise _refusal(refused)
    return [*found]


def _omissions(draft: Draft) -> Sequence[Omission]:
    """Return the plan's omissions, and one for each message whose calls have lost arguments."""
    # With `after_ids`, the new messages have no calls and the earlier ones are not in the prompt.
    messages = () if draft.start else draft.conversation.messages
    emptied = [
        Omission(position, "function_call" if call.form == "legacy" else "tool_calls")
        for position, message in enumerate(messages)
        for call in message.calls
        if call.lost_arguments
    ]
    if not emptied:
        return draft.plan.omissions
    wholly_lost = {each.position for each in draft.plan.omissions if not each.key}
    return sorted([*draft.plan.omissions, *(e for e in emptied if e.position not in wholly_lost)])


def _refusal(paths: Sequence[str]) -> InputError:
    more = ", and more" if len(paths) > _MOST_NAMED else ""
    return InputError(
        f"the chat template leaves out {', '.join(paths[:_MOST_NAMED])}{more}; remove that, use a "
        "template that shows it, or set strict to false to get the prompt without it"
    )
