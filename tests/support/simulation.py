"""Random teams, driven by a model whose every reply is a function of the seed and of what it is asked."""

import asyncio
import random
import zlib
from collections import Counter, deque

from segue import (
    Agent,
    BreakLoop,
    Budget,
    Context,
    Exit,
    ask_human,
    ask_user,
    delegate,
    detour,
    flow,
    handoff,
    retry,
    take_back,
    tool,
    views,
)
from segue._kernel.apply import fold
from segue.testing import FunctionModel, call

VIEWS = [None, None, views.full, views.none, views.no_tools, views.last(2), views.summary(1), lambda h: h.messages[::2]]
ARGUMENTS = {"request": "task", "question": "well?", "summary": "over", "amount": 1}


class World:
    """A team, and what its tools and its model really did."""

    failures = ("model down", "budget ran out", "no call that could", "rejected", "Not run", "not happen",
                "ZeroDivision", "was refused", "new message", "cancelled", "Outcome unknown")  # fmt: skip

    def __init__(self, seed, order=0):
        self.seed = seed
        self.shuffle = random.Random(f"{seed} {order}")
        self.starts = Counter()
        self.model_calls = 0
        self.refused = []
        rng = random.Random(seed)
        self.budget = Budget(
            model_calls=rng.randint(4, 14), tool_calls=rng.randint(2, 8), concurrency=rng.randint(1, 4), depth=4
        )
        self.tools = self._tools()
        names = [f"a{n}" for n in range(rng.randint(2, 4))]
        agents = [Agent(name, tools=self._equip(rng, names)) for name in names]
        self.options = {
            "agents": [*agents, self._flow(names)],
            "model": FunctionModel(self._reply),
            "budget": self.budget,
        }
        self.root = self.options["agents"][-1 if rng.random() < 0.1 else 0]

    async def _jitter(self):
        for _ in range(self.shuffle.randrange(4)):
            await asyncio.sleep(0)

    def _tools(self):
        def make(name, result, **options):
            async def run(ctx: Context):
                self.starts[name, ctx.key] += 1
                await self._jitter()
                ctx.state.setdefault("log", []).append(name)
                ctx.state["last"] = ctx.key
                return result()

            return tool(run, name=name, **options)

        return [
            make("pay", lambda: "paid"), make("wire", lambda: "wired", approval=True),
            make("freeze", lambda: "frozen", approval=True, on_message="hold"),
            make("look", lambda: [1], idempotent=True),
            make("broken", lambda: 1 / 0), make("bye", lambda: Exit("bye")), make("enough", BreakLoop), ask_user,
        ]  # fmt: skip

    def _flow(self, names):
        @flow
        async def job(ctx, request: str):
            await ctx.gather(ctx.call(names[-1], request), ctx.call(self.tools[1]), ctx.attempt(self.tools[0]))
            if self.seed % 2:
                await ctx.ask("Go on?", on_message="hold")
                await ctx.attempt(self.tools[0])
            return await ctx.call(self.tools[3])

        return job

    def _equip(self, rng, names):
        items = rng.sample(self.tools[:4], 3) + rng.sample(self.tools[4:], 1)
        rungs = [retry(1, delay=0), rng.choice(names), self.tools[0], ask_human(), take_back(), "job"]
        for edge in (handoff, detour, delegate):
            for target in rng.sample(names, rng.randint(1, 2)):
                options = {"on_failure": rng.sample(rungs, rng.randint(0, 2)), "approval": rng.random() < 0.15}
                options |= {"view": rng.choice(VIEWS), "budget": rng.choice([None, None, Budget(model_calls=2)])}
                if edge is handoff:
                    options["sticky"] = rng.random() < 0.8
                elif edge is delegate:
                    options |= {"writes": ["log"], "forward": rng.random() < 0.3}
                items.append(edge(target, **options))
        return items + [delegate("job")] * (rng.random() < 0.4)

    async def _reply(self, request):
        self.model_calls += 1
        await self._jitter()
        shape = [(m.role, len(m.calls)) for m in request.messages]
        rng = random.Random(zlib.crc32(repr((self.seed, request.agent, shape)).encode()))
        roll = rng.random()
        if roll < 0.1:
            raise RuntimeError("model down")
        if roll < 0.3 or not request.tools:
            return f"{request.agent} speaks"
        if roll < 0.33:
            return call("nonsense")
        chosen = rng.choices(request.tools, k=rng.randint(1, 3))
        values = {**ARGUMENTS, "status": rng.choice(["complete", "escalate"])}
        return [call(spec.name, **self._arguments(spec, values, rng)) for spec in chosen]

    def _arguments(self, spec, values, rng):
        return {name: values[name] for name in spec.parameters.get("required", [])}

    def check(self, events, crashed_with_tools=True):
        """What must hold of any journal, whatever happened on the way."""
        self._check_calls(events)
        self._check_stack(events)
        self._check_budget(events)
        assert not [e for e in events if e.kind == "failed" and "would refuse" in e.error], "an illegal request"
        for event in events:
            assert event.kind != "failed" or any(text in event.error for text in self.failures), event

    def _check_calls(self, events):
        nonce, settled, allowed, approved = events[0].nonce, Counter(), Counter(), Counter()
        for event in events:
            if event.kind == "settled":
                settled[event.call] += not event.error
                allowed[event.call] += event.error  # a flow that is tried again takes its failed step again
            elif event.kind == "decided":
                allowed[event.call] += event.verdict == "run_again"
                approved[event.call] += event.verdict in ("approved", "run_again")
            elif event.kind in ("started", "delegated"):
                assert not settled[event.call], "a finished call started again"
        assert max(settled.values(), default=0) <= 1, "a call has two results"
        for (name, key), count in self.starts.items():
            id = key.removeprefix(f"{nonce}-")
            assert name == "look" or count <= 1 + allowed[id], f"{name} started twice with no decision"
            assert name not in ("wire", "freeze") or count <= approved[id], f"{name} started with no approval"

    def _check_stack(self, events):
        """Replays the floor from the events alone: there is one, and each pop answers a push."""
        state = fold([])
        for event in events:
            before = state.root.names
            fold([event], state)
            after = state.root.names
            assert len(set(after)) == len(after)
            assert [seat.back is not None for seat in state.root.stack] == [n > 0 for n in range(len(after))]
            if event.kind == "moved" and not event.frame:
                pushed, replaced = (*before, event.to), (*before[:-1], event.to)
                popped = before[: before.index(event.to) + 1] if event.status else None
                assert after == (popped or (pushed if event.move == "detour" else replaced))
        history = state.root.history
        open_calls = {c.id for m in history for c in m.calls} - {m.call_id for m in history}
        waiting = [call for call in state.root.batch or () if call.rescues is None]
        assert open_calls == {seat.back.id for seat in state.root.stack[1:]} | {call.id for call in waiting}

    def _purses(self, events):
        """Each event, with a count that all events which are charged to the same budget share."""
        used = Counter()
        for event in events:
            used = Counter() if event.kind == "began" else used
            yield event, used

    def _check_budget(self, events):
        for event, used in self._purses(events):
            used[event.kind] += 1
            assert used["asked"] <= self.budget.model_calls and used["started"] <= self.budget.tool_calls, "over budget"
        assert self.model_calls <= sum(event.kind == "asked" for event in events), "a model call with no reservation"
        assert sum(self.starts.values()) <= sum(event.kind == "started" for event in events)


