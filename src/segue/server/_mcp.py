"""MCP: the team is one tool, which keeps its conversation. The official SDK reads and writes the wire.

Only a form, which the client shows to its user, can approve a call. No argument of the tool does, since a model
writes those.
"""

import base64
import json
from contextlib import suppress
from importlib.metadata import version
from secrets import token_hex
from typing import Any
from urllib.parse import quote

import mcp_types as wire
from fastapi.exceptions import RequestValidationError
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import Field, ValidationError
from starlette.types import Receive, Scope, Send

from .._kernel.content import Image, Part, Text, parts_of, text_of
from .._kernel.errors import InvalidInput, NotFound, NotPending
from .._kernel.pauses import Pause
from .._team.names import legal
from .._team.team import Team
from ._access import Desk, desk_of
from ._decisions import refusal
from ._errors import explained
from ._schemas import Attachment, Body
from ._visits import FAILED, MAX_NAME, Exchange, Verb, Visit

Call = ServerRequestContext[Any, Any]


class Ask(Body):
    message: str = ""
    """What to say, or the answer to its question. Leave it out to learn how the conversation stands."""
    conversation: str = ""
    """The conversation to go on with, from an earlier result. Leave it out to start one."""
    files: list[Attachment] = Field([], max_length=100)
    key: str = Field("", max_length=MAX_NAME)
    """Makes a retry safe: a message that is sent again with the same key runs nothing again."""
    cancel: bool = False
    """Stop what the conversation is doing, in place of a message."""


class Endpoint:
    """An ASGI app. Each request gets a server of its own, so there is no session to lose or to take over."""

    def __init__(self, team: Team, body_bytes: int) -> None:
        root = team.root
        assert root is not None
        self.body_bytes, self.name = body_bytes, root.name
        about = f"Talk to {root.name}, which remembers each conversation. {root.description or ''}".strip()
        self.tool = wire.Tool(name=legal(root.name, "ask_"), description=about, input_schema=Ask.model_json_schema())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        desk = desk_of(scope)

        async def tools(call: Call, params: Any) -> wire.ListToolsResult:
            return wire.ListToolsResult(tools=[self.tool])

        async def use(call: Call, params: wire.CallToolRequestParams) -> wire.CallToolResult | wire.InputRequiredResult:
            try:
                if params.name != self.tool.name:
                    raise NotFound(f"there is no tool {params.name[:100]!r}. Call {self.tool.name}.")
                return await _ask(desk, call, params)
            except Exception as error:
                fault = RequestValidationError(error.errors()) if isinstance(error, ValidationError) else error
                words = wire.TextContent(text=explained(fault)[1]["message"])
                return wire.CallToolResult(content=[words], is_error=True)

        server: Server[Any] = Server(self.name, version=version("segue"), on_list_tools=tools, on_call_tool=use)
        manager = StreamableHTTPSessionManager(server, stateless=True, max_request_body_size=self.body_bytes)
        async with manager.run():
            await manager.handle_request(scope, receive, send)


