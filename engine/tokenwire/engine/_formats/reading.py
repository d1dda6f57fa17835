"""Recognises the format of a file by its content, and reads the file into a spec.

A file's name says little about its format. Ollama's files, for example, have no suffix.
"""

import os
import re
import stat
from codecs import BOM_UTF8
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import msgspec

from tokenwire.engine._errors import LoadError
from tokenwire.engine._formats import (
    gguf,
    model_config,
    sentencepiece,
    tekken,
    tiktoken,
    tokenizer_json,
    vocabularies,
)
from tokenwire.engine._formats.files import (
    Files,
    digest,
    read_matching,
    without_collection,
)
from tokenwire.engine._formats.model_config import FolderConfig, SiblingFileError
from tokenwire.engine._formats.tiktoken import TiktokenOptions
from tokenwire.engine._spec.spec import Spec

# A file that is not a tokenizer may hold gigabytes of weights, so the format is recognised from
# this many bytes at its start.
_HEAD = 1 << 16
_JSON = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:\{|\Z)")
# What a failed download may leave instead of any file. Each pattern has its error message.
_FAILED_DOWNLOADS = {
    rb"version https://git-lfs": "it is a Git LFS pointer; `git lfs pull` fetches the file",
    rb"(?i)\s*<(?:!doctype|html)": "it is a web page, perhaps saved in the file's place",
}
# The files that are often given as the main file by mistake.
_WRONG_FILES = _FAILED_DOWNLOADS | {
    rb"\xff\xfe|\xfe\xff|.\x00.\x00.\x00.\x00": "it is not UTF-8; it may have been saved as UTF-16",
    rb"(?:\xef\xbb\xbf)?#version": "these are only the merges; give their folder",
    rb'\s*\[\s*[]\[{"\d]': "a tokenizer.json is a JSON object - at `$`",
}
_UNKNOWN = "it is not a tokenizer.json, GGUF, SentencePiece, tiktoken, tekken or vocabulary file"


def _cause(signs: dict[bytes, str], content: bytes) -> str | None:
    """Return the message of the first pattern that matches the content's start, or None."""
    return next((why for sign, why in signs.items() if re.match(sign, content)), None)


@without_collection()
def read(path: Path, name: str, tiktoken_options: TiktokenOptions, *, with_folder: bool) -> Spec:
    """Read a tokenizer file of any format. Error messages call the file `name`.

    `with_folder` also reads the config files beside it. They are always read for vocab.txt and
    vocab.json, which do not describe a tokenizer on their own.
    """
    try:
        with path.open("rb") as file:
            return _FileReader(path, name, tiktoken_options, with_folder).spec(file)
    except OSError as error:
        raise LoadError(f"{name}: {error.strerror}") from None
    except SiblingFileError as error:
        raise LoadError(str(error)) from None
    except LoadError as error:
        raise LoadError(f"{name}: {error}") from None


class _FileReader:
    """The state of one call to `read`."""

    def __init__(
        self, path: Path, name: str, tiktoken_options: TiktokenOptions, with_folder: bool
    ) -> None:
        self._path, self._name, self._tiktoken_options, self._with_folder = (
            path,
            name,
            tiktoken_options,
            with_folder,
        )
        self._unread: Path | None = path.parent.resolve()

    def spec(self, file: BinaryIO) -> Spec:
        """Read the open file, and return its spec with a fingerprint."""
        spec = self._by_content(file)
        if spec.defaults.split_special_tokens:
            # The same files give other ids on a server that does find special tokens in text, so
            # the fingerprints must differ.
            spec = replace(spec, fingerprint=digest(f"{spec.fingerprint} split".encode()))
        return replace(spec, notes=replace(spec.notes, unread_folder=self._unread))

    def _by_content(self, file: BinaryIO) -> Spec:
        if (head := file.read(len(gguf.MAGIC))) == gguf.MAGIC:
            self._refuse_tiktoken_options()
            status = os.fstat(file.fileno())
            return gguf.read(file, status.st_size if stat.S_ISREG(status.st_mode) else 2**63)
        head += file.read(_HEAD)
        return self._reader(head)(head + file.read())

    def _reader(self, head: bytes) -> Callable[[bytes], Spec]:
        """Return the method that reads a file which starts with `head`, or raise LoadError."""
        if len(head) < _HEAD and not head.removeprefix(BOM_UTF8).strip():
            raise LoadError("it is empty")
        if tiktoken.OPENING.match(head):
            return self._tiktoken
        if _JSON.match(head):
            reader = self._json
        elif sentencepiece.OPENING.match(head):
            reader = self._sentencepiece
        elif (cause := _cause(_WRONG_FILES, head)) or not vocabularies.VOCAB_TXT_OPENING.match(
            head
        ):
            raise LoadError(cause or _UNKNOWN)
        else:
            reader = self._vocab_txt
        self._refuse_tiktoken_options()
        return reader

    def _refuse_tiktoken_options(self) -> None:
        if self._tiktoken_options != TiktokenOptions():
            raise LoadError("only a tiktoken file takes a pattern or special tokens")

    def _read_folder(self, content: bytes, *needed: str) -> tuple[Files, FolderConfig]:
        """Read the config files and the `needed` files, if the folder is wanted or needed."""
        patterns = (*model_config.FILES, *needed) if self._with_folder or needed else ()
        if patterns:
            self._unread = None
        try:
            files = Files(self._name, content, read_matching(self._path.parent, patterns))
            for name, other in files.siblings.items():
                if cause := _cause(_FAILED_DOWNLOADS, other):
                    raise LoadError(f"{files.name_of(name)}: {cause}")
            return files, model_config.read(files)
        except LoadError as error:
            raise SiblingFileError(error) from None

    def _tiktoken(self, content: bytes) -> Spec:
        files, folder = self._read_folder(content)
        spec = tiktoken.read(content, folder, self._tiktoken_options)
        settings = msgspec.json.encode([spec.pre_tokenizer, spec.vocabulary.special])
        return replace(spec, fingerprint=digest(files.fingerprint.encode(), settings))

    def _sentencepiece(self, content: bytes) -> Spec:
        files, folder = self._read_folder(content)
        return replace(sentencepiece.read(content, folder), fingerprint=files.fingerprint)

    def _vocab_txt(self, content: bytes) -> Spec:
        files, folder = self._read_folder(content, model_config.TOKENIZER_CONFIG)
        return replace(vocabularies.read_vocab_txt(files, folder), fingerprint=files.fingerprint)

    def _json(self, content: bytes) -> Spec:
        document = tokenizer_json.decode(content)
        is_vocab_json = vocabularies.is_vocab_json(document)
        files, folder = self._read_folder(content, *[vocabularies.MERGES_TXT] * is_vocab_json)
        if is_vocab_json:
            spec = vocabularies.read_vocab_json(document, files, folder)
        elif tekken.is_tekken(document):
            spec = tekken.read(document, folder)
        elif self._path.name in model_config.FILES and "model" not in document:
            raise LoadError("it holds a model's settings, and no vocabulary; give its folder")
        else:
            spec = tokenizer_json.read(document, folder)
        return replace(spec, fingerprint=files.fingerprint)
