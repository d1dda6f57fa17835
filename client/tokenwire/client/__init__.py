"""Clients for a Tokenwire server, which take and return plain Python values.

    with Client("127.0.0.1:50051") as client:
        client.encode("Hello").ids  # [15496] with gpt2

`Client` blocks, and `AsyncClient` is for asyncio. The logic of both, including what to do when a
replica is lost, is written once and without I/O in `_calls` and `_streams`. The modules `_sync` and
`_async` only do the I/O.
"""

from ._async import AsyncChatStream, AsyncClient, AsyncDecodeBatchStream, AsyncDecodeStream
from ._channel import TLS
from ._errors import (
    ClientError,
    DeadlineExceededError,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    ResourceExhaustedError,
    UnauthenticatedError,
    UnavailableError,
)
from ._multiplexer import MultiplexedStream, Multiplexer
from ._sync import ChatStream, Client, DecodeBatchStream, DecodeStream
from ._values import (
    ChatDelta,
    ChatFeatures,
    ChatPart,
    ChatPrompt,
    Chunk,
    Encoding,
    Finish,
    PaddedBatch,
    Padding,
    Step,
    TokenInfo,
    TokenizerInfo,
    ToolCallDelta,
    Truncation,
)

__all__ = [
    "TLS",
    "AsyncChatStream",
    "AsyncClient",
    "AsyncDecodeBatchStream",
    "AsyncDecodeStream",
    "ChatDelta",
    "ChatFeatures",
    "ChatPart",
    "ChatPrompt",
    "ChatStream",
    "Chunk",
    "Client",
    "ClientError",
    "DeadlineExceededError",
    "DecodeBatchStream",
    "DecodeStream",
    "Encoding",
    "FailedPreconditionError",
    "Finish",
    "InvalidArgumentError",
    "MultiplexedStream",
    "Multiplexer",
    "NotFoundError",
    "PaddedBatch",
    "Padding",
    "ResourceExhaustedError",
    "Step",
    "TokenInfo",
    "TokenizerInfo",
    "ToolCallDelta",
    "Truncation",
    "UnauthenticatedError",
    "UnavailableError",
]
