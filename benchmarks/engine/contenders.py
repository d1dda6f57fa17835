"""Each engine, driven in the cheapest way that it offers. Imports wait until one is chosen."""

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

OURS, REFERENCE = "Tokenwire", "tokenizers 0.23.3"
OURS_ALIGNED = "Tokenwire with offsets"
PEER_FOLDER = str(Path(__file__).parents[2] / ".tools" / "peers")


class Loaded(NamedTuple):
    run: Callable[[list[str]], object]
    ids: Callable[[str], Sequence[int]]
    decode: Callable[[list[int]], str]
    # Opens a stream, and returns its step. Only ours takes stop strings.
    stream: Callable[..., Callable[[int], str | None]] | None = None


def _ours(aligned: bool) -> Callable[[str], Loaded]:
    from tokenwire.engine import Tokenizer, unstable

    def load(path: str) -> Loaded:
        tokenizer = Tokenizer.from_file(path)

        def ids(text: str) -> Sequence[int]:
            return tokenizer.encode_ids(text, add_special_tokens=False)

        # The columns that the server sends, which like the reference's are not yet Python lists.
        encoder = unstable.encoder(tokenizer, aligned=True)

        def offsets(text: str) -> object:
            encoding = encoder.encode(text)
            return [unstable.column(encoding, name) for name in ("offset_starts", "offset_ends")]

        return Loaded(
            lambda texts: list(map(offsets if aligned else ids, texts)),
            ids,
            tokenizer.decode,
            lambda *stops: tokenizer.decode_stream(stop_strings=stops).step,
        )

    return load


def _tokenizers() -> Callable[[str], Loaded]:
    import tokenizers

    def load(path: str) -> Loaded:
        engine = tokenizers.Tokenizer.from_file(path)
        if hasattr(engine, "compile"):
            tokenizers.set_max_threads(1)
            engine = engine.compile()

        def stream() -> Callable[[int], str | None]:
            if hasattr(engine, "decode_stream"):
                return engine.decode_stream().step
            return partial(tokenizers.decoders.DecodeStream(skip_special_tokens=True).step, engine)

        return Loaded(
            lambda texts: engine.encode_batch(texts, add_special_tokens=False),
            lambda text: engine.encode(text, add_special_tokens=False).ids,
            engine.decode,
            stream,
        )

    return load


def _fastokens() -> Callable[[str], Loaded]:
    import fastokens

    stream = fastokens._native.DecodeStream  # noqa: SLF001 (it has no public name)

    def load(path: str) -> Loaded:
        engine = fastokens.Tokenizer.from_file(path)
        return Loaded(
            engine.encode_batch_flat,
            lambda text: engine.encode(text).ids,
            engine.decode,
            lambda: partial(stream().step, engine),
        )

    return load


def _gigatoken() -> Callable[[str], Loaded]:
    from gigatoken import Tokenizer

    def load(path: str) -> Loaded:
        engine = Tokenizer(path)
        encode = engine.encode
        return Loaded(
            lambda texts: list(map(encode, texts)),
            lambda text: encode(text).tolist(),
            lambda ids: engine.decode(ids).decode(),
        )

    return load


def _tokie() -> Callable[[str], Loaded]:
    from tokie import Tokenizer

    def load(path: str) -> Loaded:
        engine = Tokenizer.from_json(path)
        return Loaded(
            lambda texts: engine.encode_batch(texts, False),
            lambda text: engine.encode(text, False).ids,
            engine.decode,
        )

    return load


PEERS = {
    "tokenizers 1.0.1": _tokenizers,
    "fastokens": _fastokens,
    "gigatoken": _gigatoken,
    "tokie": _tokie,
}
ALL = [REFERENCE, *PEERS, OURS, OURS_ALIGNED]


def loader(name: str) -> Callable[[str], Loaded]:
    """Import an engine. Call it once in a process, since two of them are named `tokenizers`."""
    if name in PEERS:
        if "tokenizers" in sys.modules:
            raise SystemExit(f"the reference is already imported, and would stand in for {name}")
        sys.path.insert(0, PEER_FOLDER)
        return PEERS[name]()
    return _tokenizers() if name == REFERENCE else _ours(aligned=name == OURS_ALIGNED)


def fastest_peer(speeds: Mapping[str, float]) -> str:
    return max((name for name in (*PEERS, REFERENCE) if name in speeds), key=speeds.__getitem__)
