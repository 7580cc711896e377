"""A Swarm run as a turn of a conversation: its events, folded by the kernel and committed to the store."""

import os
from typing import Any

from ..._journal.hold import Hold
from ..._journal.journals import Journals
from ..._journal.salts import new_id
from ..._kernel import events as ev
from ..._kernel.budget import Budget
from ..._kernel.chain import Trust
from ..._kernel.codec import encode, repaired
from ..._kernel.errors import InvalidInput
from ..._kernel.frames import Call, Node
from ..._kernel.messages import ToolCall
from ..._kernel.rules import is_open
from ..._kernel.writes import Data, diff
from ..._runtime.commands import Cancel
from ..._runtime.steps.start import UNKNOWN
from ..._runtime.verbs.letters import opened
from ..._stores import open_store
from ..._team.inputs import checked_name
from ..._team.members import Blob
from ..._team.values import from_json
from ._portal import Portal
from .types import Agent

_METADATA = {"compat": "swarm"}


class Names:
    """Swarm's agents may share a name. In a journal the second is `Agent (2)`."""

    def __init__(self) -> None:
        self._namesakes: dict[str, list[Agent]] = {}

    def of(self, agent: Agent) -> str:
        name = " ".join(str(repaired(agent.name)).split()) or "Agent"
        known = self._namesakes.setdefault(name, [])
        place = next((at for at, other in enumerate(known) if other is agent), len(known))
        if place == len(known):
            known.append(agent)
        return f"{name} ({place + 1})" if place else name


def storable(variables: dict[Any, Any]) -> Data:
    """Other objects are stored as their type's name alone, since their text might hold a secret."""

    def stand_in(value: Any, above: tuple[int, ...] = ()) -> Any:
        if isinstance(value, (dict, list, tuple)) and len(above) < 32 and id(value) not in above:
            above = (*above, id(value))
            if isinstance(value, dict):
                return {str(key): stand_in(inner, above) for key, inner in value.items()}
            return [stand_in(inner, above) for inner in value]
        return value if value is None or type(value) in (str, int, float, bool) else f"<{type(value).__name__}>"

    data: Data = from_json(encode(repaired(stand_in(variables))))
    return data


def _text(message: Data) -> str:
    content = message.get("content") or ""
    if isinstance(content, list):
        return "\n".join(part.get("text") or f"[{part.get('type')}]" for part in content)
    return str(content)


class Journal:
    """Holds the conversation until it is closed. Only one thread uses it at a time."""

    def __init__(self, portal: Portal, store: Any, id: str | None) -> None:
        self._portal = portal
        self._journals = Journals(open_store(store), Trust(os.environ.get("SEGUE_CHAIN_KEY", "").encode() or None))
        self.id = new_id() if id is None else checked_name(id, "a conversation's id")
        self._cancelled = False
        portal.call(self._open())
        self.state = self._writer.state
        self.root = self.state.root

    async def _open(self) -> None:
        self._hold = Hold(self._journals, self.id)
        try:
            await self._hold.queue(wait=True)
            self._writer = await self._hold.write()
            state = self._writer.state
            if state.turn is not None and state.metadata != _METADATA:
                raise InvalidInput(f"conversation {self.id!r} was not begun by Swarm. Choose another id.")
            self._writer.accepted, self._hold.on_mail = True, lambda: self._journals.spawn(self._read_mail())
        except BaseException:
            await self._close()
            raise

    async def _close(self) -> None:
        try:
            await self._hold.leave()
        finally:
            await self._journals.wind_down(0)
            await self._journals.store.close()

    async def _read_mail(self) -> None:
        """Swarm can only be cancelled. Every letter is left for its sender, who gets the lease when the run ends."""
        letters = [
            opened(self.id, self._writer.state, sealed, self._writer.key)
            for _, sealed in await self._journals.store.letters(self.id)
        ]
        self._cancelled |= any(letter and isinstance(letter.command, Cancel) for letter in letters)

    async def _commit(self) -> None:
        if (append := self._writer.flush()) is not None:
            await append
        self._writer.lease.check()

    def commit(self) -> None:
        self._portal.call(self._commit())

    def close(self) -> None:
        try:
            self.commit()
        finally:
            self._portal.call(self._close())

    @property
    def cancelled(self) -> bool:
        return self._cancelled or self._hold.evicted

    def emit(self, event: ev.Event, node: Node | None = None) -> None:
        self._writer.emit(node or self.root, event)

    def begin(self, agent: str, history: list[Data], variables: Data) -> None:
        state = self.state
        if state.turn is None:
            self._writer.open("", dict(_METADATA))
        elif is_open(state):
            self.end("cancelled", "its process died")
        earlier = len(history)
        while earlier and history[earlier - 1].get("role") == "user":
            earlier -= 1
        self.emit(ev.Received("\n".join(map(_text, history[earlier:])), state=variables))
        self._writer.emit(self.root, ev.Began(Budget()), None if self.root.stack else (agent,))
        if earlier and state.turns == 1:
            self.emit(ev.Emitted("", "history", storable({"messages": history[:earlier]})))
        if self.root.stack[-1].agent != agent:
            move = ToolCall(state.call_id(), "run", {}, "handoff", agent)
            self.emit(ev.Routed(move, by="the caller"))
            self.emit(ev.Moved(move="handoff", to=agent, call=move.id))

    def ask(self, body: Data) -> None:
        """Record a request that is about to be sent."""
        offered = [tool["function"] for tool in body["tools"] or ()]
        blobs = Blob(_text(body["messages"][0])), Blob(encode(repaired(offered)).decode())
        known = self.state.prompts.get(self.root.stack[-1].agent, ("", ""))
        changed = ["" if blob.digest == old else blob.digest for blob, old in zip(blobs, known, strict=True)]
        self._writer.blobs |= {blob.digest: blob.data for blob in blobs if blob.digest in changed}
        choice = body["tool_choice"] or "auto"
        choice = choice if isinstance(choice, str) else choice.get("function", {}).get("name", "required")
        self.emit(ev.Asked(f"openai-chat:{body['model']}", changed[0], changed[1], choice))
        self.commit()

    def settle(self, call: Call, text: str, error: bool, to: str, before: Data, after: Data) -> None:
        writes = tuple(diff(before, after))
        then: Any = "handoff" if to else ""
        self.emit(ev.Settled(call.id, call.name, text, error, writes=writes, then=then, to=to), call)
        self.commit()

    def end(self, status: ev.Status, reason: str = "", text: str = "") -> None:
        """End the turn. A call that is still open gets its result first."""
        if status == "cancelled":
            self.emit(ev.Cancelled())
        if self.root.batch is not None:
            for call in self.root.batch:
                if call.result is None:
                    said = UNKNOWN if call.running else f"Not run: {reason}."
                    self.emit(ev.Settled(call.id, call.name, said, True, unknown=call.running), call)
            self.emit(ev.Joined())
        if status == "failed":
            self.emit(ev.Failed(reason))
        self._writer.end_turn(status, text, reason=reason)
