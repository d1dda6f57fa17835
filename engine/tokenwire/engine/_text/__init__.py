"""What normalizers and pre-tokenizers are made of: character sets, patterns and operations."""
