"""Files to a spec: a module for each kind of file."""
