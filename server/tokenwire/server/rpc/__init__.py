"""The tokenwire.v1 service, as functions from bytes to bytes that know no transport."""
