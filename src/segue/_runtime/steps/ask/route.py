"""Giving a new user message to the floor's router."""

import math
from typing import Any

from ...._kernel import events as ev
from ...._kernel.errors import DefinitionError
from ...._kernel.frames import Frame
from ...._kernel.writes import Data, Draft
from ...._team.edges import Edge
from ...._team.links import TURNED_AWAY, Action, Link, Task
from ...._team.members import Member, Offer
from ...._team.names import did_you_mean
from ...._team.routing import Route, Routing
from ....models._protocol import RawCall
from ...run.run import Run
from .reply import check_call


async def route(run: Run, frame: Frame, member: Member, offer: Offer) -> None:
    router = member.agent.router
    assert router is not None
    by = getattr(router, "__name__", type(router).__name__)
    text = frame.request.text
    routing = Routing(text, member.profile, offer.moves, frame.history[:], Draft(frame.data), run.lookup.deps_of(frame))
    answer = await run.callback(router, routing) if offer.moves else None
    chosen = answer if isinstance(answer, Route) else Route(_name(answer, member))
    event = ev.Routed(
        score=None if chosen.score is None else _finite(chosen.score),
        scores={str(name): number for name, score in chosen.scores.items() if (number := _finite(score)) is not None},
        by=by,
        bar={str(name): number for name, value in chosen.bar.items() if (number := _finite(value)) is not None},
    )
    if chosen.to is not None and (action := _move(chosen.to, offer, member, by)) is not None:
        arguments = _default_arguments(action, text) if chosen.arguments is None else dict(chosen.arguments)
        event.call = check_call(run.state.call_id(), RawCall(action.name, arguments), offer, member)
        if event.call.problem:
            raise DefinitionError(
                f"router {by!r} of agent {member.name!r} chose {action.name!r}, which needs a payload. "
                f"Return Route({action.name!r}, arguments={{...}}). {event.call.problem}"
            )
    run.emit(frame, event)


def _finite(score: Any) -> float | None:
    """JSON has no NaN, which is what the similarity to an empty vector comes to."""
    return number if math.isfinite(number := float(score)) else None


def _name(answer: Any, member: Member) -> str | None:
    if isinstance(answer, Edge):
        return next((link.name for link in member.links() if link.edge is answer), _name(answer.target, member))
    return str(getattr(answer, "name", answer)) if answer else None


def _move(name: str, offer: Offer, member: Member, by: str) -> Action | None:
    """The move that `name` means. A router that names its own agent, or an edge that is hidden now, abstains."""
    for spec in offer.moves:
        if name in (spec.name, spec.leads_to[0].name):
            return offer.actions[spec.name]
    for spec in offer.moves:
        if name in (profile.name for profile in spec.leads_to):
            return offer.actions[spec.name]
    known = [each for link in member.links() if link.kind != "delegate" for each in (link.target, link.name)]
    if name == member.name or name in known:
        return None
    raise DefinitionError(
        f"router {by!r} of agent {member.name!r} chose {name!r}, which is none of that agent's handoffs or detours."
        + did_you_mean(name, known)
    )


def _default_arguments(action: Action, text: str) -> Data:
    if not isinstance(action, Link):
        return {"status": "escalate", "summary": TURNED_AWAY}
    return {"request": text} if action.payload is Task else {}
