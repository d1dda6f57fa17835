"""Speaking to inference servers: one client, and a small module for each server's protocol."""
