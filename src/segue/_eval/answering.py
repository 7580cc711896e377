"""Answering tools' calls from a case's `results`, so that no tool runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from .._kernel import events as ev
from .._kernel.errors import ModelError
from .._kernel.frames import Call, Frame
from .._runtime.effects.tool import invoke
from .._runtime.run.run import Leaves, Run
from .._runtime.runtime import Runtime, core_of
from .._team.tools import Tool
from .._team.values import to_content
from ..models._protocol import Provider, Reply, Request
from .cases import Result, Use


@dataclass(slots=True)
class Answers:
    """The results of one run of one case. `originals` has the declared name of each tool that has another here."""

    results: Sequence[Result]
    originals: Mapping[str, str]
    unanswered: list[Use] = field(default_factory=list)
    _used: set[int] = field(default_factory=set)

    def to(self, call: Call) -> ev.Settled:
        """Results that fit are given in order, and the last of them from then on."""
        name = self.originals.get(call.name, call.name)
        fitting = [each for each in self.results if each.tool == name and each.arguments in (None, call.arguments)]
        if not fitting:
            self.unanswered.append(Use(name, call.arguments))
            return ev.Settled(call.id, call.name, "Error: no result is recorded for this call.", error=True)
        result = next((each for each in fitting if id(each) not in self._used), fitting[-1])
        self._used.add(id(result))
        content, is_json = to_content(result.value)
        return ev.Settled(call.id, call.name, content, result.error, is_json, result.writes, result.then, result.to)


class Answering:
    """The leaves of all conversations of an evaluation. Those that have no `Answers` run their tools."""

    def __init__(self, inner: Leaves | None) -> None:
        self._inner = inner
        self.answers: dict[str, Answers] = {}

    @classmethod
    def of(cls, runtime: Runtime) -> "Answering":
        """Put one round the runtime's middleware, which a result from a case has been through already."""
        core = core_of(runtime)
        answering = cls(core.setup.leaves)
        core.setup = replace(core.setup, leaves=answering)
        return answering

    async def tool(self, run: Run, call: Call, tool: Tool) -> ev.Settled:
        if (answers := self.answers.get(run.id)) is not None:
            return answers.to(call)
        return await (invoke if self._inner is None else self._inner.tool)(run, call, tool)

    async def model(self, run: Run, frame: Frame, provider: Provider, request: Request) -> Reply:
        if run.id in self.answers and run.team.members[request.agent].is_remote:
            self.answers[run.id].unanswered.append(Use(request.agent))
            raise ModelError(f"{request.agent} runs elsewhere, and a case that has results does not reach it.")
        return await (
            provider.reply(request) if self._inner is None else self._inner.model(run, frame, provider, request)
        )
