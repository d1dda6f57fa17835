"""A call's arguments in any syntax, passed on as JSON while they come."""
