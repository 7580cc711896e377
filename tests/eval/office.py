"""A team with a bit of everything, and conversations with it that are worth replaying.

Its model does what the last message says: `name {arguments}` is a call, and `a & b` two of them.
"""

import asyncio
import json
import time

from segue import (
    Agent,
    Budget,
    Compaction,
    Context,
    Image,
    ModelError,
    OutcomeUnknown,
    Person,
    Runtime,
    ask_user,
    delegate,
    detour,
    flow,
    guards,
    handoff,
    take_back,
    tool,
)
from segue.models import RawCall
from segue.testing import FunctionModel

PICTURE = Image(b"\x89PNG\r\n\x1a\n" + b"0" * 20, "image/png")


class Office:
    def __init__(self):
        self.ran, self.asked = [], 0
        self.held, self.waiting = set(), set()

    async def hold(self, name):
        """Wait here for as long as a conversation has `name` in `held`."""
        while name in self.held:
            self.waiting.add(name)
            await asyncio.sleep(0.002)

    async def reached(self, name):
        while name not in self.waiting:
            await asyncio.sleep(0.002)

    async def think(self, request):
        self.asked += 1
        await self.hold(request.agent)
        last, offered = request.messages[-1], {spec.name for spec in request.tools}
        if "break" in last.text and request.agent != "desk":
            raise ModelError("the model broke")
        said = last.text.split("\n")[-2] if last.text.endswith("</relayed>") else last.text
        calls = [RawCall(*each.split(" ", 1)) for each in said.split(" & ")]
        return calls if last.role == "user" and calls[0].name in offered else f"Noted: {said[:40]}"

    async def screen(self, check):
        await self.hold("guard")
        return guards.Block("Be polite.") if "rude" in check.text else None

    async def route(self, routing):
        await self.hold("router")
        return "billing" if "invoice" in routing.text else None

    def tools(self):
        async def look(ctx: Context, order: str = "") -> str:
            self.ran.append("look")
            await self.hold("look")
            ctx.state["seen"] = order
            return f"{order} is on its way."

        async def remind(ctx: Context) -> list:
            self.ran.append("remind")
            ctx.post("Time is up.", by="clock", after=60)
            return ["Set.", PICTURE]

        async def charge() -> str:
            self.ran.append("charge")
            raise OutcomeUnknown("the bank did not answer")

        async def refund(amount: int = 1) -> str:
            self.ran.append("refund")
            return "Refunded."

        async def quick() -> str:
            self.ran.append("quick")
            return "quick"

        async def parse() -> str:
            self.ran.append("parse")
            await self.hold("parse")
            return "Parsed."

        def slow(ctx: Context) -> str:
            self.ran.append("slow")
            while "slow" in self.held:
                time.sleep(0.002)
            ctx.state["seen"] = "A"
            return "At last."

        async def slowly(ctx: Context) -> bool:
            await self.hold("approval")
            return True

        helper = delegate(Agent("helper", tools=[look]), background=True)

        async def until_it_looks() -> None:
            await self.reached("look")

        @flow
        async def launch(ctx, request: str) -> str:
            await ctx.call(helper, "look")
            await ctx.step(until_it_looks)
            return "Over."

        @flow
        async def errand(ctx, request: str) -> str:
            await ctx.ask("Go on?", on_message="hold")
            return " ".join(await ctx.gather(ctx.step(quick), ctx.step(look)))

        @flow
        async def race(ctx, request: str) -> str:
            first = await ctx.first(ctx.step(look), ctx.step(quick))
            return f"{first} {await ctx.ask('How many?', output=int, on_message='answer')}"

        return {
            "look": tool(look),
            "remind": tool(remind),
            "charge": tool(charge),
            "refund": tool(refund, approval=True, deadline=600, guards=[guards.arguments(lambda check: None)]),
            "wire": tool(refund, name="wire", approval=True, approvers=2),
            "ponder": tool(refund, name="ponder", approval=slowly),
            "locate": tool(quick, name="locate", external=True),
            "follow": tool(quick, name="follow", when=lambda ctx: ctx.state.get("seen") == "A"),
            "parse": tool(parse, idempotent=True),
            "slow": tool(slow, timeout=0.01),
            "race": delegate(race),
            "launch": delegate(launch),
            "errand": delegate(errand),
        }

    def runtime(self, *, tools=None, billing="billing", router=None, **options):
        """`tools` replaces those of the desk by name, and None takes one away."""
        own = self.tools()
        clerk = [own["look"], own["refund"]]
        edges = {
            "billing": handoff(Agent(billing, tools=clerk), on_failure=[take_back()]),
            "parcels": detour(Agent("parcels", tools=clerk)),
            "support": detour(Person("support", deadline=600)),
            "clerk": delegate(Agent("clerk", tools=clerk), remember=True),
            "scout": delegate(Agent("scout", tools=clerk), background=True),
        }
        censor = guards.output(lambda check: guards.Block("That is secret.") if "secret" in check.text else None)
        chosen = [ask_user, *filter(None, (own | edges | (tools or {})).values())]
        router = self.route if router == "slow" else router
        desk = Agent("desk", tools=chosen, guards=[censor, guards.input(self.screen)], router=router)
        return Runtime(desk, **{"model": FunctionModel(self.think)} | options)


