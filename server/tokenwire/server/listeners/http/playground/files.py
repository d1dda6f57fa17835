"""The page's files, and the policy that keeps the page from loading or calling anything else."""

from importlib.resources import files
from pathlib import PurePath
from typing import NamedTuple

from tokenwire.server.listeners.http.exchange import Headers

_CONTENT_TYPES = {".html": b"text/html", ".css": b"text/css", ".js": b"text/javascript"}
# With trusted types required and none allowed, a browser refuses to parse any string as HTML.
_POLICY = (
    b"default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
    b"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    b"require-trusted-types-for 'script'; trusted-types 'none'"
)


class File(NamedTuple):
    """A file of the page, as it is sent."""

    headers: Headers
    content: bytes


def _headers(content_type: bytes) -> Headers:
    return (
        (b"content-type", content_type + b"; charset=utf-8"),
        (b"content-security-policy", _POLICY),
        (b"x-content-type-options", b"nosniff"),
        (b"cache-control", b"no-cache"),
    )


# The files by their URL's path. They are read once, so no request's path reaches the disk.
FILES = {
    "/" if file.name == "index.html" else f"/playground/{file.name}": File(
        _headers(content_type), file.read_bytes()
    )
    for file in files(__package__).joinpath("page").iterdir()
    if (content_type := _CONTENT_TYPES.get(PurePath(file.name).suffix))
}
