"""What a tokenizer is, whichever file it came from."""