# What the runtime keeps on the state for itself, and no event writes: its queue, its wake-ups and its caches.
NOT_FOLDED = {"ready", "stirred", "readers", "read"}


def snapshot(state):
    """Every field of every object that a state reaches, by its path, for comparing a live state with a fresh fold.

    It names no field but those of `NOT_FOLDED`, so a new one is compared from the day that it is added.
    """
    found, seen, todo = {}, {}, deque([("state", state)])
    while todo:
        path, value = todo.popleft()
        if value is None or isinstance(value, (str, bytes, int, float)):
            found[path] = value
        elif _has_identity(value) and seen.setdefault(id(value), path) != path:
            found[path] = f"is {seen[id(value)]}"
        else:
            parts = _parts(value)
            found[path] = (type(value).__name__, len(parts))
            todo += [(f"{path}.{name}", part) for name, part in parts]
    return found


def _has_identity(value):
    """Whether it matters which other parts of the state share this object. Only such objects form cycles."""
    config = getattr(value, "__struct_config__", None)
    return not config.eq if config else type(value).__eq__ is object.__eq__


def _parts(value):
    if isinstance(value, (list, tuple)):
        return list(enumerate(value))
    if isinstance(value, dict):
        return list(enumerate(value.items()))
    if isinstance(value, (set, frozenset)):
        return list(enumerate(sorted(value)))
    slots = [name for cls in type(value).__mro__ for name in getattr(cls, "__slots__", ())]
    names = {*getattr(value, "__struct_fields__", ()), *slots, *getattr(value, "__dict__", ())}
    return [(name, getattr(value, name)) for name in sorted(names - NOT_FOLDED)]


