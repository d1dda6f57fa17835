"""The building blocks of decoders, which turn tokens into text one step at a time."""
