"""Holds a tokenizer's chat templates, each with its profile and the caches that calls share."""

from contextvars import Context
from dataclasses import replace

from tokenwire.engine._chat.boundaries import BoundaryCache
from tokenwire.engine._chat.planning import Planner
from tokenwire.engine._chat.profile import ModelTokens, Profile, learn
from tokenwire.engine._chat.sanitizing import Sanitizer
from tokenwire.engine._chat.values import ChatFeatures
from tokenwire.engine._errors import InputError, LoadError, UnsupportedError
from tokenwire.engine._forking import cached_property
from tokenwire.engine._formats import files
from tokenwire.engine._pipeline.general import Pipeline
from tokenwire.engine._spec.spec import Spec
from tokenwire.engine._template.jinja.running import compile_all, syntax_tree

# The key of `template_kwargs` that chooses a template by its name.
TEMPLATE_NAME_KEY = "chat_template"
# This maps each template's name to its profile, or to the error that says why it has none.
Profiles = dict[str, Profile | UnsupportedError]


def with_template(spec: Spec, source: object) -> Spec:
    """Return a spec that has this template in place of all the model's templates."""
    if not isinstance(source, str):
        raise LoadError(f"chat_template must be a str, not {type(source).__name__}")
    source = source.removeprefix("\ufeff")
    # A path or a name is valid Jinja too, and would be the whole prompt of every chat.
    if "{{" not in source and "{%" not in source:
        raise LoadError("chat_template has no Jinja in it; give a template's text, not its path")
    try:
        syntax_tree(source)
        fingerprint = spec.fingerprint and files.digest(spec.fingerprint.encode(), source.encode())
    except (UnsupportedError, UnicodeError) as error:
        raise LoadError(f"chat_template cannot be used: {error}") from None
    config = replace(spec.config, chat_templates={"default": source})
    # The given template also replaces any format that the model's type implies.
    notes = replace(spec.notes, model_type="")
    return replace(spec, config=config, notes=notes, fingerprint=fingerprint)


class ChatTemplate:
    """One of a tokenizer's chat templates. Each of its parts is built on first use."""

    def __init__(self, name: str, spec: Spec, pipeline: Pipeline, profiles: Profiles) -> None:
        self.source = spec.config.chat_templates[name]
        self._name, self._spec, self._pipeline, self._profiles = name, spec, pipeline, profiles

    @cached_property
    def tokens(self) -> ModelTokens:
        """The facts about the model's tokens that the template and its profile need."""
        spec, vocabulary = self._spec, self._spec.vocabulary
        return ModelTokens(
            named=spec.template_tokens(),
            added=frozenset(token.content for token in vocabulary.added.values()),
            special=frozenset(vocabulary.special),
            eos=frozenset(filter(None, map(vocabulary.token_of, spec.eos_ids))),
            control=frozenset(spec.config.chat_control_tokens),
        )

    def learnt(self) -> Profile | UnsupportedError:
        """Return the profile, or the reason why there is none. The first call learns it."""
        if self._name not in self._profiles:
            try:
                # A fresh context has no budget, so the current call's cannot affect the result.
                self._profiles[self._name] = Context().run(learn, self.source, self.tokens)
            except UnsupportedError as error:
                # A new error has no traceback, which would keep the caller's frames alive.
                self._profiles[self._name] = UnsupportedError(*error.args)
        return self._profiles[self._name]

    @cached_property
    def profile(self) -> Profile:
        """The template's profile. Raises UnsupportedError if it could not be learnt."""
        if isinstance(learnt := self.learnt(), UnsupportedError):
            raise UnsupportedError(*learnt.args)
        return learnt

    @cached_property
    def sanitizer(self) -> Sanitizer:
        """The sanitizer for this template's control tokens."""
        profile = self.profile
        return Sanitizer(
            self._spec, self._pipeline, profile.control_tokens, profile.assistant_tokens
        )

    @cached_property
    def planner(self) -> Planner:
        """The planner, whose cached plans all calls share."""
        return Planner(self.profile.syntax, self.sanitizer, self._pipeline)

    @cached_property
    def boundaries(self) -> BoundaryCache:
        """The cache of how turns open and close under each call's options."""
        return BoundaryCache(self.profile)

    def warm(self) -> None:
        """Build all that a chat would otherwise build on first use."""
        _ = self.planner, self.boundaries
        compile_all(self.source)


class Templates:
    """All of one tokenizer's chat templates, by name."""

    def __init__(self, spec: Spec, pipeline: Pipeline, profiles: Profiles) -> None:
        """Use the `profiles` that are already known, and add the others as they are learnt."""
        names = spec.config.chat_templates
        self.by_name = {name: ChatTemplate(name, spec, pipeline, profiles) for name in names}

    def choose(self, name: object, *, has_tools: bool) -> ChatTemplate:
        """Return the named template. With no name, choose `tool_use` or `default` by the tools."""
        if not self.by_name:
            raise UnsupportedError(
                "this tokenizer has no chat template; load it from a model folder or a Hub "
                "repository that has one, or pass chat_template when you load it"
            )
        if name is None:
            name = "tool_use" if has_tools and "tool_use" in self.by_name else "default"
        if not isinstance(name, str) or name not in self.by_name:
            raise InputError(
                f"template_kwargs.{TEMPLATE_NAME_KEY} must be the name of one of this "
                f"tokenizer's templates: {', '.join(sorted(self.by_name))}"
            )
        return self.by_name[name]

    def features(self) -> ChatFeatures:
        """Return the features of the templates that a call gets if it names none."""

        def of(template: ChatTemplate | None) -> ChatFeatures:
            learnt = template and template.learnt()
            return learnt.features if isinstance(learnt, Profile) else ChatFeatures()

        default = self.by_name.get("default")
        usual, for_tools = of(default), of(self.by_name.get("tool_use", default))
        return ChatFeatures(for_tools.tools, for_tools.tool_calls, usual.system, usual.reasoning)

    def problems(self) -> list[str]:
        """Return a sentence for each thing that will go wrong with one of the templates."""
        problems = []
        for name, template in self.by_name.items():
            subject = "the chat template" if name == "default" else f"the chat template {name!r}"
            learnt = template.learnt()
            if isinstance(learnt, UnsupportedError):
                problems.append(str(learnt) if name == "default" else f"{learnt} (in {name!r})")
            else:
                problems += [f"{subject} {problem}" for problem in learnt.problems]
        return problems
