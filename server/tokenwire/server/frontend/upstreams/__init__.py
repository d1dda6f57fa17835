"""Talks to inference servers, with one HTTP client and a small module for each protocol."""
