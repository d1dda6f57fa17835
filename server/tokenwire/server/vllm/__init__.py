"""Serves vLLM's JSON routes, from a request's bytes to a response's. It knows no transport."""
