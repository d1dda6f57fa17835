"""Describes *passages*: stretches of a reply that the kernel can read without the reader.

In `<think>Let me see.</think>`, nearly all of `Let me see.` is a passage. In the middle of content,
reasoning or a string argument, the reader only looks for the next marker, quote or escape, and
passes on the text before it. The kernel does the same. When the kernel finds one of those, the
reader gets all the text so far in one piece.
"""

from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from tokenwire.engine import _native
from tokenwire.engine._decoding.fast_path import matcher
from tokenwire.engine._replies.events import Arguments, Content, Reasoning, SectionKind

if TYPE_CHECKING:
    from tokenwire.engine._replies.cursor import StringSyntax


class Passage(NamedTuple):
    """What the reader would do with its next text, which the kernel can do in its place."""

    kind: SectionKind
    # Every marker that the reader is looking for starts with one of these texts.
    marker_starts: tuple[str, ...]
    # Inside a string literal, the characters that interrupt it.
    literal: "StringSyntax | None"
    # Whether the text is a draft's, which is released only once the call is confirmed.
    is_draft: bool

    def for_kernel(self) -> tuple[int, object, str, str]:
        """Return the options, the matcher of markers, and the literal's quote and escapes."""
        kernel = _native.kernel
        options = {
            Content: kernel.WATCHES_STOPS | kernel.TRIMS_END,
            Reasoning: kernel.TRIMS_END,
            Arguments: kernel.IS_SILENT if self.is_draft else kernel.ESCAPES_TEXT,
        }
        quote, escapes = self.literal or ("", "")
        return options[self.kind] | kernel.KEEPS_TEXT, _matcher(self.marker_starts), quote, escapes


_matcher = lru_cache(maxsize=256)(matcher)
