"""The gRPC server and the `tokenwire` command. Nothing here is for importing."""
