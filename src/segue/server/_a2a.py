"""A2A's operations as a conversation's verbs. The official SDK reads and writes the wire."""

from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager
from secrets import token_hex
from time import monotonic
from typing import Any, NoReturn

from a2a import types as wire
from a2a.server.context import ServerCallContext as Call
from a2a.server.request_handlers.request_handler import RequestHandler, validate_request_params
from a2a.utils import errors
from a2a.utils import task as paging

from .._kernel.errors import InvalidInput, NotFound
from .._kernel.rules import is_open
from ..a2a._parts import from_parts, value_of
from ._a2a_tasks import Task, Update, digest
from ._access import SLASH, Desk, is_minted
from ._decisions import pause_id, refusal
from ._errors import explained
from ._streaming import WATCH_SECONDS
from ._visits import MAX_NAME, Verb, Visit

LISTED = 100
"""How many of a caller's latest conversations a list of tasks looks into. Each journal is read whole."""
_ERRORS: dict[int, type[errors.A2AError]] = {
    403: errors.UnsupportedOperationError,
    404: errors.TaskNotFoundError,
    409: errors.UnsupportedOperationError,
    422: errors.InvalidParamsError,
}


@contextmanager
def _serving(call: Call) -> Iterator[Desk]:
    """The SDK would send the words of any other exception to the client."""
    try:
        yield call.state["desk"]
    except errors.A2AError:
        raise
    except Exception as error:
        status, fault = explained(error)
        raise _ERRORS.get(status, errors.InternalError)(fault["message"]) from None


async def _find(desk: Desk, id: str) -> Task:
    context, _, name = id.replace(SLASH, "/").rpartition(".")
    if 0 < len(context) <= MAX_NAME and (task := Task(await Visit(desk, context).read(), name)).keys:
        return task
    raise NotFound(f"you have no task {id[:200]!r}.")


def _history(request: Any) -> int | None:
    paging.validate_history_length(request)
    return int(request.history_length) if request.HasField("history_length") else None


async def _task_for(desk: Desk, message: wire.Message) -> Task:
    if message.task_id:
        task = await _find(desk, message.task_id)
        if message.context_id not in ("", task.visit.name):
            raise InvalidInput(f"task {task.id!r} is of the context {task.visit.name!r}. Give that one, or none.")
        return task
    name = digest(message)
    visit = await Visit(desk, message.context_id or name).read()
    tasks = Task.all(visit)
    if (
        not message.context_id
        and tasks
        and (sum(each.line.role == "user" for each in visit.said) > 1 or tasks[0].status == "cancelled")
    ):
        # The client has acted on what came of this message, so it is not asking again for a reply that it lost.
        return Task(Visit(desk, token_hex(8)), name)
    meant = visit.raised.get(pause_id((_decision_in(message) or {}).get("pause", "")))
    fitting = (
        *(task for task in tasks if task.key(message) in task.keys),
        *(task for task in tasks if meant in task.exchanges),
        *(task for task in tasks if task.has_turn() and visit.state.status == "paused"),
        *(task for task in tasks if task.status == "paused"),
    )
    return fitting[0] if fitting else Task(visit, name)


def _decision_in(message: wire.Message) -> dict[str, Any] | None:
    values = (value_of(part) for part in message.parts if part.HasField("data"))
    return next((value for value in values if isinstance(value, dict) and isinstance(value.get("pause"), str)), None)


async def _verb_for(task: Task, message: wire.Message) -> Verb | None:
    """None for a retry, which only looks on. What a dead process left is taken up by the server's upkeep."""
    visit, key, given = task.visit, task.key(message), _decision_in(message)
    if given is not None and task.keys and key not in task.keys:
        if len(message.parts) > 1:
            raise InvalidInput("a decision must be the only part of its message. Send the rest in another.")
        if pause_id(id := given.pop("pause")) not in visit.raised:
            raise InvalidInput(f"this context has no pause {id[:100]!r}. Take its id from the task's status message.")
        if (pause := visit.own(id)) is None:
            return None
        if pause.kind == "external" and given.get("approved") is False:
            return (await refusal(visit.desk, visit.chat.id, pause, given.get("reason")))()
        if pause.kind != "approval" and set(given) != {"answer"}:
            raise InvalidInput('a question takes {"pause": its id, "answer": the answer}.')
        return await visit.decision(pause, id, given if pause.kind == "approval" else given["answer"])
    if key in task.keys:
        return None
    if task.is_over():
        raise errors.UnsupportedOperationError(f"task {task.id!r} has ended. Give its contextId and no taskId.")
    return visit.reply(from_parts(message.parts), key)


async def _send(desk: Desk, request: wire.SendMessageRequest) -> AsyncGenerator[Task | Update, None]:
    """The task, once the message is stored, and then its updates until it ends or needs input."""
    message = request.message
    if request.configuration.HasField("task_push_notification_config"):
        raise errors.PushNotificationNotSupportedError
    if message.role != wire.Role.ROLE_USER:
        raise InvalidInput("a message's role must be ROLE_USER.")
    task = await _task_for(desk, message)
    visit, key = task.visit, task.key(message)
    verb, waiting = await _verb_for(task, message), visit.pauses
    async with aclosing(visit.follow(verb, task.rests)) as events:
        if verb is not None:
            async for _ in events:
                if key in task.keys or visit.pauses != waiting:
                    break
        yield task
        async for update in task.updates(events):
            yield update


