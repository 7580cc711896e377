"""An edge, compiled: the tool that a model sees, and what its arguments mean."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Any, Literal, cast

from pydantic import BaseModel, ConfigDict, Field, field_validator

from .._kernel.budget import Budget
from .._kernel.codec import encode
from .._kernel.errors import DefinitionError
from .._kernel.messages import CallKind
from .._kernel.writes import Data
from ..models._protocol import Profile, ToolSpec
from ..views import _choose as views
from .agents import Agent, Flow, Person, is_model
from .edges import AskHuman, Brief, Edge, Retry, TakeBack
from .names import MAX_NAME, legal
from .signatures import Arguments, Signature, check_callback
from .tools import Question, Tool

RETURN = "complete_or_escalate"
TURNED_AWAY = "The user has turned to something else."
"""The summary of a return that a router makes."""
_PREFIXES = {"handoff": "transfer_to_", "detour": "refer_to_", "delegate": "ask_"}
_PURPOSES = {
    "handoff": "Transfer to {}.",
    "detour": "Put the user through to {} for a while.",
    "delegate": "Have {} do a task and report to you alone.",
}
_SEES_NOTHING = "It sees nothing but your request, so give every detail."
_MOST_COLLEAGUES, _LONGEST_TOPIC = 8, 100
_VIEW_MAKERS: tuple[object, ...] = (views.last, views.summary)
_RETURNS = {"handoff": ("",), "detour": ("dialogue", "result", "transcript"), "delegate": ("result", "transcript")}


def _untitled(schema: dict[str, Any]) -> None:
    """A title only repeats its field's name, and is paid for with every edge of every request."""
    for field in schema["properties"].values():
        field.pop("title", None)


class _Payload(BaseModel):
    model_config = ConfigDict(defer_build=True, json_schema_extra=_untitled)


class Transfer(_Payload):
    reason: str = Field(default_factory=str)

    @field_validator("reason", mode="before")
    @classmethod
    def _optional(cls, value: Any) -> Any:
        return "" if value is None else value


class Task(_Payload):
    request: str


class Completion(_Payload):
    status: Literal["escalate", "complete"]
    summary: str = Field(default_factory=str)


@cache
def arguments_of(payload: Any) -> Arguments:
    return Arguments(payload, "an edge")


def profile_of(member: Agent | Flow) -> Profile:
    return Profile(member.name, member.description, tuple(member.examples))


