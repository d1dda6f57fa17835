"""A pipeline as the flat tables that the C kernel walks."""


class NotCompilable(Exception):
    """Says what in the pipeline the tables cannot express."""
