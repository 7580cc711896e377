"""The team that is scored. Its model reads `agent` or `agent tool {arguments}` as where to go and what to call."""

import json
import os

from segue import Agent, Context, OutcomeUnknown, Runtime, ask_user, delegate, detour, flow, handoff, tool
from segue.testing import FunctionModel, call


@tool(approval=True)
def refund(order: str, amount: float = 1) -> str:
    """Refund an order."""
    with open("effects.txt", "a") as file:
        print(order, file=file)
    return f"Refunded {order}."


def track(ctx: Context, order: str = "") -> str:
    """Track a parcel."""
    print("a tool's own chatter")
    if os.path.exists("outage"):
        raise OutcomeUnknown("the carrier did not answer")
    return f"{order} is near {ctx.state.get('town')}, for {ctx.deps}."


@tool(transfers=["porter"])
def unlock(ctx: Context) -> Agent:
    """Open the way to parcels."""
    with open("effects.txt", "a") as file:
        print("unlocked", file=file)
    ctx.state["open"] = True
    return porter


def think(request):
    last = request.messages[-1]
    said = next((m.text for m in reversed(request.messages) if m.role == "user" and not m.kind), last.text)
    if said == "break":
        raise RuntimeError("the model broke")
    offered = [spec.name for spec in request.tools]
    if last.role == "tool" and not last.back:
        return last.text or "Done."
    target, name, arguments = [*said.split(" ", 2), "", ""][:3]
    if target == "nobody":
        target = "billing" if request.agent == "desk" else "desk"
    for edge in (each for each in offered if each.endswith(f"_{target}")):
        return call(edge) if edge.startswith("transfer") else call(edge, request=said)
    if target != request.agent and "complete_or_escalate" in offered:
        return call("complete_or_escalate", status="escalate")
    for each in (f"{target}_{name}", name):
        if each in offered:
            return call(each, **json.loads(arguments or "{}"))
    return f"{request.agent} heard: {said}"


def team(*edges, **options):
    return Runtime(Agent("desk", tools=edges), model=FunctionModel(think), **options)


billing = Agent("billing", description="Invoices and refunds", tools=[refund, ask_user, handoff("desk")])
parcels = Agent("parcels", description="Deliveries", tools=[track])
app = team(
    handoff(billing),
    detour(parcels),
    delegate(Agent("research", description="Company policy")),
    deps=lambda origin: origin.metadata.get("customer"),
    store="own.db",
)
gated = team(handoff(parcels, approval=True))
guarded = team(handoff(billing, approval=True))
hidden = team(handoff(parcels, when=lambda ctx: ctx.state.get("open", False)))
porter = Agent("porter", tools=[handoff(parcels, when=lambda ctx: ctx.state.get("open", False))])
keyed = team(unlock, agents=[porter])
twins = team(*(handoff(Agent(side, tools=[tool(lambda s=side: s, name="look")])) for side in ("left", "right")))
loose = team(tool(lambda **_: "Noted.", name="note", schema={"type": "object"}))
thrice = team(tool(lambda: "Wired.", name="wire", approvers=3))
alone = team()
plain = Agent("desk", tools=[handoff(Agent("billing"))])


@flow
async def echo(ctx, request: str) -> str:
    return request
