"""What a worker is told of its caller's calls that wait for approval."""

import pytest
from msgspec.structs import replace

from segue import Agent, delegate, tool, views
from segue.testing import call
from tests.support.scripts import Play, everything


@tool(approval=True)
def pay(iban: str) -> str:
    return "paid"


def masking(history):
    return [replace(m, calls=tuple(replace(c, arguments={"iban": "****"}) for c in m.calls)) for m in history.messages]


@pytest.mark.parametrize(
    ("view", "told"),
    [(None, "pay"), (views.no_tools, "pay"), (views.full, 'pay {"iban":"DE89"}'), (masking, 'pay {"iban":"****"}')],
)
async def test_it_sees_their_arguments_only_as_its_view_shows_them(chat_with, view, told):
    model = Play(desk=[[call("pay", iban="DE89"), call("ask_clerk", request="Go")]], clerk=["Done."])
    desk = Agent("desk", tools=[pay, delegate(Agent("clerk"), view=view)])
    await (await chat_with(desk, model=model)).send("Hi")
    text = everything(model.asked("clerk")[0])
    assert "still open" in text and f"\n{told}\n" in text and ("DE89" in text) == ("DE89" in told)
