"""Running several serving processes on the same ports, for `--processes`."""
