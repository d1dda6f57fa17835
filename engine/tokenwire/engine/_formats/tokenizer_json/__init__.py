"""tokenizer.json. Versions 1.0 and 2.0 are read, and 1.0 is written."""

from tokenwire.engine._formats.files import Files
from tokenwire.engine._formats.tokenizer_json.version1 import parse, serialize
from tokenwire.engine._spec.spec import Spec

__all__ = ["FILE", "parse", "read", "serialize"]

FILE = "tokenizer.json"


def read(files: Files) -> Spec:
    return parse(files.content)
