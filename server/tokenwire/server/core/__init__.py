"""What the server does, whichever protocol asked. It knows no gRPC, protobuf or HTTP."""
