"""`--http-listen`: one plain ASGI application, and the host that runs it."""