async def _ask(
    desk: Desk, call: Call, params: wire.CallToolRequestParams
) -> wire.CallToolResult | wire.InputRequiredResult:
    ask = Ask.model_validate(params.arguments or {})
    key = f"mcp {ask.key or token_hex(8)}"
    visit = await Visit(desk, params.request_state or ask.conversation or ask.key or token_hex(8)).read()
    parts = (*parts_of(ask.message), *(file.part() for file in ask.files))
    speaks = bool(parts) and not params.request_state  # A call that brings filled forms repeats its arguments.
    if ask.cancel and parts:
        raise InvalidInput("cancel goes without a message. Make two calls.")
    if not speaks and not visit.said:
        raise NotFound("you have no such conversation. Give a message to start one.")

    def turn() -> Exchange | None:
        if speaks and key in visit.state.keys:
            return visit.exchange_of(key)
        latest = [*reversed(visit.busy), visit.current]
        return None if visit.state.inbox else next(filter(visit.holding, latest), latest[0])

    async def run(verb: Verb | None) -> None:
        told = len(visit.said)
        async for event in visit.follow(verb, lambda: visit.rests(turn())):
            if event.seq:
                words = [said.line.text for said in visit.said[told:] if said.line.role != "user"]
                await call.session.report_progress(event.seq, message="\n".join(words) or None)
                told = len(visit.said)

    dismissed = False
    for id, form in (params.input_responses or {}).items():
        if (pause := visit.own(id)) is not None and isinstance(form, wire.ElicitResult):
            if form.action == "accept":
                with suppress(NotPending):  # If its arguments were edited meanwhile, a new form shows them.
                    await run(await visit.decision(pause, id, _filled(pause, form)))
            elif form.action == "decline" and "reject" in visit.verbs(pause):
                await run((await refusal(desk, visit.chat.id, pause, None))())
            else:
                dismissed = True
    if speaks:
        await run(visit.reply(parts if ask.files else ask.message, key))
    else:
        await run(visit.chat.cancel(by=desk.caller.name) if ask.cancel else None)
    forms: dict[str, Any] = {visit.versions.id(p): _form(visit, p) for p in visit.pauses if visit.may_settle(p)}
    if forms and visit.status(turn()) == "paused" and not dismissed and _shows_forms(call):
        return wire.InputRequiredResult(input_requests=forms, request_state=visit.name)
    return await _result(visit, turn())


def _shows_forms(call: Call) -> bool:
    wanted = wire.ClientCapabilities(elicitation=wire.ElicitationCapability(form=wire.FormElicitationCapability()))
    return call.protocol_version in MODERN_PROTOCOL_VERSIONS and call.session.check_client_capability(wanted)


def _form(visit: Visit, pause: Pause) -> wire.ElicitRequest:
    name, kind = ("approved", "boolean") if pause.kind == "approval" else ("answer", "string")
    schema = {"type": "object", "properties": {name: {"type": kind}}, "required": [name]}
    words = visit.asks(pause)
    if pause.schema and pause.schema != {"type": "string"}:  # A form has flat fields alone.
        words += f"\nThe answer must fit this JSON Schema: {json.dumps(pause.schema)}"
    return wire.ElicitRequest(params=wire.ElicitRequestFormParams(message=words, requested_schema=schema))


def _filled(pause: Pause, form: wire.ElicitResult) -> Any:
    given = form.content or {}
    if pause.kind == "approval":
        return given.get("approved")
    if given.get("answer") is None:
        raise InvalidInput('the form has no "answer". Fill it in, or decline it.')
    return given["answer"]


async def _result(visit: Visit, exchange: Exchange | None) -> wire.CallToolResult:
    status, end = visit.status(exchange), exchange.turn.end if exchange else None
    facts: dict[str, Any] = {"conversation": visit.name, "status": status}
    content = await visit.loaded(end.content) if end and status in ("done", "stopped") else ""
    if status == "paused":
        content, facts["pauses"] = visit.waiting(exchange)
    elif status == "failed":
        content = FAILED
    elif status == "done" and not content:  # A person has the floor, and their words are no turn's answer.
        content = "\n".join(e.line.text for e in visit.said if e.exchange is exchange and e.line.role == "person")
    elif end and end.json and end.text:
        facts["output"] = json.loads(end.text)
    blocks = [_block(part) for part in parts_of(content)]
    # Many clients give their model the text alone, and it needs the conversation's name to go on.
    footer = wire.TextContent(text=json.dumps({"conversation": visit.name, "status": status}, ensure_ascii=False))
    facts["text"] = text_of(content)
    return wire.CallToolResult(content=[*blocks, footer], structured_content=facts, is_error=status == "failed")


def _block(part: Part) -> wire.ContentBlock:
    if isinstance(part, Text) and part.url:
        return wire.ResourceLink(uri=part.url, name=part.name or part.url, mime_type=part.media_type or None)
    if isinstance(part, Text):
        return wire.TextContent(text=part.text)
    data = base64.b64encode(part.data).decode()
    if isinstance(part, Image):
        return wire.ImageContent(data=data, mime_type=part.media_type)
    uri = f"attachment:{quote(part.name or part.digest)}"
    return wire.EmbeddedResource(resource=wire.BlobResourceContents(uri=uri, blob=data, mime_type=part.media_type))
