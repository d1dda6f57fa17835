"""gRPC on `--listen`, through grpcio."""
