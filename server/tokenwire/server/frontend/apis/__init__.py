"""For each API, a module that reads its requests and a module that writes its responses."""