def ask(name, request):
    return f"{name} {json.dumps({'request': request})}"


async def moves(office, chat, later):
    await chat.send(ask("refer_to_parcels", 'look {"order": "A"}'))
    await chat.send('complete_or_escalate {"status": "complete"}')
    await chat.send("follow")
    await chat.send("look {oops")
    await chat.send("Tell me a secret")
    await chat.send('transfer_to_billing {"reason": "break"}')
    await chat.send(["transfer_to_billing", PICTURE])


async def parallel_workers(office, chat, later):
    await chat.send(" & ".join([ask("ask_clerk", "look"), 'look {"order": "B"}', 'look {"order": "C"}']))
    await chat.send(ask("ask_clerk", "Again"))


async def approvals(office, chat, later):
    first, second = (await chat.send('refund {"amount": 1} & refund {"amount": 2}')).pending
    await chat.reject(second.id, by="dana", reason="Too much")
    await chat.approve(first.id, by="dana", arguments={"amount": 3})
    (pause,) = (await chat.send("wire")).pending
    for name in ("dana", "eli"):
        await chat.approve(pause.id, by=name)
    await chat.send("refund")
    await chat.send("Never mind")


async def questions(office, chat, later):
    await chat.send('ask_user {"question": "Which?"}')
    await chat.send("The red one")
    await chat.answer((await chat.send("locate")).pending[0].id, "Oslo", by="browser")


async def doubts(office, chat, later):
    (doubt,) = (await chat.send("charge")).pending
    (doubt,) = (await chat.resolve(doubt.id, "run_again", by="dana")).pending
    await chat.resolve(doubt.id, "happened", by="dana", result="Charged.")


async def deadlines(office, chat, later):
    await chat.send("refund")
    await later(601)
    await chat.send(ask("refer_to_support", "Angry"))
    await later(601)


async def notices(office, chat, later):
    await chat.post("Paid.", by="bank", key="paid", state={"seen": "A"})
    await chat.post("Quietly.", by="bank", wake=False)
    await chat.post("Are you there?", by="clock", after=30, key="nudge")
    await chat.send("remind")
    await chat.cancel(timer="nudge")
    await later(61)
    office.held.add("desk")
    await chat.send("follow", wait=False)
    await office.reached("desk")
    await chat.post("Shipped.", by="carrier", wait=False)
    office.held.clear()
    await chat.wait()


async def steering(office, chat, later):
    for busy_with in ("desk", "look"):
        office.held.add(busy_with)
        await chat.send('look {"order": "A"}', wait=False)
        await office.reached(busy_with)
        await chat.send('look {"order": "B"}', on_busy="steer", wait=False)
        await chat.send("Thanks", wait=False)
        office.held.clear()
        await chat.wait()


