"""Serving gRPC on `--listen`, with grpcio."""
