"""Serving `--http-listen`: one plain ASGI application, and the host (h2corn) that runs it."""
