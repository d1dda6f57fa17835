"""Sources to tokenizers: at start in this process, and later in one that can fail alone."""

import asyncio
import logging
import socket
from collections.abc import Collection
from typing import Any, NamedTuple

from tokenwire.engine import Tokenizer, TokenwireError, UnsupportedError
from tokenwire.engine.unstable import load, model_facts, template_tree
from tokenwire.server.core import parcels
from tokenwire.server.errors import StartError
from tokenwire.server.sources import Source, Sources
from tokenwire.server.system.children import spawned
from tokenwire.server.system.links import Channel, LinkClosedError

_log = logging.getLogger(__name__)

# The seconds that one source may take. A stalled mount must not hold up every later reload.
TIMEOUT = 120.0


class Lineup(NamedTuple):
    """The tokenizers to serve, as they pass between processes."""

    # Each name's fingerprint. The first is the default.
    keys: dict[str, str]
    # By fingerprint, at least those that the receiver lacks.
    parcels: dict[str, bytes]


def load_here(sources: Sources) -> dict[str, Tokenizer]:
    tokenizers = {name: _load(source) for name, source in sources.items()}
    for name, tokenizer in tokenizers.items():
        _announce(name, _facts(tokenizer))
        try:
            _check_templates(tokenizer)
        except UnsupportedError as error:
            _log.warning("its chats will fail", extra={"tokenizer": name, "cause": str(error)})
    return tokenizers


async def load_apart(sources: Sources, known: Collection[str]) -> Lineup:
    """Tokenizers with a `known` fingerprint get no parcel."""
    lineup = Lineup({}, {})
    try:
        async with spawned(_loader) as child:
            child.link.send((sources, set(known)))
            for name in sources:
                facts, parcel = await asyncio.wait_for(child.link.receive(), TIMEOUT)
                if isinstance(facts, str):
                    raise StartError(f"{name}: {facts}")
                lineup.keys[name] = key = facts["fingerprint"]
                if parcel:
                    lineup.parcels[key] = bytes(parcel)
                    _announce(name, facts)
    except TimeoutError:
        raise StartError(f"{name}: not loaded after {TIMEOUT:g} s") from None
    except LinkClosedError:
        raise StartError(f"the process that loads tokenizers died: {child.fate}") from None
    return lineup


def _loader(end: socket.socket) -> None:
    channel = Channel(end)
    (sources, known), _ = channel.receive()
    for source in sources.values():
        try:
            tokenizer = _load(source)
            # One that has been served since the start must not stand in the way of the others.
            if not (is_known := tokenizer.fingerprint in known):
                _check_templates(tokenizer)
        except TokenwireError as error:
            channel.send(str(error))
            return
        channel.send(_facts(tokenizer), b"" if is_known else parcels.pack(tokenizer))


def _load(source: Source) -> Tokenizer:
    return load(
        source.location,
        chat_template=source.chat_template,
        pattern=source.pattern,
        special_tokens=source.special_tokens,
    )


def _check_templates(tokenizer: Tokenizer) -> None:
    config, _ = model_facts(tokenizer)
    for source in config.chat_templates.values():
        template_tree(source)


def _facts(tokenizer: Tokenizer) -> dict[str, Any]:
    facts = {"fingerprint": tokenizer.fingerprint, "compiled": tokenizer.compiled}
    return facts if tokenizer.compiled else facts | {"reason": tokenizer.why_not_compiled}


def _announce(name: str, facts: dict[str, Any]) -> None:
    if facts["compiled"]:
        _log.info("loaded", extra={"tokenizer": name} | facts)
    else:
        _log.warning("loaded on the slow path", extra={"tokenizer": name} | facts)
