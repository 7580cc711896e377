"""One event of a stored conversation, seen from inside: what a model was given, and what the event changed.

No request is stored. It is the fold of the journal up to the `Asked` event, read through the same lens as at run time.
"""

import asyncio
import json
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from .._journal.session import Session
from .._kernel import events as ev
from .._kernel.chain import Record, Trust
from .._kernel.codec import decode
from .._kernel.errors import InvalidInput, NotFound
from .._kernel.frames import State
from .._kernel.messages import Message
from .._kernel.writes import Data, Write, diff
from .._stores.protocol import Store
from ..views._lens import read
from .spans import words
from .trace import compact


class Given(Struct):
    """What a model was given. An attachment has its `digest`, and no `data`."""

    agent: str
    model: str
    instructions: str
    tools: list[dict[str, Any]]
    """Each has a `name`, a `description` and `parameters`. With a `tool_choice` of `none`, none could be called."""
    tool_choice: str
    messages: list[Message]
    summary: bool = False
    """The call was for a summary. The model read the older of `messages`, or a part of them, as one transcript."""


class Step(Struct):
    event: ev.Event
    given: Given | None
    """Set for an `Asked` event."""
    changes: list[Write]
    """What the event did to the state of its frame. A tool's writes take effect at the join that follows it."""
    before: Data
    after: Data
    stack: tuple[str, ...]
    """Who is on the conversation's stack afterwards, the floor last."""
    status: str


def as_data(step: Step) -> dict[str, Any]:
    data: dict[str, Any] = msgspec.to_builtins(step)
    return data


async def journal(store: Store, id: str, limit: int | None = None) -> Sequence[Record]:
    records = await store.read(id, 0, limit)
    if not records:
        raise NotFound(f"there is no conversation {id!r} in this store. Check the id and the store.")
    return records


async def step_at(store: Store, id: str, seq: int) -> Step:
    head = await store.head(id)
    if head and not (type(seq) is int and 1 <= seq <= head):
        raise InvalidInput(f"{seq!r} is not an event of {id!r}. Give a number from 1 to {head}.")
    step, digests = await asyncio.to_thread(_replay, id, await journal(store, id, seq if head else 1))
    if step.given is not None:
        blobs = await store.blobs(id, digests)
        instructions, tools = (blobs.get(digest) for digest in digests)
        lost = "(These instructions are missing from the store. Run `segue verify`.)"
        step.given.instructions = lost if instructions is None else instructions.decode(errors="replace")
        step.given.tools = _tools(tools)
    return step


def _tools(blob: bytes | None) -> list[dict[str, Any]]:
    try:
        return msgspec.json.decode(blob or b"[]", type=list[dict[str, Any]])
    except (msgspec.MsgspecError, ValueError):
        return [
            {"name": "?", "description": "This list is damaged in the store. Run `segue verify`.", "parameters": {}}
        ]


def _replay(id: str, records: Sequence[Record]) -> tuple[Step, tuple[str, str]]:
    session = Session(id, Trust())
    state = session.state
    for record in records[:-1]:
        if record.kind == "asked":
            messages_for(state, decode(record))  # a lens keeps what it added to earlier requests
        session.fold(record)
    event = decode(records[-1], id)
    frame = state.frames.get(event.frame, state.root)
    before, messages = frame.data, messages_for(state, event)
    session.fold(records[-1])
    after = state.frames.get(event.frame, frame).data
    step = Step(event, None, diff(before, after), before, after, state.root.names, state.status)
    if not isinstance(event, ev.Asked):
        return step, ("", "")
    messages = [replace(message, origin=None, _facts=None) for message in messages]
    agent = frame.stack[-1].agent
    step.given = Given(agent, event.model, "", [], event.choice, messages, event.summary)
    return step, (event.instructions, "") if event.summary else state.prompts.get(agent, ("", ""))


def messages_for(state: State, event: ev.Event) -> list[Message]:
    """What a model read, if `event` asks one. `state` is the fold of all that comes before it."""
    frame = state.frames.get(event.frame)
    if not isinstance(event, ev.Asked) or frame is None or not frame.stack:
        return []
    return read(frame).messages + ([Message("user", event.note, kind="note")] if event.note else [])


def as_sections(step: Step) -> list[tuple[str, str]]:
    """A step in words, as headings and texts. Neither is yet safe to show."""
    given = step.given
    if given is None:
        sections = [("event", json.dumps(msgspec.to_builtins(step.event), ensure_ascii=False, indent=2))]
    else:
        offered = [f"{tool.get('name')}: {tool.get('description')}" for tool in given.tools]
        sections = [
            ("model", given.model),
            ("instructions", given.instructions or "(none)"),
            (f"tools (choice: {given.tool_choice})", "\n".join(offered) or "(none)"),
        ]
        if given.summary:
            sections.append(("summary", "The model read the older of these messages, as one transcript."))
        for message in given.messages:
            calls = [f"calls {call.name} {compact(call.arguments)}" for call in message.calls]
            role = f"{'error from' if message.error else 'result of'} {message.tool}" if message.tool else message.role
            sections.append(
                (message.kind if message.kind == "note" else role, "\n".join([words(message.content), *calls]).strip())
            )
    if step.changes:
        changes = (f"{w.op} {'.'.join(w.path)} {'' if w.op == 'delete' else compact(w.value)}" for w in step.changes)
        sections.append(("change of state", "\n".join(changes)))
    return sections
