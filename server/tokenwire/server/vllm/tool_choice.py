"""Describes which tools a request lets the model call, and whether vLLM would enforce that."""

from msgspec import Struct

from tokenwire.server.errors import refusal
from tokenwire.server.vllm.chat import Json


class VllmToolChoice(Struct):
    """A request's choice of tools, in the same form for every API."""

    # This is "none", "auto" or "required".
    mode: str
    # The one tool that is required, if it is named.
    name: str | None
    is_parallel: bool

    def needs_grammar(self, tools: list[Json] | None, *, has_format: bool) -> bool:
        """Return whether vLLM would constrain the model's calls with a grammar.

        `has_format` says whether the request asks for structured output. Raises if the choice is
        impossible with these tools.
        """
        if self.mode == "required":
            names = [tool["function"]["name"] for tool in tools or ()]
            if not names or (self.name is not None and self.name not in names):
                raise refusal("tool_choice", "requires a tool that is not in tools")
            return True
        if self.mode == "none" or not tools:
            return False
        is_strict = any(tool["function"].get("strict") for tool in tools)
        return is_strict or not (self.is_parallel or has_format)
