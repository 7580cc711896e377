"""Scripted models that answer by what they are asked, so that a lost reply is given again."""

import asyncio

from segue.testing import FunctionModel


class Play(FunctionModel):
    """An agent's n-th reply goes to a request that shows n replies of its own. The last one repeats."""

    def __init__(self, scripts=None, /, **more):
        super().__init__(self._next)
        self.scripts = {**(scripts or {}), **more}
        self.requests = []

    def _next(self, request):
        self.requests.append(request)
        script = self.scripts[request.agent]
        reply = script[min(sum(m.role == "assistant" for m in request.messages), len(script) - 1)]
        if isinstance(reply, BaseException):
            raise reply
        return reply(request) if callable(reply) else reply

    def asked(self, agent):
        return [request for request in self.requests if request.agent == agent]


def last(request):
    return request.messages[-1].text


def results(request):
    return [message.text for message in request.messages if message.role == "tool"]


def all_results(request):
    return " | ".join(results(request))


def everything(request):
    return "\n".join(message.text for message in request.messages)


def tools(request):
    return [tool.name for tool in request.tools]


async def until(condition):
    """Wait for something that another task, thread or process brings about."""
    async with asyncio.timeout(90):
        while True:
            value = condition()
            if value := (await value if asyncio.iscoroutine(value) else value):
                return value
            await asyncio.sleep(0.01)


async def kinds(chat):
    return [event.kind for event in await chat.events()]


async def said(chat, role=None):
    """The transcript's texts: all of them, or those of one role."""
    return [line.text for line in await chat.transcript() if role in (None, line.role)]


async def steer(chat, text):
    """Send a steering message, and give the task that waits for its turn once it is stored."""

    async def stored():
        return text in await said(chat)

    sending = asyncio.create_task(chat.send(text, on_busy="steer"))
    await until(stored)
    return sending


class Gate:
    """Holds up the models and tools that await it, until a test opens it."""

    def __init__(self):
        self._reached, self._opened = asyncio.Event(), asyncio.Event()
        self.open = self._opened.set

    async def __call__(self, *_):
        self._reached.set()
        await self._opened.wait()

    def then(self, reply):
        """A scripted reply that waits here first."""

        async def held(request):
            await self()
            return reply(request) if callable(reply) else reply

        return held

    async def reached(self):
        await asyncio.wait_for(self._reached.wait(), 30)

    async def holding(self, verb):
        """The verb as a task, once it has come this far."""
        task = asyncio.create_task(verb)
        await self.reached()
        return task
