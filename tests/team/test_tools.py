"""Tools as people write them."""

import functools
import sys
import typing
from typing import Annotated

import pytest
from pydantic import Field
from typing_extensions import Doc

import segue
from segue import Agent, Context, DefinitionError, Runtime, tool
from segue.testing import Script, call
from tests.team.test_declarations import use


def logged(fn):
    @functools.wraps(fn)
    def wrapper(*args, **kwargs):
        return fn(*args, **kwargs)

    return wrapper


def careless(fn):
    return lambda *args, **kwargs: fn(*args, **kwargs)


def with_stock(fn):
    @functools.wraps(fn)
    def wrapper(item):
        return fn({"pen": 4}, item)

    return wrapper


class Shop:
    stock = 4

    def __init__(self, stock=4):
        self.stock = stock

    @tool(idempotent=True)
    def count(self, item: str, ctx: Context) -> int:
        return self.stock

    @tool(name="count")
    @logged
    async def decorated(self, item: str) -> int:
        return self.stock

    @tool(name="count")
    @classmethod
    def of_class(cls, item: str) -> int:
        return cls.stock

    @classmethod
    @tool(name="count")
    def of_class_outside(cls, item: str) -> int:
        return cls.stock

    @tool(name="count")
    @staticmethod
    def static(item: str) -> int:
        return 4

    @tool(name="count")
    def in_a_namespace(item: str) -> int:
        return 4

    @logged
    @tool(name="count")
    def wrapped(self, item: str) -> int:
        return self.stock


@with_stock
def count(stock: dict, item: str) -> int:
    return stock[item]


@pytest.mark.parametrize(
    "fn",
    [
        *(getattr(Shop(), name) for name in vars(Shop) if name != "stock" and not name.startswith("_")),
        Shop.of_class,
        count,
        functools.cache(count),
    ],
)
def test_the_model_sees_only_the_parameters_that_it_gives(fn):
    text, spec = use(fn, "count", item="pen")
    assert (text, list(spec.parameters["properties"])) == ("4", ["item"])


def test_each_instance_has_a_tool_of_its_own():
    few, many = Shop(1).count, Shop(9).count
    assert (use(few, "count", item="pen")[0], many("pen", None), many.idempotent) == ("1", 9, True)


@tool(approval=True)
def refund(order: str, amount: int = 1) -> str:
    """Refund an order."""
    return order


@pytest.mark.parametrize("fn", [logged(refund), functools.partial(refund, amount=2), tool(refund, timeout=5)])
def test_wrapping_a_tool_keeps_its_approval(fn):
    model = Script(a=[call("refund", order="A1")])
    turn = segue.run(Agent("a", tools=[fn]), "Go", model=model)
    assert [pause.kind for pause in turn.pending] == ["approval"]
    assert model.requests[0].tools[0].description == "Refund an order."


def test_annotations_describe_parameters():
    def book(
        a: Annotated[str, "A day."],
        b: Annotated[int, Field(gt=0), Doc("A count.")] = 1,
        c: Annotated[str, "A note."] | None = None,
        d: Annotated[str, "Ignored.", Field(description="A name.")] = "",
    ): ...

    properties = use(book, "book", a="")[1].parameters["properties"]
    assert [each["description"] for each in properties.values()] == ["A day.", "A count.", "A note.", "A name."]


@pytest.mark.parametrize(
    ("section", "rest"),
    [
        ("Args:\n    day: When\n        to go.", "Returns:\n    A code.\n\nNever book twice."),
        ("Parameters\n----------\nday : str\n    When\n    to go.", "Notes\n-----\nNever book twice."),
        (":param day: When\n    to go.\n:type day: str", ":raises KeyError: If full.\n\nNever book twice."),
    ],
)
def test_a_docstring_reaches_the_model_whole_and_once(section, rest):
    def book(day: str): ...

    book.__doc__ = f"Book a table.\n\n{section}\n\n{rest}"
    spec = use(book, "book", day="")[1]
    assert spec.description.split() == f"Book a table. {rest}".split()
    assert spec.parameters["properties"]["day"]["description"].split() == ["When", "to", "go."]


def test_words_about_what_is_no_parameter_stay_in_the_description():
    def search(**filters):
        """Search.

        Args:
            colour: A colour's name.
        """

    assert "A colour's name." in use(search, "search")[1].description


def total(*numbers: int): ...


class Place(typing.TypedDict):
    city: str


def weather(place: Place): ...


NEEDS_ID = {"properties": {"id": {}}, "required": ["id"]}


@pytest.mark.parametrize(
    ("fn", "message"),
    [
        (Shop.count, "method with no instance"),
        (Shop.__init__, "method with no instance"),
        (careless(count), "functools.wraps"),
        (careless(refund), "functools.wraps"),
        (total, "Take a list"),
        (tool(lambda: None, schema=NEEDS_ID), "requires 'id'"),
        (tool(lambda id, region: None, schema=NEEDS_ID), "needs 'region'"),
        (tool(lambda **_: None, schema={"properties": {"a": {"pattern": "(a"}}}), "not a valid JSON Schema"),
        *([(weather, "typing_extensions.TypedDict")] if sys.version_info < (3, 12) else []),
    ],
)
def test_what_cannot_work_is_refused_when_the_runtime_is_built(fn, message):
    with pytest.raises(DefinitionError, match=message):
        Runtime(Agent("a", tools=[fn]), model=Script())


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"pattern": r"^\p{L}+$"}, "Åse", "4"),
        ({"pattern": r"^(?<year>\d{4})$"}, "2027", "x"),
        ({"type": "string", "pattern": r"^(?=\p{Lu})[\w-.]+[^]$"}, "Ab", 4),
        ({"type": "object", "patternProperties": {r"^\p{L}$": {}}, "additionalProperties": False}, {"é": 1}, 4),
        ({"minimum": 0, "exclusiveMinimum": True}, 1, 0),
        ({"items": [{"type": "string"}, {"type": "integer"}]}, ["a", 1], [1, "a"]),
    ],
)
def test_a_schema_of_another_language_or_an_older_draft_is_read(schema, good, bad):
    echo = tool(lambda **_: "ran", name="echo", schema={"properties": {"x": schema}})
    assert use(echo, "echo", x=good)[0] == "ran"
    assert "bad arguments" in use(echo, "echo", x=bad)[0]
