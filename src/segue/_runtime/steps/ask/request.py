"""The step in which an agent's model is asked, and what comes before it: guards, the router, and compaction."""

from copy import copy

from msgspec.structs import replace

from ...._kernel import events as ev
from ...._kernel.errors import ContextTooLong, ModelError, describe
from ...._kernel.frames import Frame
from ...._kernel.messages import Message
from ...._team.members import Blob, Member, Offer, instructions_for
from ...._team.prose import Hush
from ...._team.values import OutputType
from ....models._protocol import Request
from ....views._lens import Lens, read
from ...effects.guards import screen_input
from ...effects.model import OutOfTime, Unanswered, consult, keep, reserve
from ...run.loop import interrupted
from ...run.run import Run
from .compact import compact_if_long, shrink, summarize
from .reply import SET_ASIDE, needs_enforcing, take_reply
from .route import route
from .seat import seat_person
from .withhold import blames_attachment, withhold

LAST_CALL = "Stop working now, because {}. Call nothing. Tell the user what was done, and what was not."


async def ask(run: Run, frame: Frame) -> bool:
    seat = frame.stack[-1]
    member = run.team.members.get(seat.agent)
    if member is None:
        if person := run.team.people.get(seat.agent):
            seat_person(run, frame, person)
            return False
        member = run.lookup.member(seat)
    try:
        if member.guards["input"] and await screen_input(run, frame, member):
            return False
        if member.toolsets:
            member = await run.callback(run.lookup.equip, frame, member)
        hidden = await _hidden(run, frame, member) if member.conditional else ()
        caller = run.team.members.get(frame.stack[-2].agent) if seat.back else None
        offer = member.offer(caller, seat.allowed, hidden, seat.moves_off)
        if member.agent.router is not None and frame.routing and ("router", member.name) not in frame.seen:
            await route(run, frame, member, offer)
        elif seat.summarize is not None:
            await summarize(run, frame, member, seat.summarize)
        elif run.setup.compaction.tokens is None or not await compact_if_long(run, frame, member):
            await _ask_model(run, frame, member, offer)
    except (OutOfTime, Unanswered):
        pass
    except BaseException as error:
        if interrupted(error):
            raise
        if not frame.steered:
            run.fail_frame(frame, ev.Failed(describe(error)), error)
    return frame.open > 0


async def _hidden(run: Run, frame: Frame, member: Member) -> tuple[str, ...]:
    hidden = []
    for name, when in tuple(member.conditional.items()):
        if not await run.callback(when, run.lookup.context(frame)):
            hidden.append(name)
    return tuple(hidden)


async def _ask_model(run: Run, frame: Frame, member: Member, offer: Offer) -> None:
    text = member.agent.instructions
    if not isinstance(text, str):
        text = str(await run.callback(text, run.lookup.context(frame)) or "")
    if member.chooses:
        member = copy(member)
        member.provider = chosen = await run.callback(run.lookup.chosen, frame, member.provider)
        member.forced = chosen.forced
    output = run.lookup.reply_type(frame, member)
    instructions = instructions_for(text, member.skills, output)
    lens = read(frame)
    if lens.unloaded:
        await _load(run, lens)
    meters, refusal, compacted = frame.meters, None, frame.compacted
    if not run.enter(meters):
        await run.queue(meters)
    try:
        if frame.closing or frame.waiting:  # Something came while a callback or a place was being waited for.
            return
        last = reserve(run, frame, frame.call is None)
        request, asked = _request(run, frame, member, offer, instructions, output, lens, last)
        reply = await consult(run, frame, member.provider, request, asked, last)
    except ModelError as error:
        refusal = error
    finally:
        run.leave(meters)
    if refusal is not None:
        await _answer_refusal(run, frame, member, request, refusal, compacted)
    elif frame.steered:
        run.emit(
            frame,
            ev.Replied(
                tokens=reply.tokens, model=reply.model, finish=SET_ASIDE, hosted=reply.hosted, waits=reply.waits
            ),
        )
    else:
        await take_reply(run, frame, member, offer, request, reply, output, last)


async def _answer_refusal(
    run: Run, frame: Frame, member: Member, request: Request, refusal: ModelError, compacted: bool
) -> None:
    if isinstance(refusal, ContextTooLong):
        # A summary cannot help where the message to be answered has a document that is too long by itself.
        if (compacted or not await shrink(run, frame, member)) and not withhold(run, frame, request, refusal):
            raise refusal
    elif not (blames_attachment(refusal) and withhold(run, frame, request, refusal)):
        raise refusal


async def _load(run: Run, lens: Lens) -> None:
    for index in lens.unloaded:
        message = lens.messages[index]
        lens.messages[index] = replace(message, content=await run.loaded(message.content))
    lens.unloaded = ()


def _request(
    run: Run,
    frame: Frame,
    member: Member,
    offer: Offer,
    instructions: Blob,
    output: OutputType | None,
    lens: Lens,
    last: bool,
) -> tuple[Request, ev.Asked]:
    asked = ev.Asked(member.provider.name)
    request = Request(
        member.name, instructions.text, lens.messages[:], offer.specs, cache=lens.cache, profile=member.profile
    )
    if output is not None:
        request.output = output.spec
    if last or member.forced == "none" or (frame.strikes and needs_enforcing(frame, member)):
        request.tools, request.withheld, request.tool_choice = (), offer.specs, "none"
        asked.choice = "none"
    elif member.forced and frame.stack[-1].fresh and not frame.stack[-1].moves_off:
        possible = member.forced in offer.actions or (member.forced == "required" and offer.specs)
        asked.choice = request.tool_choice = member.forced if possible else "auto"
    if last:
        asked.note = LAST_CALL.format(run.state.meter.describe())
        request.messages.append(Message("user", asked.note, kind="note"))
    known = run.state.prompts.get(member.name, ("", ""))
    if known[0] != instructions.digest:
        asked.instructions = keep(run, instructions)
    if known[1] != offer.blob.digest:
        asked.tools = keep(run, offer.blob)
    if (on_delta := run.on_delta) is not None and not member.guards["output"]:
        path, frame_id, id = frame.path, frame.frame_id, run.id
        request.on_text = lambda text: (
            None if frame.steered else on_delta(ev.Delta(text, path=path, frame=frame_id, conversation=id))
        )
        if offer.specs:
            request.on_text = Hush(request.on_text)
    return request, asked
