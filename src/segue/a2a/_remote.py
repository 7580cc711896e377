"""An agent that runs elsewhere, as an ordinary agent whose model is a state machine.

Sending is a tool that is not idempotent, and its result is the task's id. Following the task only reads, so it is the
model's call, which streams and is made again after a crash. A question is `ask_user`. Doubts, pauses, budgets, ladders
and traces therefore need to know nothing of A2A.
"""

import asyncio
import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from hashlib import sha256
from typing import Any, cast

from a2a import types as wire
from a2a.utils.errors import TaskNotFoundError
from msgspec.structs import astuple, replace

from .._kernel.codec import encode
from .._kernel.content import Content, Media, Part, Text, parts_of, text_of, with_text
from .._kernel.errors import DefinitionError, FatalToolError, ModelError, OutcomeUnknown
from .._kernel.frames import Call, Frame
from .._kernel.messages import Message, ToolCall
from .._runtime.effects.tool import MAX_RESULT
from .._runtime.run.lookup import Lookup
from .._team.agents import Agent
from .._team.context import Context
from .._team.links import RETURN
from .._team.prose import might_hold_call
from .._team.tools import Tool, ask_user
from ..models._protocol import RawCall, Reply, Request
from ._outgoing import GIVE_UP, RECEIVE, SEND, Thread, uuid_of
from ._parts import to_parts
from ._peer import Elsewhere, Peer, Updates, turned_away
from ._progress import Progress, Standing, naming

_STOPPED = "I had to stop before I had an answer, because the budget ran out."
_BLOCKED = "The user's answer was blocked by a guard: "
_AGAIN = "\nThat answer was not sent. "
_CANCEL_SECONDS = 10.0
_UNCLAIMED_SECONDS = 10.0
log = logging.getLogger("segue")


def remote(
    url: str,
    *,
    name: str = "remote",
    description: str = "",
    headers: Mapping[str, str] | None = None,
    timeout: float = 600.0,
) -> Agent[Any]:
    """An agent that another server runs, as the target of a handoff, a detour or a delegate.

    Args:
        url: The address under which it serves its card, or that of the card itself. No other origin is contacted.
        name: Its name on this team.
        description: What it is for. Other agents and routers choose it by this, and never by its card's words.
        headers: Sent with each request, such as `Authorization`. They are never stored.
        timeout: Seconds for which to wait for an answer or a question. Then its task is cancelled, and it has failed.
    """
    if not (type(timeout) in (int, float) and 0 < timeout < 1e10):
        raise DefinitionError(f"remote agent {name!r}: timeout={timeout!r} must be a number of seconds above 0.")
    if not (headers is None or isinstance(headers, Mapping)):
        raise DefinitionError(f"remote agent {name!r}: headers= takes a dict of names and values.")
    proxy = _Proxy(Peer(url, headers or {}, timeout))
    tools: list[Tool] = [
        Tool(proxy.send, name=SEND),
        Tool(proxy.receive, name=RECEIVE, idempotent=True),
        Tool(proxy.give_up, name=GIVE_UP, idempotent=True),
        ask_user,
    ]
    return Agent(name, description=description, tools=tools, model=proxy, conclude=_answer, _abandon=proxy.abandon)


async def _answer(results: object, context: Context) -> Content | None:
    """An answer that a tool brought is given as it is, with its files. A detour's goes with the way back."""
    frame = cast(Frame, context._node)
    seat, result = frame.stack[-1], (frame.batch or [])[0].result
    if result is None or result.error or result.tool not in (SEND, RECEIVE):
        return None
    standing = Standing.read(result.text)
    if standing.state == "idle" or (standing.state == "done" and (seat.back is None or seat.moves_off)):
        answer = with_text(result.content, standing.text)
        return (*parts_of(answer), *standing.links) if standing.links else answer
    return None


def _calling(tool: str, text: str = "", /, **arguments: Any) -> Reply:
    return Reply(text, [RawCall(tool, arguments)])


def _latest_call(request: Request) -> ToolCall:
    return next(each for each in reversed(request.messages) if each.calls).calls[0]


def _matters(message: Message) -> bool:
    if message.kind == "note":
        origin = message.origin
        return origin is not None and (origin.kind == "transfer" or origin._facts is not None)
    return message.text != _STOPPED


def _subject(messages: list[Message]) -> str:
    """What a send is about, so that a reviewer can tell one from another."""
    said = (each.origin or each for each in reversed(messages) if _matters(each))
    asked = (each for each in said if each.question is not None or (each.role == "user" and each.kind != "note"))
    return next((each.text[:500] for each in asked if each.text), "")


