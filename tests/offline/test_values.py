"""Typed arguments from the user's words."""

from datetime import date, datetime
from typing import Annotated, Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field, create_model

from segue._embedding import encoder
from segue._offline.extract import Reader
from segue._offline.fields import fields_of, nest
from segue._offline.scene import clean
from segue._offline.words import stems, wanted

WEDNESDAY = date(2027, 3, 10)
Ref = Annotated[str, Field(pattern=r"^BK-\d{4}$")]
Account = Literal["checking", "savings"]


class Address(BaseModel):
    city: str
    email: str | None = None


def read(said, topic="", asked="", **types):
    schema = create_model("Arguments", **types).model_json_schema()
    return nest(Reader(encoder(), WEDNESDAY, fields_of(schema), frozenset(stems(topic))).read(said, asked).values)


@pytest.mark.parametrize(
    ("said", "day"),
    [
        ("tomorrow please", "2027-03-11"),
        ("the day after tomorrow", "2027-03-12"),
        ("on friday", "2027-03-12"),
        ("next Wednesday", "2027-03-17"),
        ("Friday next week", "2027-03-19"),
        ("last Monday", "2027-03-08"),
        ("March 3rd", "2028-03-03"),
        ("the 2nd of april", "2027-04-02"),
        ("Monday, 5 Apr 2027", "2027-04-05"),
        ("on the 9th", "2027-04-09"),
        ("in two weeks", "2027-03-24"),
        ("2027-12-01", "2027-12-01"),
        ("25/12/2027", "2027-12-25"),
        ("12/25/2027", "2027-12-25"),
        ("from Monday to the 20th", "2027-03-20"),
        ("not Friday, Saturday", "2027-03-13"),
        ("03/04/2027", None),
        ("30 February", None),
        ("Friday or Saturday", None),
        ("may I sit down", None),
    ],
)
def test_a_date_is_read_or_else_left_to_be_asked_for(said, day):
    assert read(said, day=date).get("day") == day


@pytest.mark.parametrize(
    ("said", "origin", "destination"),
    [
        ("from London to New York", "London", "New York"),
        ("i want to fly to san francisco from leeds", "Leeds", "San Francisco"),
        ("London to Paris", "London", "Paris"),
        ("FROM ROME TO OSLO", "ROME", "OSLO"),
        ("to Rio de Janeiro, not Lima", None, "Rio de Janeiro"),
        ("leaving Zwolle", "Zwolle", None),
        ("I need a flight", None, None),
        ("I want to go somewhere warm", None, None),
    ],
)
def test_places_go_to_the_right_end_of_a_journey(said, origin, destination):
    found = read(said, origin=str, destination=str)
    assert (found.get("origin"), found.get("destination")) == (origin, destination)


@pytest.mark.parametrize(
    ("said", "types", "expected"),
    [
        ("it's bk 2001", {"booking": Ref}, {"booking": "BK-2001"}),
        ("BK-2001 or BK-2002", {"booking": Ref}, {}),
        ("BK-2001 and BK-2002", {"bookings": list[Ref]}, {"bookings": ["BK-2001", "BK-2002"]}),
        ("XY-2001", {"booking": Ref}, {}),
        ("$1,250.50 for order #A17", {"order": str, "amount": float}, {"order": "A17", "amount": 1250.5}),
        ("20 on order 1234", {"order_id": int, "amount": float}, {"order_id": 1234, "amount": 20}),
        ("three nights for 2 people on 12 May", {"guests": int, "nights": int}, {"guests": 2, "nights": 3}),
        ("with 2 bags", {"passengers": int}, {}),
        ("the cheap one", {"passengers": int}, {}),
        ("two hundred euros", {"amount": float}, {"amount": 200}),
        ("in Business Class", {"cabin": Literal["economy", "business_class"]}, {"cabin": "business_class"}),
        ("to savings from checking", {"source": Account, "to": Account}, {"source": "checking", "to": "savings"}),
        ("Friday at 7.30pm", {"start": datetime}, {"start": "2027-03-12T19:30:00"}),
        ("without breakfast", {"breakfast": bool}, {"breakfast": False}),
        ("I'm Dana Scully, dana@x.org.", {"name": str, "email": str}, {"name": "Dana Scully", "email": "dana@x.org"}),
        ('do you have "The Left Hand of Darkness"?', {"title": str}, {"title": "The Left Hand of Darkness"}),
        ("because it arrived broken", {"reason": str}, {"reason": "it arrived broken"}),
        ("send it to Oslo", {"address": Address}, {"address": {"city": "Oslo"}}),
        ('{"city": "Ys", "days": 3}', {"city": str, "days": int}, {"city": "Ys", "days": 3}),
        ("colour=dark red days=3", {"colour": str, "days": int}, {"colour": "dark red", "days": 3}),
    ],
)
def test_values_go_to_the_fields_that_they_fit(said, types, expected):
    assert read(said, **types) == expected


def test_the_answer_to_a_question_needs_no_cue():
    assert read("it's 4", asked="nights", guests=int, nights=int) == {"nights": 4}
    assert read("little snoring", asked="city", city=str) == {"city": "little snoring"}


@pytest.mark.parametrize(
    "said",
    [
        "Don't cancel my flight",
        "please do not refund it",
        "I don't want to cancel",
        "I don't want my order cancelled",
        "no need to change it",
        "I'd rather not pay",
        "never delete that",
        "you shouldn't send it",
    ],
)
def test_what_is_forbidden_is_not_wanted(said):
    assert wanted(said) == ""


@pytest.mark.parametrize(
    "said", ["It doesn't work", "I can't log in", "I never got my parcel", "Don't forget to book it", "I don't know"]
)
def test_a_complaint_forbids_nothing(said):
    assert wanted(said) == said


PIECES = [
    "to",
    "from",
    "31",
    "feb",
    "9" * 30,
    "the",
    "th",
    "$",
    "-",
    "/",
    ".",
    ",",
    " ",
    "day=",
    '"',
    "[",
    "İ",
    "٣",
    "k",
]


@settings(max_examples=150)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=12).map("".join), st.sampled_from("dnp"))
def test_any_text_gives_only_declared_arguments(said, asked):
    names = {"d": "day", "n": "nights", "p": "city"}
    assert set(read(clean(said), asked=names[asked], day=date, nights=int, city=str)) <= set(names.values())
