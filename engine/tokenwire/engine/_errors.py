"""The engine's errors, split by who can put things right."""


class TokenwireError(Exception):
    """The base of every error that the engine raises."""


class LoadError(TokenwireError, ValueError):
    """A tokenizer cannot be read, built or saved. Names the file and the JSON path at fault."""


class InputError(TokenwireError, ValueError):
    """The caller's text, ids or options are wrong. The same call will always fail."""


class UnsupportedError(TokenwireError):
    """This tokenizer cannot do what was asked, such as chat without a template."""


class TrainingError(TokenwireError):
    """A corpus cannot be read, or cannot give the vocabulary that was asked for."""


class OmissionError(InputError):
    """A prompt would lack parts of its conversation. The one argument lists their paths."""

    def __str__(self) -> str:
        return (
            f"the chat template leaves out {self.args[0]}; remove that, use a template that shows "
            "it, or set strict to false to get the prompt without it"
        )
