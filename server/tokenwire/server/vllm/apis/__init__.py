"""For each API, how vLLM reads a request into a chat and the settings of a generation."""
