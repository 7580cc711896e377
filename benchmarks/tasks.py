"""What background tasks add to the cost of a turn, in bytecode instructions.

python -m benchmarks.tasks [FUNCTIONS]

The turn is one message and one scripted answer, on the memory store. Each conversation has had the same number of
turns before it. It also lists so many of the functions that take most.
"""

import asyncio
import sys
from pathlib import Path

from segue import Agent, Runtime, delegate
from segue.models import Reply
from segue.testing import FunctionModel, call

from .bytecodes import count

TURNS = 1000


async def reply(request):
    last = request.messages[-1]
    if request.agent == "worker" and last.text == "stay":
        await asyncio.Event().wait()
    if request.agent == "lead" and last.role == "user" and not last.kind and ":" in last.text:
        work, task = last.text.split(":")
        return call("ask_worker", request=work, task=task)
    return Reply("ok")


async def measure(work: str, tasks: int):
    model = FunctionModel(reply, strict=False)
    async with Runtime(Agent("lead", tools=[delegate(Agent("worker"), background=True)]), model=model) as runtime:
        chat = runtime.conversation()
        for number in range(TURNS):
            await chat.send(f"{work}:{number}" if number < tasks else "hello")
            if work == "go":
                await chat.wait()
        statuses = [task.status for task in (await chat.status()).tasks]
        assert statuses == ["running" if work == "stay" else "done"] * tasks
        counts = await count(lambda _: chat.send("hello"))
        await chat.cancel()
    return counts


async def main(listed: int = 0) -> None:
    for work, tasks in (("stay", 0), ("stay", 1), ("stay", 32), ("go", 1000)):
        counts = await measure(work, tasks)
        print(f"{tasks:,} {'running' if work == 'stay' else 'finished'}: {counts.total():,}")
        for code, instructions in counts.most_common(listed):
            print(f"  {instructions:7,}  {Path(code.co_filename).name}  {code.co_qualname}")


if __name__ == "__main__":
    asyncio.run(main(*map(int, sys.argv[1:])))
