"""The ports. A listener carries bytes between a transport and the gate."""
