"""The patterns in which code decides who works next."""

import inspect
import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any, Generic, Literal, TypedDict, TypeVar, Unpack

from pydantic import BaseModel, ConfigDict
from pydantic_core import to_jsonable_python

from segue import Attempt, BreakLoop, Context, DefinitionError, Edge, Flow, FlowContext, delegate, flow, tool

from ._members import Member, Members, default_name, listed, name_of, output_of

T = TypeVar("T")


class Options(TypedDict, total=False):
    """What every pattern that gives a flow takes."""

    name: str
    """The flow's name. The default is made of the pattern's and the members' names."""
    description: str
    """What the flow does, for the model that chooses it."""
    version: str | int
    """Change it when the members change, and keep the old flow on the team until its runs end."""
    output: Any
    """The type of the flow's output. The default follows from the members' types."""
    examples: Sequence[str]
    """Requests that suit the flow, for a router."""
    writes: Sequence[str]
    """The keys of the state that members may change."""


class Branch(BaseModel, Generic[T]):
    """What one member of `parallel` gave: an output, or else an error."""

    model_config = ConfigDict(defer_build=True, frozen=True)

    name: str
    output: T | None = None
    error: str | None = None


def pipeline(*stages: Members, **options: Unpack[Options]) -> Flow:
    """Give each stage the output of the one before it. A `BreakLoop` skips the rest, and is passed outward.

    Args:
        stages: Agents, flows, delegates or functions, in order.
        options: The flow's `name`, `description`, `version`, `output` and `examples`, as `flow` takes them, and
            `writes`, the keys of the state that members may change.
    """
    members = _members("pipeline", stages, options)

    async def run(ctx: FlowContext, value: Any) -> Any:
        for stage in members:
            step = await _checked(await ctx.attempt(stage, value))
            if step.ended_by == "break":
                return BreakLoop(value if step.output is None else step.output)
            value = step.output
        return value

    return _declare("pipeline", run, members, output_of(members[-1]), options)


def loop(
    *body: Members, rounds: int = 5, at_cap: Literal["note", "keep", "fail"] = "note", **options: Unpack[Options]
) -> Flow:
    """Run `body` in order, over and over on its own output, until a `BreakLoop` or for `rounds` rounds.

    Args:
        body: Agents, flows, delegates or functions, in order.
        rounds: The cap. Reaching it is reported by the event `loop_capped`.
        at_cap: What else happens there: `note` adds a note to an output that is text, `keep` leaves the output as it
            is, and `fail` fails the flow.
        options: The flow's `name`, `description`, `version`, `output` and `examples`, as `flow` takes them, and
            `writes`, the keys of the state that members may change.
    """
    members = _members("loop", body, options)
    _check_rounds("loop", rounds)
    if at_cap not in ("note", "keep", "fail"):
        raise DefinitionError(f"loop: at_cap={at_cap!r} must be 'note', 'keep' or 'fail'.")

    async def run(ctx: FlowContext, value: Any) -> Any:
        for _ in range(rounds):
            for member in members:
                step = await _checked(await ctx.attempt(member, value))
                if step.ended_by == "break":
                    return value if step.output is None else step.output
                value = step.output
        await ctx.call(_report_cap, rounds)
        note = f"The loop stopped at its cap of {rounds} round{'s' * (rounds > 1)}."
        if at_cap == "fail":
            raise RuntimeError(note)
        return f"{value}\n\n({note})" if at_cap == "note" and type(value) is str else value

    # Any member can be the last to speak, so the loop has a type only where they agree on one. A break can give text.
    output, *others = dict.fromkeys(map(output_of, members))
    return _declare("loop", run, members, None if others or output is None else output | str, options)


@tool(name="report_cap", idempotent=True)
async def _report_cap(ctx: Context, rounds: int) -> None:
    ctx.emit("loop_capped", {"loop": ctx.agent, "rounds": rounds})


def parallel(*branches: Members, join: Member | None = None, **options: Unpack[Options]) -> Flow:
    """Give all of `branches` the request at once. Their `Branch`es are the output, or else what `join` is given.

    It fails only if every branch does.

    Args:
        branches: Agents, flows, delegates or functions.
        join: The member that makes one output of the branches'.
        options: The flow's `name`, `description`, `version`, `output` and `examples`, as `flow` takes them, and
            `writes`, the keys of the state that members may change.
    """
    members = _members("parallel", branches, options)
    joins = [] if join is None else _members("parallel", [join], options)

    async def run(ctx: FlowContext, request: Any) -> Any:
        steps = await ctx.gather(*(ctx.attempt(member, request) for member in members))
        if all(step.failure for step in steps):
            await ctx.gather(*map(_checked, steps))
        value: Any = [
            Branch(name=name_of(member), output=step.output, error=step.error)
            for member, step in zip(members, steps, strict=True)
        ]
        for last in joins:
            given = value if callable(last) else _brief(request, branches=value)
            steps.append(await _checked(await ctx.attempt(last, given)))
            value = steps[-1].output
        return _passing_on(steps, value)

    each: Any = tuple(Branch.__class_getitem__(output_of(member) or Any) for member in members)
    output = output_of(joins[0]) if joins else tuple.__class_getitem__(each)
    return _declare("parallel", run, members + joins, output, options)


