"""The building blocks of normalizers and pre-tokenizers: character sets, patterns and operations.

Results must equal those of Hugging Face `tokenizers`, down to each character's offsets, so several
modules here repeat its quirks on purpose.
"""
