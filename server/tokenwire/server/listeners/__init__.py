"""The server's ports. A listener carries calls' bytes between a transport and the gate."""
