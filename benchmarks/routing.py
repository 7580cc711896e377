"""How well `Router()` routes with its default settings, and `offline` picks tools, through the real runtime.

    python benchmarks/routing.py [DATA_FOLDER]

Under the router is a scripted model that never moves the floor, so an abstention stays put.
Data: Schema-Guided Dialogue (Google, CC BY-SA 4.0) and CLINC150 (Clinc, CC BY 3.0). Exits with 1 if a target is missed.
"""

import asyncio
import json
import random
import statistics
import sys
import time
from pathlib import Path

from segue import Agent, Router, Runtime, detour, handoff, tool
from segue.testing import FunctionModel

MODEL = FunctionModel(lambda request: "Noted.", strict=False)
DRAWS = 5
DOMAINS = {
    "Flights": "Find and book flights",
    "Hotels": "Find and book hotels and houses to stay in",
    "RentalCars": "Find and reserve rental cars",
    "Travel": "Sights and tourist attractions",
    "Weather": "Weather forecasts",
}


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def draw(dialogues, count, seed, openings):
    """Examples for each domain, and the numbers of the dialogues that gave none."""
    dice = random.Random(seed)
    examples, left = {domain: [] for domain in DOMAINS}, set(range(len(dialogues)))
    for number in dice.sample(sorted(left), len(left)):
        for domain, taken in examples.items():
            texts = [text for text, label in dialogues[number] if label == domain]
            if texts and len(taken) < count:
                taken.append(texts[0] if openings else dice.choice(texts))
                left.discard(number)
    return examples, sorted(left)


async def sgd(dialogues, count, seed, openings):
    """For each scored user turn: whether it changes domain, and whether the right agent answered."""
    examples, scored = draw(dialogues, count, seed, openings)
    team = [Agent(name, description=DOMAINS[name], examples=examples[name], router=Router()) for name in DOMAINS]
    desk = Agent("desk", description="Front desk", tools=[detour(agent) for agent in team], router=Router())
    turns = []
    async with Runtime(desk, model=MODEL) as runtime:
        for number in scored:
            chat, before = runtime.conversation(), None
            for text, domain in dialogues[number]:
                turns.append((domain != before, (await chat.send(text)).agent == domain))
                before = domain
    return turns


async def sgd_row(dialogues, title, count, openings=True):
    draws = [await sgd(dialogues, count, seed, openings) for seed in range(DRAWS if count else 1)]
    each = [statistics.mean(right for _, right in turns) for turns in draws]
    switches = statistics.mean(right for turns in draws for switch, right in turns if switch)
    print(
        f"SGD, {title}: {statistics.mean(each):.1%} of user turns ({min(each):.1%} to {max(each):.1%}), "
        f"{switches:.1%} of changes of domain"
    )
    return statistics.mean(each)


async def clinc(examples, messages, split):
    """Each message opens a new conversation, at a desk that can hand off to ten domains."""
    team = [
        Agent(name, description=name.replace("_", " "), examples=[e["text"] for e in examples if e["domain"] == name])
        for name in sorted({example["domain"] for example in examples})
    ]
    desk = Agent("desk", description="Front desk", tools=[handoff(agent) for agent in team], router=Router())
    outcomes, times = [], []
    async with Runtime(desk, model=MODEL) as runtime:
        for message in messages:
            start = time.perf_counter()
            outcomes.append((message["domain"], (await runtime.conversation().send(message["text"])).agent))
            times.append(time.perf_counter() - start)
    print(f"A turn, with a new message to embed and ten targets: median {statistics.median(times) * 1000:.1f} ms")
    routed = statistics.mean(agent != "desk" for domain, agent in outcomes if domain)
    precision = statistics.mean(agent == domain for domain, agent in outcomes if agent != "desk")
    stray = statistics.mean(agent != "desk" for domain, agent in outcomes if not domain)
    print(f"CLINC150, {split}: {routed:.1%} routed at {precision:.2%} precision, and {stray:.1%} of those out of scope")
    return routed >= 0.6 and precision >= 0.985 and stray <= 0.05


async def offline(examples, messages, count):
    """For each domain, an agent whose 15 tools are its intents, with a name and `count` examples each."""
    right, wrong, stray = [], [], []
    for domain in sorted({example["domain"] for example in examples}):
        ran = []
        intents = sorted({example["intent"] for example in examples if example["domain"] == domain})
        tools = [noting(name, [e["text"] for e in examples if e["intent"] == name][:count], ran) for name in intents]
        async with Runtime(Agent("assistant", tools=tools), model="offline") as runtime:
            for message in (message for message in messages if message["domain"] in (domain, None)):
                ran.clear()
                await runtime.conversation().send(message["text"])
                if message["domain"]:
                    right.append(ran == [message["intent"]])
                    wrong.append(bool(ran) and not right[-1])
                else:
                    stray.append(bool(ran))
    print(
        f"offline, {count} examples a tool: the right tool for {statistics.mean(right):.1%}, a wrong one for "
        f"{statistics.mean(wrong):.1%}, and some tool for {statistics.mean(stray):.1%} of those out of scope"
    )


def noting(name, examples, ran):
    @tool(name=name, description=name.replace("_", " "), examples=examples, idempotent=True)
    async def run() -> str:
        ran.append(name)
        return "It ran."

    return run


async def main(data):
    if not (data / "sgd").is_dir() or not (data / "clinc150").is_dir():
        sys.exit(f"{data} has no sgd and clinc150 folders. Name the folder that does.")
    examples, tuned_on, messages = (
        read(data / f"clinc150/{name}.jsonl") for name in ("examples", "validation", "test")
    )
    met = await clinc(examples, tuned_on, "validation")
    await clinc(examples, messages, "test")  # It has no target, so that nothing comes to be tuned on it.
    dialogues = [
        [(turn["text"], turn["service"].split("_")[0]) for turn in dialogue["turns"] if turn["speaker"] == "USER"]
        for dialogue in read(data / "sgd/dialogues.jsonl")
    ]
    met &= await sgd_row(dialogues, "10 opening requests a domain", 10) >= 0.94
    await sgd_row(dialogues, "10 turns of any kind a domain", 10, openings=False)
    await sgd_row(dialogues, "3 opening requests a domain", 3)
    await sgd_row(dialogues, "descriptions alone", 0)
    for count in 5, 0:
        await offline(examples, messages, count)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(asyncio.run(main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[2] / "shared" / "data")))
