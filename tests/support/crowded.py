"""A script for a server that takes only so many calls at once."""

import asyncio

from tests.support.servers import Raw


class Crowded:
    def __init__(self, room, seconds=0.005, headers=None):
        self.room, self.seconds, self.headers = room, seconds, headers or {}
        self.inside = self.most = self.refused = 0

    async def __call__(self, seen):
        if self.inside >= self.room:
            self.refused += 1
            return Raw(429, {"error": {"message": "Too many at once"}}, self.headers)
        self.inside += 1
        self.most = max(self.most, self.inside)
        try:
            await asyncio.sleep(self.seconds)
        finally:
            self.inside -= 1
        return "Served."
