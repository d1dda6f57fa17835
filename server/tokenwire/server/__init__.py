"""The server behind `tokenwire serve`. Nothing here is public."""
