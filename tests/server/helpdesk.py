"""A team with people, tasks and outside systems. Its scripted model makes the calls that a message spells out.

`HIDDEN` is in all that a customer must not be shown, and `RAISED` in the words of each exception besides.
"""

import asyncio
import json
from pathlib import Path

from segue import (
    Agent,
    Context,
    File,
    OutcomeUnknown,
    Person,
    Runtime,
    ask_human,
    ask_user,
    delegate,
    detour,
    tool,
)
from segue.testing import FunctionModel, call

HIDDEN = "canary"
RAISED = f"{HIDDEN}-raised"
LEDGER = File(f"{HIDDEN} ledger".encode(), "text/plain", f"{HIDDEN}.txt")


def look_up(ctx: Context) -> list:
    """Read the customer's record."""
    ctx.state["risk"] = f"{HIDDEN}-state"
    ctx.emit("progress", f"{HIDDEN}-emitted")
    ctx.post(f"{HIDDEN}-posted", wake=False)
    ctx.post(f"{HIDDEN}-posted later", key=f"{HIDDEN}-posted key", after=3600)
    return [f"{HIDDEN}-result", LEDGER]


def crash() -> str:
    """Fail."""
    raise RuntimeError(RAISED)


def wire() -> str:
    """Send money, and lose the line."""
    raise OutcomeUnknown(f"{HIDDEN}-doubt")


@tool(approval=lambda ctx: not ctx.state.get("trusted") and f"{HIDDEN}-why")
def refund(amount: int) -> str:
    """Refund an amount."""
    return f"refunded {amount} {HIDDEN}"


@tool(approval=True, on_message="hold")
def freeze(why: str = "") -> str:
    """Freeze the account."""
    return "frozen"


@tool(approval=True, on_message="hold", approvers=2)
def pay_out(amount: int) -> str:
    """Pay a large amount."""
    return f"paid {amount}"


@tool(approval=True, approvers=2)
def pay_jointly(amount: int) -> str:
    """Pay from a joint account. The user may be one of its approvers."""
    return f"paid {amount}"


@tool(external=True)
def locate() -> int:
    """Ask the browser where it is."""


@tool(external=True, on_message="hold")
def charge(amount: int) -> bool:
    """Wait for the bank."""


@tool(idempotent=True)
async def linger(until: str) -> str:
    """Wait for a file to appear."""
    while not Path(until).exists():
        await asyncio.sleep(0.01)
    return "it appeared"


async def reply(request):
    """It never repeats what a tool or a notice said. `$` in a call's arguments stands for `HIDDEN`."""
    last = request.messages[-1]
    if last.role == "tool":
        return "Done." if request.agent == "desk" else f"{HIDDEN}-report"
    if last.kind:
        return "Noted."
    if last.text == "fail":
        raise RuntimeError(RAISED)
    offered, calls = {each.name for each in request.tools}, []
    for line in last.text.splitlines():
        name, _, arguments = line.partition(" ")
        if name in offered:
            calls.append(call(name, **json.loads(arguments.replace("$", HIDDEN) or "{}")))
    return calls or f"Heard {last.text}."


support = Person("support", description="A human agent", deadline=600)
scout = Agent("scout", description="Looks into things", instructions=HIDDEN, tools=[linger, freeze])
edges = [detour(support), delegate(scout, background=True)]
edges.append(delegate(Agent("clerk", description=f"Does one job, {HIDDEN}"), on_failure=[ask_human()]))
edges.append(delegate(Agent("porter", description="Carries"), on_failure=[support]))
tools = [look_up, crash, wire, refund, freeze, pay_out, locate, charge, linger, ask_user]
desk = Agent("desk", instructions=f"{HIDDEN}-instructions", tools=[*tools, *edges])


def app(**options):
    return Runtime(desk, model=FunctionModel(reply), **options)


def lingering(gate):
    return "linger " + json.dumps({"until": str(gate)})


def scouting(request, task="scout"):
    return "ask_scout " + json.dumps({"request": request, "task": task})
