"""Conversations in which steering, notices, people, tasks and races all happen. Every piece of content has a mark."""

import asyncio

from segue import Agent, Context, Person, Runtime, delegate, detour, flow, tool
from segue.testing import FunctionModel, call
from tests.support.scripts import kinds, until

MARK = "zebra"


class Scene:
    """The desk makes the call that the user names, and the digger digs once `go` is set."""

    def __init__(self):
        self.requests, self.go, self.digging, self.thinking = [], asyncio.Event(), asyncio.Event(), asyncio.Event()

        @tool(idempotent=True)
        async def dig() -> str:
            self.digging.set()
            await self.go.wait()
            return f"a {MARK}"

        @tool(external=True)
        def clipboard() -> str: ...

        @tool(approvers=2)
        def close_account() -> str:
            return "closed"

        def remind(ctx: Context) -> None:
            ctx.post(f"Remember the {MARK}", after=0)

        @flow
        async def contest(ctx, request: str):
            return await ctx.first(ctx.call(close_account), ctx.call("digger", request))

        digger = delegate(Agent("digger", tools=[dig]), background=True)
        tools = [clipboard, close_account, remind, digger, delegate(contest), detour(Person("support", deadline=600))]
        self.desk, self.model = Agent("desk", tools=tools), FunctionModel(self._reply)

    async def _reply(self, request):
        self.requests.append(request)
        last = request.messages[-1]
        if last.role == "tool" or last.kind:
            return f"Noted, {MARK}."
        if request.agent == "digger":
            return call("dig")
        if last.text == "think":
            self.thinking.set()
            await self.go.wait()
        name, _, task = last.text.partition(" ")
        if name == "manage_task":
            return call(name, task=task, action="wait")
        if name.startswith(("ask_", "refer_")):
            return call(name, request=f"the {MARK}", **({"task": task} if task else {}))
        return call(name) if name in ("clipboard", "close_account", "remind") else f"Yes, {MARK}."

    async def inbox(self, chat):
        await chat.load([{"role": "user", "content": f"An old {MARK}"}], by="mover")
        await chat.send("think", wait=False)
        await self.thinking.wait()
        await chat.send(f"No, a {MARK}", on_busy="steer", wait=False)
        self.go.set()
        await chat.wait()
        await chat.post(f"The {MARK} is paid for", by="bank")
        await chat.post(f"A late {MARK}", by="clock", key=MARK, after=600, if_silent=True)
        await chat.cancel(timer=MARK)
        await chat.send("remind")
        await chat.wait()
        await chat.answer((await chat.send("clipboard")).pending[0].id, MARK, by="browser")

    async def people(self, chat):
        (pause,) = (await chat.send("close_account")).pending
        for name in ("ana", "ben"):
            await chat.approve(pause.id, by=name)
        await chat.send("refer_to_support")
        await chat.take(by="dana")
        await chat.say(f"I see the {MARK}.", by="dana")
        await chat.release(by="dana", note=f"It was a {MARK}.")

    async def tasks(self, chat):
        self.go.clear()
        await chat.send(f"ask_digger {MARK}-1")
        await self.digging.wait()
        await chat.send(f"ask_digger {MARK}-1")
        await chat.send(f"manage_task {MARK}-1", wait=False)
        await until(lambda: _has(chat, "deferred"))
        self.go.set()
        await chat.wait()
        self.go.clear()
        await chat.send(f"ask_digger {MARK}-2")
        await chat.cancel(task=f"{MARK}-2", by="ana")
        self.go.set()
        await chat.send("ask_contest")


async def _has(chat, kind):
    return kind in await kinds(chat)


async def everyone_takes_part(store, parts=("inbox", "people", "tasks"), **options):
    """Play those parts in the conversation `c`, and give the model's requests."""
    scene = Scene()
    async with Runtime(scene.desk, model=scene.model, store=store, **options) as runtime:
        for part in parts:
            await getattr(scene, part)(runtime.conversation("c"))
    return scene.requests
