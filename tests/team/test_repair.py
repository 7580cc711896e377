from typing import Literal

import pytest
from pydantic import BaseModel

from segue._team.repair import arguments_meant, name_meant


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = 9


class Dog(BaseModel):
    kind: Literal["dog"]
    lives: str = "one"


class Order(BaseModel, extra="forbid"):
    guest_names: list[str] = []
    pet: Cat | Dog | None = None
    note: str = ""
    either: str | list[int] = ""
    count: int = 1
    price: float = 0
    urgent: bool = False
    at: tuple[int, str] = (0, "")
    scores: dict[str, int] = {}
    next: "Order | None" = None


SCHEMA = Order.model_json_schema()
SCHEMA = {**SCHEMA["$defs"]["Order"], "$defs": SCHEMA["$defs"]}


@pytest.mark.parametrize(
    "written",
    ["look_up<|channel|>commentary", "functions.look_up", "functions.look_up:0", " look_up\n", "LookUp", "look_up()"],
)
def test_a_decorated_name_is_the_tool_that_it_plainly_means(written):
    assert name_meant(written, ["look_up", "look"]) == "look_up"


@pytest.mark.parametrize("written", ["look_u", "bank.look_up", "GET_A", ""])
def test_a_name_is_never_guessed(written):
    assert name_meant(written, ["look_up", "get_a", "getA"]) == written


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ({"guest_names": '["Ann"]'}, {"guest_names": ["Ann"]}),
        ({"guestNames": ["Ann"]}, {"guest_names": ["Ann"]}),
        ({"count": "5", "price": "2.50", "urgent": "True"}, {"count": 5, "price": 2.5, "urgent": True}),
        ({"count": None, "note": None, "pet": None}, {"pet": None}),
        ({"pet": "null"}, {"pet": None}),
        ({"pet": '{"kind": "cat", "lives": "3"}'}, {"pet": {"kind": "cat", "lives": 3}}),
        ({"at": '["1", "2"]', "scores": {"a": "1"}}, {"at": [1, "2"], "scores": {"a": 1}}),
        ({"next": {"next": '{"count": null}'}}, {"next": {"next": {}}}),
        ({"arguments": '{"count": 2}'}, {"count": 2}),
    ],
)
def test_arguments_take_the_types_of_the_schema(given, meant):
    before = repr(given)
    assert repr(arguments_meant(given, SCHEMA)) == repr(meant)
    assert repr(given) == before


@pytest.mark.parametrize(
    "given",
    [
        {"note": "[1]", "either": "[1]"},
        {"note": "null"},
        {"pet": {"kind": "dog", "lives": "3"}},
        {"count": "007"},
        {"count": "1.5"},
        {"price": "0.12345678901234567890123"},
        {"guest_names": "Ann"},
        {"guest_names": '["Ann"'},
        {"guest_names": [], "guestNames": ["Bo"]},
        {"unknown": None},
        {"guest_names": "[" * 5000 + "]" * 5000},
    ],
)
def test_nothing_is_changed_that_would_be_a_guess_or_a_loss(given):
    assert arguments_meant(given, SCHEMA) == given


def test_a_required_null_and_a_schema_that_refers_to_itself_are_left_to_the_check():
    schema = {"properties": {"a": {"type": "string"}, "b": {"$ref": "#/properties/b"}, "c": True}, "required": ["a"]}
    assert arguments_meant({"a": None, "b": "1", "c": "2"}, schema) == {"a": None, "b": "1", "c": "2"}
