"""`transcript` and `load`: what was said, on its way out and on its way in."""

import json
import re
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from .._kernel.content import Media
from .._kernel.errors import InvalidInput
from .._terminal import counted, one_line
from .._text import decode
from .driving import turn_json, with_team, without_team
from .options import App, AsJson, By, ConversationId, ModelName, StorePath, print_json
from .reading import reviewer
from .screen import Screen, moment

MAX_FILE = 256 * 2**20
_LISTS = ("messages", "lines", "input", "items", "data")
"""Where an object keeps its messages: a chat request, the server's transcript, a Responses request or a list."""
_FORM = "Give a JSON list of messages, or one message to a line."
_VALUE = re.compile(r"\S")


def transcript(
    id: ConversationId,
    after: Annotated[int, typer.Option(min=0, metavar="SEQ", help="Only the lines after this event.")] = 0,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Show all that the user said and was told, and nothing else."""
    with without_team(store) as driver:
        lines = driver.wait(driver.existing(id).transcript(after=after))
    if as_json:
        print_json(lines)
        return
    screen = Screen()
    for line in lines:
        who = f"{line.author} ({line.role})" if line.author else line.role
        files = [f"[{part.name or part.media_type}]" for part in line.parts if isinstance(part, Media)]
        screen.speak(f"{who} · {moment(line.at)}", "\n".join(filter(None, [line.text, *files])))
        screen.line()


def load(
    app: App,
    id: Annotated[str, typer.Argument(metavar="ID", help="The conversation to add to, or to start.")],
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE",
            help="A transcript, or OpenAI's chat messages or Responses items, as JSON or JSON Lines. - is the input.",
        ),
    ],
    owner: Annotated[str | None, typer.Option(metavar="NAME", help="Whose a new conversation is.")] = None,
    by: By = None,
    model: ModelName = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Add history from elsewhere while no turn is open. Nothing runs, and the journal marks it as imported."""
    messages = _messages(file)
    with with_team(app, model, store, create=True) as driver:
        chat = driver.runtime.conversation(id, metadata=driver.hints.metadata, owner=owner)
        turn = driver.carry_out(chat, chat.load(messages, by=reviewer(by)))
        command = driver.hints.command("chat", "--id", id)
    if as_json:
        print_json(turn_json(turn))
    else:
        print(one_line(f"Loaded {counted(len(messages), 'message')}. To go on: {command}"))


def _messages(file: Path) -> list[Any]:
    try:
        with sys.stdin.buffer if str(file) == "-" else file.open("rb") as stream:
            data = stream.read(MAX_FILE + 1)
    except OSError as error:
        raise InvalidInput(f"{file} cannot be read: {error.strerror}.") from None
    if len(data) > MAX_FILE:
        raise InvalidInput(f"{file} is over {MAX_FILE // 2**20} MiB. Load its latest messages.")
    values = _values(decode(data), file)
    if len(values) == 1 and isinstance(whole := values[0], dict):
        values = next((whole[name] for name in _LISTS if isinstance(whole.get(name), list)), values)
    elif len(values) == 1 and isinstance(whole, list):
        values = whole
    if not values:
        raise InvalidInput(f"{file} has no messages. {_FORM}")
    return values


def _values(text: str, file: Path) -> list[Any]:
    """Each JSON value in the text, which is how one document and JSON Lines are both read."""
    decoder, values, at = json.JSONDecoder(), [], 0
    try:
        while start := _VALUE.search(text, at):
            value, at = decoder.raw_decode(text, start.start())
            values.append(value)
    except json.JSONDecodeError as error:
        raise InvalidInput(f"{file} is not JSON at line {error.lineno}: {error.msg}. {_FORM}") from None
    except (RecursionError, ValueError):
        raise InvalidInput(f"{file} is nested too deeply, or holds too long a number. {_FORM}") from None
    return values
