"""Ports that nothing else takes while a test counts on them."""

import socket
from contextlib import contextmanager

from scripts.services import free_port

__all__ = ["deaf_port", "free_port"]


@contextmanager
def deaf_port():
    """One that refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]
