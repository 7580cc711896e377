"""A lead sends workers through a folder of text files in the background, and talks on while they read.

Set RESEARCH_FOLDER to a folder of your own. The default is three made-up notes about a café.
"""

import os
from pathlib import Path

from segue import Agent, Budget, DefinitionError, delegate, tool

from ._folder import Folder

__all__ = ["OPENINGS", "SAMPLE", "app", "team"]


def team(path: str | Path) -> Agent:
    """The lead of a team that reads the .txt, .md and .rst files under `path`."""
    folder = Folder(Path(path).expanduser().resolve())
    if not folder.root.is_dir():
        raise DefinitionError(f"{str(path)!r} is not a folder. Set RESEARCH_FOLDER to a folder of text files.")

    @tool(idempotent=True)
    def search(question: str) -> str:
        """Find the passages that best match the words of a question. Each has its file and line."""
        return folder.search(question)

    @tool(idempotent=True)
    def list_files() -> str:
        """List the files, each with its first line."""
        return folder.contents()

    reader = Agent(
        "reader",
        description="Finds out what the files say about a question or a topic",
        examples=["What do my notes say about the budget?", "When is it due?", "Who is in charge?", "How much is it?"],
        instructions="Search, with other words if need be. Answer from the passages alone, and cite each [file:line].",
        tools=[search],
    )
    librarian = Agent(
        "librarian",
        description="Lists the files in the folder",
        examples=["Which files are there?", "List my documents"],
        tools=[list_files],
    )
    return Agent(
        "lead",
        description="Has the user's files read",
        instructions="Give each question to a worker as a task of its own, and say that you have. Use a task's name "
        "again to follow it up. When a report comes, answer from it and keep its citations. Do not guess.",
        tools=[delegate(worker, background=True, budget=Budget(model_calls=6)) for worker in (reader, librarian)],
    )


app = team(os.environ.get("RESEARCH_FOLDER") or Path(__file__).with_name("notes"))

OPENINGS = ("Which files are there?", "What do my notes say about the rent?", "When is the oven due?")
SAMPLE = ("Which files are there, and what do my notes say about the rent?", "And the deposit?", "Thanks")
