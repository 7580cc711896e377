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
from .._kernel.selection import Window, picked
from .._kernel.writes import Data, Write, diff
from .._stores.protocol import Store
from ..views._lens import read
from .spans import words
from .trace import compact

_PAGE = 256
_MIDDLEWARE = {
    "changed": "Middleware changed this request. It is shown as it was sent.",
    "answered": "This request went to middleware, which sent it to no model.",
}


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
    middleware: str = ""
    """`changed` if middleware changed the request, which is shown as it was sent. `answered` if it sent none."""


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
    step = await _unamended(store, id, seq)
    event = step.event
    if isinstance(event, ev.Asked) and event.middleware and step.given is not None:
        _amend(step.given, await _sending(store, id, event))
    elif isinstance(event, ev.Intercepted) and event.sends:
        earlier = (decode(record) for record in reversed(await journal(store, id, seq)) if record.kind == "asked")
        step.given = (await _unamended(store, id, next(e.seq for e in earlier if e.frame == event.frame))).given
        assert step.given is not None
        _amend(step.given, event)
    return step


async def _unamended(store: Store, id: str, seq: int) -> Step:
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


async def _sending(store: Store, id: str, asked: ev.Asked) -> ev.Intercepted | None:
    """The first call that middleware made for `asked`."""
    after = asked.seq
    while records := await store.read(id, after, _PAGE):
        for event in (decode(record) for record in records if record.kind in ("intercepted", "asked")):
            if isinstance(event, ev.Intercepted) and event.sends and event.frame == asked.frame:
                return event
            if isinstance(event, ev.Asked) and event.frame == asked.frame:
                return None
        after = records[-1].seq
    return None


def _amend(given: Given, sent: ev.Intercepted | None) -> None:
    if sent is None:
        given.middleware, given.instructions, given.tools, given.messages = "answered", "", [], []
    elif sent.what == "changed":
        given.middleware, given.tool_choice = "changed", sent.choice or given.tool_choice
        given.instructions = given.instructions if sent.instructions is None else sent.instructions
        given.tools = given.tools if sent.tools is None else sent.tools
        given.messages = as_sent(given.messages, sent)


def as_sent(messages: list[Message], sent: ev.Intercepted) -> list[Message]:
    return messages if sent.selection is None else picked(sent.selection, Window(), messages)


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
        if given.middleware:
            sections.insert(1, ("middleware", _MIDDLEWARE[given.middleware]))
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
