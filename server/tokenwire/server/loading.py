"""Loading tokenizers from their sources.

At the start, they are loaded in the main process. In a reload they are loaded in a child process,
the *loader*, so that a crash or a hang cannot harm the running server.
"""

import asyncio
import logging
import select
import socket
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple, assert_never

from tokenwire.engine import Tokenizer, TokenwireError, UnsupportedError
from tokenwire.engine.unstable import learn_profiles, model_config, set_profiles
from tokenwire.server.core import pickling
from tokenwire.server.errors import StartError
from tokenwire.server.sources import Options, Source, Sources
from tokenwire.server.system.children import finish, fork, spawned
from tokenwire.server.system.links import Channel, LinkClosedError, socket_pair

_log = logging.getLogger(__name__)

# The seconds that one source may take. A stalled mount must not hold up every later reload.
TIMEOUT = 120.0
# The seconds for learning one tokenizer's templates. A real template takes well under one.
LEARNING_TIMEOUT = 20.0


class TokenizerSet(NamedTuple):
    """The tokenizers to serve, in the form in which they pass between processes."""

    # Each name's fingerprint. The first name is the default.
    keys: dict[str, str]
    # Pickled tokenizers by fingerprint. Those that the receiver already has may be left out.
    pickles: dict[str, bytes]
    # Each name's options.
    options: dict[str, Options]


@dataclass(frozen=True)
class _Load:
    """The loader's only order. It sends an `_Answer` for each source in turn, until one fails."""

    sources: Sources
    # The fingerprints of the tokenizers that the server already has.
    known: set[str]


@dataclass(frozen=True)
class _Loaded:
    """What is logged about a newly loaded tokenizer. The loader sends the pickle with it."""

    fingerprint: str
    compiled: bool
    why_not_compiled: str | None
    chat_problems: tuple[str, ...]


@dataclass(frozen=True)
class _AlreadyKnown:
    """The source gave a tokenizer that the server already has."""

    fingerprint: str


@dataclass(frozen=True)
class _Failed:
    """The source could not be loaded."""

    cause: str


_Answer = _Loaded | _AlreadyKnown | _Failed


def load_in_this_process(sources: Sources) -> dict[str, Tokenizer]:
    """Load and log each source, and return the tokenizers by name.

    A chat template that cannot be used is only a warning here, while it fails a reload.
    """
    tokenizers = {name: _load(source) for name, source in sources.items()}
    for name, tokenizer in tokenizers.items():
        _learn_templates(tokenizer)
        _announce(name, _describe(tokenizer))
    return tokenizers


async def load_in_child(
    sources: Sources, known: Collection[str]
) -> tuple[dict[str, str], dict[str, bytes]]:
    """Load the sources in a loader process, or raise StartError.

    Return each name's fingerprint, and a pickle for each fingerprint that is not `known`.
    """
    keys: dict[str, str] = {}
    packed: dict[str, bytes] = {}
    try:
        async with spawned(_loader) as child:
            child.link.send(_Load(sources, set(known)))
            for name in sources:
                answer: _Answer
                answer, pickled = await asyncio.wait_for(child.link.receive(), TIMEOUT)
                match answer:
                    case _Loaded(fingerprint):
                        keys[name], packed[fingerprint] = fingerprint, bytes(pickled)
                        _announce(name, answer)
                    case _AlreadyKnown(fingerprint):
                        keys[name] = fingerprint
                    case _Failed(cause):
                        raise StartError(f"{name}: {cause}")
                    case _:
                        assert_never(answer)
    except TimeoutError:
        raise StartError(f"{name}: not loaded after {TIMEOUT:g} s") from None
    except LinkClosedError:
        raise StartError(f"the process that loads tokenizers died: {child.fate}") from None
    return keys, packed


def _loader(end: socket.socket) -> None:
    """Run the loader process, which carries out one `_Load` order."""
    channel = Channel(end)
    order: _Load = channel.receive()[0]
    for source in order.sources.values():
        try:
            tokenizer = _load(source)
            # A tokenizer that is already served, even with a broken template, must not fail the
            # reload of the others.
            is_known = tokenizer.fingerprint in order.known
            if not is_known and (failure := _learn_templates(tokenizer)):
                raise UnsupportedError(*failure.args)
        except TokenwireError as error:
            channel.send(_Failed(str(error)))
            return
        if is_known:
            channel.send(_AlreadyKnown(tokenizer.fingerprint))
        else:
            channel.send(_describe(tokenizer), pickling.pack(tokenizer))


def _load(source: Source) -> Tokenizer:
    return Tokenizer.load(
        source.location,
        chat_template=source.chat_template,
        template_kwargs=source.template_kwargs,
        pattern=source.pattern,
        special_tokens=source.special_tokens,
    )


def _learn_templates(tokenizer: Tokenizer) -> UnsupportedError | None:
    """Learn each chat template's profile, and return why one failed, if any did.

    A template is a program that may never end, so it runs in a child process that can be killed.
    """
    names = model_config(tokenizer).chat_templates
    if not names:
        return None
    ours, theirs = socket_pair()
    with ours:
        child = fork(lambda end: Channel(end).send(learn_profiles(tokenizer)), theirs)
        try:
            is_done = select.select([ours], [], [], LEARNING_TIMEOUT)[0]
            profiles = Channel(ours).receive()[0] if is_done else None
        except LinkClosedError:
            profiles = None
        finally:
            finish(child)
    if profiles is None:
        failure = f"this tokenizer's chat template crashed, or ran for over {LEARNING_TIMEOUT:g} s"
        profiles = dict.fromkeys(names, UnsupportedError(f"{failure} on simple conversations"))
    set_profiles(tokenizer, profiles)
    return next((each for each in profiles.values() if isinstance(each, UnsupportedError)), None)


def _describe(tokenizer: Tokenizer) -> _Loaded:
    problems = tuple(tokenizer.chat_problems)
    return _Loaded(tokenizer.fingerprint, tokenizer.compiled, tokenizer.why_not_compiled, problems)


def _announce(name: str, loaded: _Loaded) -> None:
    """Log that a tokenizer was loaded, with a warning for each of its problems."""
    facts = {"tokenizer": name, "fingerprint": loaded.fingerprint, "compiled": loaded.compiled}
    if loaded.compiled:
        _log.info("loaded", extra=facts)
    else:
        _log.warning("loaded on the slow path", extra=facts | {"reason": loaded.why_not_compiled})
    for problem in loaded.chat_problems:
        _log.warning("its chat template has a problem", extra={"tokenizer": name, "cause": problem})
