"""Reads each API's requests as vLLM does, into a chat, generation settings and a tool choice."""
