"""The server: its CPU cost, its scaling, and whether batches hold up streams."""
