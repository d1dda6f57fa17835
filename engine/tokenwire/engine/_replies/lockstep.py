"""One step of many streams, plain and read. This is the server's hot loop."""

from collections.abc import Iterable, Mapping

from tokenwire.engine._decoding.stream import DecodeStream
from tokenwire.engine._replies.events import Thought
from tokenwire.engine._replies.stream import ChatStream
from tokenwire.engine._replies.values import ChatDelta

# A plain stream's is always text. A reply's text is content.
Release = str | Thought | ChatDelta


def step_each(
    streams: Mapping[int, DecodeStream | ChatStream], keys: Iterable[int], ids: Iterable[int]
) -> tuple[list[Release], list[int], list[int]]:
    """Give `ids[i]` to `streams[keys[i]]`, in order.

    Returns a release for each entry, the indexes of the entries whose stream is unknown, had
    finished or finished there, and the indexes of the releases that are deltas.
    """
    releases: list[Release] = []
    ended, deltas = [], []
    for key, token_id in zip(keys, ids, strict=True):
        try:
            stream = streams[key]
            release, stream._row = stream._row.moves[token_id]
            stream._count += 1
        except KeyError:
            found = streams.get(key)
            release = found._advance(token_id) if found else ""
            if not found or found._finish:
                ended.append(len(releases))
            if type(release) is ChatDelta:
                deltas.append(len(releases))
        releases.append(release)
    return releases, ended, deltas
