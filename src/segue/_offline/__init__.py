"""`offline`: a stand-in for a language model, made of sentence embeddings and patterns, that runs any team."""

import asyncio

from .. import _embedding
from ..models._protocol import Reply, Request
from .policy import Policy


class Offline:
    """Picks a tool or a move from descriptions and examples, and fills its arguments from the user's words."""

    name = "offline"
    priced = True

    def __init__(self) -> None:
        _embedding.require("The 'offline' model")

    async def reply(self, request: Request) -> Reply:
        reply = await asyncio.to_thread(lambda: Policy(_embedding.encoder(), request).reply())
        if request.on_text is not None:
            for line in reply.text.splitlines(keepends=True):
                request.on_text(line)
        return reply
