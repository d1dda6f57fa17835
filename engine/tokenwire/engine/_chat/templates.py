"""A tokenizer's chat templates, and what has been learnt of each."""

from contextlib import suppress

from tokenwire.engine._budget import Budget, OverBudget
from tokenwire.engine._chat import probes
from tokenwire.engine._chat.jinja.running import compile_unmetered, literals
from tokenwire.engine._chat.learning import Learner
from tokenwire.engine._chat.omissions import Omissions
from tokenwire.engine._chat.renderer import Renderer
from tokenwire.engine._chat.sanitizing import Sanitizer
from tokenwire.engine._chat.values import ChatFeatures
from tokenwire.engine._errors import InputError, UnsupportedError
from tokenwire.engine._forking import cached_property
from tokenwire.engine._spec.spec import Spec

CHOICE = "chat_template"
_NOTHING = ChatFeatures(tools=False, tool_calls=False, system=False, reasoning=False)


class Template:
    def __init__(self, source: str, spec: Spec) -> None:
        self.source, self._spec = source, spec
        self.omissions = Omissions()

    @cached_property
    def learner(self) -> Learner:
        return Learner(self.source, self._spec.config.named_tokens)

    @cached_property
    def features(self) -> ChatFeatures:
        with suppress(UnsupportedError):
            return self.learner.features()
        return _NOTHING

    @cached_property
    def sanitizer(self) -> Sanitizer:
        # Probes show the tokens that it puts together, and its source those that they miss.
        written = "\n".join([*self.learner.written, literals(self.source).text])
        return Sanitizer(self._spec.vocabulary, self._spec.model, written)

    def warm(self) -> None:
        """Learn and compile all that a chat will need."""
        with suppress(UnsupportedError, OverBudget):
            _ = self.features, self.sanitizer
            variables = {"documents": None, "tools": None}
            renderer = Renderer(self.source, self.learner.dialect, {}, variables)
            with suppress(InputError), Budget(1000):
                renderer.render([probes.asks()], traced=True)
            compile_unmetered(self.source)


class Templates:
    def __init__(self, spec: Spec) -> None:
        sources = spec.config.chat_templates
        self._by_name = {name: Template(source, spec) for name, source in sources.items()}

    def choose(self, name: object, *, has_tools: bool) -> Template:
        if not self._by_name:
            raise UnsupportedError(
                "this tokenizer has no chat template; load it from a model folder or a Hub "
                "repository that has one"
            )
        if name is None:
            name = "tool_use" if has_tools and "tool_use" in self._by_name else "default"
        if not isinstance(name, str) or name not in self._by_name:
            raise InputError(
                f"template_kwargs.{CHOICE} must be the name of one of this tokenizer's templates: "
                + ", ".join(sorted(self._by_name))
            )
        return self._by_name[name]

    def features(self) -> ChatFeatures:
        """Of the templates that calls get when they name none."""
        plain = self._by_name.get("default")
        for_tools = self._by_name.get("tool_use", plain)
        usual, with_tools = (each.features if each else _NOTHING for each in (plain, for_tools))
        return ChatFeatures(with_tools.tools, with_tools.tool_calls, usual.system, usual.reasoning)

    def warm(self) -> None:
        for template in self._by_name.values():
            template.warm()
