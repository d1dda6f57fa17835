"""Readers for each syntax of a call's arguments. They all write JSON while the text arrives."""
