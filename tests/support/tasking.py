"""Random teams that also have remembered workers, background tasks and races."""

from collections import Counter

from segue import Budget, ask_human, delegate, flow, retry
from segue._kernel.apply import fold
from tests.support.mixing import MixedWorld

TASKS = ["one", "two", "three"]


class TaskWorld(MixedWorld):
    failures = (*MixedWorld.failures, "did not finish", "ctx.first")

    def __init__(self, seed, order=0):
        super().__init__(seed, order)
        self.budget = self.options["budget"] = Budget(model_calls=10 + seed % 9, tool_calls=8, depth=4, tasks=2)
        pay, wire, _, look = self.tools[:4]

        @flow
        async def contest(ctx, request: str):
            steps = ctx.call("a0", request), ctx.call("a1", request), ctx.call(wire), ctx.call(pay)
            first = await ctx.first(*steps, accept=lambda result: seed % 2 or result != "paid")
            await ctx.call(look)
            return first

        self.options["agents"].append(contest)

    def _equip(self, rng, names):
        edges = [delegate(rng.choice(names), name="recall", remember=True), delegate("contest")]
        for number, target in enumerate([*rng.sample(names, 2), rng.choice(["job", "contest", "support"])]):
            rungs = rng.sample([retry(1, delay=0), rng.choice(names), self.tools[0], ask_human()], rng.randint(0, 2))
            options = {"on_failure": rungs, "approval": rng.random() < 0.1, "writes": ["log"]}
            options["budget"] = rng.choice([None, None, Budget(model_calls=2)])
            edges.append(delegate(target, name=f"begin{number}", background=True, **options))
        return [*super()._equip(rng, names), *edges]

    def _arguments(self, spec, values, rng):
        task = {"task": rng.choice(TASKS)} if "task" in spec.parameters.get("properties", {}) else {}
        action = rng.choice(["check", "wait", "cancel"])
        return super()._arguments(spec, values | task | {"action": action}, rng) | task

    def check(self, events):
        super().check(events)
        check_reports(events)

    def _of_the_floor(self, events):
        """The conversation's own background tasks go on beside a person, and through a steering message."""
        apart, kept = set(), []
        for event in events:
            if event.kind == "delegated" and (event.frame in apart or (event.background and not event.frame)):
                apart.add(event.call + "t" * event.background)
            if event.frame not in apart:
                kept.append(event)
        return kept

    def _purses(self, events):
        """A task stays with the budget of the turn that asked, and only what comes from outside gets a new one."""
        state, by_meter, by_frame, outside = fold([]), {}, {"": Counter()}, 0
        for event in events:
            fold([event], state)
            outside += event.kind in ("received", "posted", "released")
            if event.kind == "began":
                by_frame[""] = by_meter.setdefault(id(state.meter), (state.meter, Counter()))[1]
                assert len(by_meter) <= outside, "the runtime gave itself a new budget"
            elif event.kind == "delegated":
                by_frame[event.call + "t" * event.background] = by_frame[event.frame]
            yield event, by_frame[event.frame] if event.kind in ("asked", "started") else Counter()


def check_reports(events):
    """Each background task reports once, and the floor is given each report of its own tasks once."""
    begun = Counter((event.frame, event.task) for event in events if event.kind == "delegated" and event.background)
    assert Counter((event.frame, event.task) for event in events if event.kind == "reported") == begun
    history = fold(events).root.history
    given = Counter(message.author for message in history if message.tool.startswith("report of your task"))
    given.update(event.collects for event in events if event.kind == "settled" and event.collects and not event.frame)
    assert given == {task: count for (frame, task), count in begun.items() if not frame}
