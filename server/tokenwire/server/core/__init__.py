"""The server's work, whichever protocol asked for it. It knows no gRPC, protobuf or HTTP host."""