class Link:
    """`source` names the edge in errors. `ladder` is filled in by the team, which can look names up."""

    ladder: tuple["Retry | TakeBack | Tool | Link", ...] = ()

    def __init__(self, edge: Edge, to: Agent | Flow, source: str, as_tool: bool = False) -> None:
        self.edge = edge
        self.to = to
        self.source = source
        self.kind: CallKind = edge.kind
        self.target = to.name
        self.name = legal(edge.name) if edge.name else legal(to.name, _PREFIXES[edge.kind])
        self.approval, self.on_message, self.deadline = (
            edge.approval or edge.approvers != 1,
            edge.on_message,
            edge.deadline,
        )
        self.approvers = edge.approvers
        self.special = edge.remember or edge.background
        """Its work is a task."""
        self._arguments: Arguments
        self.payload = edge.payload or _own_payload(to) or (Transfer if edge.kind == "handoff" else Task)
        if (
            edge.payload is None
            and isinstance(to, Flow)
            and (len(to._signature.parameters) > 1 or (as_tool and self.payload is Task))
        ):
            self.payload, self._arguments = None, to._arguments
        else:
            try:
                self._arguments = arguments_of(self.payload)
            except DefinitionError as error:
                raise DefinitionError(str(error).replace("an edge", source, 1)) from None
        self._check()
        self._bare = self._arguments
        if self.special:
            self._arguments = cast(Arguments, _WithTask(self._bare, self.source))

    def _check(self) -> None:
        edge, source = self.edge, self.source
        if isinstance(self.to, Flow) and edge.kind != "delegate":
            raise DefinitionError(f"{source}, which is a flow and cannot hold the floor. Use delegate().")
        if edge.returns not in _RETURNS[edge.kind]:
            raise DefinitionError(f"{source} with returns={edge.returns!r}. Use one of {_RETURNS[edge.kind]}.")
        for option in ("view", "when", "on_transfer", "render"):
            if not (getattr(edge, option) is None or callable(getattr(edge, option))):
                raise DefinitionError(f"{source} with {option}={getattr(edge, option)!r}, which is not a function.")
        check_callback(edge.when, f"{source}: when=", "the context")
        check_callback(edge.view, f"{source}: view=", "the history")
        if edge.view in _VIEW_MAKERS:
            raise DefinitionError(f"{source} with a view that was not called. Write it as in views.last(5).")
        if self.callback is not None and not (self.callback.hints or self.callback.variadic):
            raise DefinitionError(f"{source} with an on_transfer= that has no parameter for the payload. Add one.")
        if self.callback is not None and sum(p.default is p.empty for p in self.callback.parameters.values()) > 1:
            raise DefinitionError(
                f"{source} with an on_transfer= of several parameters. Annotate the other as Context."
            )
        if (edge.kind != "delegate" and (edge.forward or edge.writes or edge.queue)) or not (
            edge.sticky or edge.kind == "handoff"
        ):
            raise DefinitionError(
                f"{source}. Only delegate() takes forward=, writes= and queue=, and handoff() sticky=."
            )
        if edge.background and edge.forward:
            raise DefinitionError(f"{source} in the background, so there is no result to forward. Drop one of the two.")
        if isinstance(self.to, Person) and not edge.sticky:
            raise DefinitionError(f"{source} with sticky=False, but a person keeps the floor until they release it.")
        if not (edge.budget is None or isinstance(edge.budget, Budget)):
            raise DefinitionError(
                f"{source} with budget={edge.budget!r}. Give a Budget, such as Budget(model_calls=5)."
            )
        if not all(isinstance(key, str) for key in edge.writes):
            raise DefinitionError(f"{source} with writes={edge.writes!r}. List the keys of the state, as text.")
        check_gate(self, source)

    @cached_property
    def _spec(self) -> ToolSpec:
        alone = _SEES_NOTHING if self.kind == "delegate" and self.edge.view is None and not self.edge.remember else ""
        purpose = " ".join(filter(None, (_PURPOSES[self.kind].format(self.target), alone, self.to.description)))
        if self.edge.background:
            purpose += " It works in the background while you go on, and its output comes to you later."
        profile = profile_of(self.to)
        if self.edge.description:
            purpose, profile = self.edge.description, Profile(self.target, self.edge.description, profile.examples)
        return ToolSpec(self.name, purpose, self._arguments.schema, self.kind, leads_to=(profile,))

    @cached_property
    def callback(self) -> Signature | None:
        fn = self.edge.on_transfer
        return None if fn is None else Signature(fn, f"on_transfer of {self.name!r}", None)

    def task_of(self, arguments: Data) -> str:
        return " ".join(str(arguments.get("task") or "").split()) or self.target

    def shown(self, payload: Any) -> str:
        """A parsed payload as the receiver reads it."""
        if self.edge.render is not None:
            return str(self.edge.render(payload))
        if self.payload is Task:
            return str(payload.request)
        if self.payload is Transfer:
            return str(payload.reason)
        return encode(self._arguments.dump(payload)).decode()

    def allowed(self, payload: Any) -> tuple[str, ...] | None:
        narrowed = isinstance(payload, Brief) and payload.allowed_tools is not None
        return tuple(payload.allowed_tools) if narrowed else None

    def with_defaults(self, arguments: Data) -> Data:
        return self._arguments.readable(self._arguments.dump(self._arguments.parse(arguments)))

    def stand_in(self, to: Agent | Flow) -> "Link":
        """This edge to a member that answers after a failure. The gate has been passed, and the callback has run."""
        edge = self.edge
        view = edge.view if edge.kind == "delegate" else None
        plain = Edge(
            "delegate", to, payload=self.payload, render=edge.render, view=view, returns="result", budget=edge.budget
        )
        link = Link(replace(plain, queue=edge.queue), to, self.source)
        link.payload, link._arguments = self.payload, self._bare
        return link

    def human(self, rung: AskHuman) -> Question:
        return Question(lambda **_: None, name="ask_human", description=rung.question, on_message="hold")

    def check_rule(self, signature: Signature, name: str) -> None:
        given = self._arguments.schema["properties"]
        needed = [p.name for p in signature.parameters.values() if p.default is p.empty and p.name not in given]
        if needed and len(signature.parameters) > 1:
            raise DefinitionError(
                f"{self.source}, and its rung {name!r} needs {needed[0]!r}, which is not among that edge's arguments "
                f"({', '.join(given) or 'none'}). Take those by name, or the whole payload as one parameter."
            )


