"""Random bytes from the operating system, fetched in bulk because one call costs more than a hash."""

import os
import struct

from .._kernel.chain import SALT_BYTES

_AT_ONCE = 256
_pool: list[bytes] = []
pooled_salt = _pool.pop
"""`new_salt` without a call in Python. It raises `IndexError` when the pool needs filling."""

_split = struct.Struct(f"{SALT_BYTES}s" * _AT_ONCE).unpack
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.clear)


def new_salt() -> bytes:
    """`SALT_BYTES` bytes that no other caller, thread or forked process gets."""
    while True:
        try:
            return pooled_salt()
        except IndexError:
            _pool.extend(_split(os.urandom(SALT_BYTES * _AT_ONCE)))


def new_id() -> str:
    return new_salt()[:8].hex()