def _streamer(on_text: Callable[[str], None] | None) -> Callable[[Progress], None]:
    shown = ""

    def show(progress: Progress) -> None:
        nonlocal shown
        if on_text is None:
            return
        text = text_of(progress.answer) if progress.appended is None or not shown else shown + progress.appended
        if not shown.startswith(text):
            on_text(text[len(shown) :] if text.startswith(shown) else f"\n\n{text}")
            shown = text

    return show


class _Proxy:
    name = "a2a"
    priced = True
    """It calls no model of this team's, so there is nothing to charge."""

    def __init__(self, peer: Peer) -> None:
        self._peer = peer
        self._streams: dict[tuple[asyncio.AbstractEventLoop, str], tuple[Updates, asyncio.Task[None]]] = {}
        """The streams that sends have opened, each with the task that closes it if no `reply` comes for it."""

    async def reply(self, request: Request) -> Reply:
        offered = {spec.name for spec in (*request.tools, *request.withheld)}
        if not {SEND, RECEIVE, GIVE_UP, ask_user.name} <= offered:
            raise ModelError(
                f"{request.agent!r} is a remote agent, so its tools cannot be narrowed and it writes no summary. "
                "Leave out allowed_tools, and for views.summary give the runtime Compaction(model=...)."
            )
        if not request.tools:
            return Reply(_STOPPED)
        last = next(filter(_matters, reversed(request.messages)), request.messages[-1])
        if last.error and last.tool == SEND and last.text.startswith("Not run: rejected"):
            raise ModelError(last.text)
        if last.error and last.tool == ask_user.name:  # Its task still waits, and there is nothing to send it.
            if last.text.startswith("Not asked: "):
                return _calling(GIVE_UP, reason=f"its question was blocked. {last.text}")
            if last.text.startswith(_BLOCKED):
                question = _latest_call(request).arguments["question"].rpartition(_AGAIN)[2]
                return _calling(ask_user.name, question=last.text.removeprefix(_BLOCKED) + _AGAIN + question)
        try:
            if last.role == "tool" and last.tool in (SEND, RECEIVE) and not last.error:
                standing = Standing.read(last.text)
                if RETURN in offered:
                    standing.text += naming(last.parts)
                if standing.state != "idle":
                    return await self._go_on(standing, RETURN in offered, request.on_text)
            elif last.role == "tool" and last.tool == RECEIVE:  # The task is done, and must not be sent again.
                return _calling(RECEIVE, **_latest_call(request).arguments)
            async with asyncio.timeout(self._peer.timeout):
                await self._peer.card()  # Here a crash or an outage leaves no doubt.
        except TaskNotFoundError:
            raise ModelError(
                f"the agent at {self._peer.url} no longer knows its task, and may have done some of it. "
                "It is not sent again."
            ) from None
        except Exception as error:
            raise ModelError(self._failure(error)) from None
        return _calling(SEND, about=_subject(request.messages))

    def _failure(self, error: BaseException) -> str:
        return f"the agent at {self._peer.url} gave no answer: {self._peer.explain(error)}"

    async def _go_on(self, standing: Standing, returns: bool, on_text: Callable[[str], None] | None) -> Reply:
        if standing.state == "working":
            try:
                async with asyncio.timeout(self._peer.timeout):
                    progress = await self._peer.follow(standing.task, self._claim(standing.task), _streamer(on_text))
            except TimeoutError:
                return _calling(GIVE_UP, reason=f"it gave no answer within {self._peer.timeout} s")
            if progress.state == "done" and (progress.files or progress.links):  # A model's reply cannot carry them.
                return _calling(RECEIVE, task=standing.task)
            standing = self._standing(progress)
        if standing.state == "failed":
            return _calling(GIVE_UP, reason=standing.remark)
        if standing.state == "asks":
            return _calling(ask_user.name, standing.words, question=standing.remark)
        if returns:
            return _calling(RETURN, standing.words, status="complete", summary=standing.words)
        if standing.words.strip() and not might_hold_call(standing.words):  # The runtime would take that for a call.
            return Reply(standing.words)
        return _calling(RECEIVE, task=standing.task)

    def _standing(self, progress: Progress, thread: str = "") -> Standing:
        task, scrubbed = progress.task, self._peer.scrubbed
        standing = Standing(progress.state, task.id, task.context_id, thread, remark=scrubbed(progress.remark))
        if progress.state != "working":
            standing.text = scrubbed(progress.text)
            standing.links = tuple(Text(*map(scrubbed, astuple(link))) for link in progress.links)
        # The size of the result as it is stored, so that no answer is refused later, when that would look like no send.
        if len(encode(standing)) + sum(len(encode(replace(f, data=b""))) + len(f.data) for f in progress.files) > (
            MAX_RESULT
        ):
            remark = f"its answer is over the limit of {MAX_RESULT // 2**20} MiB"
            return Standing("failed", task.id, task.context_id, thread, remark=remark)
        return standing

    def _result(self, progress: Progress, thread: str = "") -> str | list[Part]:
        standing = self._standing(progress, thread)
        text, files = encode(standing).decode(), progress.files if standing.state == "done" else []
        return [Text(text), *files] if files else text

    def _thread(self, context: Context) -> Thread:
        node = context._node
        return Thread(cast(Lookup, context._around), node.frame if isinstance(node, Call) else node, self._peer.url)

    async def send(self, context: Context, about: str) -> Any:
        """Send the remote agent what is new to it."""
        thread = self._thread(context)
        if not (parts := thread.parts()):
            return encode(Standing("idle")).decode()
        try:
            async with asyncio.timeout(self._peer.timeout):
                await self._peer.card()
                message, asked = await self._message(context, thread, parts)
        except Exception as error:
            raise FatalToolError(self._failure(error)) from None
        updates = self._peer.send(message, asked)
        try:
            async with asyncio.timeout(self._peer.timeout):
                progress = await anext(updates)
            if progress.state == "working" and not progress.task.id:
                raise ModelError("its reply names no task")
            result = self._result(progress, thread.id)
        except Exception as error:
            await updates.aclose()
            known = turned_away(error) or isinstance(error, Elsewhere)
            raise (FatalToolError if known else OutcomeUnknown)(self._failure(error)) from None
        if progress.state == "working":
            self._keep(progress.task.id, updates)
        else:
            await updates.aclose()
        return result

    async def _message(self, ctx: Context, thread: Thread, parts: list[Part]) -> tuple[wire.Message, Progress | None]:
        """The message, and the task whose question it answers."""
        digests = [part.digest for part in parts if isinstance(part, Media)]
        blobs = await thread.lookup.core.store.blobs(ctx.conversation, digests) if digests else {}
        if any(sha256(blobs.get(digest, b"")).hexdigest() != digest for digest in digests):
            raise ModelError("an attachment does not match its digest, so nothing was sent")
        content = tuple(replace(part, data=blobs[part.digest]) if isinstance(part, Media) else part for part in parts)
        latest, asked = thread.latest(), None
        message = wire.Message(message_id=uuid_of(ctx.key), role=wire.Role.ROLE_USER, parts=to_parts(content))
        message.context_id = (latest and latest.context) or thread.id
        if latest is not None and latest.task and latest.state in ("working", "asks"):
            with suppress(TaskNotFoundError):
                if (progress := await self._peer.get(latest.task)).state == "asks":
                    message.task_id, asked = latest.task, progress
        return message, asked

    async def receive(self, task: str) -> Any:
        """Read the answer of a task that has ended."""
        try:
            async with asyncio.timeout(self._peer.timeout):
                return self._result(await self._peer.get(task))
        except Exception as error:
            raise FatalToolError(self._failure(error)) from None

    async def give_up(self, context: Context, reason: str) -> Any:
        """Record that the task is over with no answer, so that a retry starts another."""
        await self.abandon(context)
        raise FatalToolError(reason)

    def _keep(self, task: str, updates: Updates) -> None:
        async def expire() -> None:
            try:
                await asyncio.sleep(_UNCLAIMED_SECONDS)
            finally:
                if self._streams.pop(key, None):
                    await updates.aclose()

        key = (asyncio.get_running_loop(), task)
        self._streams[key] = (updates, asyncio.create_task(expire()))

    def _claim(self, task: str) -> Updates | None:
        if (kept := self._streams.pop((asyncio.get_running_loop(), task), None)) is None:
            return None
        kept[1].cancel()
        return kept[0]

    async def abandon(self, context: Context) -> None:
        """Cancel the task of this turn. An agent that cannot be reached must not hold the cancel up."""
        thread = self._thread(context)
        latest = thread.latest(thread.frame.turn_start)
        if latest is None or latest.state not in ("working", "asks"):
            return
        try:
            async with asyncio.timeout(_CANCEL_SECONDS):
                await self._peer.cancel(latest.task, latest.context or thread.id)
        except Exception as error:
            log.warning("the task of %r was not cancelled, and may go on: %s", thread.name, self._peer.explain(error))

    async def close(self) -> None:
        for loop, task in list(self._streams):
            if loop is asyncio.get_running_loop() and (updates := self._claim(task)):
                await updates.aclose()
