"""vLLM's JSON routes as bytes in and bytes out. It knows no transport."""