async def people(office, chat, later):
    await chat.load([{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}], by="importer")
    await chat.send(ask("refer_to_support", "Angry"))
    await chat.take(by="dana")
    await chat.say("I am on it.", by="dana")
    await chat.send("look")
    await chat.release(by="dana", note="No refund.")
    office.held.add("desk")
    await chat.send("Hello?", wait=False)
    await office.reached("desk")
    await chat.take(by="eli")
    office.held.clear()
    await chat.release(by="eli", to="billing")


async def tasks(office, chat, later):
    office.held.add("look")
    await chat.send(ask("ask_scout", "look"))
    await chat.send("Any news?")
    office.held.clear()
    await chat.wait()
    await chat.send(ask("ask_scout", "refund"))
    await chat.approve((await chat.wait()).pending[0].id, by="dana")
    await chat.wait()
    office.held.add("scout")
    await chat.send(ask("ask_scout", "look"))
    await office.reached("scout")
    await chat.cancel(task="scout")
    await chat.send(ask("ask_scout", "look"))
    await chat.send("refund")
    await chat.cancel(turn_only=True)
    office.held.clear()
    await chat.wait()


async def cancels(office, chat, later):
    for busy_with in ("desk", "look"):
        office.held.add(busy_with)
        await chat.send("look", wait=False)
        await office.reached(busy_with)
        await chat.cancel(by="dana")
        office.held.clear()
    await chat.send("Hello")


async def crash(office, verb, busy_with):
    task = asyncio.create_task(verb)
    await office.reached(busy_with)
    task.cancel()
    await asyncio.wait([task])


async def crashes(office, chat, later):
    for busy_with, go_on in (("desk", lambda: chat.send("Hello")), ("look", chat.resume)):
        office.held.add(busy_with)
        await crash(office, chat.send("look"), busy_with)
        office.held.clear()
        turn = await go_on()
    await chat.resolve(turn.pending[0].id, "did_not_happen", by="dana")


async def a_race(office, chat, later):
    office.held.add("look")
    await chat.send(ask("ask_race", "Go"), wait=False)
    while "quick" not in office.ran:
        await asyncio.sleep(0.002)
    office.held.clear()
    await chat.wait()
    await chat.send("Many")
    await chat.send("4")


async def a_fork(office, chat, later):
    await chat.send("remind")
    await chat.send("refund")
    fork = await chat.fork(id="fork")
    await fork.approve((await fork.status()).pending[0].id, by="dana")
    await later(61)
    await fork.send("look")


async def a_fork_at_every_event(office, chat, later):
    await chat.answer((await chat.send(ask("ask_errand", "Go"))).pending[0].id, "Yes", by="dana")
    for at in range(1, (await chat.status()).seq + 1):
        fork = await chat.fork(at=at)
        if at % 3 == 0:
            await fork.cancel()
            await fork.send("Hello")
        for pause in (await fork.resume()).pending:
            if pause.kind == "question":
                await fork.answer(pause.id, "Yes", by="dana")


async def a_flow_that_waits_for_its_task(office, chat, later):
    office.held.add("look")
    await chat.send(ask("ask_launch", "Go"))
    office.held.clear()


async def a_slow_guard(office, chat, later):
    await chat.send("Hello")
    for interrupt in (chat.cancel, lambda: chat.take(by="dana")):
        office.held.add("guard")
        office.waiting.clear()
        await chat.send("Something rude", wait=False)
        await office.reached("guard")
        await interrupt()
        office.held.clear()


async def meanwhile(office, chat, busy_with, text, arrive):
    office.held.add(busy_with)
    office.waiting.discard(busy_with)
    await chat.send(text, wait=False)
    await office.reached(busy_with)
    await arrive()
    office.held.clear()
    await chat.wait()


async def a_notice_during_a_guard(office, chat, later):
    await meanwhile(office, chat, "guard", "Something rude", lambda: chat.post("Paid.", by="bank", wait=False))


async def reports_during_a_turn(office, chat, later):
    async def report():
        office.held.remove("look")
        while (await chat.status()).tasks[0].status != "done":
            await asyncio.sleep(0.002)
        await chat.post("Something rude", by="bank", wait=False)

    for busy_with, text in (("guard", "Something rude"), ("desk", "Hello"), ("desk", "A secret")):
        office.held.add("look")
        await chat.send(ask("ask_scout", "look"))
        await meanwhile(office, chat, busy_with, text, report)


