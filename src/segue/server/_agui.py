"""AG-UI: a thread is a conversation, a worker is a subagent, and a pause is an interrupt.

A client has one verb, to run, and sends all that it holds each time. What is new in that is found from the journal.
"""

from contextlib import aclosing, suppress
from functools import partial
from typing import Any

from ag_ui import core as ui
from ag_ui.encoder import EventEncoder
from fastapi import APIRouter, Response

from .._kernel import events as ev
from .._kernel.content import Part, Text
from .._kernel.errors import InvalidInput, NotPending
from .._kernel.pauses import Pause
from .._runtime.turn import Turn
from . import _front_end
from ._access import Desk, TheDesk, is_minted, minted
from ._agui_confined import ConfinedTranslator
from ._agui_events import Translator, awaited, is_recalled, key_of
from ._decisions import Step, Versions, decision, pause_id, refusal
from ._errors import explained
from ._running import Live, sending, settled
from ._schemas import attached
from ._streaming import DESCRIBED, EventStream, Frames
from ._watching import watched

router = APIRouter(tags=["ag-ui"])


@router.post("/ag-ui", response_class=Response, responses=DESCRIBED)
async def ag_ui(desk: TheDesk, run: ui.RunAgentInput) -> Response:
    """Run one AG-UI run: its `resume` entries, and then its new message. With neither, a failed turn is tried again."""
    caller, thread = desk.caller, run.thread_id
    id = thread if caller.admin or is_minted(caller.name, thread) else minted(caller.name, thread)
    await desk.speaker(id)
    chat = desk.chat(id)
    journal = await chat.events()
    live = await _plan(desk, id, run, journal)
    translator = (ConfinedTranslator if caller.confined else Translator)(desk, id, run)
    return EventStream(_frames(translator, journal, await anext(live), live))


async def _plan(desk: Desk, id: str, run: ui.RunAgentInput, journal: list[ev.AnyEvent]) -> Live:
    """Every entry is checked for its right and its form before the first is acted on."""
    chat, by = desk.chat(id), desk.caller.name
    keys = [event.key for event in journal if isinstance(event, ev.Received)]
    last = run.messages[-1] if run.messages else None
    message = last if isinstance(last, ui.UserMessage) and (last.content or not run.resume) else None
    if message is not None and is_recalled(message, journal):
        message = None
    is_new = message is not None and key_of(message) not in keys
    if not journal and not is_new:
        if not run.resume:
            raise InvalidInput("this thread has not begun, or was deleted. End the run's messages with a user message.")
        await desk.readable(id)
    now = await chat.status()
    steps = await _results(desk, id, run, awaited(run, now, journal))
    if run.resume:
        steps += await _entries(desk, id, run.resume, now, Versions(journal), is_new)
    send = None
    if message is not None:
        content = message.content if isinstance(message.content, str) else [_part(part) for part in message.content]
        if is_new or not (run.resume or key_of(message) == keys[-1]):
            tools = _front_end.allowed(desk.team, run.tools or ())
            state = None if tools == now.state.get(_front_end.KEY, []) else {_front_end.KEY: tools}
            send = partial(chat.stream, content, key=key_of(message), by=by, state=state)
        elif not run.resume and now.status != "failed":
            # This waits for the message's own turn. The run ends with the latest, which a notice may have begun since.
            steps.append(partial(chat.send, content, key=key_of(message), by=by))
    if not steps and send is None:
        steps = [chat.resume]  # It runs only what failed or crashed, and otherwise tells how things stand.

    async def take_all() -> Turn:
        for step in steps:
            with suppress(NotPending):  # settled or edited elsewhere, which the run's end tells
                await settled(step())
        # A turn that ran on for this message's sake must not lose it if the client goes away.
        return await (chat.status() if send is None else chat.send(content, **send.keywords))

    return watched(chat, now.seq, take_all()) if steps or send is None else sending(send())


async def _results(desk: Desk, id: str, run: ui.RunAgentInput, pauses: dict[str, Pause]) -> list[Step]:
    """A front end gives each result of its own tools as a message."""
    steps = []
    for message in run.messages:
        if isinstance(message, ui.ToolMessage) and (pause := pauses.pop(message.tool_call_id, None)):
            result = message.content if isinstance(message.content, str) else list(map(_part, message.content))
            step = refusal(desk, id, pause, message.error) if message.error else decision(desk, id, pause, result)
            steps.append(await step)
    return steps


async def _entries(
    desk: Desk, id: str, entries: list[ui.ResumeEntry], now: Turn, versions: Versions, speaks: bool
) -> list[Step]:
    """A client must answer or cancel each interrupt that it last heard of, so one that is closed is passed over."""
    chat, owner = desk.chat(id), await desk.speaker(id)
    pauses = {pause.id: pause for pause in now.pending}
    steps: list[Step] = []
    dismissed: set[str | None] = set()
    for entry in entries:
        if (pause := pauses.pop(pause_id(entry.interrupt_id), None)) is None:
            continue
        if entry.status != "cancelled":
            steps.append(await decision(desk, id, pause, entry.payload, versions.seen(pause, entry.interrupt_id)))
        elif "reject" in desk.verbs(owner, pause) and (pause.hold or pause.task or not speaks):
            reason = entry.payload.get("reason") if isinstance(entry.payload, dict) else None
            steps.append(await refusal(desk, id, pause, reason))
        elif pause.kind != "in_doubt" and not pause.hold and not speaks:
            dismissed.add(pause.task or None)  # A question has no way to be refused, so its work is cancelled.
    return [*steps, *(partial(chat.cancel, by=desk.caller.name, task=task, turn_only=not task) for task in dismissed)]


def _part(part: Any) -> Part:
    if isinstance(part, ui.TextPart):
        return Text(part.text)
    if isinstance(source := getattr(part, "source", None), ui.DataSource):
        return attached(isinstance(part, ui.ImagePart), source.value, source.mime_type)
    raise InvalidInput("an attachment must carry its own data. The server fetches nothing by address.")


async def _frames(translator: Translator, journal: list[ev.AnyEvent], first: ev.Event | Turn, rest: Live) -> Frames:
    encode, run, item = EventEncoder().encode, translator.run, first
    yield encode(ui.RunStartedEvent(thread_id=run.thread_id, run_id=run.run_id)).encode()
    try:
        async with aclosing(rest):
            for event in translator.start(journal):
                yield encode(event).encode()
            while not isinstance(item, Turn):
                for event in filter(translator.is_news, translator.event(item)):
                    yield encode(event).encode()
                item = await anext(rest)
        for event in translator.end(item, await translator.desk.chat(translator.id).events()):
            yield encode(event).encode()
    except Exception as error:
        fault = explained(error)[1]
        yield encode(ui.RunErrorEvent(message=fault["message"], code=fault["type"])).encode()
