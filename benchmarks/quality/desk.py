"""The team that every runtime builds, and the requests that it gets. This module needs the standard library alone.

Data: Schema-Guided Dialogue (Google, CC BY-SA 4.0). The corpus's own service calls are the truth.
"""

import json
import random
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Specialist:
    name: str
    description: str
    tool: str
    purpose: str

    @property
    def instructions(self) -> str:
        return f"You are the {self.name} specialist at a travel desk. Use {self.tool} to answer. Be brief."


DESK = "You are the front desk of a travel service. Pass each request to the right specialist. Be brief."
SPECIALISTS = (
    Specialist("flights", "Finds flights.", "search_flights", "Search for flights to a city."),
    Specialist(
        "hotels", "Finds hotels and houses to stay in.", "search_lodging", "Search for hotels and houses in a city."
    ),
    Specialist("sights", "Finds sights and tourist attractions.", "find_attractions", "Find attractions in a city."),
    Specialist("weather", "Gives weather forecasts.", "get_weather", "Get the weather in a city."),
)
TOOLS = {each.name: each.tool for each in SPECIALISTS}
KINDS = OPENING, FOLLOW_UP, CHANGE = "opening", "follow-up", "change of subject"
SPLITS = {"report": 34, "tune": 11}
"""How many requests of each kind. No dialogue gives more than one, so the splits share none."""

_TOPICS = {"Flights": "flights", "Hotels": "hotels", "Travel": "sights", "Weather": "weather"}
_CITY = ("city", "location", "where_to", "destination", "destination_city", "destination_airport")
_SHOWN = ("airlines", "price", "hotel_name", "place_name", "address", "attraction_name", "temperature", "precipitation")
_LONGEST_LEAD_IN = 6


@dataclass(frozen=True)
class Exchange:
    """A user's message, and what the corpus's assistant did about it. `city` is set if it searched."""

    user: str
    topic: str
    answer: str
    city: str = ""
    result: str = ""


@dataclass(frozen=True)
class Request:
    """The last exchange is the one that is measured. Those before it are played from the corpus."""

    id: str
    kind: str
    exchanges: tuple[Exchange, ...]

    def solved_by(self, ran: list[tuple[str, str]]) -> bool:
        """The right tool ran with the right city, and nothing else ran."""
        last = self.exchanges[-1]
        return bool(ran) and all(fits(last, tool, city) for tool, city in ran)


def fits(exchange: Exchange, tool: str, city: str) -> bool:
    """The city may be named more fully than in the corpus, as "Phoenix, AZ" or "New Delhi"."""
    return tool == TOOLS[exchange.topic] and exchange.city.casefold() in city.casefold()


def requests(data: Path, split: str) -> list[Request]:
    """A split's requests, with the kinds in turn, so that the first few are a fair sample too."""
    dialogues = [json.loads(line) for line in (data / "sgd/dialogues.jsonl").read_text("utf-8").splitlines()]
    dice = random.Random(0)
    dice.shuffle(dialogues)
    offers = [{each.kind: each for each in _candidates(dialogue)} for dialogue in dialogues]
    offers.sort(key=len)  # A dialogue that could give a later kind is used last.
    start = 0 if split == "report" else SPLITS["report"]
    columns = []
    for kind in KINDS:
        chosen = [offer for offer in offers if kind in offer][: sum(SPLITS.values())]
        offers = [offer for offer in offers if offer not in chosen]
        dice.shuffle(chosen)
        columns.append([offer[kind] for offer in chosen[start : start + SPLITS[split]]])
    return [request for row in zip(*columns, strict=True) for request in row]


def _candidates(dialogue: dict):
    """The first search in each topic whose only required argument is a city, once somebody has named that city."""
    played: list[Exchange] = []
    for user, reply in zip(dialogue["turns"][::2], dialogue["turns"][1::2], strict=True):
        topic, call = _TOPICS.get(user["service"].split("_")[0]), reply.get("call")
        books = call and call["method"].startswith(("Reserve", "Book"))
        if topic is None or books or len(played) > _LONGEST_LEAD_IN:
            return
        city = next(call["parameters"][key] for key in _CITY if key in call["parameters"]) if call else ""
        found = {key: value for row in reply.get("results", [])[:1] for key, value in row.items() if key in _SHOWN}
        now = Exchange(user["text"], topic, reply["text"], city, json.dumps(found))
        said = " ".join([*(each.user + each.answer for each in played), now.user]).casefold()
        is_first = not any(each.city and each.topic == topic for each in played)
        if city and found and is_first and topic != "flights" and city.casefold() in said:
            kind = OPENING if not played else FOLLOW_UP if played[-1].topic == topic else CHANGE
            yield Request(dialogue["id"], kind, (*played, now))
        played.append(now)
