"""The description of a tokenizer, which is the same whichever file format it came from."""
