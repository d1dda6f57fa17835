"""What the server needs of the operating system."""
