"""`--processes`: several serving processes on one port."""