class _WithTask:
    """An edge's arguments with `task` beside them. The worker is not shown it."""

    def __init__(self, inner: Arguments, source: str) -> None:
        self._inner = inner
        if "task" in inner.schema.get("properties", {}):
            raise DefinitionError(f"{source} as a task, but its payload has a field called 'task'. Rename that field.")
        about = "A short name for this work. Use the same name again to follow it up, and a new one for other work."
        task = {"type": "string", "description": about}
        self.schema = {**inner.schema, "properties": {**inner.schema.get("properties", {}), "task": task}}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def parse(self, arguments: Data) -> Any:
        name = arguments.get("task")
        if name is not None and not (isinstance(name, str) and len(name) <= MAX_NAME):
            raise ValueError(f"task must be a name of at most {MAX_NAME} characters")
        return self._inner.parse({key: value for key, value in arguments.items() if key != "task"})


def question_to(person: object) -> Question | None:
    if not isinstance(person, Person):
        return None
    return Question(lambda **_: None, name="ask_person", on_message="hold", deadline=person.deadline)


def _own_payload(to: Agent | Flow) -> Any:
    """A flow whose one parameter is a pydantic model takes that as its payload."""
    if isinstance(to, Flow):
        hints = [to._signature.hints[name] for name in to._signature.parameters]
        if len(hints) == 1 and is_model(hints[0]):
            return hints[0]
    return None


class WayBack:
    """The tool that an agent on a detour is given."""

    name = RETURN
    kind: CallKind = "return"
    target = ""
    approval = False
    on_message = "withdraw"
    deadline = None
    approvers = 1
    special = False

    def __init__(self, leads_to: tuple[Profile, ...] = (), colleagues: Sequence[Profile] = ()) -> None:
        """`colleagues` are those whom the caller can always reach. Not told of them, a model tries their jobs."""
        self._arguments = arguments_of(Completion)
        topics = [f"{each.name}: {each.description[:_LONGEST_TOPIC]}".rstrip(": .") + ". " for each in colleagues]
        others = "".join(topics) if len(topics) <= _MOST_COLLEAGUES else ""
        when = others or "Do so if the user wants something that is not your job. "
        purpose = f"Transfer to a colleague, with status 'escalate'. {when}Use 'complete' when your own task is done."
        self._spec = ToolSpec(RETURN, purpose, self._arguments.schema, "return", leads_to=leads_to)


Action = Tool | Link | WayBack


def check_gate(action: Tool | Link, source: str) -> None:
    if not (isinstance(action.approval, bool) or callable(action.approval)):
        raise DefinitionError(f"{source}: approval={action.approval!r} must be True, False or a function.")
    check_callback(action.approval, f"{source}: approval=", "the context")
    if action.on_message not in ("withdraw", "hold"):
        raise DefinitionError(f"{source}: on_message={action.on_message!r} must be 'withdraw' or 'hold'.")
    if type(action.approvers) is not int or not 1 <= action.approvers <= 100:
        raise DefinitionError(f"{source}: approvers={action.approvers!r} must be a whole number from 1 to 100.")
    for option in ("deadline", "timeout"):
        seconds = getattr(action, option, None)
        if seconds is not None and not (type(seconds) in (int, float) and 0 < seconds < 1e10):
            raise DefinitionError(f"{source}: {option}={seconds!r} must be a number of seconds above 0.")
