"""What each arrangement of `segue eval --compare` costs on the SGD dialogues. It says nothing of answers' quality.

    python -m benchmarks.topologies [DATA_FOLDER]

The model is scripted, and follows the corpus's labels. The router is the real one, with descriptions and no examples.
"""

import asyncio
from dataclasses import replace

from benchmarks.corpora import Meter, Sgd, data_folder, header, row, tokens
from segue import Runtime
from segue._eval.arranging import SUPERVISOR, arrangements
from segue._eval.observing import observe
from segue._runtime.runtime import core_of
from segue.testing import FunctionModel


def plans(declared):
    for each in arrangements(core_of(declared).team):
        yield each
        if each.name == SUPERVISOR:
            root = replace(each.root, tools=[replace(edge, forward=True) for edge in each.root.tools])
            yield replace(each, name="supervisor, `forward=True`", root=root)


async def measure(sgd, declared, arrangement, dialogues):
    """The meter, and for each turn: whether it changes domain, its calls, its bounces and whether it went right."""
    meter, turns = Meter(sgd.reply), []
    async with arrangement.runtime(declared, model=FunctionModel(meter)) as runtime:
        for dialogue in dialogues:
            chat, seq, before = runtime.conversation(), 0, dialogue[0].domain
            meter.begin()
            for exchange in dialogue:
                turn = await sgd.play(chat, exchange)
                seen, seq = observe(await chat.events(after=seq)), turn.seq
                handlers = arrangement.handlers(seen) or [exchange.domain]
                right = exchange.domain in handlers and sgd.ran == ([exchange.call] if exchange.call else [])
                turns.append((exchange.domain != before, turn.usage.model_calls, seen.cost.bounces, right))
                before = exchange.domain
    return meter, turns


async def main(data):
    sgd = Sgd(data)
    declared = Runtime(sgd.desk(), model=FunctionModel(sgd.reply))
    header("", "Calls a turn", "On a change of domain", "Tokens in a turn", "Of those, new", "Bounces", "Turns astray")
    for arrangement in plans(declared):
        if arrangement.left_out:
            row(arrangement.name, f"not run. {arrangement.left_out}")
            continue
        meter, turns = await measure(sgd, declared, arrangement, sgd.dialogues)
        changes = [calls for changed, calls, _, _ in turns if changed]
        row(
            arrangement.name,
            f"{meter.calls / len(turns):.2f}",
            f"{sum(changes) / len(changes):.2f}",
            tokens(meter.sent, len(turns)),
            tokens(meter.sent - meter.repeated, len(turns)),
            sum(bounces for _, _, bounces, _ in turns),
            sum(not right for *_, right in turns),
        )
    print(f"\n{len(sgd.dialogues)} dialogues, {len(turns):,} turns, {len(changes)} changes of domain")


if __name__ == "__main__":
    asyncio.run(main(data_folder("sgd")))
