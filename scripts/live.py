"""Hand a short conversation across real models, with your own keys.

    python scripts/live.py openai:gpt-6-luna anthropic:claude-haiku-5-5 gemini:gemini-3.8-flash

Each model calls a tool and hands off to the next, and the last one answers. A second, streamed message then sends the
floor back to the first. That makes about three small calls to each model, which your provider may charge for.
"""

import argparse
import asyncio
import sys

from segue import Agent, Budget, Runtime, SegueError, handoff, tool

ORDERS = ("Stamp parcel 7 at every desk.", "Thank you. Now take me back to desk_1, which should say goodbye.")


def desk(number, count, model, stamped):
    @tool(idempotent=True)
    def stamp(parcel: int) -> str:
        """Stamp a parcel at this desk."""
        stamped.add(number)
        return f"Parcel {parcel} has the stamp of desk_{number}."

    if number < count:
        then = f"Then transfer to desk_{number + 1}."
    else:
        then = "Then tell the user which stamps it has. Transfer to desk_1 only when the user asks for it."
    return Agent(
        f"desk_{number}",
        instructions=f"You are desk_{number}. Call `stamp` once for a new parcel. {then} Say goodbye if asked.",
        tools=[stamp, handoff(f"desk_{number % count + 1}")],
        model=model,
    )


async def run(models):
    """What went wrong, if anything did."""
    count, stamped = len(models), set()
    desks = [desk(number, count, model, stamped) for number, model in enumerate(models, 1)]
    async with Runtime(desks[0], agents=desks, budget=Budget(model_calls=4 * count)) as runtime:
        chat = runtime.conversation()
        first = await chat.send(ORDERS[0])
        show(ORDERS[0], first)
        async for _ in chat.stream(ORDERS[1]):
            pass
        second = await chat.status()
        show(ORDERS[1], second)
    problems = [f"{model} did not call its tool" for number, model in enumerate(models, 1) if number not in stamped]
    for turn, floor in ((first, desks[-1].name), (second, desks[0].name)):
        if (turn.status, turn.agent) != ("done", floor):
            problems.append(f"a turn ended {turn.status} at {turn.agent}, and not done at {floor}")
    return problems


def show(said, turn):
    usage = turn.usage
    print(f"user: {said}\n{turn.agent}: {turn.text!r}")
    print(f"  {usage.model_calls} calls, {usage.input_tokens} tokens in, {usage.output_tokens} out, ${usage.usd:.4f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+", metavar="MODEL", help="such as openai:gpt-5-mini")
    models = [name for argument in parser.parse_args().models for name in argument.split(",") if name]
    if not models:
        parser.error("name at least one model")
    models *= 2 if len(models) == 1 else 1
    for number, model in enumerate(models, 1):
        print(f"desk_{number} is {model}")
    try:
        problems = asyncio.run(run(models))
    except SegueError as error:
        sys.exit(f"Failed: {error}")
    if problems:
        sys.exit(f"Every request was accepted, but {'; '.join(problems)}.")
    print("Every model called its tool, and every handoff was made.")


if __name__ == "__main__":
    main()
