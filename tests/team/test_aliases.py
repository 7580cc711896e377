"""Typed values come back from the journal as they went in, however their fields are spelt."""

from typing import Literal

import pytest
from pydantic import AliasChoices, AliasPath, BaseModel, ConfigDict, Field, computed_field
from pydantic.dataclasses import dataclass

import segue
from segue import Agent, Exit, delegate, flow, tool
from segue.testing import Script, call


class Written(BaseModel):
    ticket_id: int = Field(0, serialization_alias="ticketId")


class Read(BaseModel):
    ticket_id: int = Field(validation_alias=AliasChoices("ID", "id"))
    city: str = Field(validation_alias=AliasPath("places", 1, "city"), serialization_alias="town")


@dataclass
class Plain:
    n: int = Field(validation_alias="N", serialization_alias="number")


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    name: str = Field(validation_alias="catName")


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"
    name: str = Field(validation_alias="dogName")


class Tree(BaseModel):
    model_config = ConfigDict(extra="forbid")

    pet: Cat | Dog
    by_name: dict[str, tuple[Plain, Written]] = Field(default={}, alias="byName")
    children: list["Tree"] = []

    @computed_field
    def size(self) -> int:
        return len(self.children)


LEAF = Tree(pet=Dog(dogName="Rex"), byName={"ticketId": (Plain(N=1), Written(ticket_id=2))})
VALUES = [Written(ticket_id=7), Read(ID=7, places=[0, {"city": "Oslo"}]), Tree(pet=Cat(catName="Tom"), children=[LEAF])]


@pytest.mark.parametrize("value", VALUES)
def test_an_exit_is_the_output_also_when_it_is_forwarded(value):
    worker = Agent("w", tools=[tool(lambda: Exit(value), name="end")], output=type(value))
    assert segue.run(worker, "Go", model=Script(w=[call("end")])).output == value
    boss = Agent("boss", tools=[delegate(worker, forward=True)], output=type(value))
    assert segue.run(boss, "Go", model=Script(boss=[call("ask_w", request="Go")], w=[call("end")])).output == value


@pytest.mark.parametrize("value", VALUES)
def test_a_value_passes_through_the_steps_of_a_flow(value):
    kind = type(value)

    @tool
    def echo(given: kind) -> kind:
        assert given == value
        return given

    @flow
    async def inner(ctx, given: kind) -> kind:
        return await ctx.call(echo, given)

    @flow(uses=[inner])
    async def outer(ctx, request) -> kind:
        return await ctx.call(inner, value)

    assert segue.run(outer, "Go").output == value


def test_a_rule_on_a_ladder_gets_the_payload_that_the_model_gave():
    def rule(given: Written):
        return f"rule {given.ticket_id}"

    def fails(request):
        raise segue.ModelError("down")

    boss = Agent("boss", tools=[delegate(Agent("w"), payload=Written, on_failure=[rule])])
    model = Script(boss=[call("ask_w", ticket_id=7), lambda request: request.messages[-1].text], w=[fails])
    assert "rule 7" in segue.run(boss, "Go", model=model).text


def test_a_model_may_use_only_the_spelling_that_guards_are_written_for():
    def pet(cat: Cat):
        return cat.name

    model = Script(a=[call("pet", cat={"name": "Tom"}), lambda request: request.messages[-1].text])
    assert "bad arguments" in segue.run(Agent("a", tools=[pet]), "Go", model=model).text
