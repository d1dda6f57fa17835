"""The front end's CPU cost, beside vLLM's Rust server in front of the same scripted engine."""
