"""The server's use of the operating system: processes, sockets, descriptors and secrets."""
