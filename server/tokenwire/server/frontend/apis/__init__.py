"""For each API, how its request is read and how its response is written."""
