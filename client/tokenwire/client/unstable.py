"""What the command needs of the clients, beyond what their users do. Any release may change it."""

from ._channel import Endpoint

__all__ = ["Endpoint"]
