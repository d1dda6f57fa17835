"""A pipeline as the flat tables that the C kernel walks."""
