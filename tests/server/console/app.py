"""The shop, with what the console's tests need besides: a report, a router, people, tasks and callers."""

import asyncio
import json
from typing import Literal

from pydantic import BaseModel

from segue import (
    Agent,
    Context,
    File,
    OutcomeUnknown,
    Person,
    Route,
    Runtime,
    ask_user,
    delegate,
    detour,
    flow,
    handoff,
)
from segue.server import Caller
from segue.testing import FunctionModel, call
from tests.server import helpdesk, shop

REPORT = b"""<style>h1 { color: rgb(1, 2, 3) }</style><h1>The report</h1>
<script>document.querySelector("h1").textContent = "a script ran"</script>"""


def report() -> list:
    """Show the evidence."""
    return ["row 7: **9,900** in cash", File(REPORT, "text/html", "report.html")]


def pay(ctx: Context) -> str:
    """Lose the line, and tell the key."""
    raise OutcomeUnknown(f"sent under {ctx.key}")


class Parcel(BaseModel):
    street: str
    boxes: int
    speed: Literal["slow", "fast"]
    fragile: bool = False
    gift_note: str | None = None


@flow
async def ship(ctx, request: str) -> str:
    """Ask where it goes."""
    return repr(await ctx.ask("Where to?", output=Parcel))


def by_topic(routing):
    scores = {"desk": 0.21, "billing": 0.52}
    bar = {"threshold": 0.365, "margin": 0.35, "lead": 0.31, "bonus": 0.05}
    return Route("billing", 0.52, scores, bar=bar) if routing.text == "my bill" else None


async def reply(request):
    last = request.messages[-1]
    if last.kind:
        return "Noted."
    if last.role == "user" and last.text == "drone":
        request.on_text("Once upon a time")
        await asyncio.Event().wait()
    if last.role == "user" and last.text.startswith("ponder "):
        request.on_text("Monday, I think")
        return await shop.linger.fn(last.text.removeprefix("ponder "))
    if last.role == "user" and last.text.startswith("say "):
        return last.text.removeprefix("say ")
    if last.tool == "report" and (after := request.messages[-3].text.partition("then refund ")[2]):
        return call("refund", **json.loads(after))
    return await shop.reply(request)


def caller(request):
    """A token is a name, and then its rights: `dana.review`."""
    name, *rights = request.headers.get("authorization", "").removeprefix("Bearer ").split(".")
    return Caller(name, **dict.fromkeys(rights, True)) if name else None


def app():
    billing = Agent("billing", description="Bills")
    tools = [shop.refund, shop.freeze, shop.linger, shop.pad, report, pay, handoff(billing)]
    scout = Agent("scout", description="Looks into things", tools=[shop.linger])
    tools += [helpdesk.pay_out, helpdesk.locate, helpdesk.look_up, ask_user, ship, delegate(scout, background=True)]
    tools.append(detour(Person("support", description="A human agent")))
    return Runtime(Agent("desk", instructions=shop.SECRET, tools=tools, router=by_topic), model=FunctionModel(reply))
