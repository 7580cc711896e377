"""Two faults of a connection that no error tells of: it has stopped answering, or it is not one session."""

import asyncio
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from psycopg import AsyncConnection, Error

from ..._kernel.errors import StoreError
from .address import Address


@contextmanager
def cut_after(db: AsyncConnection[Any], seconds: float) -> Iterator[list[float]]:
    """Break the connection if the block outlasts `seconds`. The list that this gives is empty unless it did.

    Cancelling would not do: psycopg then waits for the server to confirm. Nor would TCP's keepalives, which the
    server's kernel answers for a frozen process.
    """
    cuts: list[float] = []

    def cut() -> None:
        cuts.append(seconds)
        with suppress(OSError, Error), socket.socket(fileno=os.dup(db.fileno())) as same:
            same.shutdown(socket.SHUT_RDWR)

    timer = asyncio.get_running_loop().call_later(seconds, cut)
    try:
        yield cuts
    finally:
        timer.cancel()


async def refuse_transaction_pooler(db: AsyncConnection[Any], address: Address) -> None:
    """Such a pooler lends `db`'s server process to another client, or gives `db` another, between two statements.

    A lease would then look alive after its holder's death, or dead during its life, and no notice would arrive.
    """
    parameters: dict[str, Any] = address.parameters
    async with await AsyncConnection.connect(**parameters) as other:
        with cut_after(db, address.silence), cut_after(other, address.silence):
            own = await _process(db)
            # `other` stays in a transaction, and so keeps whichever process it was lent.
            if await _process(other) != own and await _process(db) == own:
                return
    raise StoreError(
        f"The PostgreSQL store {address.name} is behind a pooler in transaction mode, such as PgBouncer's, which "
        "breaks the locks and notices that leases rely on. Connect directly, or through a pooler in session mode."
    )


async def _process(db: AsyncConnection[Any]) -> Any:
    return await (await db.execute("SELECT pg_backend_pid()", prepare=False)).fetchone()
