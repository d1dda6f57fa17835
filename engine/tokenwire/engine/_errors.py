"""The engine's errors, divided by what must change to fix them."""

_MOST_NAMED = 10


class TokenwireError(Exception):
    """The base of every error that the engine raises."""


class LoadError(TokenwireError, ValueError):
    """A tokenizer cannot be read, built or saved.

    The message names the file and the JSON path at fault, where there are any.
    """


class InputError(TokenwireError, ValueError):
    """The caller's text, ids or options are wrong. The same call will always fail."""


class UnsupportedError(TokenwireError):
    """This tokenizer cannot do what was asked, such as chat without a template."""


class TrainingError(TokenwireError):
    """A corpus cannot be read, or cannot give the vocabulary that was asked for."""


class OmissionError(InputError):
    """The chat template would leave parts of the conversation out of the prompt.

    Attributes:
        paths: What would be left out, such as `["tools", "messages[2]"]`.
    """

    def __init__(self, paths: list[str]) -> None:
        super().__init__(paths)
        self.paths = paths

    @property
    def summary(self) -> str:
        """The first ten paths as text for an error message, such as "tools, messages[2]"."""
        more = ", and more" if len(self.paths) > _MOST_NAMED else ""
        return ", ".join(self.paths[:_MOST_NAMED]) + more

    def __str__(self) -> str:
        return (
            f"the chat template leaves out {self.summary}; remove that, use a template that shows "
            "it, or set strict to false to get the prompt without it"
        )
