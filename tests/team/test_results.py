"""A result reaches the model whole, or as an error."""

import itertools
import json
import sqlite3
import threading
from collections import deque
from dataclasses import dataclass
from fractions import Fraction
from types import MappingProxyType

import duckdb
import msgspec
import numpy
import pandas
import pytest

import segue
from segue import Agent, Context, Exit, Image, InvalidInput, Runtime, TurnFailed, ask_user, flow
from segue._team import results
from segue.testing import Script, call

PICTURE = Image(b"\x89PNG\r\n\x1a\n", "image/png")


def seen(make):
    model = Script(a=[call("get"), "Done"])
    segue.run(Agent("a", tools=[segue.tool(lambda: make(), name="get")]), "Go", model=model)
    return model.requests[1].messages[-1]


def rows(factory=None, query="select 1 as n, 'a' as s union all select 2, 'b'"):
    connection = sqlite3.connect(":memory:")
    connection.row_factory = factory
    return connection.execute(query)


class Query:
    def __iter__(self):
        assert threading.current_thread() is not threading.main_thread()
        return iter(range(30))

    def all(self):
        return self

    def __str__(self):
        return "SELECT n FROM numbers"


class Point(msgspec.Struct):
    x: int


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: numpy.arange(2000), list(range(2000))),
        (lambda: {"n": numpy.int64(3), "ok": numpy.bool_(True)}, {"n": 3, "ok": True}),
        (lambda: {numpy.int64(1): numpy.eye(2, dtype="float32")}, {"1": [[1, 0], [0, 1]]}),
        (lambda: numpy.array(["2027-01-02"], "datetime64[ns]"), ["2027-01-02T00:00:00.000000000"]),
        (rows, [{"n": 1, "s": "a"}, {"n": 2, "s": "b"}]),
        (lambda: rows(sqlite3.Row).fetchone(), {"n": 1, "s": "a"}),
        (lambda: rows(query="select 1 as id, 2 as id"), [[["id", 1], ["id", 2]]]),
        (lambda: {"rows": Query()}, {"rows": list(range(30))}),
        (lambda: (n for n in range(3)), [0, 1, 2]),
        (lambda: [deque([1]), range(2), {"a": 1}.keys()], [[1], [0, 1], ["a"]]),
        (lambda: MappingProxyType({"a": Point(1)}), {"a": {"x": 1}}),
        (lambda: {"share": Fraction(1, 3), "why": KeyError("x")}, {"share": "1/3", "why": "KeyError: 'x'"}),
        (lambda: [rows(query="select 1 as n"), "\ud800"], [[[1]], "\ufffd"]),
    ],
)
def test_data_arrives_whole(make, expected):
    assert json.loads(seen(make).text) == expected


def test_tables_arrive_as_rows_with_their_labels():
    table = pandas.DataFrame({"city": ["a", "b"] * 50, "n": range(100), "day": pandas.NaT})
    assert json.loads(seen(lambda: table).text)[99] == {"city": "b", "n": 99, "day": None}
    assert json.loads(seen(lambda: table.n).text) == list(range(100))
    assert json.loads(seen(lambda: pandas.Series([5], [2027])).text) == [{"index": 2027, "value": 5}]
    assert json.loads(seen(table.dtypes.to_dict).text)["n"] == "int64"
    totals = table.groupby("city").n.sum()
    assert json.loads(seen(lambda: totals).text) == [{"city": "a", "n": 2450}, {"city": "b", "n": 2500}]


def test_a_query_of_duckdb_is_run():
    result = seen(lambda: duckdb.connect().execute("select range as n from range(50)"))
    assert json.loads(result.text) == [{"n": n} for n in range(50)]


@dataclass
class Report:
    chart: Image


@pytest.mark.parametrize("value", [{"chart": PICTURE}, ({"title": "Sales"}, PICTURE), [Report(PICTURE)]])
def test_a_nested_image_is_attached_and_its_place_is_marked(value):
    result = seen(lambda: value)
    assert [part.data for part in result.content if isinstance(part, Image)] == [PICTURE.data]
    assert "[attachment 1: image/png]" in result.text


class Plan:
    def collect(self): ...

    def __str__(self):
        return "naive plan"


class Preview:
    def __iter__(self): ...

    def __len__(self):
        return 1000

    def __str__(self):
        return "[0, 1, ... 999]"


def breaks():
    yield 1
    raise ValueError("the connection was lost")


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: {"a": [object()]}, "type object has no JSON form"),
        (Plan, "Run it in the tool"),
        (Preview, "may be a preview"),
        (itertools.count, "more than 100 items"),
        (lambda: {"rows": breaks()}, "the connection was lost"),
        (lambda: Exit(object()), "no JSON form"),
    ],
)
def test_what_cannot_be_told_whole_is_an_error_that_says_the_tool_ran(make, reason, monkeypatch):
    monkeypatch.setattr(results, "MAX_ITEMS", 100)
    result = seen(make)
    assert result.error and "get ran, but" in result.text and reason in result.text


async def test_a_tool_whose_result_is_refused_keeps_its_writes():
    async def pay(ctx: Context):
        ctx.state["paid"] = True
        return object()

    async with Runtime(Agent("a", tools=[pay]), model=Script(a=[call("pay"), "Done"])) as runtime:
        assert (await runtime.conversation().send("Go")).state == {"paid": True}


async def test_a_printout_is_no_answer_of_a_flow_or_a_person():
    @flow
    async def job(ctx, request):
        return object()

    async with Runtime(job) as runtime:
        with pytest.raises(TurnFailed, match="no JSON form"):
            await runtime.conversation().send("Go")
    async with Runtime(Agent("a", tools=[ask_user]), model=Script(a=[call("ask_user", question="?")])) as runtime:
        chat = runtime.conversation()
        turn = await chat.send("Go")
        with pytest.raises(InvalidInput, match="no JSON form"):
            await chat.answer(turn.pending[0].id, object(), by="dana")
