"""The team that real worker processes load. A step says in a file that it has begun, and waits for a file `go`."""

import asyncio
import os
from pathlib import Path

from segue import Agent, Runtime, delegate, tool
from segue.testing import FunctionModel, call


async def hold(what: str) -> str:
    folder = Path(os.environ["FOLDER"])
    (folder / f"{what}-{os.getpid()}").touch()
    while not (folder / "go").exists():
        await asyncio.sleep(0.02)
    return what


async def script(request):
    last = request.messages[-1]
    if last.role == "tool" or last.kind:
        return last.text
    if last.text == "think":
        return await hold("thought")
    if last.text == "background":
        return call("ask_thinker", request="think")
    return call("ask_clerk", request="think") if last.text == "delegate" else call("pay")


def app():
    @tool(queue=os.environ["FAR"])
    async def pay():
        return await hold("paid")

    edges = [delegate(Agent("clerk"), queue=os.environ["FAR"]), delegate(Agent("thinker"), background=True)]
    return Runtime(Agent("desk", tools=[pay, *edges]), model=FunctionModel(script))
