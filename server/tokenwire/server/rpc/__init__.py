"""tokenwire.v1 as bytes in and bytes out. It knows no transport."""
