"""Models turn one word into tokens, and hold the vocabulary.

The words come from the pre-tokenizer. Without a pre-tokenizer, the whole text is one word. Classes
and fields have the names that they have in tokenizer.json.
"""

from tokenwire.engine.models._bpe import BPE
from tokenwire.engine.models._canine import Canine
from tokenwire.engine.models._unigram import Unigram
from tokenwire.engine.models._words import WordLevel, WordPiece

__all__ = ["BPE", "Canine", "Model", "Unigram", "WordLevel", "WordPiece"]

Model = BPE | WordPiece | WordLevel | Unigram | Canine
