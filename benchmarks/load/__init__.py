"""Load on a real server over loopback: `make load`."""
