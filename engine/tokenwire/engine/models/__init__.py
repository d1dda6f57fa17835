"""Models turn one word into tokens. Classes and fields are named as in tokenizer.json."""

from tokenwire.engine.models._bpe import BPE
from tokenwire.engine.models._canine import Canine
from tokenwire.engine.models._unigram import Unigram
from tokenwire.engine.models._words import WordLevel, WordPiece

__all__ = ["BPE", "Canine", "Model", "Unigram", "WordLevel", "WordPiece"]

Model = BPE | WordPiece | WordLevel | Unigram | Canine
