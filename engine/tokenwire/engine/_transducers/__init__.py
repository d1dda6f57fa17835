"""What decoders are made of: pure functions from tokens to text, with immutable state."""
