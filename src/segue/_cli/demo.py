"""`demo`: a bundled example, as a chat or played from its sample."""

import sys
from importlib import import_module
from typing import Annotated

import typer

from .. import _embedding
from .._kernel.budget import Budget
from .._team.names import did_you_mean
from ..examples import NAMES
from . import apps
from .chat import Chat
from .driving import Driver
from .hints import Hints
from .options import DEFAULT_MODEL, ModelName, StorePath
from .reading import at_terminal

REVIEWER = "sample reviewer"
SAMPLE_BUDGET = Budget(model_calls=8, seconds=120)
"""For each of a sample's turns. Every call is approved and nobody watches, so a weak model could go on for ever."""


def demo(
    name: Annotated[str, typer.Argument(metavar="[NAME]", help=f"{', '.join(NAMES)}.")] = NAMES[0],
    sample: Annotated[bool, typer.Option("--sample", metavar="", help="Play the sample, even in a terminal.")] = False,
    model: ModelName = None,
    store: StorePath = None,
) -> None:
    """Try a bundled example. In a terminal it is a chat; with none, a sample customer's messages are played."""
    if name not in NAMES:
        raise typer.BadParameter(f"there is no example {name!r}.{did_you_mean(name, NAMES)} Use {', '.join(NAMES)}.")
    if name == "aml":
        raise typer.BadParameter("aml has options of its own, which go after its name: segue demo aml --help")
    talks = at_terminal() and sys.stdout.isatty() and not sample
    budget = None if talks or model in (None, DEFAULT_MODEL) else SAMPLE_BUDGET
    with Driver(apps.build(name, model, store, budget=budget), Hints(name, model, store)) as driver:
        if driver.is_offline:
            _embedding.encoder()  # Any download, or its failure, comes before the first prompt.
        example = import_module(f"segue.examples.{name}")
        if talks:
            raise typer.Exit(Chat(driver).talk(example.OPENINGS))
        note = f"Playing a sample customer's messages. The {REVIEWER} approves every call."
        raise typer.Exit(Chat(driver, by=REVIEWER).play(example.SAMPLE, note))