def check_decided_here(events):
    """In a fork, whatever starts behind a gate has a decision that was made after the fork.

    This reads the events alone. An effect is behind a gate if it needed approval itself, or if it runs in a frame that
    an approved call opened, or follows an approved move whose maker has not replied since, or a flow's question.
    """
    forked = max(event.seq for event in events if event.kind == "forked")
    made_in, kinds, gates, tools = {}, {}, {}, {}
    approved, again = set(), set()
    for event in events:
        here = event.seq > forked
        if event.kind in ("replied", "called", "climbed", "routed"):
            calls = event.calls if event.kind == "replied" else filter(None, [event.call])
            for made in calls:
                made_in[made.id], kinds[made.id], tools[made.id] = event.frame, made.kind, made.name
        if event.kind == "replied" and (event.text or event.calls) and not event.correction:
            gates = {id: gate for id, gate in gates.items() if gate != (event.frame, event.agent)}
        elif event.kind == "began":
            gates = {id: gate for id, gate in gates.items() if tools[id] != "ask"}
        elif event.kind == "called" and event.call.name == "ask" and here:
            gates = {id: gate for id, gate in gates.items() if gate != (event.frame, "ask")}
        elif event.kind == "decided" and here:
            again |= {event.call} if event.verdict in ("approved", "run_again") else set()
            if event.verdict == "approved" and kinds[event.call] == "tool":  # It renews those that it rests on.
                gates = {id: gate for id, gate in gates.items() if gate[0] not in _frames(event.frame, made_in)}
        elif event.kind == "decided" and event.verdict == "approved":
            approved.add(event.call)
        elif event.kind == "delegated" and event.call in approved:
            assert not here or event.call in again, f"event {event.seq} opened a frame on the original's approval"
            gates |= {} if here else {event.call: (event.call, "")}
        elif event.kind == "moved" and event.call in approved:
            assert not here or event.call in again, f"event {event.seq} moved the floor on the original's approval"
            gates |= {} if here else {event.call: (event.frame, event.agent)}
        elif event.kind == "settled" and event.tool == "ask" and not event.error and not here:
            gates[event.call] = (event.frame, "ask")
        elif event.kind == "started" and here and event.call not in again:
            assert event.tool not in ("wire", "freeze"), f"event {event.seq} started with no approval of the fork's"
            behind = {id for id, gate in gates.items() if gate[0] in _frames(event.frame, made_in)}
            assert not behind, f"event {event.seq} started on what the original decided for {behind}"


def _frames(frame, made_in):
    """A frame and those above it."""
    frames = [frame]
    while frames[-1]:
        frames.append(made_in[frames[-1]])
    return frames


async def settle(chat, pause, rng):
    if pause.kind == "question":
        return await chat.answer(pause.id, "an answer", by="sim")
    if pause.kind == "in_doubt":
        return await chat.resolve(pause.id, rng.choice(["happened", "did_not_happen", "run_again"]), by="sim")
    return await (chat.approve if rng.random() < 0.75 else chat.reject)(pause.id, by="sim")
