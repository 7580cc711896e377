"""An A2A server written with the official SDK alone. The last word that it is sent says what it does."""

import asyncio

from a2a import types as wire
from a2a.helpers.proto_helpers import new_task_from_user_message
from a2a.server import routes
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from starlette.applications import Starlette
from starlette.responses import Response


def words(message):
    return "".join(part.text for part in message.parts)


class Plain(AgentExecutor):
    def __init__(self, streaming=True, binding="JSONRPC"):
        self.messages, self.cancelled, self.headers = [], [], []
        self.go, self.store = asyncio.Event(), InMemoryTaskStore()
        self.instead = None
        """What a POST gets in place of the agent's own reply."""
        self.card = wire.AgentCard(
            name="plain",
            capabilities=wire.AgentCapabilities(streaming=streaming),
            supported_interfaces=[wire.AgentInterface(protocol_binding=binding, protocol_version="1.0")],
        )
        handler = DefaultRequestHandler(self, self.store, self.card)
        self._app = Starlette(
            routes=[
                *routes.create_agent_card_routes(self.card),
                *routes.create_jsonrpc_routes(handler, "/"),
                *routes.create_rest_routes(handler),
            ]
        )

    @property
    def heard(self):
        return list(map(words, self.messages))

    async def __call__(self, scope, receive, send):
        if scope["type"] == "http":
            self.headers.append(dict(scope["headers"]))
        serve = self.instead if self.instead and scope.get("method") == "POST" else self._app
        await serve(scope, receive, send)

    async def lose_reply(self, scope, receive, send):
        """For `instead`: the agent gets the next message, and its sender a gateway's error."""

        async def drop(message):
            pass

        self.instead = None
        await self._app(scope, receive, drop)
        await Response(status_code=502)(scope, receive, send)

    async def execute(self, context, event_queue):
        message = context.message
        self.messages.append(message)
        text, task = words(message), TaskUpdater(event_queue, context.task_id, context.context_id)
        verb = text.split()[-1]
        if verb == "mute":
            await self.go.wait()
        if verb == "chat":
            reply = wire.Message(message_id="m", role=wire.Role.ROLE_AGENT, parts=[wire.Part(text="Just a word.")])
            return await event_queue.enqueue_event(reply)
        if context.current_task is None:
            await event_queue.enqueue_event(new_task_from_user_message(message))
        await task.start_work()
        if verb == "ask":
            return await task.requires_input(task.new_agent_message([wire.Part(text="For how many?")]))
        if verb == "terms":
            link = wire.Part(url="https://files.example/7", filename="terms.pdf")
            plan = wire.Part(raw=b"plan", media_type="image/png", filename="plan.png")
            return await task.requires_input(task.new_agent_message([wire.Part(text="Please sign."), link, plan]))
        if verb == "flaky" and len(self.messages) == 1:
            return await task.failed(task.new_agent_message([wire.Part(text="the kitchen is shut")]))
        if verb == "stream":
            await task.add_artifact([wire.Part(text="one ")], "a")
        if verb in ("wait", "stream"):
            await self.go.wait()
        if verb == "stream":
            await task.add_artifact([wire.Part(text="two")], "a", append=True)
        else:
            await task.add_artifact(self._answer(verb, text, message), "a")
        return await task.complete()

    def _answer(self, verb, text, message):
        if verb == "quote":
            return [wire.Part(text=self.headers[-1][b"authorization"].decode())]
        if verb == "link":
            return [wire.Part(url=text.split()[-2], filename="menu.pdf")]
        if verb == "verbatim":
            return [wire.Part(text=text.removesuffix(" verbatim"))]
        return [wire.Part(text=f"did {text}"), *(part for part in message.parts if part.HasField("raw"))]

    async def cancel(self, context, event_queue):
        self.cancelled.append(context.task_id)
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()
