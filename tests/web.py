"""Plain HTTP/1.1 calls to a server's `--http-listen`."""

import contextlib
import json
from http.client import HTTPConnection, HTTPSConnection
from typing import Any, NamedTuple

RENDER = "/v1/chat/completions/render"
MESSAGES, RESPONSES = "/v1/messages/render", "/v1/responses/render"
RPC = "/tokenwire.v1.TokenizerService/"


class Reply(NamedTuple):
    status: int
    # Parsed, if it is JSON.
    body: Any
    headers: Any


def ask(address, path, body=None, *, verb=None, tls=None, **headers):
    """A dict is sent as JSON, bytes as they are, and an iterator in chunks with no length."""
    data = json.dumps(body).encode() if isinstance(body, dict) else body
    head = {"content-type": "application/json"}
    head |= {name.replace("_", "-"): value for name, value in headers.items()}
    link = (
        HTTPSConnection(address, timeout=60, context=tls)
        if tls
        else HTTPConnection(address, timeout=60)
    )
    with contextlib.closing(link):
        link.request(verb or ("GET" if body is None else "POST"), path, data, head)
        reply = link.getresponse()
        raw = reply.read()
    is_json = raw and reply.getheader("content-type") == "application/json"
    return Reply(reply.status, json.loads(raw) if is_json else raw, reply.headers)
