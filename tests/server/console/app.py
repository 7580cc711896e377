"""The shop, with what the console's tests need besides: a model that trails off, a report, a router, and callers."""

import asyncio
import json

from segue import Agent, Context, File, OutcomeUnknown, Route, Runtime, handoff
from segue.server import Caller
from segue.testing import FunctionModel, call
from tests.server import shop

REPORT = b"""<style>h1 { color: rgb(1, 2, 3) }</style><h1>The report</h1>
<script>document.querySelector("h1").textContent = "a script ran"</script>"""


def report() -> list:
    """Show the evidence."""
    return ["row 7: **9,900** in cash", File(REPORT, "text/html", "report.html")]


def pay(ctx: Context) -> str:
    """Lose the line, and tell the key."""
    raise OutcomeUnknown(f"sent under {ctx.key}")


def by_topic(routing):
    scores = {"desk": 0.21, "billing": 0.52}
    bar = {"threshold": 0.365, "margin": 0.35, "lead": 0.31, "bonus": 0.05}
    return Route("billing", 0.52, scores, bar=bar) if routing.text == "my bill" else None


async def reply(request):
    last = request.messages[-1]
    if last.role == "user" and last.text == "drone":
        request.on_text("Once upon a time")
        await asyncio.Event().wait()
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
    return Runtime(Agent("desk", instructions=shop.SECRET, tools=tools, router=by_topic), model=FunctionModel(reply))