def race(*runners: Members, accept: Callable[[Any], object] | None = None, **options: Unpack[Options]) -> Flow:
    """Give all of `runners` the request at once. The output is the first that `accept` passes, and the rest stop.

    A runner that fails is passed over. The race fails if no output is accepted.

    Args:
        runners: Agents, flows, delegates or functions; two or more.
        accept: A function that says whether an output will do. It cannot be async. By default any output will.
        options: The flow's `name`, `description`, `version`, `output` and `examples`, as `flow` takes them, and
            `writes`, the keys of the state that members may change.
    """
    members = _members("race", runners, options, least=2)
    if accept is not None and (not callable(accept) or inspect.iscoroutinefunction(accept)):
        raise DefinitionError(f"race: accept={accept!r} must be a function of an output, and not async.")

    async def run(ctx: FlowContext, request: Any) -> Any:
        async def entry(member: Any) -> Attempt:
            return await _checked(await ctx.attempt(member, request))

        winner = await ctx.first(*map(entry, members), accept=lambda step: accept is None or accept(step.output))
        return _passing_on([winner], winner.output)

    output, *others = dict.fromkeys(map(output_of, members))
    return _declare("race", run, members, None if others else output, options)


def debate(*debaters: Members, judge: Member, rounds: int = 2, **options: Unpack[Options]) -> Flow:
    """In each round all debaters speak at once, having read the earlier rounds. Then `judge` gives the output.

    Args:
        debaters: Agents, flows, delegates or functions; two or more.
        judge: The member that reads the whole debate, and answers the request.
        rounds: How often each debater speaks.
        options: The flow's `name`, `description`, `version`, `output` and `examples`, as `flow` takes them, and
            `writes`, the keys of the state that members may change.
    """
    members = _members("debate", debaters, options, least=2)
    last = _members("debate", [judge], options)[0]
    _check_rounds("debate", rounds)

    async def run(ctx: FlowContext, request: Any) -> Any:
        said: list[dict[str, Any]] = []
        steps: list[Attempt] = []
        for number in range(1, rounds + 1):
            task = "Give your position, and answer what the others have said."
            briefs = [_brief(request, debate=said, you_are=name_of(m), task=task) if said else request for m in members]
            steps = await ctx.gather(*map(ctx.attempt, members, briefs))
            await ctx.gather(*map(_checked, steps))
            for member, step in zip(members, steps, strict=True):
                said.append({"round": number, "name": name_of(member), "position": step.output})
            if any(step.ended_by == "break" for step in steps):
                break
        brief = _brief(request, debate=said, task="Judge this debate, and answer the request.")
        verdict = await _checked(await ctx.attempt(last, brief))
        return _passing_on([*steps, verdict], verdict.output)

    return _declare("debate", run, [*members, last], output_of(last), options)


async def _checked(step: Attempt) -> Attempt:
    """Raise a step's failure. Gathered, these raise all failures as one, so that `resume()` retries each."""
    if step.failure is not None:
        raise step.failure
    return step


def _passing_on(steps: list[Attempt], value: Any) -> Any:
    return BreakLoop(value) if any(step.ended_by == "break" for step in steps) else value


def _brief(request: Any, **fields: Any) -> Any:
    """The request and what was made of it, as JSON, in which no member can pass its words off as another's."""
    text, *attachments = request if isinstance(request, list) else [request]
    brief = to_jsonable_python({"request": text, **fields}, bytes_mode="base64", fallback=repr)
    text = json.dumps(brief, ensure_ascii=False)
    return [text, *attachments] if attachments else text


def _check_rounds(pattern: str, rounds: int) -> None:
    if type(rounds) is not int or rounds < 1:
        raise DefinitionError(f"{pattern}: rounds={rounds!r} must be a whole number, 1 or more.")


def _members(pattern: str, given: Sequence[Members], options: Options, least: int = 1) -> list[Any]:
    members = listed(pattern, given, least)
    for edge in members:
        if isinstance(edge, Edge) and edge.background:
            raise DefinitionError(f"{pattern} needs the output of {name_of(edge)!r}. Drop its background=True.")
    if not (writes := options.get("writes")):
        return members
    edges = [m if isinstance(m, Edge) or callable(m) else delegate(m) for m in members]
    return [replace(e, writes=e.writes or writes) if isinstance(e, Edge) else e for e in edges]


def _declare(
    pattern: str, run: Callable[[FlowContext, Any], Awaitable[Any]], members: list[Any], output: Any, options: Options
) -> Flow:
    async def main(ctx: FlowContext, request: str) -> Any:
        content = ctx.history[-1].content
        attachments = [] if isinstance(content, str) else [part for part in content if hasattr(part, "media_type")]
        return await run(ctx, [request, *attachments] if attachments else request)

    for option in options.keys() - Options.__annotations__:
        raise DefinitionError(f"{pattern} has no option {option}=. See help(segue.patterns.{pattern}).")
    settings: dict[str, Any] = {"name": default_name(pattern, members), "output": output, **options}
    settings.pop("writes", None)
    return flow(main, uses=[member for member in members if not callable(member)], **settings)