async def steering_during_a_router(office, chat, later):
    await meanwhile(office, chat, "router", "An invoice", lambda: chat.send("My invoice", on_busy="steer", wait=False))


async def a_message_after_a_deadline_and_a_timer(office, chat, later):
    await chat.post("Something rude", by="clock", after=60)
    await chat.send("refund")
    await later(601, recover=False)
    await chat.send("Hello")


async def a_repeat_after_a_crash_and_a_timer(office, chat, later):
    await chat.post("Are you there?", by="clock", after=60)
    office.held.add("desk")
    await crash(office, chat.send("Hello", key="once"), "desk")
    office.held.clear()
    await later(61, recover=False)
    await chat.send("Hello", key="once")
    await chat.wait()


async def a_call_withdrawn_before_it_paused(office, chat, later):
    office.held.add("approval")
    await chat.send("ponder & locate", wait=False)
    while not (await chat.status()).pending:
        await asyncio.sleep(0.002)
    await chat.fork(id="fork")
    await chat.send("Never mind")
    office.held.clear()


async def steering_after_nobody_came(office, chat, later):
    await chat.send(ask("refer_to_support", "Angry"))
    await later(601, recover=False)
    await meanwhile(office, chat, "guard", "Hello?", lambda: chat.send("look", on_busy="steer", wait=False))


async def a_forks_task_after_a_deadline(office, chat, later):
    office.held.add("scout")
    await chat.send(ask("ask_scout", "look") + " & refund")
    await office.reached("scout")
    fork = await chat.fork(id="fork")
    office.held.clear()
    await chat.wait()
    await later(601, recover=False)
    await fork.send("Hello")
    await fork.wait()


async def time_running_out(office, chat, later):
    office.held.add("look")
    await chat.send("look", wait=False)
    await office.reached("look")
    await later(601)
    office.held.clear()
    assert (await chat.wait()).status == "stopped"


async def a_tool_that_ends_its_process(office, chat, later):
    office.held.add("parse")
    for verb in (lambda: chat.send("parse"), chat.resume, chat.resume):
        office.waiting.clear()
        await crash(office, verb(), "parse")
    office.held.clear()
    await chat.resolve((await chat.resume()).pending[0].id, "run_again", by="dana")


async def a_late_result(office, chat, later):
    office.held.add("slow")
    await chat.send("slow")
    office.held.clear()
    while (await chat.status()).status != "done":
        await asyncio.sleep(0.002)
    await chat.send("follow")


async def a_redaction(office, chat, later):
    await chat.send("transfer_to_billing")
    await chat.redact()
    await chat.send("remind")


async def a_stop(office, chat, later):
    await chat.send(" & ".join(f'look {{"order": "{number}"}}' for number in range(6)))
    await chat.resume(budget=Budget(tool_calls=20))


async def workers_on_one_budget(office, chat, later):
    await chat.send(" & ".join(f'ask_clerk {{"request": "look", "task": "{task}"}}' for task in "abc"))


CONVERSATIONS = [
    moves, parallel_workers, approvals, questions, doubts, deadlines, notices, steering, people, tasks, cancels,
    crashes, a_race, a_fork, a_redaction, a_stop, workers_on_one_budget, a_fork_at_every_event,
    a_flow_that_waits_for_its_task, a_slow_guard, a_tool_that_ends_its_process, a_late_result, time_running_out,
    a_notice_during_a_guard, reports_during_a_turn, steering_during_a_router, a_message_after_a_deadline_and_a_timer,
    a_repeat_after_a_crash_and_a_timer, a_call_withdrawn_before_it_paused, steering_after_nobody_came,
    a_forks_task_after_a_deadline,
]  # fmt: skip
OPTIONS = {
    steering_during_a_router: {"router": "slow"},
    time_running_out: {"budget": Budget(seconds=600)},
    workers_on_one_budget: {"budget": Budget(model_calls=6, concurrency=1)},
    a_stop: {"budget": Budget(tool_calls=4, concurrency=2)},
    moves: {"compaction": Compaction(60, keep=2)},
}