async def _cancel(task: Task) -> None:
    """Its turn first, so that this starts no more background tasks, and then those. Other tasks' work goes on."""
    visit, state = task.visit, task.visit.state

    async def stop(**what: Any) -> None:
        async for _ in visit.follow(visit.chat.cancel(by=visit.desk.caller.name, **what), lambda: True):
            pass

    def workers() -> list[str]:
        return [name for name in state.root.working if any(name in each.tasks for each in task.exchanges)]

    if task.has_turn() or not (is_open(state) or workers()):  # With no turn open, the next one is cancelled.
        await stop(turn_only=True)
    elif not workers():
        raise errors.TaskNotCancelableError("It waits behind another task of its context. Cancel that one.")
    for name in workers():
        await stop(task=name)


class Handler(RequestHandler):
    def __init__(self, messages: bool) -> None:
        self.messages = messages

    @validate_request_params
    async def on_message_send(self, params: wire.SendMessageRequest, context: Call) -> wire.Task | wire.Message:
        with _serving(context) as desk:
            history = _history(params.configuration)
            async with aclosing(_send(desk, params)) as items:
                task = await anext(items)
                assert isinstance(task, Task)
                if not params.configuration.return_immediately:
                    async for _ in items:
                        pass
                    if self.messages and (reply := await task.mere_reply()):
                        return reply
            return await task.whole(history)

    @validate_request_params
    async def on_message_send_stream(
        self, params: wire.SendMessageRequest, context: Call
    ) -> AsyncGenerator[wire.Task | Update, None]:
        with _serving(context) as desk:
            history = _history(params.configuration)
            async with aclosing(_send(desk, params)) as items:
                async for item in items:
                    yield await item.whole(history) if isinstance(item, Task) else item

    @validate_request_params
    async def on_subscribe_to_task(
        self, params: wire.SubscribeToTaskRequest, context: Call
    ) -> AsyncGenerator[wire.Task | Update, None]:
        with _serving(context) as desk:
            task = await _find(desk, params.id)
            if task.is_over():
                raise errors.UnsupportedOperationError(f"task {task.id!r} has ended. Get it instead.")
            yield await task.whole()
            end = monotonic() + WATCH_SECONDS
            async with aclosing(task.visit.follow(None, lambda: task.is_over() or monotonic() > end)) as events:
                async for update in task.updates(events):
                    yield update

    @validate_request_params
    async def on_get_task(self, params: wire.GetTaskRequest, context: Call) -> wire.Task:
        with _serving(context) as desk:
            return await (await _find(desk, params.id)).whole(_history(params))

    @validate_request_params
    async def on_cancel_task(self, params: wire.CancelTaskRequest, context: Call) -> wire.Task:
        with _serving(context) as desk:
            task = await _find(desk, params.id)
            if task.is_over():
                raise errors.TaskNotCancelableError(f"task {task.id!r} has ended.")
            await _cancel(task)
            return await task.whole()

    @validate_request_params
    async def on_list_tasks(self, params: wire.ListTasksRequest, context: Call) -> wire.ListTasksResponse:
        with _serving(context) as desk:
            size, history = params.page_size if params.HasField("page_size") else 50, _history(params)
            paging.validate_page_size(size)
            found = await _listed(desk, params)
            rest = found
            if params.page_token:
                if (cursor := paging.decode_list_tasks_cursor(params.page_token)) is None:
                    raise InvalidInput("pageToken must be the nextPageToken of an earlier page.")
                rest = [task for task in found if _place(task) < (cursor.timestamp_ns or 0, cursor.task_id)]
            page, token = rest[:size], ""
            if len(rest) > size:
                token = paging.encode_list_tasks_cursor(paging.ListTasksCursor(*_place(page[-1])))
            tasks = [await task.whole(history or 0, params.include_artifacts) for task in page]
            return wire.ListTasksResponse(tasks=tasks, next_page_token=token, page_size=size, total_size=len(found))

    async def on_get_extended_agent_card(self, params: Any, context: Call) -> NoReturn:
        raise errors.UnsupportedOperationError("There is no extended card.")

    async def _no_push(self, params: Any, context: Call) -> NoReturn:
        raise errors.PushNotificationNotSupportedError

    on_create_task_push_notification_config = on_get_task_push_notification_config = _no_push
    on_list_task_push_notification_configs = on_delete_task_push_notification_config = _no_push


def _place(task: Task) -> tuple[int, str]:
    return int(task.at * 1000) * 10**6, task.id


async def _listed(desk: Desk, params: wire.ListTasksRequest) -> list[Task]:
    names, owner = [params.context_id], desk.caller.name
    if not params.context_id:
        rows = await desk.runtime.conversations(owner=owner, limit=LISTED)
        names = [row.id.rpartition("-")[0] for row in rows if is_minted(owner, row.id)]
    tasks = [task for name in names if 0 < len(name) <= MAX_NAME for task in Task.all(await Visit(desk, name).read())]
    since = params.status_timestamp_after.ToNanoseconds()
    kept = (task for task in tasks if params.status in (0, task.state) and _place(task)[0] >= since)
    return sorted(kept, key=_place, reverse=True)
