"""Customer support as a swarm: any agent hands off to any other, and whoever has the floor keeps it.

The customer and the invoices are made up. Refunds and tickets are kept in the conversation's state. A refund
sets a reminder, which the bank's webhook drops when it confirms the payment. Any agent can fetch a human colleague.
"""

from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import Field

from segue import Agent, Context, Conversation, MissingExtra, Person, Router, ToolError, Turn, detour, handoff, tool

__all__ = ["OPENINGS", "SAMPLE", "app", "confirm_refund"]

router = None
with suppress(MissingExtra):  # Without the router, the model makes every move.
    router = Router()

INVOICES = {
    "INV-1001": {"item": "Pro plan, March", "amount": 29},
    "INV-1002": {"item": "Pro plan, April", "amount": 29},
    "INV-1003": {"item": "Pro plan, April (duplicate)", "amount": 29},
    "INV-1004": {"item": "Extra storage", "amount": 5},
}
Invoice = Annotated[str, Field(pattern=r"^INV-\d+$", description='Its number, as under "my invoices"')]


@tool(idempotent=True, examples=["Show my invoices", "I was charged twice", "What did I pay for?", "My bill is wrong"])
def list_invoices(ctx: Context) -> list[dict[str, Any]]:
    """List the customer's invoices, in dollars."""
    refunded = ctx.state.get("refunded", [])
    return [
        {"invoice": key, **row, "status": "refunded" if key in refunded else "paid"} for key, row in INVOICES.items()
    ]


@tool(approval=True, examples=["Switch me to the basic plan", "I want to upgrade", "Downgrade my subscription"])
def change_plan(ctx: Context, plan: Literal["free", "basic", "pro"]) -> str:
    """Move the customer to another plan."""
    ctx.state["plan"] = plan
    return f"You are on the {plan} plan from next month."


@tool(approval=True, examples=["Refund INV-1003", "I want my money back"])
def refund(ctx: Context, invoice: Invoice) -> str:
    """Refund an invoice in full."""
    refunded = ctx.state.get("refunded", [])
    if invoice not in INVOICES or invoice in refunded:
        raise ToolError(f"{invoice} has already been refunded." if invoice in refunded else f"There is no {invoice}.")
    ctx.state["refunded"] = [*refunded, invoice]
    ctx.post(f"The bank has yet to confirm the refund of {invoice}.", by="reminders", key=invoice, after=3 * 86400)
    return f"Refunded ${INVOICES[invoice]['amount']} for {invoice}. The bank will confirm it."


async def confirm_refund(chat: Conversation, invoice: str) -> Turn:
    """What the handler of the bank's webhook calls. A second delivery adds nothing."""
    await chat.cancel(timer=invoice)
    return await chat.post(f"The refund of {invoice} has been paid.", by="the bank", key=f"{invoice} paid")


@tool(idempotent=True, examples=["Is the service down?", "Is there an outage?", "Why is everything so slow?"])
def service_status() -> dict[str, str]:
    """Say which of our services are working."""
    return {"website": "up", "app": "up", "sync": "slow, and being repaired"}


@tool(examples=["I can't log in", "I forgot my password", "I'm locked out of my account"])
def reset_password(ctx: Context, email: str) -> str:
    """Ask for a password reset."""
    ctx.state["reset"] = email
    return f"A password reset is noted for {email}. This example sends no mail."


@tool(examples=["The app keeps crashing", "I get an error", "Something isn't working", "I found a bug"])
def open_ticket(ctx: Context, problem: str) -> str:
    """Report a technical fault to the engineers."""
    ctx.state["tickets"] = [*ctx.state.get("tickets", []), problem]
    return f"Opened ticket {len(ctx.state['tickets'])}: {problem}"


human = Person(
    "human",
    description="A human colleague, for complaints",
    examples=["Let me talk to a human", "I want a real person", "I want to make a complaint"],
    deadline=600,
)


def member(name: str, description: str, examples: list[str], tools: list[Any], *colleagues: Agent) -> Agent:
    # Names close the cycles. Each agent must also be given once as itself, so that it can be found.
    given = {agent.name: agent for agent in colleagues}
    others = [handoff(given.get(other, other)) for other in ("triage", "billing", "refunds", "tech") if other != name]
    instructions = f"You are {name} in customer support. Your part: {description}. Hand anything else to a colleague."
    tools = [*tools, *others, detour(human)]
    return Agent(
        name, description=description, examples=examples, instructions=instructions, tools=tools, router=router
    )


billing = member(
    "billing",
    "Invoices, charges and plans",
    ["I was charged twice", "Show my invoices", "Why is my bill so high?", "Upgrade or downgrade my subscription"],
    [list_invoices, change_plan],
)
refunds = member(
    "refunds",
    "Refunds",
    ["I want my money back", "Please refund the duplicate", "Can I be reimbursed?"],
    [list_invoices, refund],
)
tech = member(
    "tech",
    "Technical faults, outages and signing in",
    ["The app keeps crashing", "I can't log in", "I forgot my password", "Is the site down?", "It is so slow"],
    [service_status, reset_password, open_ticket],
)
app = member(
    "triage", "Greets the customer and finds the right colleague", ["Who should I talk to?"], [], billing, refunds, tech
)

OPENINGS = ("I was charged twice", "Refund INV-1003", "I can't log in", "Is the service down?")
SAMPLE = ("I was charged twice in April", "Please refund the third one", "Also, is the app down?", "Thanks, that's all")
