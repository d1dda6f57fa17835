"""The playground's one page, and the policy that keeps it to itself."""

import base64
import hashlib
import re
from importlib.resources import files

PAGE = files(__package__).joinpath("playground.html").read_bytes()


def _hash_of(tag: bytes) -> bytes:
    (content,) = re.findall(b"(?s)<%b[^>]*>(.*)</%b>" % (tag, tag), PAGE.replace(b"\r\n", b"\n"))
    return b"'sha256-%b'" % base64.b64encode(hashlib.sha256(content).digest())


# A browser runs only the page's own script, and lets it call only this server.
_POLICY = b"default-src 'none'; script-src %b; style-src %b; connect-src 'self'; img-src data:; "
_POLICY += b"base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
HEADERS = (
    (b"content-type", b"text/html; charset=utf-8"),
    (b"content-security-policy", _POLICY % (_hash_of(b"script"), _hash_of(b"style"))),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-cache"),
)
